"""What a paper home's sensors share. Each asks what is due now, so downtime needs no special case."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg

from agency_assets.core.errors import BusyError
from agency_assets.operations.ticks import describe_failure
from resources.runtime import heartbeat
from resources.storage.home import Home

PARTITION_TAG = "dagster/partition"
UNATTENDED_TAGS = {"dagster/sensor_name", "dagster/schedule_name"}
RunOrReason = dg.RunRequest | str
"""A run, or why there is none."""
Look = Callable[[Home, dg.DagsterInstance], RunOrReason]


def paper_sensor(root: Path, name: str, description: str, seconds: int, job: Any, look: Look) -> dg.SensorDefinition:
    """Each tick that starts no run says why, and adds the newest health. `job` may be a list of jobs."""

    @dg.sensor(
        name=name,
        description=description,
        jobs=job if isinstance(job, list) else [job] if job else None,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        answer: RunOrReason | dg.Failure
        try:
            with closing(Home(root)) as home:
                answer = look(home, context.instance)
        except BusyError as error:
            answer = f"Skipped: {error}"
        except Exception as error:
            answer = dg.Failure(f"{describe_failure(error)}\n{heartbeat.read(root)}".strip())
        if isinstance(answer, dg.Failure):
            raise answer
        if isinstance(answer, str):
            return dg.SensorResult(skip_reason=f"{answer}\n{heartbeat.read(root)}".strip())
        return dg.SensorResult([answer])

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
