"""The quality gates. A failure blocks one ticker for one session, and nothing else."""

import numpy as np

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.market.indicators import lagged
from agency_assets.market.market import FLOAT_NOISE, Cells, Market, is_out_of_range, pick


def quality_failures(market: Market, cells: Cells, atr: Array, policy: DataPolicy) -> dict[str, Array]:
    open_, high, low, close = (cells.latest(series) for series in (market.open, market.high, market.low, market.close))
    bar_number = np.arange(market.close.shape[1])
    is_jump = np.abs(market.close / lagged(market.close, 1) - 1) >= policy.max_bar_move_pct
    last_jump = np.maximum.accumulate(np.where(is_jump, bar_number, -len(bar_number)), axis=1)
    return {
        "stale_bar": market.sessions_since_newest_bar(cells) > 1,
        "ohlc_out_of_range": is_out_of_range(open_, high, low, close),
        "zero_volume": ~(cells.latest(market.volume) > 0),
        "unexplained_jump": cells.latest(bar_number - last_jump) < policy.jump_hold_bars,
        "short_history": cells.bar_number + 1 < policy.min_history_bars,
        "no_price_range": atr <= close / cells.price_factor * FLOAT_NOISE,
        "price_divergence": _divergence(market, cells) > policy.max_price_divergence_pct,
    }


def _divergence(market: Market, cells: Cells) -> Array:
    """How far the newest close is from the second source's; NaN where that has none for the day."""
    closes = market.known(tables.REFERENCE_CLOSES, since=market.window[0].item())
    closes = closes.filter(is_among(closes["ticker"], *market.tickers))
    newest = cells.of(market.newest_known(closes))
    is_same_day = pick(values(closes, "date"), newest) == market.window[cells.latest(market.bar_row)]
    reference = np.where(is_same_day, pick(values(closes, "close"), newest), np.nan)
    return np.asarray(np.abs(cells.latest(market.traded_close) / reference - 1))


def provider_failures(market: Market, cells: Cells) -> tuple[Array, Array]:
    """Per cell: whether any provider failed in the sync for its session, and whether that blocks its ticker."""
    statuses = market.known(tables.SYNC_STATUS)
    is_degraded = np.zeros(len(market.sessions), bool)
    is_blocked = np.zeros((len(market.sessions), len(market.tickers)), bool)
    for failure in statuses.filter(is_among(statuses["status"], "FAILED")).to_pylist():
        is_next = market.days == np.datetime64(nyse().shift(failure["date"], 1))
        is_degraded |= is_next
        is_blocked[is_next] |= np.isin(market.tickers, failure["held_tickers"])
    return is_degraded[cells.session], cells.of(is_blocked)
