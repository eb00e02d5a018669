"""The sensor that turns failed runs, and whatever else is wrong with the home, into alerts."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from agency_assets.compliance.wording import one_line
from agency_assets.operations.alerts import alert, due_alerts
from resources.storage.home import Home
from sensors.common import PARTITION_TAG, RunOrReason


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
