"""`agency run`."""

from contextlib import suppress
from datetime import date
from typing import Any

from agency_assets.cli.status import show_plan
from agency_assets.cli.terminal import progress, say
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Pin
from agency_assets.definitions import build_definitions, partition_span
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.sessions import open_sessions
from agency_assets.operations.controls import book_of
from agency_assets.operations.plan_problems import PLAN_JOB
from agency_assets.pipeline.batches import batches, newest_begun, require_begun
from agency_assets.pipeline.runs import run_job
from agency_assets.reporting.plan import plan_of
from resources.runtime import clock
from resources.runtime.memory import reuse_freed_memory
from resources.storage.home import Home
from resources.storage.layout import SETTINGS_FILE
from sensors.daily import SHADOW_JOB


def run_session(home: Home, session: date | None, again: bool) -> None:
    reuse_freed_memory()
    session = require_begun(home.lake, session)
    if again and home.mode != "paper":
        raise AgencyError("--again is for paper homes. Here, agency replay applies new data and policy to the past.")
    if home.mode == "paper" and book_of(home).missed_sessions:
        with suppress(AgencyError):  # The plan then says how old its account is.
            perform(home, "close_day")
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
    if home.mode == "paper" and session == newest_begun(home.lake) and clock.now() > nyse().close_of(session):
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
    # A bad policy should stop the command before Dagster records a run.
    home.require_known_names(next(batches(home, [session])).policy)
    with progress(f"{title} {session}"):
        run_job(home, build_definitions(home.root), job_name, session, config)
