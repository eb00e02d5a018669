"""What sizing, the order gate and the exits know about tickers in one session."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array, RowFinder, is_among, values, whole
from agency_assets.core.policy.bundle import Conditions
from agency_assets.market.prices import PriceHistory
from agency_assets.universe.ethics import EthicsScreen

_MIN_RETURN_COVERAGE = 2 / 3


class Facts(NamedTuple):
    is_member: bool = False
    """Approved and tradable."""
    last_price: float | None = None
    atr: float | None = None
    adv_usd: float | None = None
    vix: float | None = None
    next_earnings_date: date | None = None
    has_earnings_calendar: bool = False
    macro_events: tuple[str, ...] = ()


class FactBook:
    """The columns that trading reads, taken once from the universe, the snapshot and the bars."""

    def __init__(self, universe: RowFinder, snapshots: RowFinder, prices: PriceHistory) -> None:
        rows = snapshots.rows
        members = universe.take(rows, ["status"])
        self._finder = RowFinder(rows.select(["session", "ticker"]))
        self.prices = prices
        self._is_member = is_among(members["status"], "APPROVED") & is_among(rows["tradability_status"], "OK")
        _, firsts = np.unique(values(rows, "session"), return_index=True)
        per_session = rows.select(["session", "macro_events_next_48h"]).take(firsts).to_pylist()
        self._macro_events = {row["session"]: tuple(row["macro_events_next_48h"]) for row in per_session}
        self._numbers = np.column_stack(
            [values(rows, name) for name in ("last_price", "atr_14", "adv_usd_20d", "vix_level")]
        )
        self._earnings = values(rows, "next_earnings_date")
        self._has_calendar = whole(rows["has_earnings_calendar"]).to_numpy(zero_copy_only=False)

    def lookup(self, session: date, ticker: str) -> Facts:
        row = self._finder.find(session, ticker)
        if row is None:
            return Facts()
        price, atr, adv, vix = (number if number == number else None for number in self._numbers[row].tolist())
        earnings = self._earnings[row].item(), bool(self._has_calendar[row])
        return Facts(bool(self._is_member[row]), price, atr, adv, vix, *earnings, self._macro_events[session])


class KnownSplit(NamedTuple):
    ex_date: date
    ratio: float


class SessionContext:
    def __init__(
        self,
        session: date,
        conditions: Conditions,
        facts: FactBook | None,
        ethics: EthicsScreen,
        facts_of: date | None = None,
    ) -> None:
        """Exits go on in a session without a plan: on the facts of an earlier one, or on none."""
        self.session, self.conditions, self.policy = session, conditions, conditions.policy
        self.splits: dict[str, list[KnownSplit]] = {}
        """Past and coming, for a broker that may not apply them."""
        self.past_highs: dict[str, float] = {}
        """Each holding's highest price in the whole sessions since its entry, in case a close was missed."""
        self._book, self._ethics, self._facts_of = facts, ethics, facts_of or session
        self._facts: dict[str, Facts] = {}
        self._unit_returns: dict[str, Array | None] = {}
        self._stacked: dict[tuple[str, ...], Array] = {}

    def facts(self, ticker: str) -> Facts:
        if ticker not in self._facts:
            self._facts[ticker] = self._book.lookup(self._facts_of, ticker) if self._book else Facts()
        return self._facts[ticker]

    def splits_between(self, ticker: str, first: date, last: date) -> list[KnownSplit]:
        return [split for split in self.splits.get(ticker, ()) if first <= split.ex_date <= last]

    def is_ethical(self, ticker: str) -> bool:
        return self._ethics.objection(ticker, self.session) is None

    def is_excluded(self, ticker: str) -> bool:
        return (objection := self._ethics.objection(ticker, self.session)) is not None and objection.sells

    def themes(self, ticker: str) -> list[str]:
        review = self.policy.candidates.reviews.get(ticker)
        return review.themes if review else []

    def correlations(self, ticker: str, others: Iterable[str]) -> list[float | None]:
        names = tuple(others)
        if not names or (own := self._standardised(ticker)) is None:
            return [None] * len(names)
        if names not in self._stacked:  # The screen asks about the same holdings for each ticker.
            theirs = [self._standardised(name) for name in names]
            self._stacked[names] = np.array([own * np.nan if other is None else other for other in theirs])
        return [one if one == one else None for one in (self._stacked[names] @ own).round(6).tolist()]

    def _standardised(self, ticker: str) -> Array | None:
        """Returns less their mean, at unit length, so that a dot product is Pearson's r."""
        if self._book is None:
            return None
        if ticker not in self._unit_returns:
            count = self.policy.risk.correlation_sessions
            returns = self._book.prices.returns_before(self.session, ticker, count)
            known, total = len(returns), returns.sum()
            if total == total:
                centred = returns - total / max(known, 1)
            else:
                known = int((is_known := returns == returns).sum())
                centred = np.where(is_known, returns - returns[is_known].sum() / max(known, 1), 0.0)
            length = float(centred @ centred) ** 0.5
            is_usable = known >= count * _MIN_RETURN_COVERAGE and length > 0
            self._unit_returns[ticker] = centred / length if is_usable else None
        return self._unit_returns[ticker]
