"""The home as a Dagster resource, and its Dagster instance."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from agency_assets.core.errors import AgencyError
from resources.home import Home

QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""Dagit has each run's whole log."""


class HomeResource(dg.ConfigurableResource[None]):
    """The folder with the policy, the lake and the ledger."""

    path: str

    @contextmanager
    def open(self) -> Iterator[Home]:
        try:
            yield Home(Path(self.path))
        except AgencyError as error:
            raise dg.Failure(str(error), allow_retries=False) from None


def dagster_instance(home: Home) -> dg.DagsterInstance:
    home.dagster_folder.mkdir(exist_ok=True)
    return dg.DagsterInstance.from_config(str(home.dagster_folder))


def finished_runs(home: Home) -> list[bool]:
    """Whether each succeeded. A run that someone cancelled is neither."""
    if not (home.dagster_folder / "history").exists():
        return []
    with dagster_instance(home) as instance:
        endings = ((True, dg.DagsterRunStatus.SUCCESS), (False, dg.DagsterRunStatus.FAILURE))
        counts = {is_good: instance.get_runs_count(dg.RunsFilter(statuses=[status])) for is_good, status in endings}
    return [is_good for is_good, count in counts.items() for _ in range(count)]


def fail_abandoned_runs(home: Home) -> None:
    """A sensor's run that a crash left unfinished would look as if it were still under way."""
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    with dagster_instance(home) as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=unfinished)):
            if "dagster/sensor_name" in run.tags:
                instance.report_run_failed(run, "Dagster stopped while this run was under way.")
