"""How much of a result could be luck. Sharpe ratios are per period, kurtosis is raw, and no answer is None.

The probabilistic and deflated ratios, the track record and CSCV follow Bailey and López de Prado.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array

MIN_TEST_PERIODS = 20
BOOTSTRAP_BLOCK, BOOTSTRAP_SAMPLES, BOOTSTRAP_SEED = 10, 2000, 0
_ROUNDING = 1e-12
_NORMAL = NormalDist()


class Overfitting(NamedTuple):
    pbo: float
    """The share of splits in which the best column in sample is no better than the median out of sample."""
    logits: Array
    """Per split, of that column's relative rank out of sample."""
    probability_of_loss: float
    """The share of splits in which it gains nothing out of sample. PBO is low also where it is only the least bad."""


def _is_usable(returns: Array, min_periods: int) -> bool:
    return len(returns) >= min_periods and bool(np.isfinite(returns).all() and _varies(returns).any())


def _varies(returns: Array) -> Array:
    return np.asarray(np.ptp(returns, axis=0) > _ROUNDING)


def _standardised(returns: Array) -> Array:
    return np.asarray((returns - returns.mean()) / returns.std())


def sharpe(returns: Array) -> float | None:
    return float(returns.mean() / returns.std(ddof=1)) if _is_usable(returns, 2) else None


def moments(returns: Array) -> tuple[float, float, float] | None:
    """Sharpe ratio, skew and kurtosis."""
    if len(returns) < 4 or (ratio := sharpe(returns)) is None:
        return None
    scores = _standardised(returns)
    return ratio, float(np.mean(scores**3)), float(np.mean(scores**4))


def _sharpe_variance(sharpe: float, skew: float, kurtosis: float) -> float:
    """Of the estimate, times the periods less one."""
    return 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2


def probabilistic_sharpe(
    sharpe: float, periods: int, skew: float, kurtosis: float, benchmark: float = 0.0
) -> float | None:
    """The confidence that the true ratio is above the benchmark."""
    variance = _sharpe_variance(sharpe, skew, kurtosis)
    if not (periods > 1 and variance > 0 and math.isfinite(benchmark)):
        return None
    return _NORMAL.cdf((sharpe - benchmark) * math.sqrt((periods - 1) / variance))


def trial_variance(edges: Iterable[Array], periods: int) -> float:
    """Of the trials' Sharpe ratios, but never less than chance alone gives."""
    sharpes = [sharpe(edge) or 0.0 for edge in edges]
    return max(float(np.var(sharpes, ddof=1)) if len(sharpes) > 1 else 0, 1 / periods)


def expected_max_sharpe(trial_variance: float, trials: int) -> float:
    """What the best of this many trials shows when none has an edge."""
    if trials < 2 or trial_variance <= 0:
        return 0.0
    lower, upper = (_NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * math.e))
    return math.sqrt(trial_variance) * ((1 - np.euler_gamma) * lower + np.euler_gamma * upper)


def deflated_sharpe(
    sharpe: float, periods: int, skew: float, kurtosis: float, trial_variance: float, trials: int
) -> float | None:
    return probabilistic_sharpe(sharpe, periods, skew, kurtosis, expected_max_sharpe(trial_variance, trials))


def min_track_record(
    sharpe: float, skew: float, kurtosis: float, benchmark: float = 0.0, confidence: float = 0.95
) -> float | None:
    """The periods it takes to tell this ratio from the benchmark. None if it is not above it."""
    variance = _sharpe_variance(sharpe, skew, kurtosis)
    if not (sharpe > benchmark and variance > 0):
        return None
    return 1 + variance * (_NORMAL.inv_cdf(confidence) / (sharpe - benchmark)) ** 2


def overfitting(matrix: Array, blocks: int = 12) -> Overfitting | None:
    """By CSCV: each half of the blocks of rows picks its best column, and the other half ranks it."""
    if blocks < 2 or blocks % 2:
        raise ValueError(f"blocks={blocks} cannot be halved; use an even number from 2.")
    periods, trials = matrix.shape
    if trials < 2 or not _is_usable(matrix, max(2 * blocks, MIN_TEST_PERIODS)):
        return None
    starts = np.arange(blocks) * periods // blocks
    halves = _halves(blocks)
    counts = halves @ np.diff(starts, append=periods)[:, None]
    # Summed block by block, as a matrix product could round equal columns apart and so break their tie.
    means, squares = (
        np.einsum("sb,bn->sn", halves, np.add.reduceat(power, starts)) / counts for power in (matrix, matrix**2)
    )
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    inside = np.divide(means, deviations, out=np.zeros_like(means), where=deviations > _ROUNDING)
    outside = inside[::-1]
    chosen = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    ranks = (outside < chosen).sum(axis=1) + ((outside == chosen).sum(axis=1) + 1) / 2
    logits = np.log(ranks / (trials + 1 - ranks))
    return Overfitting(float(np.mean(logits <= 0)), logits, float(np.mean(chosen <= 0)))


@lru_cache(maxsize=2)
def _halves(blocks: int) -> Array:
    """A row per way to take half of the blocks. Read from the bottom, the rows are the complements."""
    return np.array(
        [[block in half for block in range(blocks)] for half in combinations(range(blocks), blocks // 2)], float
    )


def reality_check(edges: Array) -> float | None:
    """White's p-value for "no column has a positive mean", each being a trial less the benchmark."""
    from arch.bootstrap import RealityCheck

    if not _is_usable(edges, 2 * MIN_TEST_PERIODS):
        return None
    losses = -edges[:, _varies(edges)]
    check = RealityCheck(
        np.zeros(len(edges)), losses, BOOTSTRAP_BLOCK, BOOTSTRAP_SAMPLES, studentize=False, seed=BOOTSTRAP_SEED
    )
    check.compute()
    # The sample itself counts as one draw, since no number of draws can show a p-value of 0.
    return (1 + round(float(check.pvalues["upper"]) * BOOTSTRAP_SAMPLES)) / (1 + BOOTSTRAP_SAMPLES)


def _standard_error(differences: Array) -> float:
    """Of the mean: a Newey-West variance, corrected for small samples."""
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    periods, centred = len(differences), differences - differences.mean()
    horizon = 1 + int(4 * (periods / 100) ** (2 / 9))
    variance_of_mean = S_hac_simple(centred, nlags=horizon - 1).item() / periods**2
    correction = (periods + 1 - 2 * horizon + horizon * (horizon - 1) / periods) / periods
    return math.sqrt(variance_of_mean / correction)


def diebold_mariano(differences: Array) -> float | None:
    """The p-value for "the mean is not above 0"."""
    from scipy.stats import t

    if not _is_usable(differences, MIN_TEST_PERIODS):
        return None
    return float(t.sf(differences.mean() / _standard_error(differences), len(differences) - 1))


def mean_interval(differences: Array) -> tuple[float, float] | None:
    """Of 95 %, with the standard error of that test."""
    from scipy.stats import t

    if not _is_usable(differences, MIN_TEST_PERIODS):
        return None
    mean, reach = differences.mean(), t.ppf(0.975, len(differences) - 1) * _standard_error(differences)
    return float(mean - reach), float(mean + reach)


def sharpe_difference(a: Array, b: Array) -> float | None:
    """The p-value for "a's Sharpe ratio is not above b's", on paired periods.

    The delta method with a HAC variance, after Ledoit and Wolf, so neither normal nor independent returns are assumed.
    """
    if not (_is_usable(a, MIN_TEST_PERIODS) and _is_usable(b, MIN_TEST_PERIODS)):
        return None
    return diebold_mariano(_sharpe_contributions(a) - _sharpe_contributions(b))


def _sharpe_contributions(returns: Array) -> Array:
    """A series with the Sharpe ratio as its mean, and that mean's sampling error."""
    ratio, scores = returns.mean() / returns.std(), _standardised(returns)
    return np.asarray(ratio + scores - ratio / 2 * (scores**2 - 1))
