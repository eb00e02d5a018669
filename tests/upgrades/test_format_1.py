"""The homes of the first release open, verify and trade on, whatever happens during their upgrade."""

import json
import lzma
import os
import signal
import subprocess
import sys
from datetime import date
from itertools import count

import pytest
from filelock import FileLock

from agency_assets.cli.exit_codes import ExitCode
from agency_assets.core.calendar import nyse
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.core.records import Plan, Position
from agency_assets.decision.strategy import configuration_id, strategy_hash
from agency_assets.execution.day.paper import perform
from resources.runtime.dagster_home import dagster_instance
from resources.storage.home import Home
from resources.storage.kill_switch import KillSwitch
from resources.storage.layout import (
    DAGSTER_FILE,
    EARLIER_FORMATS,
    FORMAT_VERSION,
    SETTINGS_FILE,
    read_settings,
)
from resources.storage.ledger_recovery import open_ledger
from tests.support.homes import sql
from tests.support.released_homes import EXPECTED, FORMAT_1, THURSDAY, revive, unpack

HOMES = EXPECTED["homes"]
_KILLED_AT_THE_NTH_WRITE = """
import os, sys
from pathlib import Path
from resources.storage.layout import locate
from resources.storage.upgrades import upgraded
left = int(sys.argv[1])
def count(event, _):
    global left
    if event in ("os.rename", "os.remove", "shutil.rmtree") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
upgraded(locate())
"""


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {str(path.relative_to(root)): path.read_bytes() for path in files if ".sqlite" not in path.name}


def exit_plans(home):
    names = {"ticker", "qty", "stop_price", "take_profit_price", "max_hold_exit_date"}
    return [one.model_dump(mode="json", include=names) for one in home.ledger.still_open(Position)]


def json_keys(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield path, key
            yield from json_keys(item, f"{path}.{key}".lstrip("."))
    for item in value if isinstance(value, list) else ():
        yield from json_keys(item, f"{path}[]")


@pytest.fixture
def revived(paper):
    return revive(paper)


@pytest.mark.parametrize("name", ["demo", "replay", "paper"])
def test_a_home_opens_whole_and_verifies(name, tmp_path, agency):
    root, expected = unpack(name, tmp_path), HOMES[name]
    before = contents(root)
    verified = json.loads(agency("verify", "--json").out)
    assert (verified["error"], verified["sessions"]) == (None, expected["verified_sessions"])
    home = Home(root)
    assert (home.settings.format_version, home.ledger.head()[1]) == (FORMAT_VERSION, expected["ledger_head"])
    assert exit_plans(home) == expected["positions"]
    for view, columns in EXPECTED["columns"].items():
        assert sql(home, f"select count(*) from (select {columns.replace(' ', ', ')} from {view})") == [
            (expected["rows"][view],)
        ]
    [copy] = (root / EARLIER_FORMATS).iterdir()
    assert contents(copy) == before
    assert open_ledger(copy).head() == home.ledger.head()


@pytest.mark.parametrize("name", ["demo", "replay", "paper"])
def test_its_ids_change_only_with_the_rules(name, tmp_path):
    """If this fails after adding a setting, declare that with added_setting."""
    conditions, expected = Home(unpack(name, tmp_path)).conditions(), HOMES[name]
    assert conditions.policy_hash == expected["policy_hash"]
    assert strategy_hash(conditions.policy, rules_version=1) == expected["strategy_hash"]
    assert (configuration_id(conditions.policy) == expected["configuration_id"]) == (RULES_VERSION == 1)


@pytest.mark.parametrize("name", ["demo", "replay", "paper"])
def test_scripts_find_every_json_key(name, paper, agency):
    revive(paper) if name == "paper" else unpack(name, paper.folder)
    for command, shared in EXPECTED["json_keys"].items():
        if command == "approvals" and name != "paper":
            continue
        arguments = HOMES[name]["why_arguments"] if command == "why" else []
        found = set(json_keys(json.loads(agency(command, *arguments, "--json").out)))
        for keys in (shared, HOMES[name]["more_json_keys"].get(command, {})):
            assert {(path, key) for path, names in keys.items() for key in names.split()} - found == set()


@pytest.mark.parametrize("name", ["demo", "replay"])
def test_a_replay_goes_on(name, tmp_path, agency):
    root, expected = unpack(name, tmp_path), HOMES[name]
    first = nyse().shift(date.fromisoformat(expected["last_close"]), 1)
    assert agency("replay", "--from", first, "--to", expected["last_bar"]).code == 0
    closed = sql(Home(root), f"select ticker from trades where entry_session < '{first}' and exit_session >= '{first}'")
    assert {ticker for (ticker,) in closed} == {one["ticker"] for one in expected["positions"]}
    assert agency("verify").code == 0


def test_the_paper_home_trades_on_and_its_positions_keep_their_exits(revived, agency):
    expected = HOMES["paper"]
    assert agency("approve", expected["waiting_card"]).code == 0
    home = Home(revived.root)
    for step in ("place_orders", "manage_exits"):
        perform(home, step)
    *kept, bought = exit_plans(home)
    assert (kept, bought["ticker"]) == (expected["positions"], "TJ")
    for one in exit_plans(home):
        assert [(stop.left, stop.price) for stop in revived.alpaca.stops(one["ticker"])] == [
            (one["qty"], one["stop_price"])
        ]
    for session in nyse().between(THURSDAY, date.fromisoformat(kept[0]["max_hold_exit_date"])):
        if session == nyse().shift(THURSDAY, 1):
            revived.set_time(session, "08:01")
            assert (agency("sync").code, agency("run").code) == (0, 0)
        for moment, step in (("15:35", "closing_exits"), ("16:25", "close_day")):
            revived.set_time(session, moment)
            perform(home, step)
    [sold] = [
        one for one in home.ledger.closed_between(Position, THURSDAY, date.max) if one.ticker == kept[0]["ticker"]
    ]
    assert (sold.exit_reason, str(sold.session)) == ("MAX_HOLD", kept[0]["max_hold_exit_date"])
    assert home.ledger.last(Plan).strategy_id == strategy_hash(home.policy())
    assert agency("verify").code == 0


def test_a_backup_is_restored_halted(revived, tmp_path, agency):
    (backup := tmp_path / "backup.zip").write_bytes(lzma.decompress((FORMAT_1 / "backup.zip.xz").read_bytes()))
    assert agency("restore", backup, "--home", tmp_path / "restored").code == 0
    home = Home(tmp_path / "restored")
    assert (home.is_halted(), exit_plans(home)) == (True, HOMES["paper"]["positions"])
    assert agency("verify", "--home", home.root).code == 0
    assert contents(revived.root)["home.yaml"] != contents(home.root)["home.yaml"]


def test_dagster_queues_only_backfills_and_keeps_the_operators_own_settings(tmp_path):
    path = unpack("paper", tmp_path) / DAGSTER_FILE
    path.write_text(path.read_text().replace("num_workers: 12", "num_workers: 7  # mine"))
    with dagster_instance(Home(tmp_path / "home")) as instance:
        assert type(instance.run_coordinator).__name__ == "BackfillQueue"
    assert "num_workers: 7  # mine" in path.read_text()


def test_nothing_is_upgraded_under_an_older_agency_up_but_halt_and_freeze_work(revived, agency):
    before = contents(revived.root)
    with FileLock(revived.root / ".up-lock"):
        refused = agency("status")
        assert (refused.code, "older release still runs it" in refused.err) == (ExitCode.BUSY, True)
        assert contents(revived.root) == before
        for command, level in (("halt", Level.HALTED), ("freeze", Level.FROZEN)):
            assert (agency(command).code, KillSwitch(revived.root).level()) == (0, level)
    assert read_settings(revived.root).format_version == 1
    assert agency("status").code == 0


def test_a_kill_at_any_write_leaves_a_home_that_opens(tmp_path):
    for writes in count():
        root = unpack("paper", tmp_path / str(writes))
        before, command = contents(root), [sys.executable, "-c", _KILLED_AT_THE_NTH_WRITE, str(writes)]
        ended = subprocess.run(command, env=os.environ | {"AGENCY_HOME": str(root)}, cwd=FORMAT_1.parents[2]).returncode
        is_upgraded, home = read_settings(root).format_version == FORMAT_VERSION, Home(root)
        assert (home.settings.format_version, home.audit_break()) == (FORMAT_VERSION, None)
        assert "agency_assets.run_coordinator" not in (root / DAGSTER_FILE).read_text()
        assert "rsi_14" in next(home.conditions_of([THURSDAY]))[0].columns[1]["feature_snapshot"]
        assert all(contents(copy) == before for copy in (root / EARLIER_FORMATS).iterdir())
        assert (ended, home.lake.checksums.damage()) == (-signal.SIGKILL, {})
        if is_upgraded:  # The writes that follow only make spare copies.
            break
    assert writes > 5


def test_a_newer_home_is_refused_and_can_still_be_halted(empty_home, agency):
    path = empty_home.root / SETTINGS_FILE
    path.write_text(path.read_text().replace(f"format_version: {FORMAT_VERSION}", "format_version: 99"))
    assert "Upgrade Agency" in agency("status").err
    assert (agency("halt").code, empty_home.is_halted()) == (0, True)


@pytest.mark.parametrize(
    "name", ["llm.sqlite", "audit.jsonl", "lake/feature_snapshot/_schema.parquet", "lake/trades/2024-03.parquet"]
)
def test_damage_elsewhere_does_not_keep_a_home_from_opening(name, tmp_path):
    with ((root := unpack("paper", tmp_path)) / name).open("a") as file:
        file.write("garbage\n" * 1000)
    home = Home(root)
    assert exit_plans(home) == HOMES["paper"]["positions"]
    hashed = next(home.conditions_of([THURSDAY]))[0].columns[1]
    assert list(hashed["feature_snapshot"]) == EXPECTED["columns"]["feature_snapshot"].split()
