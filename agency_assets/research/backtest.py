"""Tests a typed rule on one ticker's past, beside buying and holding it.

A signal comes from closes up to the day before, and is bought at the open or at its limit with all the money there
is. An open beyond a stop or a target fills there. Within a day the stop comes first, and it trails from the next day.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import talib

from agency_assets.core.arrays import Array
from agency_assets.core.contracts.research import CurvePoint, Rule, RuleBacktest
from agency_assets.core.performance import Run, growth_curve
from agency_assets.core.tools import ToolError
from agency_assets.research.prices import BACKTEST_SESSIONS, Bars
from agency_assets.validation.accounting import Fills, account_for
from agency_assets.validation.measures import performance

FEWEST_SESSIONS = 60
_ANCHOR_SESSIONS = 20


class Trade(NamedTuple):
    entry_row: int
    entry_price: float
    exit_row: int | None = None
    exit_price: float = 0.0


def in_words(rule: Rule) -> str:
    entry = {
        "below_price": f"Buy below ${rule.level:,.2f}",
        "above_average": f"Buy after a close above the {rule.level:.0f}-day average",
        "breakout": f"Buy after the highest close of {rule.level:.0f} sessions",
        "rsi_below": f"Buy after the RSI closes below {rule.level:.0f}",
    }[rule.entry]
    target = f"; take profit at +{rule.take_profit_pct * 100:.4g} %" if rule.take_profit_pct else ""
    limit = f"; sell after {rule.max_hold_sessions} sessions at the latest" if rule.max_hold_sessions else ""
    return f"{entry}, with a trailing stop of {rule.trailing_stop_pct * 100:.4g} %{target}{limit}."


def _limits(rule: Rule, close: Array) -> tuple[Array, int, str]:
    """After each close, the most that the rule pays next day; the bars that this needs; and a remark on the method."""
    if rule.entry == "below_price":
        # Today's dollar level was unknown in the past, and a stock that has risen was always below it.
        mean = talib.SMA(close, _ANCHOR_SESSIONS)
        ratio = rule.level / mean[-1]
        remark = (
            f"Nobody knew today's level of ${rule.level:,.2f} in the past. It is {ratio * 100:.1f} % of the "
            f"{_ANCHOR_SESSIONS}-day average, so the test buys at that share of each day's average. "
        )
        return mean * ratio, _ANCHOR_SESSIONS, remark
    if rule.entry == "rsi_below":
        return np.where(talib.RSI(close, 14) < rule.level, np.inf, np.nan), 15, ""
    span = int(rule.level)
    holds = close > talib.SMA(close, span) if rule.entry == "above_average" else close >= talib.MAX(close, span)
    return np.where(holds, np.inf, np.nan), span, ""


def trades_of(rule: Rule, bars: Bars, limits: Array, first: int) -> Iterator[Trade]:
    row = first
    while row < len(bars.close):
        if bars.low[row] <= limits[row - 1]:
            yield (trade := _followed(rule, bars, row, min(bars.open[row], limits[row - 1])))
            row = len(bars.close) if trade.exit_row is None else trade.exit_row
        row += 1


def _followed(rule: Rule, bars: Bars, entry: int, price: float) -> Trade:
    peak, target = price, price * (1 + (rule.take_profit_pct or np.inf))
    for row in range(entry, len(bars.close)):
        stop, opening = peak * (1 - rule.trailing_stop_pct), bars.open[row]
        # The high of a day on which a limit filled may have come before the fill.
        high = bars.close[row] if row == entry and price < opening else bars.high[row]
        if row > entry and not stop < opening < target:
            return Trade(entry, price, row, opening)
        if bars.low[row] <= stop or high >= target:
            return Trade(entry, price, row, stop if bars.low[row] <= stop else target)
        if row - entry == rule.max_hold_sessions:
            return Trade(entry, price, row, bars.close[row])
        peak = max(peak, high)
    return Trade(entry, price)


def _run(trades: list[Trade], bars: Bars, first: int) -> Run:
    """Each trade starts with one dollar in a column of its own; as they never overlap, their returns chain."""
    fills = [(trade.entry_row, n, 1 / trade.entry_price, trade.entry_price) for n, trade in enumerate(trades)]
    fills += [(t.exit_row, n, -1 / t.entry_price, t.exit_price) for n, t in enumerate(trades) if t.exit_row is not None]
    if not fills:
        return Run(*np.zeros((4, len(bars.close) - first)))
    closes, dividends = (np.repeat(one[:, None], len(trades), axis=1) for one in (bars.close, bars.dividends))
    profit, turnover, held, bought = account_for(Fills(*map(np.array, zip(*fills, strict=True))), closes, dividends)
    capital = np.where(held > 0, held, 1)
    return Run(profit / capital, turnover / capital, (held > 0).astype(float), bought / capital).during(
        slice(first, None)
    )


def run_backtest(rule: Rule, bars: Bars, cost_rate: float) -> RuleBacktest:
    limits, warm_up, remark = _limits(rule, bars.close)
    first = max(warm_up, len(bars.close) - BACKTEST_SESSIONS)
    if len(bars.close) - first < FEWEST_SESSIONS:
        raise ToolError(f"this rule needs {warm_up + FEWEST_SESSIONS} bars, and there are {len(bars.close)}")
    trades = list(trades_of(rule, bars, limits, first))
    runs = _run(trades, bars, first), _run([Trade(first, bars.open[first])], bars, first)
    wins = [t.exit_price * (1 - cost_rate) > t.entry_price * (1 + cost_rate) for t in trades if t.exit_row is not None]
    curves = (growth_curve(run.net(cost_rate)).tolist() for run in runs)
    return RuleBacktest(
        method=f"{remark}Each fill costs {cost_rate * 100:.2f} %, dividends count, and cash earns nothing.",
        trades=len(wins),
        win_rate=float(np.mean(wins)) if wins else None,
        rule=performance("The rule", in_words(rule), runs[0], cost_rate),
        buy_and_hold=performance("Buy and hold", "Bought at the first open.", runs[1], cost_rate),
        curve=[
            CurvePoint(day=day, rule=own, buy_and_hold=held)
            for day, own, held in zip(bars.days[first:].tolist(), *curves, strict=True)
        ],
    )


def backtest_figures(test: RuleBacktest) -> dict[str, float | None]:
    measures = ("total_return", "yearly_return", "sharpe", "max_drawdown", "mean_exposure")
    sides = {"backtest": test.rule, "buy_and_hold": test.buy_and_hold}
    return {f"{side}_{name}": getattr(found, name) for side, found in sides.items() for name in measures} | {
        "backtest_trades": test.trades,
        "backtest_win_rate": test.win_rate,
        "backtest_sessions": test.rule.sessions,
    }
