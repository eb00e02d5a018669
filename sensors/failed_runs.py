"""Tells the health how Dagster's runs have ended. The trading steps record that themselves."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from agency_assets.core.calendar import nyse
from agency_assets.core.plain_words import failed_check_in_words
from agency_assets.operations.alerts import alert
from agency_assets.operations.jobs import DESCRIPTIONS
from agency_assets.operations.plan_problems import PLAN_JOB, RUN, SYNC_JOB
from agency_assets.operations.problems import sentence
from agency_assets.pipeline.runs import blocking_fault
from resources.runtime import clock, outcomes
from resources.storage.home import Home
from sensors.common import PARTITION_TAG, UNATTENDED_TAGS, runs_of
from sensors.daily import RECORD_JOB, SHADOW_JOB
from sensors.schedules import RESEARCH_JOB, VALIDATION_JOB


def record_runs(home: Home, instance: dg.DagsterInstance) -> None:
    for job in (SYNC_JOB, PLAN_JOB, SHADOW_JOB, RECORD_JOB, VALIDATION_JOB, RESEARCH_JOB):
        runs = [record.dagster_run for record in runs_of(instance, job)]
        if ended := [run for run in runs if run.is_success or (run.is_failure and UNATTENDED_TAGS & run.tags.keys())]:
            failed = _open_failure(job, ended)
            outcomes.record(home.root, f"{RUN}{job}", _describe(instance, failed) if failed else None)
    # Dagster stamps its runs with its own clock.
    lately = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=datetime.now(UTC) - timedelta(days=1))
    for run in instance.get_runs(lately, limit=50):
        if run.job_name not in DESCRIPTIONS and not UNATTENDED_TAGS & run.tags.keys():
            key = f"run/{run.job_name}/{run.tags.get(PARTITION_TAG) or run.run_id}"
            alert(home, key, f"{_describe(instance, run)} It was started by hand, so it is not tried again.")


def _open_failure(job: str, newest_first: list[dg.DagsterRun]) -> dg.DagsterRun | None:
    """The newest run decides. Only an earlier session's records are tried again after a later one's."""
    by_session = {run.tags.get(PARTITION_TAG): run for run in reversed(newest_first)}
    deciding = (
        [run for run in newest_first[:2] if run in by_session.values()] if job == RECORD_JOB else newest_first[:1]
    )
    return next((run for run in deciding if run.is_failure), None)


def _describe(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    session = run.tags.get(PARTITION_TAG) or nyse().last_closed(clock.now())
    judged = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    if blocking := blocking_fault(one.get_dagster_event().asset_check_evaluation_data for one in judged):
        asset, check, fault = blocking
        return f"{failed_check_in_words(asset, check)} for {sentence(fault)}"
    for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        if event := entry.dagster_event:
            failure, error = event.step_failure_data.user_failure_data, event.step_failure_data.error
            cause = (failure and failure.description) or (error and (error.cause or error).message) or "?"
            return f"{event.step_key} failed for {session}, in a run of {run.job_name}: {sentence(cause)}"
    return f"A run of {run.job_name} for {session} failed: its process ended early."
