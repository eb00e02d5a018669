"""The tradable tickers of a range of sessions, with their forward returns, on which signals are measured."""

from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, days, is_among, labels, positions_in, values
from agency_assets.core.calendar import by_year
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.features.own_features import KEYS, Inputs, columns_needed, evaluate
from agency_assets.lab.forward_returns import ForwardReturns
from agency_assets.lab.rank_correlation import Sorted
from agency_assets.lab.signal_report import HORIZONS
from agency_assets.lab.snapshots import Snapshots
from agency_assets.validation.signals import adjusted_prices
from agency_assets.validation.stress import REGIMES, benchmark_of

_REGIMES = (*REGIMES, "unknown")
_OUTCOMES = ("session", "ticker", "regime", *(f"return_{horizon}" for horizon in HORIZONS))


class _Outcomes:
    """The tradable rows, each with its regime and forward returns. They are cached, which spares reading any bar."""

    def __init__(self, snapshots: Snapshots, policy: Policy) -> None:
        self._snapshots, self._policy = snapshots, policy
        self._last_regimes: tuple[ForwardReturns, list[str]] | None = None

    def of(self, sessions: Sequence[date]) -> pa.Table:
        return self._snapshots.kept("outcomes", sessions, _OUTCOMES, self._key, self._made)

    def _key(self) -> str:
        return self._snapshots.key(self._policy) + self._snapshots.returns_key(self._policy)

    def _made(self, year: int) -> pa.Table:
        forward = self._snapshots.forward_returns(self._policy)
        rows = self._snapshots.rows([one for one in forward.sessions if one.year == year], KEYS, self._policy)
        rows = rows.filter(is_among(rows["tradability_status"], "OK"))
        regime = labels(days(forward.sessions).searchsorted(values(rows, "session")), self._regimes(forward))
        columns = rows["session"], rows["ticker"], regime, *(forward.of(rows, horizon) for horizon in HORIZONS)
        return pa.table(dict(zip(_OUTCOMES, columns, strict=True)))

    def _regimes(self, forward: ForwardReturns) -> list[str]:
        """From the home's whole history, so that a session has one regime whatever the range."""
        if self._last_regimes is None or self._last_regimes[0] is not forward:
            ticker = self._policy.data.benchmark
            prices = adjusted_prices(self._snapshots.lake, forward.sessions, [ticker])
            self._last_regimes = forward, benchmark_of(ticker, prices, len(forward.sessions)).regimes.tolist()
        return self._last_regimes[1]


class SignalSample:
    """Grids have a row for each session, from the first with a tradable ticker to the last, and a column per ticker."""

    def __init__(self, snapshots: Snapshots, sessions: Sequence[date], policy: Policy) -> None:
        self._snapshots, self._policy = snapshots, policy
        rows = _Outcomes(snapshots, policy).of(sessions)
        if not len(rows):
            raise AgencyError(
                f"No ticker was tradable from {sessions[0]} to {sessions[-1]}. "
                "Choose other dates, or see why in the universe's list."
            )
        first, last = values(rows, "session").min().item(), values(rows, "session").max().item()
        self.sessions = [one for one in sessions if first <= one <= last]
        self._days = days(self.sessions)
        self.tickers = sorted(set(rows["ticker"].unique().to_pylist()))
        self.returns = {horizon: Sorted(self._spread(rows, values(rows, f"return_{horizon}"))) for horizon in HORIZONS}
        years = np.array([one.year for one in self.sessions])
        self.years = {str(year): years == year for year in np.unique(years)}
        self.regimes, self.themes = self._regimes(rows), self._themes()
        self.theme_returns = {
            theme: {horizon: Sorted(own.grid[:, columns]) for horizon, own in self.returns.items()}
            for theme, columns in self.themes.items()
        }

    def _spread(self, rows: pa.Table, numbers: Array, grid: Array | None = None) -> Array:
        grid = np.full((len(self.sessions), len(self.tickers)), np.nan) if grid is None else grid
        grid[self._days.searchsorted(values(rows, "session")), positions_in(rows["ticker"], self.tickers)] = numbers
        return grid

    def _regimes(self, rows: pa.Table) -> dict[str, Array]:
        codes = np.full(len(self.sessions), -1)
        codes[self._days.searchsorted(values(rows, "session"))] = positions_in(rows["regime"], _REGIMES)
        return {name: codes == code for code, name in enumerate(_REGIMES) if code in codes}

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
