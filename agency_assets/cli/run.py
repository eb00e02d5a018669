"""`agency run`."""

from datetime import date
from typing import Any

import dagster as dg

from agency_assets.cli.exit_codes import CheckFailedError
from agency_assets.cli.status import show_plan
from agency_assets.cli.terminal import progress, say
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Pin
from agency_assets.definitions import build_definitions, partition_span
from agency_assets.execution.planning.sessions import open_sessions
from agency_assets.pipeline.asset_factory import DIFFERS_FROM_LEDGER
from agency_assets.pipeline.batches import batches, plannable_span, require_plannable
from agency_assets.reporting.plan import plan_of
from resources.runtime import clock
from resources.runtime.dagster_home import QUIET_CONSOLE, dagster_instance
from resources.storage.home import Home
from resources.storage.layout import SETTINGS_FILE
from sensors.daily import PLAN_JOB, SHADOW_JOB


def run_session(home: Home, session: date | None, again: bool) -> None:
    newest = min(plannable_span(home.lake)[1], nyse().on_or_before(clock.today()))
    session = require_plannable(home.lake, session or newest)
    if session > newest:
        raise AgencyError(f"{session} has not begun in New York. Plan it on that day, or use --session {newest}.")
    if again and home.mode != "paper":
        raise AgencyError("--again is for paper homes. Here, agency replay applies new data and policy to the past.")
    earlier = home.ledger.between(Pin, session, session)
    with home.locked():
        open_sessions(home, [session], again)
    materialize_session(home, session)
    if earlier and not again:
        planned = f"{earlier[-1].arrived_by.astimezone(NEW_YORK):%Y-%m-%d %H:%M} New York time"
        say(f"{session} keeps the data and policy of {planned}. To plan it on today's, pass --again.")
    say(f"Materialized and checked every asset for {session}. No order was sent.")
    show_plan(plan_of(home, session))
    try:
        materialize_session(home, session, SHADOW_JOB, "Asking the war room about")
    except AgencyError as error:
        say(f"The plan stands, but the shadow CIO's run failed: {error}", "yellow")
    if home.mode == "paper" and session == newest and clock.now() > nyse().close_of(session):
        say(f"{session} has closed. The next session, {nyse().shift(session, 1)}, is planned on its own day.", "yellow")


def materialize_session(
    home: Home,
    session: date,
    job_name: str = PLAN_JOB,
    title: str = "Materializing",
    config: dict[str, Any] | None = None,
) -> None:
    if session < partition_span(home.root)[0]:
        raise AgencyError(f"{session} is before first_session. Change that in {home.root / SETTINGS_FILE}.")
    next(batches(home, [session]))  # A bad policy should stop the command before Dagster records a run.
    with progress(f"{title} {session}"), dagster_instance(home) as instance:
        job = build_definitions(home.root).resolve_job_def(job_name)
        result = job.execute_in_process(
            config and QUIET_CONSOLE | config, instance=instance, partition_key=str(session), raise_on_error=False
        )
    if not result.success:
        raise _first_problem(result)
    if any(
        DIFFERS_FROM_LEDGER in event.materialization.metadata for event in result.get_asset_materialization_events()
    ):
        say(
            "Data or code has changed since this session was traded, so these rows differ from those traded on.",
            "yellow",
        )


def _first_problem(result: dg.ExecuteInProcessResult) -> AgencyError:
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.blocking:
            fault = check.metadata["first_fault"].value
            return CheckFailedError(
                f"{check.asset_key.to_user_string()} failed its {check.check_name} check, so nothing follows: {fault}"
            )
    failure = result.get_step_failure_events()[0]
    data = failure.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return AgencyError(data.user_failure_data.description)
    cause = (data.error.cause or data.error).message.strip() if data.error else "unknown error"
    return AgencyError(f"{failure.step_key} failed: {cause}. Run {result.run_id[:8]} in Dagit has the details.")
