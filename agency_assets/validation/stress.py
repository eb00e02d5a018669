"""The traded system in each regime and crisis, and by why it sold."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import talib

from agency_assets.core.arrays import Array, days
from agency_assets.core.contracts.account import Trade
from agency_assets.core.contracts.validation import ExitQuality, Period
from agency_assets.core.performance import SESSIONS_PER_YEAR, Baseline, Run, compounded
from agency_assets.core.sales import Sale, exit_totals
from agency_assets.market.panel import Panel

REGIMES = ("bull", "bear", "chop", "transition")
CRISES = {
    "COVID crash": ("2020-02-20", "2020-03-31"),
    "Liquidity rally": ("2020-04-01", "2021-12-31"),
    "Rate-hike bear market": ("2022-01-01", "2022-12-31"),
    "AI boom": ("2022-11-01", "2024-12-31"),
    "Yen carry unwind": ("2024-07-01", "2024-08-31"),
}
_TRENDING_ADX, _CHOPPY_ADX = 25, 20


class Benchmark(NamedTuple):
    ticker: str
    returns: Array
    regimes: Array


def yearly(returns: Array) -> float:
    """The arithmetic mean, so that differences of two series add up."""
    return float(returns.mean() * SESSIONS_PER_YEAR) if len(returns) else 0.0


def benchmark_of(ticker: str, prices: dict[str, Array], count: int) -> Benchmark:
    """Its last sessions, from prices that begin earlier. A session's regime is that of the close before it."""
    has_bar = ~np.isnan(prices["close"][:, 0])
    high, low, close, dividends = (prices[name][has_bar, 0] for name in ("high", "low", "close", "dividends"))
    returns, regimes = np.full(len(has_bar), np.nan), np.full(len(has_bar), "unknown", object)
    if len(close) > 1:
        adx, mean = talib.ADX(high, low, close, 14), talib.EMA(close, 200)
        lead = talib.PLUS_DI(high, low, close, 14) - talib.MINUS_DI(high, low, close, 14)
        is_trend = adx > _TRENDING_ADX
        conditions = [np.isnan(mean), is_trend & (close > mean) & (lead > 0), is_trend & (close < mean) & (lead < 0)]
        labels = np.select([*conditions, adx < _CHOPPY_ADX], ["unknown", "bull", "bear", "chop"], "transition")
        later = np.flatnonzero(has_bar)[1:]
        returns[later], regimes[later] = (close + dividends)[1:] / close[:-1] - 1, labels[:-1]
        returns[-count] = prices["close"][-count, 0] / prices["open"][-count, 0] - 1  # Bought at the first open.
    return Benchmark(ticker, returns[-count:], regimes[-count:])


def periods(
    windows: dict[str, Array], traded: Run, momentum: Baseline, cost: float, benchmark: Benchmark
) -> list[Period]:
    own, matched = traded.net(cost), traded.matched(momentum).net(cost)
    return [
        Period(
            name=name,
            sessions=int(within.sum()),
            traded_return=compounded(own[within]),
            matched_momentum_return=compounded(matched[within]),
            benchmark_return=compounded(known) if len(known := _known(benchmark.returns[within])) else None,
            traded_yearly_return=yearly(own[within]),
            yearly_edge=yearly((own - matched)[within]),
        )
        for name, within in windows.items()
        if within.any()
    ]


def _known(returns: Array) -> Array:
    return np.asarray(returns[~np.isnan(returns)])


def crisis_windows(sessions: Sequence[date]) -> dict[str, Array]:
    axis = days(sessions)
    return {
        name: (axis >= np.datetime64(first)) & (axis <= np.datetime64(last)) for name, (first, last) in CRISES.items()
    }


def later_moves(panel: Panel, cells: Sequence[tuple[date, str]], start: int, end: int) -> Array:
    """Each ticker's move between two closes, counted in sessions from its day; NaN where one is unknown."""
    row, column = ({key: place for place, key in enumerate(keys)} for keys in (panel.sessions, panel.tickers))
    rows = np.array([row[session] for session, _ in cells], int)
    columns = np.array([column.get(ticker, -1) for _, ticker in cells], int)
    is_known = (columns >= 0) & (rows + start >= 0) & (rows + end < len(row))
    moves = panel.close[(rows + end) * is_known, columns] / panel.close[(rows + start) * is_known, columns] - 1
    return np.where(is_known, moves, np.nan)


def exit_quality(sales: Sequence[Sale], trades: Sequence[Trade], panel: Panel) -> list[ExitQuality]:
    found = []
    for total in exit_totals(sales, trades):
        returns = np.array([trade.return_pct for trade in trades if trade.exit_reason == total.exit_reason])
        cells = [(sale.session, sale.ticker) for sale in sales if sale.exit_reason == total.exit_reason]
        after = _known(later_moves(panel, cells, 0, 5))
        found.append(
            ExitQuality(
                **total._asdict(),
                win_rate=(returns > 0).mean() if len(returns) else None,
                mean_return=returns.mean() if len(returns) else None,
                mean_move_5d_after=after.mean() if len(after) else None,
            )
        )
    return found
