"""One session's way from the universe to its orders."""

from datetime import date
from typing import NamedTuple

from fastapi import APIRouter, Response

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Mark
from agency_assets.desk.cache import cached, newest_session, policy_of, rows_of
from agency_assets.desk.request import CurrentRequest, parse_session
from agency_assets.execution.account.projections import execution_results
from agency_assets.reporting.summaries import FunnelStep, funnel, plan_alarms
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.queries import Row, Views

routes = APIRouter()
_READ = tables.UNIVERSE, tables.SNAPSHOT, tables.SCREEN, tables.DECISION, tables.SIZED_ORDER, tables.PORTFOLIO
_IDEAS = """
    select ticker, d.action, d.human_readable_reason, o.shares, o.limit_price, o.rejection_reason,
        e.status, e.block_reason, e.filled_qty, e.avg_fill_price
    from (from cio_decision where session = $1) d
    left join (from sized_order where session = $1) o using (ticker)
    left join execution_result e using (ticker)
    order by d.shortlist_rank
"""


class DayPlan(NamedTuple):
    session: date
    funnel: list[FunnelStep]
    ideas: list[Row]
    alarms: list[str]


def next_step_without_a_plan(home: Home) -> str:
    if not (span := home.lake.span(tables.BARS)):
        return "There are no prices yet. Load some with agency import FOLDER, or agency sync."
    if home.mode == "paper":
        return "No session has been planned yet. agency up plans at 08:00 New York time; agency run does it now."
    return f"Nothing has been traded. Try: agency replay --from {span[0]} --to {span[1]}"


def newest_planned(home: Home) -> date:
    if (session := newest_session(home, tables.UNIVERSE)) is None:
        raise AgencyError(next_step_without_a_plan(home))
    return session


def unplanned(home: Home, session: date) -> AgencyError:
    return AgencyError(
        f"{session} has not been planned; the newest plan is for {newest_planned(home)}. "
        f"To plan it: agency run --session {session}"
    )


def plan_of(home: Home, session: date) -> DayPlan:
    views = Views(home, *_READ, month_of=session)
    # From the ledger, since a paper session reaches the lake only after its close.
    views.add(tables.EXECUTION, tables.EXECUTION.from_rows(execution_results(home.ledger, [session])))
    steps = funnel(views, session, session)
    if not steps[0].passed:
        raise unplanned(home, session)
    try:
        alarms = [*plan_alarms(home, policy_of(home), views, session)]
    except AgencyError as error:  # A broken policy does not hide a stored plan.
        alarms = [str(error)]
    failed = [one for one in rows_of(home, tables.VERDICTS, session) if not one["passed"]]
    alarms += [f"{one['asset']} failed {one['check_name']}: {one['detail']}. Run agency verify." for one in failed]
    return DayPlan(session, steps, views.rows(_IDEAS, session), alarms)


def _newest_plan(home: Home) -> DayPlan | None:
    return plan_of(home, newest_planned(home)) if home.lake.files(tables.UNIVERSE) else None


def newest_plan(home: Home) -> DayPlan | None:
    sources = *_READ, tables.VERDICTS, tables.LLM_CALLS
    return cached(home, _newest_plan, *sources, also=(home.ledger.head(), clock.today()))


@routes.get("/day")
def day(request: CurrentRequest, session: str = "") -> Response:
    home, newest = request.home, newest_planned(request.home)
    shown = parse_session(session) or newest
    return request.page(
        "desk/day.html",
        plan=plan_of(home, shown),
        screened=sorted(rows_of(home, tables.SCREEN, shown), key=lambda row: row["screen_rank"]),
        mark=next(iter(home.ledger.between(Mark, shown, shown)), None),
        earlier=nyse().shift(shown, -1),
        later=nyse().shift(shown, 1) if shown < newest else None,
    )
