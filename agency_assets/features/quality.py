"""The quality gates. A failure holds one ticker for one session, and nothing else."""

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.features.market import Cells, Market
from agency_assets.features.technical import lagged

_FLOAT_NOISE = 1e-6


def quality_failures(market: Market, cells: Cells, atr: Array, policy: DataPolicy) -> dict[str, Array]:
    open_, high, low, close = (cells.latest(series) for series in (market.open, market.high, market.low, market.close))
    bar_number = np.arange(market.close.shape[1])
    is_jump = np.abs(market.close / lagged(market.close, 1) - 1) >= policy.max_bar_move_pct
    last_jump = np.maximum.accumulate(np.where(is_jump, bar_number, -len(bar_number)), axis=1)
    bars_held = cells.newest_bar % len(bar_number) + 1
    return {
        "stale_bar": market.sessions_since_newest_bar(cells) > 1,
        "ohlc_out_of_range": is_out_of_range(open_, high, low, close),
        "zero_volume": ~(cells.latest(market.volume) > 0),
        "unexplained_jump": cells.latest(bar_number - last_jump) < policy.jump_hold_bars,
        "short_history": bars_held < policy.min_history_bars,
        "no_price_range": atr <= close / cells.price_factor * _FLOAT_NOISE,
    }


def is_out_of_range(open_: Array, high: Array, low: Array, close: Array) -> Array:
    above = np.maximum(open_, close) > high * (1 + _FLOAT_NOISE)
    return np.asarray(above | (np.minimum(open_, close) < low * (1 - _FLOAT_NOISE)))
