"""What the functions of an expression compute. Arrays have time along their last axis, and NaN for null.

A window is put together from its halves, and keeps no running sum. So its value depends on nothing outside it, to the
bit, wherever the array begins.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.market.indicators import lagged

_Parts = tuple[Array, ...]
_Merge = Callable[[_Parts, int, _Parts, int], _Parts]
"""From what is known of two adjoining stretches, and their lengths, the same for both together."""
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"negative": np.negative, "abs": np.abs, "log": np.log},
}
_BLIND_TO_NULL: dict[str, Callable[..., Array]] = {
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal},
    **{"and": np.logical_and, "or": np.logical_or, "not": np.logical_not, "**": np.power},
}
_FOLDS: dict[str, Callable[[Array, Array], Array]] = {"sum": np.add, "highest": np.maximum, "lowest": np.minimum}


def pointwise(kind: str, *arguments: Array) -> Array:
    if kind == "where":
        return np.where(np.isnan(arguments[0]), np.nan, np.where(arguments[0] != 0, *arguments[1:]))
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](*arguments)
    return np.where(reduce(np.logical_or, map(np.isnan, arguments)), np.nan, _BLIND_TO_NULL[kind](*arguments))


def windowed(kind: str, length: int, *series: Array) -> Array:
    x, y = series[0], series[-1]
    if kind == "lag":
        return lagged(x, length)
    if kind in _FOLDS:
        return _rolled((x,), length, lambda early, _, late, __: (_FOLDS[kind](early[0], late[0]),))[0]
    if kind == "mean":
        return _rolled((x,), length, _merged_mean)[0]
    if kind == "std":
        return np.sqrt(_co_moment(x, x, length) / (length - 1))
    spread = np.sqrt(_co_moment(x, x, length)) * np.sqrt(_co_moment(y, y, length))
    return np.where((spread > 0) & np.isfinite(spread), (_co_moment(x, y, length) / spread).clip(-1, 1), np.nan)


def _rolled(single: _Parts, length: int, merge: _Merge) -> _Parts:
    if length == 1:
        return single
    half = _rolled(single, size := length // 2, merge)
    even = merge(tuple(lagged(part, size) for part in half), size, half, size)
    return merge(tuple(lagged(part, 1) for part in even), length - 1, single, 1) if length % 2 else even


def _merged_mean(early: _Parts, early_count: int, late: _Parts, late_count: int) -> _Parts:
    share = late_count / (early_count + late_count)
    return tuple(before + (after - before) * share for before, after in zip(early, late, strict=True))


def _co_moment(x: Array, y: Array, length: int) -> Array:
    """The sum of the products of deviations, by Chan's update, which is exactly zero for a flat series."""

    def merge(early: _Parts, early_count: int, late: _Parts, late_count: int) -> _Parts:
        between = (late[0] - early[0]) * (late[1] - early[1]) * (early_count * late_count / (early_count + late_count))
        return *_merged_mean(early[:2], early_count, late[:2], late_count), early[2] + late[2] + between

    return _rolled((x, y, np.zeros_like(x)), length, merge)[2]


def across_tickers(kind: str, table: Array) -> Array:
    """`table` has a row per ticker and a column per session, with NaN for those that take no part."""
    if kind == "rank":
        return np.asarray(pd.DataFrame(table).rank(pct=True))
    is_known = ~np.isnan(table)
    session, count = np.nonzero(is_known)[1], is_known.sum(axis=0)

    def total(terms: Array) -> Array:
        """Ticker after ticker, since NumPy's own sum groups them by the shape of the table."""
        return np.bincount(session, terms[is_known], table.shape[1])

    above_lowest = table - np.fmin.reduce(table, axis=0)  # So that equal values have no spread at all.
    deviation = above_lowest - total(above_lowest) / count
    spread = np.sqrt(total(deviation * deviation) / (count - 1))
    return np.where(np.isfinite(spread), deviation / spread, np.nan)
