"""Shares open and close at whole cents, and adjusted prices do not. That tells a right reading from a wrong one."""

import numpy as np

from agency_assets.core.arrays import Array

_NEARLY_ALL = 0.9
"""A few trades are made at half a cent."""
_STEP_ERROR_USD, _WIDEST_SPAN_USD = 0.0012, 100
_ENOUGH = 12
"""So many different prices do not lie near whole cents by chance."""


def distance(prices: Array) -> Array:
    return np.asarray(np.abs(prices - prices.round(2)))


def share_exact(written: Array, factor: Array | float = 1.0) -> float:
    """Of the prices times the factor. It allows for single precision, and for the fourth decimal of a scaled price."""
    prices = written * factor
    tolerance = prices * 2e-7 + np.where(factor == 1, 1e-6, np.minimum(factor * 6e-5, 1e-3))
    # Below a dollar, shares trade in hundredths of a cent.
    is_penny = (prices < 1) & (np.abs(prices - prices.round(4)) <= 1e-6)
    return float(np.mean((distance(prices) <= tolerance) | is_penny))


def are_exact(written: Array, factor: Array | float = 1.0) -> bool:
    return share_exact(written, factor) >= _NEARLY_ALL


def are_near(written: Array, factor: Array) -> bool:
    """Allows for a vendor that keeps only six digits."""
    prices = written * factor
    return bool(np.mean(distance(prices) <= np.maximum(prices * 6e-6, factor * 6e-5).clip(2e-4, 2e-3)) >= _NEARLY_ALL)


def are_divided(written: Array, factor: Array) -> bool:
    """Whether they are whole cents divided for an unknown split. A fifth or a tenth may come from mere rounding."""
    return any(prove(written, factor * ratio) and are_exact(written, factor * ratio) for ratio in (2, 3, 4))


def prove(written: Array, factor: Array) -> bool:
    return len(np.unique(written)) >= _ENOUGH and are_near(written, factor)


def may_be_scaled(prices: Array) -> bool:
    """Whether some factor from 1 to 2, as years of dividends give, could turn these prices into whole cents."""
    steps = np.unique(prices) - prices.min()
    if len(steps) < _ENOUGH or steps[-1] > _WIDEST_SPAN_USD:
        return True
    factors = np.arange(1, 2, _STEP_ERROR_USD / steps[-1] / 2)
    return bool(np.any(np.mean(distance(np.outer(factors, steps)) <= _STEP_ERROR_USD, axis=1) >= _NEARLY_ALL))
