"""What a share made from a session's open to a later close, as it would in the simulated account, before costs.

Dividends and spin-offs are paid in cash, and a split changes the number of shares. Without a bar, or with a wrong one,
a share keeps its last price. A delisted one is paid out at that price, less the policy's loss if the company failed.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, is_among, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.protocols import Lake
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.core.traded_bars import price_grid, traded_bars


class ForwardReturns:
    """Arrays have a row for each of `sessions`, and a column for each of `tickers`."""

    def __init__(self, lake: Lake, first: date, last: date, policy: SimulationPolicy) -> None:
        """`last` is the date of the home's newest bar, since only that tells whether a company traded again."""
        self.sessions: Sequence[date] = nyse().between(first, last)
        self._days, self._lake, self._end = days(self.sessions), lake, nyse().close_of(self.sessions[-1])
        bars = traded_bars(
            lake.known(tables.BARS, self._end, self.sessions[0]), lake.known(tables.SUSPECT_BARS, HINDSIGHT)
        )
        self.tickers: list[str] = sorted(pc.unique(bars["ticker"]).to_pylist())
        companies = lake.known(tables.COMPANIES, self._end).select(["ticker", "delisted", "delisting_cause"])
        self._companies = companies.filter(is_among(companies["ticker"], *self.tickers)).to_pylist()
        prices = price_grid(bars, self.tickers, self._days, {one["ticker"]: one["delisted"] for one in self._companies})
        self._kept_after_failure = 1 - policy.failed_delisting_loss_pct
        self._hold(np.ascontiguousarray(prices[:, :, 0].T), np.ascontiguousarray(prices[:, :, 3].T))
        self._by_horizon: dict[int, Array] = {}

    def _spread(self, rows: pa.Table, column: str, combine: np.ufunc) -> Array:
        grid = np.full((len(self._days), len(self.tickers)), combine.identity, float)
        rows = rows.filter(is_among(rows["ticker"], *self.tickers) & (values(rows, "date") <= self._days[-1]))
        places = self._days.searchsorted(values(rows, "date")), positions_in(rows["ticker"], self.tickers)
        combine.at(grid, places, values(rows, column))
        return grid

    def _hold(self, opens: Array, closes: Array) -> None:
        """Follows one share of the first session: its cost at each open, its worth at each close, and its cash."""
        actions, paid = (
            self._lake.known(one, self._end, self.sessions[0]) for one in (tables.SPLITS, tables.DIVIDENDS)
        )
        is_spinoff = is_among(actions["kind"], "spinoff")
        shares = self._spread(actions.filter(~is_spinoff), "ratio", np.multiply).cumprod(axis=0)
        spinoffs = self._spread(actions.filter(is_spinoff), "ratio", np.multiply)
        spun = spinoffs.cumprod(axis=0)
        self._last_bar = np.maximum.accumulate(np.where(np.isnan(closes), 0, np.arange(len(closes))[:, None]))
        self._shares, self._cost = shares, opens * shares
        self._worth = np.take_along_axis(closes * shares * spun, self._last_bar, axis=0) / spun
        cash = self._spread(paid, "amount", np.add) * shares
        cash[1:] += np.nan_to_num(self._worth[:-1]) * np.maximum(1 - 1 / spinoffs[1:], 0)
        self._cash = cash.cumsum(axis=0)

    def over(self, horizon: int) -> Array:
        """To the Nth close, the session's own being the first. NaN without an open, or if that close is yet to come."""
        if horizon not in self._by_horizon:
            found, count = np.full(self._cost.shape, np.nan), max(len(self._days) - horizon + 1, 0)
            proceeds = self._worth[horizon - 1 :] + (self._cash[horizon - 1 :] - self._cash[:count])
            found[:count] = proceeds / self._cost[:count] - 1
            for company in self._companies:
                if company["delisted"] or company["delisting_cause"] == "failure":
                    self._pay_out(found[:count], horizon, **company)
            self._by_horizon[horizon] = found
        return self._by_horizon[horizon]

    def _pay_out(
        self, found: Array, horizon: int, ticker: str, delisted: date | None, delisting_cause: str | None
    ) -> None:
        """Bars after a delisting are those of the ticker's next owner."""
        column = self.tickers.index(ticker)
        gone = int(self._days.searchsorted(np.datetime64(delisted or date.max)))
        starts = np.arange(min(gone, len(found)))
        ends = np.minimum(starts + horizon - 1, gone - 1)
        has_failed = (delisting_cause == "failure") & (starts + horizon - 1 > self._last_bar[gone - 1, column])
        worth = self._worth[ends, column] * np.where(has_failed, self._kept_after_failure, 1)
        cash = self._cash[ends, column] - self._cash[starts, column]
        found[starts, column] = (worth + cash) / self._cost[starts, column] - 1

    def of(self, rows: pa.Table, horizon: int) -> Array:
        """For each row, by its session and ticker."""
        sessions, column = values(rows, "session"), positions_in(rows["ticker"], self.tickers)
        row = np.minimum(self._days.searchsorted(sessions), len(self._days) - 1)
        is_known, found = (column >= 0) & (self._days[row] == sessions), np.full(len(rows), np.nan)
        found[is_known] = self.over(horizon)[row[is_known], column[is_known]]
        return found
