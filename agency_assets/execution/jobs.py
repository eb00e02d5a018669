"""The trading day's steps as Dagster jobs. They take no input, so nobody at Dagit can approve or invent an order."""

import sqlite3
import traceback

import dagster as dg

from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.execution.day.paper import perform
from agency_assets.execution.day.trading_day import Step
from resources.runtime.dagster_home import QUIET_CONSOLE, HomeResource
from resources.runtime.logs import log
from resources.runtime.secrets import redacted
from resources.storage.home import Home

EXPECTED_PROBLEMS = (AgencyError, sqlite3.Error, OSError)
DESCRIPTIONS: dict[Step, str] = {
    "request_approvals": "Prices the plan on fresh quotes, runs the gates, and puts a card to the operator.",
    "place_orders": "Takes each approved card through the order gate to the broker.",
    "follow_fills": "Reprices an unfilled entry once, cancels what is overdue, and protects a partial fill.",
    "manage_exits": "Reconciles with the broker, and carries out the exits that are due.",
    "closing_exits": "Before the close: earnings, holding limit, splits, the weekend cut, and the stop ratchet.",
    "close_day": "Reconciles and marks the account, and writes the daily report.",
}


def describe_failure(error: Exception) -> str:
    """Dagster stores a whole chain of exceptions as it is, so it is given only this."""
    return redacted(str(error) if isinstance(error, EXPECTED_PROBLEMS) else "".join(traceback.format_exception(error)))


def run_step(home: Home, step: Step, run_id: str) -> str:
    """Returns RUN or SKIP. After a failure nothing more is sent, and the sensor asks again."""
    log(home.root, "job_start", job=step, run_id=run_id)
    decision, problem = "RUN", None
    try:
        perform(home, step)
    except BusyError:
        decision = "SKIP"
    except Exception as error:
        decision, problem = "FAILED_SAFE", describe_failure(error)
    log(
        home.root, "job_end", "error" if problem else "info", job=step, run_id=run_id, decision=decision, reason=problem
    )
    if problem:
        raise dg.Failure(problem, allow_retries=False)
    return decision


def step_job(step: Step) -> dg.JobDefinition:
    @dg.op(name=f"{step}_op", description=DESCRIPTIONS[step])
    def op(context: dg.OpExecutionContext, home: HomeResource) -> None:
        with home.open() as opened:
            context.log.info(run_step(opened, step, context.run_id))

    @dg.job(name=step, config=QUIET_CONSOLE, description=DESCRIPTIONS[step])
    def job() -> None:
        op()

    return job
