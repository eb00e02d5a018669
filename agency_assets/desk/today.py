"""Today: what do I hold, what waits for me, why, and is it working?"""

from typing import Any

from fastapi import APIRouter, Response

from agency_assets.compliance import wording
from agency_assets.compliance.cards import ASKED_AGAIN
from agency_assets.compliance.notices import AI_NOTICE, away_until
from agency_assets.core.contracts.validation import GoNoGo
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.desk.cache import newest_plan, performance_of, policy_of
from agency_assets.desk.request import BY, CurrentRequest, DeskRequest
from agency_assets.execution.account.projections import health_reports
from agency_assets.operations import controls
from agency_assets.operations.health import health
from agency_assets.reporting.account import Inbox, holdings, inbox, next_step, review_warning
from agency_assets.reporting.pages.performance import return_chart
from agency_assets.reporting.plan import next_step_without_a_plan
from agency_assets.universe.flags import flag_warning
from resources.runtime import clock
from resources.storage.queries import newest_row

routes = APIRouter()
_STOPS = {"no_entries": Level.NO_ENTRIES, "halt": Level.HALTED, "freeze": Level.FROZEN}


def overview(request: DeskRequest) -> dict[str, Any]:
    home, now, operations = request.home, clock.now(), Operations()
    values: dict[str, Any] = dict.fromkeys(("book", "close", "plan", "chart", "verdict", "away", "next", "hint"))
    values |= {name: [] for name in ("held", "returns", "reviews", *Inbox._fields)}
    with request.part():
        values["reviews"] = flag_warning(home.ledger) or review_warning(policy_of(home), home.mode, clock.today())
    with request.part():
        book = controls.book_of(home)
        close = health_reports(home.ledger, [book.last_mark.session])[0] if book.last_mark else None
        values |= {"book": book, "held": holdings(book), "close": close}
    if home.mode == "paper":
        with request.part():
            operations = home.operations()
            values["next"] = next_step(operations, now)
        with request.part():
            values |= inbox(home.ledger, now)._asdict() | {"away": away_until(home.ledger, clock.today())}
    with request.part():
        values["plan"] = newest_plan(home)
        if not values["plan"] or (home.mode != "paper" and not values["close"]):
            values["hint"] = next_step_without_a_plan(home.lake, home.mode)
    with request.part():
        if account := performance_of(home):
            values["returns"] = [(line.name, line.total_return) for line in (account.agency, account.benchmark)]
            values["chart"] = return_chart("Return", account)
        values["verdict"] = newest_row(home.lake, GoNoGo)
    missed = [(one.order.ticker, wording.outcome(one), one.block_reason != ASKED_AGAIN) for one in values["missed"]]
    return values | {
        "missed": missed,
        "operations": operations,
        "now": now,
        "health": health(home),
    }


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


@routes.post("/stop")
def stop(request: CurrentRequest) -> Response:
    level = _STOPS.get(request.field("level"), Level.HALTED)
    return request.act(lambda: controls.stop(request.desk.root, level, BY, request.field("reason")), "/")


@routes.post("/resume")
def resume(request: CurrentRequest) -> Response:
    return request.act(lambda: controls.resume(request.home, BY), "/")
