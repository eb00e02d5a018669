"""The home as a Dagster resource, and its Dagster instance."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import requests
from dagster._core.instance.ref import InstanceRef
from sqlalchemy import Engine, event

from agency_assets.core.errors import AgencyError
from resources.runtime import clock
from resources.runtime.old_runs import RUNS_KEPT_FOR
from resources.storage.home import Home

BACKFILL_TAG = "dagster/backfill"
QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""Dagit has each run's whole log."""
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}
"""Dagster captures a command's output with helper processes, which answer Ctrl-C with a traceback."""


class HomeResource(dg.ConfigurableResource[None]):
    """The folder with the policy, the lake and the ledger."""

    path: str

    @contextmanager
    def open(self) -> Iterator[Home]:
        try:
            yield Home(Path(self.path))
        except AgencyError as error:
            raise dg.Failure(str(error), allow_retries=False) from None


@contextmanager
def dagster_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    """Dagster opens a database anew for each event, and closing the last connection rewrites it. So one stays open."""
    kept: dict[str, sqlite3.Connection] = {}

    def keep_open(connection: sqlite3.Connection, _: object) -> None:
        path = connection.execute("pragma database_list").fetchone()[2]
        if path and connection.execute("pragma journal_mode").fetchone()[0] == "wal":
            connection.execute("pragma synchronous = normal")  # A power cut can then lose a run's log, but no more.
            if path not in kept:
                kept[path] = sqlite3.connect(path, check_same_thread=False)
                kept[path].execute("select count(*) from sqlite_master").fetchall()

    home.dagster_folder.mkdir(exist_ok=True)
    event.listen(Engine, "connect", keep_open)
    try:
        with dg.DagsterInstance.from_ref(
            InstanceRef.from_dir(str(home.dagster_folder), overrides=_NO_CAPTURE)
        ) as instance:
            yield instance
    finally:
        event.remove(Engine, "connect", keep_open)
        for connection in kept.values():
            connection.close()


def finished_runs(home: Home) -> list[bool]:
    """Whether each succeeded, of those too young to be pruned. A run that someone cancelled is neither."""
    with dagster_instance(home) as instance:
        endings = ((True, dg.DagsterRunStatus.SUCCESS), (False, dg.DagsterRunStatus.FAILURE))
        since = clock.now() - RUNS_KEPT_FOR
        counts = {
            is_good: instance.get_runs_count(dg.RunsFilter(statuses=[status], updated_after=since))
            for is_good, status in endings
        }
    return [is_good for is_good, count in counts.items() for _ in range(count)]


def step_seconds(home: Home, step: str, job: str) -> list[float]:
    """How long the step took in each successful run of the job that is too young to be pruned."""
    lately = dg.RunsFilter(
        job_name=job, statuses=[dg.DagsterRunStatus.SUCCESS], updated_after=clock.now() - RUNS_KEPT_FOR
    )
    # Not dagster_instance, which would keep the database of every run open.
    with dg.DagsterInstance.from_config(str(home.dagster_folder)) as instance:
        steps = [one for run in instance.get_runs(lately) for one in instance.get_run_step_stats(run.run_id, [step])]
    return [one.end_time - one.start_time for one in steps if one.start_time and one.end_time]


def fail_abandoned_runs(home: Home) -> None:
    """A run of the daemon's that a crash left unfinished would seem to be under way, and hold up the next backfill."""
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    with dagster_instance(home) as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=unfinished)):
            if run.tags.keys() & {"dagster/sensor_name", "dagster/schedule_name", BACKFILL_TAG}:
                instance.report_run_failed(run, "Dagster stopped while this run was under way.")


def reload_definitions(dagit_port: int) -> None:
    """As Dagit's own button does. The daemon does it by itself, every minute."""
    with requests.Session() as session:
        session.trust_env = False  # No proxy.
        mutation = {"query": "mutation { reloadWorkspace { __typename } }"}
        session.post(f"http://127.0.0.1:{dagit_port}/graphql", json=mutation, timeout=120).raise_for_status()
