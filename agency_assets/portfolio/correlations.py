"""How closely tickers have moved together before one session."""

from collections.abc import Iterable
from datetime import date
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.market.prices import PriceHistory

MOST_SHARED = 160
"""How many tickers of a session are kept for later replays. It bounds a sweep's memory in a large universe."""
_MIN_RETURN_COVERAGE = 2 / 3
_SCALE = 1e6
"""Rounding to millionths hides the last bits, which depend on how many tickers were multiplied at once."""


class UnitReturns(NamedTuple):
    """Returns less their mean, at unit length, so that a dot product is Pearson's r. Replaced, never changed."""

    values: Array
    row: dict[str, int]
    unknown: frozenset[str]
    """The tickers with too few returns, or with returns that never vary."""


_NONE = UnitReturns(np.empty((0, 0)), {}, frozenset())


class Correlations:
    def __init__(self, prices: PriceHistory | None, session: date, count: int, shared: dict[int, UnitReturns]) -> None:
        """`shared` has what other replays of this session have worked out, by the count of returns."""
        self._prices, self._session, self._count, self._shared = prices, session, count, shared
        self._units, self._row, self.unknown = shared.get(count, _NONE)
        self._highest: dict[frozenset[str], list[float]] = {}

    def prepare(self, tickers: Iterable[str]) -> None:
        """Many tickers at once cost little more than one."""
        new = sorted({*filterfalse(self._row.__contains__, tickers)} - self.unknown)
        if not new:
            return
        if self._prices is None:
            self.unknown = self.unknown.union(new)
            return
        units, is_usable = _standardised(self._prices.returns_before(self._session, new, self._count), self._count)
        if len(units) < len(new):
            self.unknown |= {ticker for ticker, usable in zip(new, is_usable, strict=True) if not usable}
            new = [ticker for ticker in new if ticker not in self.unknown]
        self._units = np.concatenate([self._units, units]) if self._row else units
        self._row = self._row | dict(zip(new, range(len(self._row), len(self._units)), strict=True))
        self._highest.clear()
        if len(self._row) <= MOST_SHARED:
            self._shared[self._count] = UnitReturns(self._units, self._row, self.unknown)

    def highest(self, ticker: str, others: frozenset[str]) -> float:
        """The ticker's highest known correlation with one of the others, or 0 if none is known."""
        of_each = self._highest.get(others)
        if of_each is None or ticker not in self._row:
            if ticker not in self._row or not self._row.keys() >= others:
                self.prepare((ticker, *others))
            rows = sorted(map(self._row.__getitem__, others - self.unknown))
            if not rows or ticker in self.unknown:
                return 0.0
            # The screen asks about the same holdings for each ticker, so all are answered at once.
            of_each = self._highest[others] = np.maximum.reduce(self._units.take(rows, 0).dot(self._units.T)).tolist()
        return round(of_each[self._row[ticker]] * _SCALE) / _SCALE


def _standardised(returns: Array, count: int) -> tuple[Array, Array]:
    """The usable rows as unit returns, and which rows those are."""
    totals, known = returns.sum(axis=1), np.full(len(returns), returns.shape[1])
    gaps = np.isnan(returns) if np.isnan(totals).any() else None
    if gaps is not None:
        totals, known = np.nansum(returns, axis=1), known - gaps.sum(axis=1)
    centred = returns - (totals / np.maximum(known, 1))[:, None]
    if gaps is not None:
        centred[gaps] = 0
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    is_usable = (known >= count * _MIN_RETURN_COVERAGE) & (lengths > 0) & np.isfinite(lengths)
    return centred[is_usable] / lengths[is_usable, None], is_usable
