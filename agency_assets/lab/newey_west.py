"""The mean of a series of sessions, and how sure it is when neighbouring sessions are alike.

Returns over 20 sessions overlap, and so are correlated for 19 lags. Newey and West's weights fall with the lag, and
with only those 19 lags they would miss a third of the variance. So four times as many are taken. Many lags make the
variance noisy and, since the mean was removed, too small; Student's t and a correction allow for both.
"""

import math
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array

MIN_SESSIONS = 10
_LAGS_PER_OVERLAP = 4
_MOST_WEIGHT = 0.6
"""Of all pairs of sessions. Beyond it, the series is hardly longer than its lags."""
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """All but the mean are None where the series is too short, or never varies."""

    sessions: int
    mean: float | None = None
    t_stat: float | None = None
    p_value: float | None = None
    """Two-sided."""
    low: float | None = None
    """With `high`, the 95 % interval."""
    high: float | None = None


def lags_for(sessions: int, horizon: int) -> int:
    return int(4 * (sessions / 100) ** (2 / 9)) + _LAGS_PER_OVERLAP * (horizon - 1)


def _weighted_pairs(series: Array, weights: Array) -> float:
    """The sum over all pairs of sessions of their product, times the weight of their distance."""
    lags = len(weights) // 2
    return float(series @ np.convolve(series, weights)[lags : lags + len(series)])


def estimate(series: Array, horizon: int = 1) -> Estimate:
    """The series has a value for each consecutive session, or NaN. Each value covers `horizon` sessions."""
    from scipy.special import stdtr, stdtrit

    is_known = np.isfinite(series)
    if not (count := int(is_known.sum())):
        return Estimate(0)
    mean, lags = float(series[is_known].mean()), lags_for(count, horizon)
    weights, known = 1 - np.abs(np.arange(-lags, lags + 1)) / (lags + 1), is_known.astype(float)
    share = _weighted_pairs(known, weights) / count**2
    if count < MIN_SESSIONS or share > _MOST_WEIGHT or np.ptp(series[is_known]) <= _ROUNDING:
        return Estimate(count, mean)
    error = math.sqrt(_weighted_pairs(np.where(is_known, series - mean, 0), weights) / (1 - share)) / count
    freedom = min(count**2 / _weighted_pairs(known, weights**2), count - 1)
    t_stat, reach = mean / error, float(stdtrit(freedom, 0.975)) * error
    return Estimate(count, mean, t_stat, 2 * float(stdtr(freedom, -abs(t_stat))), mean - reach, mean + reach)
