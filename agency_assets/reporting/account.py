"""The account now: what it holds, what waits for the operator, and what is wrong."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import pyarrow.compute as pc

from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK, as_of, nyse
from agency_assets.core.contracts.account import PositionHealthReport
from agency_assets.core.contracts.common import CheckVerdict
from agency_assets.core.gates import Mode
from agency_assets.core.operations import Operations, day_ends
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Card, Entry, Mark, Position
from agency_assets.execution.account.book import Book
from resources.storage.lake import ParquetLake
from resources.storage.queries import Views

_CARDS_STAY_FOR = timedelta(minutes=15)


class Close(NamedTuple):
    mark: Mark
    drawdown: float
    health: PositionHealthReport | None
    """None until the session is restated in the lake."""


class Held(NamedTuple):
    position: Position
    price: float
    """The last close, or the price paid if it was bought since."""
    has_close: bool

    @property
    def value_usd(self) -> float:
        return self.position.qty * self.price

    @property
    def result_usd(self) -> float:
        """Of the shares that are still owned, before costs and dividends."""
        return self.position.qty * (self.price - self.position.entry_price)

    @property
    def result(self) -> float:
        return self.price / self.position.entry_price - 1

    @property
    def place(self) -> float:
        """From 0 at the stop to 1 at the target."""
        stop, target = self.position.stop_price, self.position.take_profit_price
        return min(max((self.price - stop) / (target - stop), 0), 1) if target > stop else 1


class Inbox(NamedTuple):
    cards: list[Card]
    """They wait for an answer."""
    approved: list[Card]
    missed: list[Entry]
    """Today's planned buys that were not sent, and have no such card."""
    asked: list[Card]
    """Today's cards in the order of asking, each as it is now. None leaves while any is recent, so none moves."""


def last_close(lake: ParquetLake, ledger: Ledger) -> Close | None:
    if not (mark := ledger.last(Mark)):
        return None
    health = Views(lake, mark.session).first(PositionHealthReport, mark.session)
    return Close(mark, float(mark.nav_usd / mark.risk.high_water_mark_usd - 1), health)


def holdings(book: Book) -> list[Held]:
    return [held(one, book.last_mark) for one in book.positions.values()]


def held(position: Position, mark: Mark | None) -> Held:
    marked = next((one for one in mark.holdings if one.trace_id == position.trace_id), None) if mark else None
    if not (marked and marked.last_price):
        return Held(position, position.entry_price, has_close=False)
    # A split since that close has divided the price paid, and so it divides the close too.
    scale = position.entry_price / marked.entry_price if position.split_on else 1
    return Held(position, marked.last_price * scale, has_close=True)


def inbox(ledger: Ledger, now: datetime) -> Inbox:
    cards, today = Cards(ledger), now.astimezone(NEW_YORK).date()
    waiting, approved = [card for card in cards.open("pending") if card.expires_at > now], cards.open("approved")
    in_hand = {card.trace_id for card in (*waiting, *approved)}
    entries = {entry.trace_id: entry for entry in ledger.between(Entry, today, today)}
    missed = [entry for entry in entries.values() if not entry.submitted_at and entry.trace_id not in in_hand]
    asked = {card.id: card for card in (*ledger.between(Card, today, date.max), *waiting)}
    is_recent = any(now < card.expires_at + _CARDS_STAY_FOR for card in asked.values())
    return Inbox(waiting, approved, missed, list(asked.values()) if is_recent else [])


def next_step(operations: Operations, now: datetime) -> tuple[datetime, str]:
    first = nyse().on_or_after(now.astimezone(NEW_YORK).date())
    if operations.is_dry_run:
        steps = [(as_of(session), "Sync and plan") for session in (first, nyse().shift(first, 1))]
        steps.insert(1, (day_ends(first), "The dry run trades the day, once its prices have arrived"))
        return next(step for step in steps if step[0] > now)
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


def failed_checks(lake: ParquetLake) -> list[CheckVerdict]:
    passed = lake.read_files(tables.VERDICTS, lake.files(tables.VERDICTS), ["passed"])["passed"]
    if pc.all(passed, min_count=0).as_py():  # Nearly always, and much quicker to find out than by a query.
        return []
    return Views(lake).typed(CheckVerdict, "from check_verdicts where not passed order by session desc")


def review_warning(policy: Policy, mode: Mode, today: date) -> str | None:
    due = sum(
        review.reviewed_by != "operator" or policy.universe.is_review_falling_due(review.reviewed_on, today)
        for review in policy.candidates.reviews.values()
    )
    if due and mode == "paper":
        return f"{due} reviews are unconfirmed or falling due. See: agency universe review"
    return None
