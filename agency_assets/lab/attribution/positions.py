"""The ledger's account over a range: its capital, and each position's fills and values."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.money import cents
from agency_assets.core.records import Entry, Mark, MissedSplit, Posting
from agency_assets.lab.attribution.paths import Paths, close_of, open_of


class Books(NamedTuple):
    marks: Sequence[Mark]
    postings: Sequence[Posting]
    entries: Mapping[str, Entry]
    """The newest of each trace."""
    missed_splits: Sequence[MissedSplit] = ()


@dataclass(slots=True)
class Sold:
    """What a position sold for one reason in one session."""

    reason: str
    row: int
    usd: float = 0.0
    shares: int = 0
    is_trim: bool = False


@dataclass(slots=True)
class Held:
    """The part of a position that lies in the range."""

    trace_id: str
    ticker: str
    last_day: date | None = None
    """Its planned last day."""
    opening_usd: float = 0.0
    gross_usd: float = 0.0
    """Its profit before costs."""
    shares: int = 0
    bought: dict[int, float] = field(default_factory=dict)
    closes: dict[int, float] = field(default_factory=dict)
    sales: dict[tuple[int, str], Sold] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)

    @property
    def stake_usd(self) -> float:
        return self.opening_usd + sum(self.bought.values())

    def point_of(self, sale: Sold, paths: Paths) -> int:
        """A bar does not say when a sale came, so any that is not at the opening price counts as at the close."""
        is_at_open = sale.row not in self.bought and paths.is_open_price(self.ticker, sale.row, sale.usd / sale.shares)
        return open_of(sale.row) if is_at_open or sale.reason == "DELISTED" else close_of(sale.row)

    def at_work(self, paths: Paths) -> Iterator[tuple[int, float]]:
        """Each leg, with the dollars that the position had in the market as it began."""
        moved, usd = defaultdict[int, float](float), self.opening_usd
        for sale in self.sales.values():
            moved[self.point_of(sale, paths)] -= sale.usd
        for row in range(min(self.rows), max(self.rows) + 1):
            yield (night := close_of(row - 1)), usd
            usd = max(usd * paths.price_change(self.ticker, night) + self.bought.get(row, 0) + moved[night + 1], 0)
            yield night + 1, usd
            # A session that was never marked takes its value from the bars.
            unmarked = max(usd * paths.price_change(self.ticker, night + 1) + moved[night + 2], 0)
            usd = self.closes.get(row, unmarked)


class Account:
    """From the close before the range to the last close in it. Rows are those of the paths."""

    def __init__(self, books: Books, paths: Paths, first: date, last: date) -> None:
        self.opening, marks = _marks_of(books.marks, first, last)
        self.closing = marks[-1]
        self.first = nyse().shift(self.opening.session, 1) if self.opening else marks[0].session
        self.last = self.closing.session
        self.first_row, self.last_row = paths.row[self.first], paths.row[self.last]
        self.opening_usd = float(self.opening.nav_usd) if self.opening else 0.0
        self.deposits = np.zeros(len(paths.sessions))
        self.costs_usd = self.adjustments_usd = 0.0
        self.other_usd = _others_usd(self.closing) - _others_usd(self.opening)
        """What the agency's own decisions had no part in."""
        self._paths, self._held = paths, dict[str, Held]()
        self._read_marks(marks)
        for posting in books.postings:
            if (not self.opening or self.first <= posting.session) and posting.session <= self.last:
                self._book(posting)
        for split in books.missed_splits:
            if self.first <= split.session <= self.last and (held := self._held.get(split.trace_id or "")):
                held.gross_usd += float(split.false_loss_usd)
                self.other_usd -= float(split.false_loss_usd)
        self.positions = list(self._held.values())
        for held in self.positions:
            if entry := books.entries.get(held.trace_id):
                held.last_day = entry.order.max_hold_exit_date
        self.closing_navs = {paths.row[mark.session]: float(mark.nav_usd) for mark in marks}
        self.morning_navs = self._morning_navs()

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.last_row + 1)

    @property
    def profit_usd(self) -> float:
        """From the marks alone, so that the bridge has something to be checked against."""
        return round(float(self.closing.nav_usd) - self.opening_usd - float(self.deposits.sum()), 2)

    @property
    def capital_usd(self) -> float:
        return self.opening_usd + float(self.deposits.clip(min=0).sum())

    def _position(self, trace_id: str, ticker: str, row: int) -> Held:
        held = self._held.get(trace_id) or self._held.setdefault(trace_id, Held(trace_id, ticker))
        held.rows.append(row)
        return held

    def _read_marks(self, marks: Sequence[Mark]) -> None:
        for one in self.opening.holdings if self.opening else ():
            held = self._position(one.trace_id, one.ticker, self.first_row)
            held.opening_usd, held.gross_usd, held.shares = one.value_usd, -one.value_usd, one.qty
            held.last_day = one.max_hold_exit_date
        for mark in marks:
            row = self._paths.row[mark.session]
            for one in mark.holdings:
                held = self._position(one.trace_id, one.ticker, row)
                held.closes[row], held.last_day = one.value_usd, one.max_hold_exit_date
                held.gross_usd += one.value_usd * (mark is self.closing)

    def _book(self, posting: Posting) -> None:
        usd, cost = float(posting.amount_usd), float(posting.cost_usd)
        row = max(bisect_left(self._paths.sessions, min(posting.traded_on, posting.session)), self.first_row)
        if posting.kind == "deposit":
            self.deposits[row] += usd
            self.costs_usd += cost
        elif posting.kind == "adjustment" and not posting.ticker:
            self.costs_usd += cost - usd
            self.adjustments_usd += usd
        elif not (posting.trace_id and posting.ticker):
            self.other_usd += usd - cost
        elif posting.kind == "withholding":
            self.costs_usd += cost - usd
        else:
            self.costs_usd += cost
            # A dividend that is paid after the last sale does not make the position last longer.
            paid_to = None if posting.qty else self._held.get(posting.trace_id)
            _apply(paid_to or self._position(posting.trace_id, posting.ticker, row), posting, row)

    def _morning_navs(self) -> Array:
        """The last close's NAV, with the deposits since."""
        navs, nav = np.zeros(len(self.deposits)), self.opening_usd
        for row in range(self.first_row, self.last_row + 1):
            navs[row] = nav + self.deposits[row]
            nav = self.closing_navs.get(row, navs[row])
        return navs


def _apply(held: Held, posting: Posting, row: int) -> None:
    usd = float(posting.amount_usd)
    held.gross_usd += usd
    held.shares += posting.qty
    if posting.kind == "buy":
        held.bought[row] = held.bought.get(row, 0) - usd
    elif posting.kind in ("sell", "delisting") and posting.qty:
        reason = posting.exit_reason or "DELISTED"
        sale = held.sales.setdefault((row, reason), Sold(reason, row))
        sale.usd, sale.shares, sale.is_trim = sale.usd + usd, sale.shares - posting.qty, held.shares > 0


def _others_usd(mark: Mark | None) -> float:
    return float(sum(cents(one.value_usd) for one in mark.other_holdings)) if mark else 0.0


def _marks_of(marks: Sequence[Mark], first: date, last: date) -> tuple[Mark | None, Sequence[Mark]]:
    """The last before the range, and those in it."""
    sessions = [mark.session for mark in marks]
    # What an account already held when it was opened was never paid in, so it counts from its first close.
    start = max(bisect_left(sessions, first), bool(marks[0].other_holdings))
    if not (inside := marks[start : bisect_right(sessions, last)]):
        raise AgencyError(
            f"There is no closed session to explain in that range. The account's closes run from {sessions[0]} to "
            f"{sessions[-1]}: choose dates within that."
        )
    return marks[start - 1] if start else None, inside
