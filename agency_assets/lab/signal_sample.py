"""The tradable tickers of a range of sessions, with their forward returns, on which signals are measured."""

from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, days, is_among, positions_in, values
from agency_assets.core.calendar import by_year
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.features.own_features import KEYS, Inputs, columns_needed, evaluate
from agency_assets.lab.rank_correlation import Sorted
from agency_assets.lab.signal_report import HORIZONS
from agency_assets.lab.snapshots import Snapshots
from agency_assets.validation.signals import adjusted_prices
from agency_assets.validation.stress import REGIMES, benchmark_of


class SignalSample:
    """Grids have a row for each session, from the first with a tradable ticker to the last, and a column per ticker."""

    def __init__(self, snapshots: Snapshots, sessions: Sequence[date], policy: Policy) -> None:
        self._snapshots, self._policy = snapshots, policy
        rows = snapshots.rows(sessions, KEYS, policy)
        rows = rows.filter(is_among(rows["tradability_status"], "OK"))
        if not len(rows):
            raise AgencyError(
                f"No ticker was tradable from {sessions[0]} to {sessions[-1]}. "
                "Choose other dates, or see agency universe list."
            )
        first, last = values(rows, "session").min().item(), values(rows, "session").max().item()
        self.sessions = [one for one in sessions if first <= one <= last]
        forward, self._days = snapshots.forward_returns(policy), days(self.sessions)
        self.tickers = sorted(set(rows["ticker"].unique().to_pylist()))
        self.returns = {horizon: Sorted(self._spread(rows, forward.of(rows, horizon))) for horizon in HORIZONS}
        years = np.array([one.year for one in self.sessions])
        self.years = {str(year): years == year for year in np.unique(years)}
        self.regimes, self.themes = self._regimes(forward.sessions), self._themes()
        self.theme_returns = {
            theme: {horizon: Sorted(own.grid[:, columns]) for horizon, own in self.returns.items()}
            for theme, columns in self.themes.items()
        }

    def _spread(self, rows: pa.Table, numbers: Array, grid: Array | None = None) -> Array:
        grid = np.full((len(self.sessions), len(self.tickers)), np.nan) if grid is None else grid
        grid[self._days.searchsorted(values(rows, "session")), positions_in(rows["ticker"], self.tickers)] = numbers
        return grid

    def _regimes(self, history: Sequence[date]) -> dict[str, Array]:
        """From the home's whole history, so that a session has one regime whatever the range."""
        ticker = self._policy.data.benchmark
        benchmark = benchmark_of(ticker, adjusted_prices(self._snapshots.lake, history, [ticker]), len(history))
        labels = benchmark.regimes[days(history).searchsorted(self._days)]
        return {name: labels == name for name in (*REGIMES, "unknown") if name in labels}

    def _themes(self) -> dict[str, Array]:
        reviews = self._policy.candidates.reviews
        themes = [reviews[ticker].themes if ticker in reviews else [] for ticker in self.tickers]
        return {name: np.flatnonzero([name in own for own in themes]) for name in sorted(set().union(*themes))}

    def signals(self, expressions: Sequence[str]) -> list[Array]:
        """A grid for each, with NaN where a ticker was not tradable."""
        strategy = self._policy.strategy
        inputs = Inputs(self._snapshots.lake, partial(self._snapshots.rows, policy=self._policy))
        grids = [np.full((len(self.sessions), len(self.tickers)), np.nan) for _ in expressions]
        for year in by_year(self.sessions):
            rows = self._snapshots.rows(year, columns_needed(expressions, strategy), self._policy)
            is_tradable = is_among(rows["tradability_status"], "OK")
            tradable = rows.select(["session", "ticker"]).filter(is_tradable)
            for grid, numbers in zip(grids, evaluate(expressions, rows, strategy, inputs), strict=True):
                self._spread(tradable, numbers[is_tradable], grid)
        return grids
