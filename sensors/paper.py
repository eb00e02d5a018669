"""Everything that runs a paper home unattended."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from agency_assets.compliance.wording import one_line
from agency_assets.operations.alerts import alert, due_alerts
from resources.storage.home import Home
from sensors import daily
from sensors.common import PARTITION_TAG, RunOrReason, paper_sensor
from sensors.trading import trading_sensors

_SECONDS_BETWEEN_LOOKS = 30


def look_for_trouble(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    # Dagster stamps its runs with its own clock.
    lately = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=datetime.now(UTC) - timedelta(days=1))
    for record in instance.get_run_records(lately, limit=50):
        run = record.dagster_run
        text = f"A run of {run.job_name} failed{_cause(instance, run)} Run {run.run_id[:8]} in Dagit has the details."
        alert(home, f"run/{run.job_name}/{run.tags.get(PARTITION_TAG) or record.create_timestamp.date()}", text)
    for key, text in due_alerts(home):
        alert(home, key, text)
    return "Alerts are recorded in the ledger, and agency up delivers them."


def _cause(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        if entry.dagster_event and (failure := entry.dagster_event.step_failure_data.user_failure_data):
            return f": {one_line((failure.description or '?').strip().splitlines()[-1]).rstrip('.')}."
    return "."


def paper_sensors(root: Path, monitor_seconds: int, jobs: dict[str, Any]) -> list[dg.SensorDefinition]:
    seconds = min(monitor_seconds, _SECONDS_BETWEEN_LOOKS)
    looks = (
        (
            "daily_sync",
            "Fetches data after each close, and at 08:00 New York time.",
            daily.SYNC_JOB,
            daily.look_for_sync,
        ),
        ("daily_plan", "Plans each session once its data is in.", daily.PLAN_JOB, daily.look_for_plan),
        ("daily_shadow", "Asks the war room, after the plan.", daily.SHADOW_JOB, daily.look_for_shadow),
        ("daily_records", "Brings each closed session into the lake.", daily.RECORD_JOB, daily.look_for_records),
        (
            "alerts",
            "Failed checks and runs, a missing plan, the budget and the kill switch.",
            "",
            look_for_trouble,
        ),
    )
    return [
        *(paper_sensor(root, name, text, seconds, jobs.get(job), look) for name, text, job, look in looks),
        *trading_sensors(root, monitor_seconds),
    ]
