"""Today: what do I hold, what waits for me, why, and is it working?"""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from agency_assets.compliance import wording
from agency_assets.compliance.cards import ASKED_AGAIN, Cards
from agency_assets.compliance.notices import AI_NOTICE, away_until
from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations, day_ends
from agency_assets.core.records import Entry, Notice, Position
from agency_assets.desk.cache import newest_row, policy_of
from agency_assets.desk.history import as_returns, growth_of, total_return
from agency_assets.desk.plan import newest_plan, next_step_without_a_plan
from agency_assets.desk.request import BY, CurrentRequest, DeskRequest
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.projections import health_reports
from agency_assets.operations import controls
from agency_assets.portfolio.drawdown import LATCHED_TIERS
from agency_assets.reporting.pages.charts import line_chart
from agency_assets.reporting.summaries import review_warning
from resources.runtime import clock, heartbeat
from resources.storage.home import Home

routes = APIRouter()
_STOPS = {"no_entries": Level.NO_ENTRIES, "halt": Level.HALTED, "freeze": Level.FROZEN}
_SILENT = (
    "Dagster's daemon is not running, so nothing is asked, sent or watched. It needs a minute to start; "
    "after that, read the output of agency up, and run agency doctor."
)


class Held(NamedTuple):
    position: Position
    price: float
    """The last close, or the price paid if it was bought since."""

    @property
    def place(self) -> float:
        """From 0 at the stop to 1 at the target."""
        stop, target = self.position.stop_price, self.position.take_profit_price
        return min(max((self.price - stop) / (target - stop), 0), 1) if target > stop else 1


def _held(book: Book) -> list[Held]:
    closes = {one.trace_id: one.last_price for one in book.last_mark.holdings} if book.last_mark else {}
    return [Held(one, closes.get(one.trace_id or "") or one.entry_price) for one in book.positions.values()]


def next_step(operations: Operations, now: datetime) -> tuple[datetime, str]:
    first = nyse().on_or_after(clock.today())
    steps = [
        step
        for session in (first, nyse().shift(first, 1))
        for step in (
            (as_of(session), "Sync and plan"),
            (operations.entries_open(session), "Cards for the planned buys"),
            (operations.closing_begins(session), "Closing exits and the stop ratchet"),
            (day_ends(session), "Closing the books"),
        )
    ]
    return next(step for step in steps if step[0] > now)


def _faults(home: Home, book: Book) -> Iterator[str]:
    if home.mode == "paper" and not heartbeat.is_alive(home.root):
        yield _SILENT
    if not book.is_reconciled:
        yield "The ledger and the broker disagree, so nothing is bought. Compare them, and then resume."
    if book.risk.tier in LATCHED_TIERS and home.mode == "paper":
        yield f"A drawdown has halted entries ({book.risk.tier}). Resume when you have looked into it."


def _account(home: Home) -> dict[str, Any]:
    book = controls.book_of(home)
    health = health_reports(home.ledger, [book.last_mark.session])[0] if book.last_mark else None
    return {"book": book, "held": _held(book), "health": health, "faults": [*_faults(home, book)]}


def _questions(home: Home) -> dict[str, Any]:
    now, today, cards = clock.now(), clock.today(), Cards(home.ledger)
    pending, approved = [card for card in cards.open("pending") if card.expires_at > now], cards.open("approved")
    in_hand = {card.trace_id for card in (*pending, *approved)}
    entries = {entry.trace_id: entry for entry in home.ledger.between(Entry, today, today)}
    missed = [entry for entry in entries.values() if not entry.submitted_at and entry.trace_id not in in_hand]
    return {
        "cards": pending,
        "approved": approved,
        "missed": [(one.order.ticker, wording.outcome(one), one.block_reason != ASKED_AGAIN) for one in missed],
        "away": away_until(home.ledger, today),
        "alerts": [one.text for one in home.ledger.between(Notice, today, date.max) if one.is_alert][-5:],
    }


def _progress(home: Home) -> dict[str, Any]:
    if not (growth := growth_of(home)):
        return {}
    return {
        "returns": [(line.name, total_return(line)) for line in (growth.agency, growth.benchmark)],
        "chart": line_chart("Return", growth.sessions, [*map(as_returns, growth.lines)], unit="percent"),
    }


def _hint(home: Home, values: dict[str, Any]) -> str | None:
    is_idle = not values["plan"] or (home.mode != "paper" and not values["health"])
    return next_step_without_a_plan(home) if is_idle else None


def overview(request: DeskRequest) -> dict[str, Any]:
    home, operations = request.home, Operations()
    values: dict[str, Any] = dict.fromkeys(("book", "health", "plan", "chart", "verdict", "away", "next", "hint"))
    values |= {name: [] for name in ("held", "faults", "cards", "approved", "missed", "alerts", "returns")}
    values["reviews"] = None
    with request.part():
        values["reviews"] = review_warning(home, policy_of(home))
    with request.part():
        values |= _account(home)
    if home.mode == "paper":
        with request.part():
            operations = home.operations()
            values["next"] = next_step(operations, clock.now())
        with request.part():
            values |= _questions(home)
    with request.part():
        values["plan"] = newest_plan(home)
        values["hint"] = _hint(home, values)
    with request.part():
        values |= _progress(home) | {"verdict": newest_row(home, tables.GO_NO_GO)}
    return values | {"operations": operations, "now": clock.now(), "cause": home.kill_switch.cause()}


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
    return request.act(lambda: controls.stop(request.home.root, level, BY, request.field("reason")), "/")


@routes.post("/resume")
def resume(request: CurrentRequest) -> Response:
    return request.act(lambda: controls.resume(request.home, BY), "/")
