"""What sizing, the order gate and the exits know about tickers in one session."""

from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from agency_assets.core.arrays import RowFinder, is_among, positions_in, values, whole
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Conditions
from agency_assets.market.prices import PriceHistory
from agency_assets.portfolio.correlations import MOST_SHARED, Correlations, UnitReturns
from agency_assets.universe.ethics import EthicsScreen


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
        self.prices = prices
        sessions, firsts, of_session = np.unique(values(rows, "session"), return_index=True, return_inverse=True)
        events = rows["macro_events_next_48h"].take(firsts).to_pylist()
        self._days = {session: (day, tuple(events[day])) for day, session in enumerate(sessions.tolist())}
        tickers = pc.unique(rows["ticker"]).to_pylist()
        self._columns = {ticker: column for column, ticker in enumerate(tickers)}
        self._rows = np.full((len(sessions), len(tickers)), -1, dtype=np.int32)
        self._rows[of_session, positions_in(rows["ticker"], tickers)] = np.arange(len(rows))
        columns = [
            is_among(members["status"], "APPROVED") & is_among(rows["tradability_status"], "OK"),
            *(values(rows, name) for name in ("last_price", "atr_14", "adv_usd_20d", "vix_level")),
            values(rows, "next_earnings_date"),
            whole(rows["has_earnings_calendar"]).to_numpy(zero_copy_only=False).astype(bool),
        ]
        self._records = np.asarray(np.rec.fromarrays(columns))

    def lookup(self, session: date, ticker: str) -> Facts:
        if session not in self._days or ticker not in self._columns:
            return Facts()
        day, events = self._days[session]
        if (row := self._rows.item(day, self._columns[ticker])) < 0:
            return Facts()
        facts = (*self._records.item(row), events)
        total = facts[1] + facts[2] + facts[3] + facts[4]
        return Facts._make(facts if total == total else (fact if fact == fact else None for fact in facts))


class Learnt(NamedTuple):
    """What has been worked out about one session that no account or trading policy changes."""

    facts: dict[str, Facts]
    unit_returns: dict[int, UnitReturns]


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
        learnt: Learnt | None = None,
    ) -> None:
        """Exits go on in a session without a plan: on the facts of an earlier one, or on none."""
        self.session, self.conditions, self.policy = session, conditions, conditions.policy
        self.splits: dict[str, list[KnownSplit]] = {}
        """Past and coming, for a broker that may not apply them."""
        self.past_highs: dict[str, float] = {}
        """Each holding's highest price in the whole sessions since its entry, in case a close was missed."""
        self._book, self._ethics, self._facts_of = facts, ethics, facts_of or session
        self._facts, unit_returns = learnt or Learnt({}, {})
        count = self.policy.risk.correlation_sessions
        self.correlations = Correlations(facts.prices if facts else None, session, count, unit_returns)

    @cached_property
    def last_holding_day(self) -> date:
        """Of a position that is entered in this session."""
        return nyse().shift(self.session, self.policy.exits.max_hold_trading_days)

    def facts(self, ticker: str) -> Facts:
        if (facts := self._facts.get(ticker)) is None:
            facts = self._book.lookup(self._facts_of, ticker) if self._book else Facts()
            if len(self._facts) < MOST_SHARED:
                self._facts[ticker] = facts
        return facts

    def splits_between(self, ticker: str, first: date, last: date) -> list[KnownSplit]:
        return [split for split in self.splits.get(ticker, ()) if first <= split.ex_date <= last]

    def is_ethical(self, ticker: str) -> bool:
        return self._ethics.objection(ticker, self.session) is None

    def is_excluded(self, ticker: str) -> bool:
        return (objection := self._ethics.objection(ticker, self.session)) is not None and objection.sells

    def themes(self, ticker: str) -> list[str]:
        review = self.policy.candidates.reviews.get(ticker)
        return review.themes if review else []
