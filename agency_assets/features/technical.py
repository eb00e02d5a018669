"""Indicators from prices and volumes."""

from typing import Any

import numpy as np
import talib

from agency_assets.core.arrays import Array, all_labels, first_label
from agency_assets.market.indicators import Indicators, lagged
from agency_assets.market.market import Cells, Market


def technical_features(market: Market, cells: Cells) -> dict[str, Any]:
    run = Indicators(market, cells)
    with np.errstate(divide="ignore", invalid="ignore"):
        features = _momentum(market, cells, run) | _trend(market, cells, run) | _volume(market, cells, run)
        atr = run.mean_of_magnitudes(_true_range(market), period=14)
        features["atr_14"] = cells.latest_usd(atr)
        features["atr_pct"] = cells.latest(atr) / cells.latest(market.close)
        features["trend_strength"] = features["return_60d"] / features["atr_pct"]
        gaps = np.abs(market.open / lagged(market.close, 1) - 1)
        features["largest_gap_pct"] = cells.latest(run(talib.MAX, gaps, period=20))
    return features | _labels(features)


def _true_range(market: Market) -> Array:
    previous = lagged(market.close, 1)
    return np.asarray(np.maximum(market.high, previous) - np.minimum(market.low, previous))


def _momentum(market: Market, cells: Cells, run: Indicators) -> dict[str, Any]:
    def close(bars_ago: int) -> Array:
        return cells.earlier(market.close, bars_ago)

    last = cells.latest(market.close)
    macd = run(talib.EMA, market.close, period=12) - run(talib.EMA, market.close, period=26)
    line, signal = cells.latest_usd(macd), cells.latest_usd(run(talib.EMA, macd, period=9))
    return {f"return_{bars}d": last / close(bars) - 1 for bars in (1, 5, 20, 60)} | {
        "momentum_12_1": close(21) / close(252) - 1,
        # Float error can leave an index a hair outside its range.
        "rsi_14": cells.latest(run(talib.RSI, market.close, period=14)).clip(0, 100),
        "adx_14": cells.latest(run(talib.ADX, market.high, market.low, market.close, period=14)).clip(0, 100),
        "macd_line": line,
        "macd_signal": signal,
        "macd_hist": line - signal,
    }


def _trend(market: Market, cells: Cells, run: Indicators) -> dict[str, Any]:
    last = cells.latest_usd(market.close)
    longest = run(talib.SMA, market.close, period=200)
    means = {f"sma_{bars}": cells.latest_usd(run(talib.SMA, market.close, period=bars)) for bars in (20, 50, 150)}
    means["sma_200"] = cells.latest_usd(longest)
    high, low = (cells.latest_usd(run(extreme, market.close, period=252)) for extreme in (talib.MAX, talib.MIN))
    signs = (
        last > means["sma_50"],
        last > np.maximum(means["sma_150"], means["sma_200"]),
        means["sma_50"] > np.maximum(means["sma_150"], means["sma_200"]),
        means["sma_150"] > means["sma_200"],
        means["sma_200"] > cells.earlier(longest, 21) / cells.price_factor,
        last >= 1.3 * low,
        last >= 0.75 * high,
    )
    return means | {
        "ema_20": cells.latest_usd(run(talib.EMA, market.close, period=20)),
        "price_vs_sma_50": last / means["sma_50"] - 1,
        "price_vs_sma_200": last / means["sma_200"] - 1,
        "price_vs_high_252": last / high - 1,
        "trend_template_score": np.where(np.isnan(high), np.nan, np.sum(signs, axis=0)),
        "bollinger_z": (last - means["sma_20"]) / cells.latest_usd(run(talib.STDDEV, market.close, period=20)),
    }


def _volume(market: Market, cells: Cells, run: Indicators) -> dict[str, Any]:
    mean_volume = run.mean_of_magnitudes(market.volume, period=20)
    previous = lagged(market.close, 1)
    signed_volume = ((market.close > previous).astype(float) - (market.close < previous)) * market.volume
    obv_slope = run(talib.LINEARREG_SLOPE, np.cumsum(signed_volume, axis=1), period=20)
    move_bps = np.abs(market.close / previous - 1) * 1e4
    # A bar without volume says nothing about impact, and must not make the running mean infinite.
    impact = np.where(market.volume > 0, np.nan_to_num(move_bps / (market.close * market.volume / 1e6)), 0)
    return {
        "amihud_20": cells.latest(run.mean_of_magnitudes(impact, period=20)),
        "volume_today": cells.latest(market.traded_volume),
        "rvol_20": cells.latest(market.volume) / cells.earlier(mean_volume, 1),
        "obv_slope_20": cells.latest(obv_slope) / cells.latest(mean_volume),
        "anchored_vwap": _quarter_vwap(market, cells),
    }


def _quarter_vwap(market: Market, cells: Cells) -> Array:
    quarter = (market.window.astype("datetime64[M]").astype(int) // 3)[market.bar_row]
    starts_quarter = np.diff(quarter, axis=1, prepend=-1) != 0
    anchor = np.maximum.accumulate(np.where(starts_quarter, np.arange(quarter.size).reshape(quarter.shape), 0), axis=1)
    first_bar = cells.latest(anchor)

    def since_anchor(per_bar: Array) -> Array:
        running = np.cumsum(per_bar, axis=1)
        return np.asarray(cells.latest(running) - running.take(first_bar) + per_bar.take(first_bar))

    typical = (market.high + market.low + market.close) / 3
    return np.asarray(since_anchor(typical * market.volume) / since_anchor(market.volume) / cells.price_factor)


def _labels(features: dict[str, Array]) -> dict[str, Any]:
    is_uptrend = (features["price_vs_sma_50"] > 0) & (features["sma_50"] > features["sma_200"])
    is_downtrend = (features["price_vs_sma_50"] < 0) & (features["sma_50"] < features["sma_200"])
    rsi = features["rsi_14"]
    tags = {
        "trend_above_50_200": is_uptrend,
        "rsi_neutral_positive": (rsi >= 50) & (rsi <= 70),
        "rsi_overbought": rsi > 70,
        "rsi_oversold": rsi < 30,
        "macd_bullish": features["macd_hist"] > 0,
        "volume_confirmed": (features["rvol_20"] >= 1.2) & (features["return_1d"] > 0),
        "near_52_week_high": features["price_vs_high_252"] >= -0.05,
    }
    return {
        "trend_state": first_label({"UPTREND": is_uptrend, "DOWNTREND": is_downtrend}, "RANGE"),
        "setup_tags": all_labels(tags),
    }
