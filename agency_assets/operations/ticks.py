"""One tick of a trading step, with its outcome recorded for the health. Sensors and jobs are thin covers of these."""

import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple

from agency_assets.compliance.cards import Cards
from agency_assets.compliance.notices import keep_health
from agency_assets.core.broker import BrokerRejectedError, BrokerUnavailableError
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.core.operations import Level
from agency_assets.core.records import Entry, Opening, Position
from agency_assets.execution.day import paper
from agency_assets.execution.day.trading_day import Step
from agency_assets.operations.health import health
from agency_assets.operations.notifications import UndeliveredError
from agency_assets.operations.round_problems import EXITS
from resources.messaging.telegram import TelegramError
from resources.runtime import clock, heartbeat, outcomes
from resources.runtime.logs import log
from resources.runtime.secrets import redacted
from resources.storage.home import Home

_EXPECTED_PROBLEMS = (AgencyError, sqlite3.Error, OSError, TelegramError, UndeliveredError)


class Tick(NamedTuple):
    has_run: bool
    failure: str | None = None


def describe_failure(error: Exception) -> str:
    """Dagster stores a whole chain of exceptions as it is, so it is given only this."""
    return redacted(str(error) if isinstance(error, _EXPECTED_PROBLEMS) else "".join(traceback.format_exception(error)))


def _kind(error: Exception) -> outcomes.Kind:
    if isinstance(error, BrokerUnavailableError):
        return "refusal" if "keys" in str(error) else "outage"
    return "refusal" if isinstance(error, BrokerRejectedError) else "fault"


@contextmanager
def _failure_recorded(home: Home, task: str) -> Iterator[None]:
    """Being busy is no failure, and no success either."""
    try:
        yield
    except BusyError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, _EXPECTED_PROBLEMS) else f"{type(error).__name__}: {error}"
        outcomes.record(home.root, task, cause, _kind(error))
        raise


@contextmanager
def recorded(home: Home, task: str) -> Iterator[None]:
    with _failure_recorded(home, task):
        yield
    outcomes.record(home.root, task)


def _task_of(home: Home, step: Step) -> str | None:
    """The two exit steps take turns. The one that is off duty does nothing, which shows nothing."""
    if step not in ("manage_exits", "closing_exits"):
        return step
    with _failure_recorded(home, EXITS):
        operations, now = paper.operations_for_exits(home), clock.now()
    is_closing = nyse().is_open(now) and now >= operations.closing_begins(clock.today())
    return EXITS if is_closing == (step == "closing_exits") else None


def _has_work(home: Home, step: Step) -> bool:
    if step == "place_orders":  # The operator is waiting, so this skips the dry run.
        return home.kill_switch.level() < Level.FROZEN and bool(Cards(home.ledger).open("approved"))
    if step == "follow_fills":
        held = home.ledger.still_open(Position)
        has_stops_to_watch = held and nyse().is_open(clock.now()) and home.ledger.last(Opening)
        is_selling = any(position.pending_exit for position in held)
        if not has_stops_to_watch and not is_selling and not home.ledger.still_open(Entry):
            return False
    return paper.is_due(home, step)


def look(home: Home, step: Step) -> bool:
    """The sensor's half: whether the step has work. If it has, only doing that work counts as a success."""
    if step == "manage_exits":
        heartbeat.pulse(home.root)
    task = _task_of(home, step)
    with _failure_recorded(home, task or EXITS):
        has_work = _has_work(home, step)
    if task and not has_work:
        outcomes.record(home.root, task)
    return has_work


def run(home: Home, step: Step, run_id: str | None = None) -> bool:
    """The job's half. Returns False if the home was busy."""
    log(home.root, "job_start", job=step, run_id=run_id)
    try:
        task = _task_of(home, step)
        recording: AbstractContextManager[None] = recorded(home, task) if task else nullcontext()
        with recording:
            if step == "close_day":
                _keep_health_for_the_report(home)
            paper.perform(home, step)
    except BusyError:
        log(home.root, "job_end", job=step, run_id=run_id, decision="SKIP", reason=None)
        return False
    except Exception as error:
        reason = describe_failure(error)
        log(home.root, "job_end", "error", job=step, run_id=run_id, decision="FAILED_SAFE", reason=reason)
        raise
    log(home.root, "job_end", job=step, run_id=run_id, decision="RUN", reason=None)
    return True


def _keep_health_for_the_report(home: Home) -> None:
    with suppress(sqlite3.Error):
        keep_health(home.ledger, clock.now(), "\n".join(health(home).without("failing/close_day").lines()))


def tick(home: Home, step: Step) -> Tick:
    """Both halves, without Dagster. Like the daemon, it outlives a failure."""
    try:
        return Tick(look(home, step) and run(home, step))
    except BusyError:
        return Tick(has_run=False)
    except Exception as error:
        return Tick(has_run=False, failure=describe_failure(error))
