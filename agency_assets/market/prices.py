"""Adjusted closes by calendar session, for correlations and outcomes."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.market.market import Market


class PriceHistory:
    def __init__(self, market: Market) -> None:
        self._closes, self._row = market.closes_by_day(), market.column_of
        self._column = {day: index for index, day in enumerate(market.window.tolist())}

    def _before(self, session: date, ticker: str) -> Array:
        return self._closes[self._row[ticker], : self._column[session]] if ticker in self._row else np.empty(0)

    def returns_before(self, session: date, tickers: Sequence[str], count: int) -> Array:
        """A row per ticker of the last daily returns that the session could know; NaN where a bar is missing."""
        end, rows = self._column[session], [self._row.get(ticker, -1) for ticker in tickers]
        closes = self._closes[rows, max(end - count - 1, 0) : end] if self._row else np.empty((len(rows), 0))
        if -1 in rows:
            closes[np.array(rows) < 0] = np.nan
        return np.asarray(closes[:, 1:] / closes[:, :-1] - 1)

    def change(self, ticker: str, first: date, last: date) -> float | None:
        """From the close before one session to the last close before another."""
        closes = self._before(last, ticker)[max(self._column[first] - 1, 0) :].tolist()
        traded = [close for close in closes if close == close]
        return float(traded[-1] / closes[0] - 1) if len(traded) > 1 and closes[0] == traded[0] else None
