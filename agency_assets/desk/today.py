"""Today: what do I hold, what waits for me, why, and is it working?"""

from datetime import datetime
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from agency_assets.compliance.card_states import State
from agency_assets.compliance.notices import AI_NOTICE, away_until, is_sale_ordered
from agency_assets.core.contracts.validation import GoNoGo
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.core.records import Card
from agency_assets.desk.cache import ethics_of, newest_plan, performance_of, policy_of
from agency_assets.desk.decision import states_of
from agency_assets.desk.request import BY, CurrentRequest, DeskRequest
from agency_assets.execution.account.projections import health_reports, trades
from agency_assets.operations import controls
from agency_assets.operations.alert_states import alerts_since
from agency_assets.operations.health import health
from agency_assets.reporting.account import Inbox, held, holdings, inbox, next_step, review_warning
from agency_assets.reporting.buys import buy_state, card_states, may_ask_again
from agency_assets.reporting.pages.performance import return_chart
from agency_assets.reporting.plan import next_step_without_a_plan
from agency_assets.universe.flags import flag_warning
from resources.runtime import clock
from resources.storage.queries import newest_row

routes = APIRouter()
_STOPS = {"no_entries": Level.NO_ENTRIES, "halt": Level.HALTED, "freeze": Level.FROZEN}


class Unbought(NamedTuple):
    ticker: str
    state: State
    may_ask_again: bool


def _cards(request: DeskRequest, now: datetime) -> dict[str, Any]:
    home, today = request.home, clock.today()
    waiting = inbox(home.ledger, now)
    asked = {card.id: card for card in (*home.ledger.between(Card, today, today), *waiting.asked, *waiting.approved)}
    states: dict[str, State] = {}
    for trace in {card.trace_id or "" for card in asked.values()}:
        states |= card_states(home.ledger, trace, now)
    askable = set()
    with request.part():
        if waiting.missed and not controls.why_no_cards(home):
            ethics = ethics_of(home)
            askable = {one.trace_id for one in waiting.missed if may_ask_again(home.ledger, one, ethics)}
    missed = [
        Unbought(one.order.ticker, buy_state(home.ledger, one, now), one.trace_id in askable) for one in waiting.missed
    ]
    # Once the cards have left, each keeps a line. A buy that was not sent has its line among the missed.
    told = {one.trace_id for one in waiting.missed}
    newest = {(card.trace_id, card.exit_reason): card for card in asked.values()}
    earlier = [] if waiting.asked else [card for card in newest.values() if card.trace_id not in told]
    return waiting._asdict() | {"missed": missed, "earlier": earlier, "card_states": states}


def overview(request: DeskRequest) -> dict[str, Any]:
    home, now, operations, found = request.home, clock.now(), Operations(), health(request.home)
    values: dict[str, Any] = dict.fromkeys(("book", "close", "plan", "chart", "verdict", "away", "next", "hint"))
    values |= {
        name: [] for name in ("held", "selling", "closed", "returns", "reviews", "alerts", "earlier", *Inbox._fields)
    }
    values["states"] = {}
    with request.part():
        values["reviews"] = flag_warning(home.ledger) or review_warning(policy_of(home), home.mode, clock.today())
    with request.part():
        book = controls.book_of(home)
        close = health_reports(home.ledger, [book.last_mark.session])[0] if book.last_mark else None
        values |= {"book": book, "held": holdings(book), "close": close}
        ordered = {name for name, one in book.positions.items() if is_sale_ordered(home.ledger, one, now)}
        values["selling"] = book.selling | ordered
        day = book.last_mark.session if book.last_mark and home.mode != "paper" else clock.today()
        values["closed"] = trades(home.ledger, [day])
    if home.mode == "paper":
        with request.part():
            operations = home.operations()
            values["next"] = next_step(operations, now)
        with request.part():
            values |= _cards(request, now) | {"away": away_until(home.ledger, clock.today())}
            values["alerts"] = alerts_since(home, clock.today(), found)
    with request.part():
        if plan := newest_plan(home):
            values |= {"plan": plan, "states": states_of(request, plan.session, plan.buys)}
        if not values["plan"] or (home.mode != "paper" and not values["close"]):
            values["hint"] = next_step_without_a_plan(home.lake, home.mode)
    with request.part():
        if account := performance_of(home):
            values["returns"] = [(line.name, line.total_return) for line in (account.agency, account.benchmark)]
            values["chart"] = return_chart("Return", account)
        values["verdict"] = newest_row(home.lake, GoNoGo)
    return values | {"operations": operations, "now": now, "health": found}


@routes.get("/")
def today(request: CurrentRequest) -> Response:
    return request.page("desk/today.html", ai_notice=AI_NOTICE, today=clock.today(), **overview(request))


def _answer(request: DeskRequest, *, approves: bool) -> str:
    counted, text = controls.answer(request.home, request.field("card"), BY, approves=approves)
    if not counted:
        raise AgencyError(text)
    return text


@routes.post("/approve")
def approve(request: CurrentRequest) -> Response:
    return request.act(lambda: _answer(request, approves=True), "/")


@routes.post("/reject")
def reject(request: CurrentRequest) -> Response:
    return request.act(lambda: _answer(request, approves=False), "/")


@routes.post("/again")
def again(request: CurrentRequest) -> Response:
    return request.act(lambda: controls.ask_again(request.home, request.field("ticker")), "/")


@routes.get("/sell")
def confirm_sale(request: CurrentRequest, ticker: str = "") -> Response:
    position = controls.position_to_sell(home := request.home, ticker)
    one = held(position, controls.book_of(home).last_mark)
    return request.page("desk/sell.html", one=one, when=controls.when_sold(home))


@routes.post("/sell")
def sell(request: CurrentRequest) -> Response:
    ticker, trace = request.field("ticker"), request.field("trace")
    return request.act(lambda: controls.sell(request.home, ticker, BY, trace), "/")


@routes.post("/back")
def back(request: CurrentRequest) -> Response:
    return request.act(lambda: controls.go_away(request.home, None, BY), "/")


@routes.post("/stop")
def stop(request: CurrentRequest) -> Response:
    level = _STOPS.get(request.field("level"), Level.HALTED)
    return request.act(lambda: controls.stop(request.desk.root, level, BY, request.field("reason")), "/")


@routes.post("/resume")
def resume(request: CurrentRequest) -> Response:
    return request.act(lambda: controls.resume(request.home, BY), "/")
