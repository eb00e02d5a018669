"""The trading day's steps as Dagster jobs. They take no input, so nobody at Dagit can approve or invent an order."""

import dagster as dg

from agency_assets.execution.day.trading_day import Step
from agency_assets.operations import ticks
from resources.runtime.dagster_home import QUIET_CONSOLE, HomeResource
from resources.storage.home import Home

DESCRIPTIONS: dict[Step, str] = {
    "request_approvals": "Prices the plan on fresh quotes, runs the gates, and puts a card to the operator.",
    "place_orders": "Takes each approved card through the order gate to the broker.",
    "follow_fills": "Reprices an unfilled entry once, cancels what is overdue, and acts on shares without a stop.",
    "manage_exits": "Reconciles with the broker, and carries out the exits that are due.",
    "closing_exits": "Before the close: earnings, holding limit, splits, the weekend cut, and the stop ratchet.",
    "close_day": "Reconciles and marks the account, and writes the daily report.",
}


def run_step(home: Home, step: Step, run_id: str) -> str:
    """Returns RUN or SKIP. After a failure nothing more is sent, and the sensor asks again."""
    try:
        return "RUN" if ticks.run(home, step, run_id) else "SKIP"
    except Exception as error:
        problem = ticks.describe_failure(error)
    raise dg.Failure(problem, allow_retries=False)


def step_job(step: Step) -> dg.JobDefinition:
    @dg.op(name=f"{step}_op", description=DESCRIPTIONS[step])
    def op(context: dg.OpExecutionContext, home: HomeResource) -> None:
        with home.open() as opened:
            context.log.info(run_step(opened, step, context.run_id))

    @dg.job(name=step, config=QUIET_CONSOLE, description=DESCRIPTIONS[step])
    def job() -> None:
        op()

    return job
