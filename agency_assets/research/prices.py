"""One ticker's bars as they were known on a morning, on that session's split basis."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, values
from agency_assets.core.calendar import nyse
from agency_assets.core.protocols import Lake
from agency_assets.market.market import QUIET_SESSIONS, Market

BACKTEST_SESSIONS = 756
YEAR = 252


class Bars(NamedTuple):
    days: Array
    open: Array
    high: Array
    low: Array
    close: Array
    dividends: Array


class Prices:
    def __init__(self, lake: Lake, session: date) -> None:
        self._market = Market(lake, [nyse().shift(session, -BACKTEST_SESSIONS), session])
        self._dividends = self._market.known(tables.DIVIDENDS)

    def of(self, ticker: str) -> Bars | None:
        """Only since the last long pause, before which the ticker may have been another company's."""
        market = self._market
        if (column := market.column_of.get(ticker)) is None:
            return None
        rows = market.bar_row[column][market.bar_index[column] >= 0]
        kept = slice(max(np.flatnonzero(np.diff(rows) > QUIET_SESSIONS) + 1, default=0), len(rows))
        days, basis = market.window[rows[kept]], market.cells(np.array([1]), np.array([column])).price_factor[0]
        paid = self._dividends.filter(pc.field("ticker") == ticker)
        dividends = (days[:, None] == values(paid, "date")) @ values(paid, "amount") * market.bar_factor[column, kept]
        prices = (one[column, kept] / basis for one in (market.open, market.high, market.low, market.close))
        return Bars._make([days, *prices, dividends / basis])
