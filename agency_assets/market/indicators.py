"""Indicators over every ticker of a market, and the figures that both the universe and the snapshot need."""

from collections.abc import Callable
from inspect import unwrap

import numpy as np
import talib

from agency_assets.core.arrays import Array
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.market import Cells, Market

TURNOVER_BARS, MOST_QUIET_TURNOVER = 60, 0.25
"""On the quietest of this many days, a company is taken to trade at most this share of its shares."""


def lagged(series: Array, bars: int) -> Array:
    shifted = np.empty_like(series)
    shifted[:, :bars] = np.nan
    shifted[:, bars:] = series[:, : max(series.shape[1] - bars, 0)]
    return shifted


class Indicators:
    """Runs a TA-Lib function over the bars of each ticker that some cell needs."""

    def __init__(self, market: Market, cells: Cells) -> None:
        lengths = (market.bar_index >= 0).sum(axis=1)
        is_needed = np.bincount(cells.ticker, minlength=len(lengths)) > 0
        needed = np.flatnonzero(is_needed & (lengths > 0))
        self._spans = list(zip(needed.tolist(), map(slice, lengths[needed].tolist()), strict=True))

    def __call__(self, function: Callable[..., Array], *series: Array, period: int) -> Array:
        result = np.full_like(series[0], np.nan)
        on_arrays = unwrap(function)  # Looking for pandas among its arguments costs as much as the indicator.
        for span in self._spans:
            result[span] = on_arrays(*[one[span] for one in series], period)
        return result

    def mean_of_magnitudes(self, series: Array, period: int) -> Array:
        """TA-Lib keeps a running sum, which can end a hair below zero after a run of zeros."""
        return self(talib.SMA, series, period=period).clip(0)


def liquidity_figures(market: Market, fundamentals: Fundamentals, cells: Cells) -> dict[str, Array]:
    # Dividing the factors first leaves the close untouched, to the bit, unless a split came since.
    price = cells.latest(market.traded_close) * (cells.latest(market.bar_factor) / cells.price_factor)
    dollar_volume = Indicators(market, cells).mean_of_magnitudes(market.traded_close * market.traded_volume, period=20)
    figures = {
        "last_price": price,
        "adv_usd_20d": cells.latest(dollar_volume),
        "market_cap_usd": price * fundamentals.shares(cells),
    }
    return {name: np.where(cells.has_price, figure, np.nan) for name, figure in figures.items()}


def market_cap_floor(market: Market, cells: Cells) -> Array:
    """The fewest shares that could bear its volume, at the last price. A frenzy or a crash cannot raise it."""
    quietest = Indicators(market, cells)(talib.MIN, market.volume, period=TURNOVER_BARS)
    floor = np.round(cells.latest(market.close) * cells.latest(quietest) / MOST_QUIET_TURNOVER)
    return np.where(cells.has_price, floor, np.nan)
