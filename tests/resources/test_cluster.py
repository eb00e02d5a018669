"""Sweeps and comparisons on a real Dask scheduler with two workers, on loopback."""

import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import distributed
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Build
from agency_assets.ingest.demo_market import LAST_SESSION
from agency_assets.lab.compare import Backtester
from agency_assets.validation import history
from agency_assets.validation.backtest import backtest
from resources.runtime import cluster
from resources.storage.home import Home
from tests.support.homes import set_policy
from tests.support.paper_world import free_port, wait_for

DASK = Path(sys.executable).with_name("dask")
QUIET = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def workers(monkeypatch, tmp_path):
    """By name."""
    address = f"tcp://127.0.0.1:{(port := free_port())}"

    def start(*arguments):
        return subprocess.Popen([DASK, *arguments, *QUIET], cwd=tmp_path, stderr=subprocess.DEVNULL)

    scheduler = start("scheduler", "--port", str(port))
    started = {name: start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny") for name in "ab"}
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
            monkeypatch.setenv(cluster.ADDRESS_VARIABLE, address)
            yield client, started
    finally:
        for process in (*started.values(), scheduler):
            process.kill()
            process.wait()


def results(home, on_each=lambda: None):
    found = Backtester(home).sweep({"max_hold_trading_days": [3, 5]}, on_progress=lambda *_: on_each())
    return [(one.figures.run_id, one.days, one.trades) for one in found.variants], backtest(home, LAST_SESSION)


def test_a_cluster_gives_the_same_report_even_when_a_worker_is_killed(untraded_home, tmp_path, workers, monkeypatch):
    (client, processes), killed = workers, []
    grid = {"sweep_holding_sessions": [3], "sweep_stop_atr": [2], "sweep_target_r": [2]}
    set_policy(untraded_home, "validation", train_sessions=60, test_sessions=20, **grid)
    monkeypatch.setattr(history, "judgeable_sessions", lambda *_: nyse().between(date(2025, 7, 1), LAST_SESSION))
    set_policy(untraded_home, "strategy", features={"dip": "close / highest(high, 20)"}, rank_by="lag(rank(-dip), 1)")
    twin = Home(shutil.copytree(untraded_home.root, tmp_path / "twin"))

    def kill_a_busy_worker():
        if not killed:
            busy = wait_for("a busy worker", lambda: [name for name, tasks in client.processing().items() if tasks])
            killed.append(processes[client.scheduler_info()["workers"][busy[0]]["name"]])
            killed[0].kill()

    spread = results(untraded_home, kill_a_busy_worker)
    assert len(client.nthreads()) == 1
    monkeypatch.setattr(cluster, "current_build", lambda: Build(code_version="other", dependency_hash=""))
    with pytest.raises(AgencyError, match="other code"):
        list(cluster.map_trials(max, 1, {"one": 2}))
    monkeypatch.delenv(cluster.ADDRESS_VARIABLE)
    assert results(twin) == spread
    assert results(twin, on_each=pytest.fail) == spread  # Each result was stored.


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setenv(cluster.ADDRESS_VARIABLE, f"tcp://127.0.0.1:{free_port()}")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with pytest.raises(AgencyError, match="No Dask scheduler answers"):
        list(cluster.map_trials(max, 1, {"one": 2}))
