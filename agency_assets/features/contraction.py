"""The volatility contraction pattern: a base whose swings narrow on thinning volume, below a pivot."""

from itertools import accumulate

import numpy as np
import talib

from agency_assets.core.arrays import Array
from agency_assets.market.indicators import Indicators
from agency_assets.market.market import Cells, Market

_SPANS, _SPAN_BARS = 4, 15
_NARROWING = 0.8
"""A span contracts if its range is under this share of the one before."""


def contraction_features(market: Market, cells: Cells) -> dict[str, Array]:
    """The base ends before the newest bar, so that a breakout does not spoil the pattern that it breaks out of."""
    run = Indicators(market, cells)

    def by_span(per_bar: Array) -> Array:
        """Newest first."""
        return np.array([cells.earlier(per_bar, 1 + span * _SPAN_BARS) for span in range(_SPANS)])

    high = by_span(run(talib.MAX, market.high, period=_SPAN_BARS))
    depth = 1 - by_span(run(talib.MIN, market.low, period=_SPAN_BARS)) / high
    volume = by_span(run.mean_of_magnitudes(market.volume, period=_SPAN_BARS))
    in_a_row = sum(accumulate(depth[:-1] < _NARROWING * depth[1:], np.logical_and))
    earlier_volume = volume[1:].mean(axis=0)
    return {
        "vcp_count": np.where(np.isnan(depth[-1]), np.nan, in_a_row),
        "vcp_depth": depth[0],
        "vcp_volume": volume[0] / np.where(earlier_volume > 0, earlier_volume, np.nan),
        "price_vs_pivot": cells.latest(market.close) / high[0] - 1,
    }
