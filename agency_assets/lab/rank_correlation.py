"""How a signal ranked each session's tickers, against what they went on to make. Grids are sessions by tickers."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array

QUINTILES = 5
MIN_TICKERS = QUINTILES


class Sorted:
    """A grid that is sorted once, and can then be ranked among any of its cells."""

    def __init__(self, grid: Array) -> None:
        self.grid, self.is_known = grid, np.isfinite(grid)
        filled = np.where(self.is_known, grid, np.inf)
        self._order = (filled.argsort(axis=1) + np.arange(len(grid))[:, None] * grid.shape[1]).ravel()
        ordered = filled.take(self._order).reshape(grid.shape)
        is_new = np.ones(grid.shape, bool)
        is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        self._tie_starts = np.append(np.flatnonzero(is_new), grid.size)
        self._tie = np.empty(grid.size, np.intp)
        self._tie[self._order] = is_new.cumsum() - 1

    def centred_ranks(self, among: Array) -> Array:
        """Each cell's rank in its session, less their mean; 0 for the other cells. Ties share their mean rank."""
        below = np.zeros(among.size + 1, np.int32)
        among.take(self._order).cumsum(out=below[1:])
        edges, bounds = below.take(self._tie_starts), below[:: among.shape[1]]
        doubled = (edges[:-1] + edges[1:]).take(self._tie).reshape(among.shape)
        return np.asarray((doubled - (bounds[:-1] + bounds[1:])[:, None]) * among / 2)


class Daily(NamedTuple):
    """A value for each session, or NaN."""

    tickers: Array
    ic: Array
    quintile_returns: Array
    """A column for each, the lowest signals first."""
    turnover: Array


def _ratio(above: Array, below: Array, is_known: Array) -> Array:
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=is_known & (below > 0)))


def daily(signal: Sorted, returns: Sorted, horizon: int) -> Daily:
    """A session counts if it has enough tickers, and neither their signals nor their returns are all the same."""
    among = signal.is_known & returns.is_known
    tickers, x, y = among.sum(axis=1), signal.centred_ranks(among), returns.centred_ranks(among)
    xy, xx, yy = (np.einsum("st,st->s", a, b) for a, b in ((x, y), (x, x), (y, y)))
    ic = _ratio(xy, np.sqrt(xx * yy), tickers >= MIN_TICKERS)
    among &= ~np.isnan(ic)[:, None]
    count = np.maximum(tickers, 1)[:, None]
    quintile = np.where(among, ((x + count / 2) * QUINTILES / count).astype(np.int8), QUINTILES)
    return Daily(tickers, ic, _mean_returns(quintile, returns.grid), _turnover(quintile == QUINTILES - 1, horizon))


def _mean_returns(quintile: Array, returns: Array) -> Array:
    """Cells that do not count are in one more group, which is dropped."""
    shape = len(quintile), QUINTILES + 1
    groups = (quintile + np.arange(shape[0])[:, None] * shape[1]).ravel()
    sums, counts = (np.bincount(groups, each, shape[0] * shape[1]).reshape(shape) for each in (returns.ravel(), None))
    return _ratio(sums, counts, counts > 0)[:, :QUINTILES]


def _turnover(is_top: Array, horizon: int) -> Array:
    """The share of the top quintile that was not in it `horizon` sessions before."""
    found, now, before = np.full(len(is_top), np.nan), is_top[horizon:], is_top[:-horizon]
    found[horizon:] = _ratio((now & ~before).sum(axis=1), now.sum(axis=1), np.asarray(before.any(axis=1)))
    return found
