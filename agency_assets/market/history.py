"""Bars and corporate actions as traded, as the simulated broker meets them, for following what-if trades."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, positions_in, values
from agency_assets.core.fill_model import DayBar
from agency_assets.core.traded_bars import bar_of, price_grid, traded_bars, trades_again
from agency_assets.market.market import Market

NEVER = 10**6
"""A row after every session."""


class Split(NamedTuple):
    ratio: float
    is_spinoff: bool = False


class History(NamedTuple):
    """One ticker's, with a row per session."""

    days: Array
    prices: Array
    """Open, high, low and close; NaN where nothing traded or the bar is wrong."""
    dividends: Array
    splits: Mapping[int, Sequence[Split]]
    delisted_row: int = NEVER
    failed_row: int = NEVER
    """From here on it has failed, and has no more bars. The formal delisting may follow months later."""
    doubts: Sequence[tuple[int, int]] = ()
    """The row of each suspect bar, and the row whose close settled the verdict."""

    def bar(self, row: int) -> DayBar | None:
        return bar_of(self.prices[row])

    def split_factors(self) -> Array:
        """What brings each row's prices to the last row's basis."""
        factors = np.ones(len(self.days))
        for row, splits in self.splits.items():
            factors[:row] /= np.prod([one.ratio for one in splits])
        return factors


class Histories:
    """Those of a market's window, without its last session, which has no bars yet."""

    def __init__(self, market: Market, judged_by: datetime) -> None:
        """Bars are wrong, and companies have stopped trading, by what was known at `judged_by`."""
        self._calendar, self._column = market.window, market.column_of
        self._days, first = market.window[:-1], market.window[0].item()
        suspects = market.lake.known(tables.SUSPECT_BARS, judged_by)
        companies = market.known_for_tickers(tables.COMPANIES)
        delisted = dict(zip(companies["ticker"].to_pylist(), companies["delisted"].to_pylist(), strict=True))
        self._prices = price_grid(traded_bars(market.bars, suspects), market.tickers, market.window, delisted)
        paid = market.known(tables.DIVIDENDS, since=first)
        self._dividends = np.zeros(self._prices.shape[:2])
        paid = paid.filter(is_among(paid["ticker"], *market.tickers))
        np.add.at(self._dividends, self._places(paid), values(paid, "amount"))

        self._splits = defaultdict[str, dict[int, list[Split]]](dict)
        for one in _listed(market.splits, first, "ratio", "kind"):
            split = Split(one["ratio"], one["kind"] == "spinoff")
            self._splits[one["ticker"]].setdefault(self._row(one["date"]), []).append(split)
        self._doubts = defaultdict[str, list[tuple[int, int]]](list)
        for one in _listed(suspects, first, "verdict", "available_at"):
            row = self._row(one["date"])
            settled = NEVER if one["verdict"] == "undecided" else max(self._row(one["available_at"].date()), row + 1)
            self._doubts[one["ticker"]].append((row, settled))
        self._endings: dict[str, tuple[int, int]] = {}
        has_ended = (pc.field("delisted") >= first) | (pc.field("delisting_cause") == "failure")
        for one in companies.filter(has_ended).to_pylist():
            self._end(one["ticker"], one["delisted"], one["delisting_cause"] == "failure", market, judged_by)

    def _row(self, day: date) -> int:
        return int(self._calendar.searchsorted(np.datetime64(day)))

    def _places(self, rows: pa.Table) -> tuple[Array, Array]:
        return positions_in(rows["ticker"], list(self._column)), self._calendar.searchsorted(values(rows, "date"))

    def _end(self, ticker: str, day: date | None, is_failure: bool, market: Market, judged_by: datetime) -> None:
        prices, delisted = self._prices[self._column[ticker]], self._row(day) if day else NEVER
        rows = np.flatnonzero(~np.isnan(prices[:delisted, 0]))
        failed = int(rows[-1]) + 1 if is_failure and len(rows) else NEVER
        is_open = failed < len(self._days) <= delisted
        if is_open and trades_again(market.lake, ticker, self._calendar[-1].item(), judged_by):
            failed = NEVER
        self._endings[ticker] = delisted, failed

    def of(self, ticker: str) -> History:
        if (column := self._column.get(ticker)) is None:
            return History(self._days, np.full((len(self._days), 4), np.nan), np.zeros(len(self._days)), {})
        arrays = self._days, self._prices[column, :-1], self._dividends[column, :-1]
        delisted, failed = self._endings.get(ticker, (NEVER, NEVER))
        splits = {row: own for row, own in self._splits[ticker].items() if row < len(self._days)}
        return History(*arrays, splits, delisted, failed, self._doubts[ticker])


def _listed(rows: pa.Table, first: date, *names: str) -> list[dict[str, Any]]:
    return list(rows.select(["ticker", "date", *names]).filter(pc.field("date") >= first).to_pylist())
