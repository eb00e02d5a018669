"""Recorded bars and corporate actions, served one session at a time to the simulated broker."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date, datetime
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import days
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.fill_model import DayBar
from agency_assets.core.protocols import Lake
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.core.traded_bars import bar_of, price_grid, traded_bars, trades_again


class Action(NamedTuple):
    kind: Literal["split", "spinoff", "dividend"]
    ticker: str
    size: float


class _Year:
    def __init__(self, lake: Lake, sessions: list[date], suspects: pa.Table) -> None:
        calendar = nyse()
        end, eve = calendar.close_of(sessions[-1]), calendar.shift(sessions[0], -1)
        bars = traded_bars(lake.known(tables.BARS, end, since=date(sessions[0].year, 1, 1)), suspects)
        tickers = pc.unique(bars["ticker"]).to_pylist()
        self._row = {session: index for index, session in enumerate(sessions)}
        self._column = {ticker: index for index, ticker in enumerate(tickers)}
        self.actions: dict[date, list[Action]] = defaultdict(list)
        for table, size in ((tables.SPLITS, "ratio"), (tables.DIVIDENDS, "amount")):
            for row in lake.known(table, end, since=eve).drop_columns(["available_at"]).to_pylist():
                action = Action(row.get("kind", "dividend"), row["ticker"], row[size])
                self.actions[calendar.on_or_after(row["date"])].append(action)
        companies = lake.known(tables.COMPANIES, end)
        self._delisted = dict(zip(companies["ticker"].to_pylist(), companies["delisted"].to_pylist(), strict=True))
        self._prices = price_grid(bars, tickers, days(sessions), self._delisted)
        self.failed = set(companies.filter(pc.field("delisting_cause") == "failure")["ticker"].to_pylist())
        self.bars_read: dict[date, dict[str, DayBar | None]] = defaultdict(dict)

    def is_delisted(self, ticker: str, today: date) -> bool:
        if (ended := self._delisted.get(ticker)) is None or ended > today:
            return False
        since = [row for session, row in self._row.items() if ended <= session <= today]
        return ticker not in self._column or bool(np.isnan(self._prices[self._column[ticker], since, 0]).all())

    def read_bar(self, ticker: str, session: date) -> DayBar | None:
        return bar_of(self._prices[self._column[ticker], self._row[session]]) if ticker in self._column else None


class HistoricalBars:
    def __init__(self, lake: Lake, last_session: date, *, keeps_years: bool = False) -> None:
        """With `keeps_years`, each year is loaded once, however many accounts are then played one after another."""
        self._lake, self._last_session, self._keeps_years = lake, last_session, keeps_years
        self._years: dict[int, _Year] = {}

    @cached_property
    def _suspects(self) -> pa.Table:
        return self._lake.known(tables.SUSPECT_BARS, HINDSIGHT)

    def last_complete_session(self, needed: Collection[str], now: datetime) -> date | None:
        """A session waits for the bars of these tickers, but only until the next plan is due.

        If one of those bars is suspect, the session waits until later bars have settled it.
        """
        if (span := self._lake.span(tables.BARS)) is None:
            return None
        last = min(nyse().on_or_before(span[1]), nyse().last_closed(now))
        suspects = self._suspects.filter(pc.field("verdict") == "undecided").to_pylist()
        if waiting := [one["date"] for one in suspects if one["ticker"] in needed and one["date"] <= last]:
            return nyse().shift(min(waiting), -1)
        if needed and now < as_of(nyse().shift(last, 1)):
            priced = self._lake.known(tables.BARS, nyse().close_of(last), last)["ticker"]
            return last if set(needed) <= set(pc.unique(priced).to_pylist()) else nyse().shift(last, -1)
        return last

    def turn_to(self, session: date) -> list[Action]:
        """The session's corporate actions, splits first."""
        if (year := session.year) not in self._years:
            if not self._keeps_years:
                self._years.clear()
            sessions = nyse().between(date(year, 1, 1), min(date(year, 12, 31), self._last_session))
            self._years[year] = _Year(self._lake, sessions, self._suspects)
        self._session, self._year = session, self._years[year]
        self._today = self._year.bars_read[session]
        return self._year.actions.get(session, [])

    def is_delisted(self, ticker: str) -> bool:
        return self._year.is_delisted(ticker, self._session)

    def has_failed(self, ticker: str) -> bool:
        """Whether it has had its last bar, and is delisted for failure."""
        if ticker not in self._year.failed or self.is_delisted(ticker):
            return ticker in self._year.failed
        return not trades_again(self._lake, ticker, self._session, HINDSIGHT)

    def bar(self, ticker: str) -> DayBar | None:
        """None if nothing traded."""
        if ticker not in self._today:
            self._today[ticker] = self._year.read_bar(ticker, self._session)
        return self._today[ticker]
