"""Sensors for the day's data, plan and records. They follow the NYSE calendar, which no cron line can."""

from datetime import date, datetime

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.operations import day_ends
from agency_assets.core.records import Mark, Plan
from agency_assets.operations.plan_problems import PLAN_JOB, SYNC_JOB
from resources.runtime import clock
from resources.storage.home import Home
from sensors.common import PARTITION_TAG, UNATTENDED_TAGS, RunOrReason, runs_of, why_wait
from sensors.schedules import RESEARCH_JOB, VALIDATION_JOB

RECORD_JOB = "record_session"
SHADOW_JOB = "shadow_session"
_SLOT = "agency/due_at"
_QUICK_TRIES, _QUICK_REST_SECONDS, _SLOW_REST_SECONDS, _LONGEST_RUN_SECONDS = 3, 300, 1800, 7200
_RECORDED_SESSIONS = 60


def _why_not_again(runs: list[dg.RunRecord]) -> str | None:
    return why_wait(runs, _LONGEST_RUN_SECONDS, _QUICK_REST_SECONDS if len(runs) < _QUICK_TRIES else _SLOW_REST_SECONDS)


def _last_sync_time() -> datetime:
    """Data is fetched after each close, and again for each plan."""
    session, now = nyse().on_or_before(clock.today()), clock.now()
    moments = day_ends(nyse().shift(session, -1)), as_of(session), day_ends(session)
    return max(moment for moment in moments if moment <= now)


def _syncs(instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    return runs_of(instance, SYNC_JOB, {_SLOT: _last_sync_time().isoformat()})


def _is_synced(home: Home, runs: list[dg.RunRecord]) -> bool:
    """A failed dataset that blocks no ticker waits for the next sync."""
    if not runs or not runs[0].dagster_run.is_success:
        return False
    closed = nyse().last_closed(_last_sync_time())
    statuses = home.lake.everything(tables.SYNC_STATUS).to_pylist()
    return not any(status["date"] == closed and status["held_tickers"] for status in statuses)


def look_for_sync(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    if _is_synced(home, runs := _syncs(instance)):
        closed = nyse().last_closed(_last_sync_time())
        statuses = home.lake.everything(tables.SYNC_STATUS).to_pylist()
        failed = [one["dataset"] for one in statuses if (one["date"], one["status"]) == (closed, "FAILED")]
        return f"The sync for {closed} has run." + f" It could not fetch: {', '.join(failed)}." * bool(failed)
    return _why_not_again(runs) or dg.RunRequest(tags={_SLOT: _last_sync_time().isoformat()})


def _has_prices_before(home: Home, session: date) -> bool:
    span = home.lake.span(tables.BARS)
    return span is not None and span[0] <= session and span[1] >= nyse().shift(session, -1)


def look_for_plan(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    today, now, operations = clock.today(), clock.now(), home.operations()
    if not nyse().is_session(today) or not as_of(today) <= now < operations.closing_begins(today):
        return "It is not the time for a plan."
    if home.ledger.between(Plan, today, today):
        return f"{today} is planned."
    if home.is_halted():
        return "HOLD: the kill switch is set."
    syncs = _syncs(instance)
    if not _is_synced(home, syncs) and sum(run.dagster_run.is_finished for run in syncs) < _QUICK_TRIES:
        return "Waiting for the sync."
    if not _has_prices_before(home, today):
        return "The last session's prices have not arrived."
    mark = home.ledger.last(Mark)
    if mark is None or mark.session < nyse().shift(today, -1):
        return "Waiting for the last session to be closed."
    return _why_not_again(runs_of(instance, PLAN_JOB, {PARTITION_TAG: str(today)})) or dg.RunRequest(
        partition_key=str(today)
    )


def look_for_shadow(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    """Only once the plan is in the ledger, and in a run of its own, so that nothing waits for it."""
    today = clock.today()
    if not home.ledger.between(Plan, today, today):
        return "Today has no plan yet."
    runs = runs_of(instance, SHADOW_JOB, {PARTITION_TAG: str(today)})
    is_judged = tables.SHADOW_OUTCOME.name in home.lake.read(tables.VERDICTS, [today])["asset"].to_pylist()
    if is_judged:
        return f"The war room has sat on {today}."
    if len(runs) >= _QUICK_TRIES:
        return f"The war room was started {len(runs)} times for {today}, and is not started again."
    return _why_not_again(runs) or dg.RunRequest(partition_key=str(today))


def look_for_records(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    marked = sorted(home.ledger.sessions_with(Mark))[-_RECORDED_SESSIONS:]
    recorded = set(home.lake.read(tables.HEALTH, marked)["session"].to_pylist()) if marked else set()
    first = home.settings.first_session if isinstance(home.settings.first_session, date) else date.min
    # The tax lines and key figures come last in the run, and cover all sessions.
    newest = runs_of(instance, RECORD_JOB, {PARTITION_TAG: str(marked[-1])}) if marked else []
    if newest and newest[0].dagster_run.is_failure:
        recorded.discard(marked[-1])
    missing = [one for one in marked if one not in recorded and one >= first]
    answer = f"Waiting for the prices before {missing[-1]}." if missing else "Every closed session is in the lake."
    for session in (one for one in missing if _has_prices_before(home, one)):
        runs = runs_of(instance, RECORD_JOB, {PARTITION_TAG: str(session)})
        if (reason := _why_not_again(runs)) is None:
            return dg.RunRequest(partition_key=str(session))
        answer = reason
        # One at a time, but a session that keeps failing must not hold up those after it.
        if not runs[0].dagster_run.is_finished:
            break
    return answer


def look_for_retries(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    """A schedule fires only once."""
    if home.is_halted():
        return "HOLD: the kill switch is set."
    answer = "No scheduled run has failed."
    for job in (VALIDATION_JOB, RESEARCH_JOB):
        for run in (record.dagster_run for record in runs_of(instance, job)[:1]):
            if run.is_failure and UNATTENDED_TAGS & run.tags.keys():
                tries = runs_of(instance, job, {PARTITION_TAG: run.tags[PARTITION_TAG]})
                reason = _why_not_again(tries) if len(tries) < _QUICK_TRIES else f"{job} has failed {len(tries)} times."
                if reason is None:
                    return dg.RunRequest(job_name=job, partition_key=run.tags[PARTITION_TAG])
                answer = reason
    return answer
