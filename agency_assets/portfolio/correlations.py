"""How closely tickers have moved together before one session."""

from collections.abc import Iterable
from datetime import date

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.market.prices import PriceHistory

_MIN_RETURN_COVERAGE = 2 / 3
_DIGITS = 6
"""Rounding hides the last bits, which depend on how many tickers were multiplied at once."""


class Correlations:
    def __init__(self, prices: PriceHistory | None, session: date, count: int) -> None:
        self._prices, self._session, self._count = prices, session, count
        self.unknown: set[str] = set()
        """Of the tickers asked about so far, those with too few returns, or returns that never vary."""
        self._row: dict[str, int] = {}
        self._units: Array = np.empty((0, 0))
        self._highest: dict[tuple[str, ...], Array] = {}

    def prepare(self, tickers: Iterable[str]) -> None:
        """Many tickers at once cost little more than one."""
        new = [ticker for ticker in dict.fromkeys(tickers) if ticker not in self._row and ticker not in self.unknown]
        if self._prices is None or not new:
            self.unknown.update(new)
            return
        units, is_usable = _standardised(self._prices.returns_before(self._session, new, self._count), self._count)
        if len(units) < len(new):
            self.unknown.update(ticker for ticker, usable in zip(new, is_usable, strict=True) if not usable)
            new = [ticker for ticker in new if ticker not in self.unknown]
        self._units = np.concatenate([self._units, units]) if self._row else units
        self._row.update(zip(new, range(len(self._row), len(self._units)), strict=True))
        self._highest.clear()

    def highest(self, ticker: str, others: tuple[str, ...]) -> float:
        """The ticker's highest known correlation with one of the others, or 0 if none is known."""
        if others not in self._highest or ticker not in self._row:
            if ticker not in self._row or not all(map(self._row.__contains__, others)):
                self.prepare((ticker, *others))
            rows = [self._row[other] for other in others if other in self._row]
            if not rows or ticker in self.unknown:
                return 0.0
            # The screen asks about the same holdings for each ticker, so all are answered at once.
            self._highest[others] = np.maximum.reduce(self._units.take(rows, 0).dot(self._units.T)).round(_DIGITS)
        highest: float = self._highest[others].item(self._row[ticker])
        return highest


def _standardised(returns: Array, count: int) -> tuple[Array, Array]:
    """The usable rows less their means and at unit length, so that a dot product is Pearson's r; and which they are."""
    totals, known = returns.sum(axis=1), np.full(len(returns), returns.shape[1])
    gaps = np.isnan(returns) if np.isnan(totals).any() else None
    if gaps is not None:
        totals, known = np.nansum(returns, axis=1), known - gaps.sum(axis=1)
    centred = returns - (totals / np.maximum(known, 1))[:, None]
    if gaps is not None:
        centred[gaps] = 0
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    is_usable = (known >= count * _MIN_RETURN_COVERAGE) & (lengths > 0)
    return centred[is_usable] / lengths[is_usable, None], is_usable
