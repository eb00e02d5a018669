"""Sensors for the day's data, plan and records. They follow the NYSE calendar, which no cron line can."""

from datetime import date, datetime

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.operations import day_ends
from agency_assets.core.records import Mark, Plan
from resources.runtime import clock
from resources.storage.home import Home
from sensors.common import PARTITION_TAG, RunOrReason, runs_of, why_wait

SYNC_JOB, PLAN_JOB, RECORD_JOB = "sync_providers", "plan_session", "record_session"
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
        return "The data is up to date."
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
    is_marked = mark is not None and mark.session >= nyse().shift(today, -1)
    if not is_marked and (operations.broker == "simulated" or not nyse().is_open(now)):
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
    if is_judged or len(runs) >= _QUICK_TRIES:
        return f"The war room has sat on {today}."
    return _why_not_again(runs) or dg.RunRequest(partition_key=str(today))


def look_for_records(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    marked = sorted(home.ledger.sessions_with(Mark))[-_RECORDED_SESSIONS:]
    recorded = set(home.lake.read(tables.HEALTH, marked)["session"].to_pylist()) if marked else set()
    first = home.settings.first_session if isinstance(home.settings.first_session, date) else date.min
    answer = "Every closed session is in the lake."
    for session in (one for one in marked if one not in recorded and one >= first and _has_prices_before(home, one)):
        runs = runs_of(instance, RECORD_JOB, {PARTITION_TAG: str(session)})
        if (reason := _why_not_again(runs)) is None:
            return dg.RunRequest(partition_key=str(session))
        answer = reason
        # One at a time, but a session that keeps failing must not hold up those after it.
        if not runs[0].dagster_run.is_finished:
            break
    return answer
