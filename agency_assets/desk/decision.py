"""Decisions: a session's plan, and one ticker's story."""

from datetime import date

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from agency_assets.compliance.card_states import State
from agency_assets.core import ids
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Mark, Position
from agency_assets.desk.cache import ethics_of, policy_of, trades_of
from agency_assets.desk.request import CurrentRequest, DeskRequest, parse_session
from agency_assets.reporting.buys import buy_states
from agency_assets.reporting.pages.decision import decision_chart
from agency_assets.reporting.plan import is_planned, newest_planned, plan_of
from agency_assets.reporting.story import story_of
from resources.runtime import clock

routes = APIRouter()
_OTHER_TRADES_SHOWN = 12


def _unplanned(session: date, newest: date) -> AgencyError:
    return AgencyError(f"{session} has not been planned. The newest plan is for {newest}; choose a day up to then.")


def states_of(request: DeskRequest, session: date, planned: list[str]) -> dict[str, State]:
    """A policy that cannot be read is named, and the ledger's side is still shown."""
    ethics = None
    if request.home.mode == "paper" and session >= clock.today():
        with request.part():
            ethics = ethics_of(request.home)
    return buy_states(request.home.ledger, session, planned, clock.now(), ethics)


@routes.get("/day")
def day(request: CurrentRequest, session: str = "") -> Response:
    home = request.home
    newest = newest_planned(home.lake, home.mode)
    plan = plan_of(home, shown := parse_session(session) or newest, policy_of)
    if not plan.passed("Candidates"):
        raise _unplanned(shown, newest)
    return request.page(
        "desk/day.html",
        plan=plan,
        states=states_of(request, shown, plan.buys),
        mark=next(iter(home.ledger.between(Mark, shown, shown)), None),
        earlier=nyse().shift(shown, -1),
        later=nyse().shift(shown, 1) if shown < newest else None,
    )


@routes.get("/decision")
def decision(request: CurrentRequest, ticker: str = "", session: str = "") -> Response:
    home, day, others = request.home, parse_session(session), []
    if not ticker.strip():
        return RedirectResponse(request.url("/day", session=day), 303)
    [ticker] = ids.checked_tickers([ticker])
    day = day or next((one.entry_session for one in home.ledger.still_open(Position) if one.ticker == ticker), None)
    day = day or newest_planned(home.lake, home.mode)
    if not (story := story_of(home.lake, home.ledger, ticker, day)):
        if not is_planned(home.lake, day):
            raise _unplanned(day, newest_planned(home.lake, home.mode))
        raise HTTPException(
            404,
            f"{ticker} was not a candidate on {day}: it had no review and no recent prices. "
            "Check the spelling, or look it up under Universe.",
        )
    if story.shadow_problem:
        request.problems.append(story.shadow_problem)
    with request.part():
        others = [one for one in trades_of(home) if one.ticker == ticker and one.entry_session != day]
    values = {"passed": story.passed, "chart": decision_chart(home.lake, story), "others": others[:_OTHER_TRADES_SHOWN]}
    ranking = {"own_numbers": story.own_numbers, "rank_by": story.rank_by, "has_no_rank": story.has_no_rank}
    state = states_of(request, day, [ticker] if story.passed["Sizing"] else []).get(ticker)
    buy = {"state": state, "second_sizing": story.second_sizing}
    return request.page("desk/decision.html", 200, **story._asdict(), **values, **ranking, **buy)
