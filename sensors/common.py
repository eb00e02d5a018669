"""What a paper home's sensors share. Each asks what is due now, so downtime needs no special case."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg

from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.calendar import nyse
from agency_assets.execution.jobs import describe_failure
from agency_assets.operations.alerts import alert
from resources.runtime import clock
from resources.storage.home import Home

PARTITION_TAG = "dagster/partition"
RunOrReason = dg.RunRequest | str
"""A run, or why there is none."""
Look = Callable[[Home, dg.DagsterInstance], RunOrReason]


def paper_sensor(root: Path, name: str, description: str, seconds: int, job: Any, look: Look) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        description=description,
        job=job,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        home = Home(root)
        try:
            answer = look(home, context.instance)
        except Exception as error:
            answer = problem = describe_failure(error)
            is_outage = isinstance(error, BrokerUnavailableError)
        else:
            return dg.SkipReason(answer) if isinstance(answer, str) else answer
        # Brokers do their maintenance at night.
        if not is_outage or nyse().is_open(clock.now()):
            cause = problem.strip().splitlines()[-1]
            alert(home, f"sensor/{clock.today()}/{cause[:60]}", f"{name} cannot do its work: {cause}")
        raise dg.Failure(problem)

    return sensor


def runs_of(instance: dg.DagsterInstance, job: str, tags: dict[str, str] | None = None) -> list[dg.RunRecord]:
    """The newest first."""
    return list(instance.get_run_records(dg.RunsFilter(job_name=job, tags=tags), limit=10))


def why_wait(runs: list[dg.RunRecord], longest_seconds: float, rest_seconds: float) -> str | None:
    """A run that has taken longer than any should is taken for dead, so that it cannot hold up the next."""
    if not runs:
        return None
    if not runs[0].dagster_run.is_finished:
        return "A run is under way." if time.time() - runs[0].create_timestamp.timestamp() < longest_seconds else None
    is_resting = time.time() - runs[0].update_timestamp.timestamp() < rest_seconds
    return "The last try has only just ended." if is_resting else None
