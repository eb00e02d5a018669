"""The arithmetic of daily returns."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array

SESSIONS_PER_YEAR = 252
ROLLING_SESSIONS = 126
_FEWEST_FOR_BETA = 20
_ROUNDING = 1e-12


class Run(NamedTuple):
    """One system's sessions. Costs are linear in turnover, so one run serves every slippage level."""

    gross_returns: Array
    turnover: Array
    """Bought plus sold, as a share of NAV."""
    exposure: Array
    """At the previous close."""
    bought: Array
    """The part of the turnover that was bought."""

    def net(self, cost_rate: float) -> Array:
        return self.gross_returns - cost_rate * self.turnover

    def during(self, sessions: slice) -> "Run":
        return Run(*(one[sessions] for one in self))

    def matched(self, momentum: "Baseline") -> "Run":
        """Momentum with as much money at work: what was held from the previous close, and each entry from the open.

        A sale counts until the close. Its hour is unknown, and any share of the day would depend on how the day went.
        """
        rival, share = momentum.run, self.exposure
        returns = share * rival.gross_returns + self.bought * momentum.from_open
        return Run(returns, share * rival.turnover, share, share * rival.bought)

    def edge(self, momentum: "Baseline", cost_rate: float) -> Array:
        """Over momentum at the same exposure and costs."""
        return np.asarray(self.net(cost_rate) - self.matched(momentum).net(cost_rate))


class Baseline(NamedTuple):
    """The fully invested system that edges are measured against."""

    run: Run
    from_open: Array
    """What the shares that it held after each open returned until the close."""

    def during(self, sessions: slice) -> "Baseline":
        return Baseline(self.run.during(sessions), self.from_open[sessions])


class Outcome(NamedTuple):
    total_return: float
    yearly_return: float | None
    max_drawdown: float


def growth_curve(returns: Array) -> Array:
    """What one dollar became; NaN on a day without a return."""
    return np.where(np.isnan(returns), np.nan, np.nancumprod(1 + returns))


def drawdowns(growth: Array) -> Array:
    """The fall from the highest value so far, which is at least the first dollar."""
    return np.asarray(growth / np.fmax.accumulate(np.fmax(growth, 1)) - 1)


def compounded(returns: Array) -> float:
    return float(np.prod(1 + returns) - 1)


def beta(returns: Array, market: Array) -> float | None:
    """On the days that both have. None if those are too few, or the market never moved."""
    is_known = np.isfinite(returns) & np.isfinite(market)
    if is_known.sum() < _FEWEST_FOR_BETA or np.ptp(market[is_known]) < _ROUNDING:
        return None
    covariances = np.cov(returns[is_known], market[is_known])
    return float(covariances[0, 1] / covariances[1, 1])


def rolling_sharpe(returns: Array, sessions: int = ROLLING_SESSIONS) -> Array:
    """Per year, with no interest on cash. NaN until the window is full, and where it has a gap or never moved."""
    found = np.full(len(returns), np.nan)
    if len(returns) >= sessions:
        windows = np.lib.stride_tricks.sliding_window_view(returns, sessions)
        deviations = windows.std(axis=1, ddof=1)
        np.divide(windows.mean(axis=1), deviations, out=found[sessions - 1 :], where=deviations > _ROUNDING)
    return np.asarray(found * np.sqrt(SESSIONS_PER_YEAR))


def outcome_of(returns: Array, fewest_for_yearly: int = 1) -> Outcome:
    growth = growth_curve(returns)
    yearly = max(growth[-1], 0) ** (SESSIONS_PER_YEAR / len(growth)) - 1 if len(growth) >= fewest_for_yearly else None
    return Outcome(compounded(returns), yearly, drawdowns(growth).min())
