"""Tests a typed rule on one ticker's past, beside buying and holding it.

A signal comes from closes up to the day before, and is bought at the open or at its limit with all the money there
is. The trade then fills as at the simulated broker, and its stop trails from the next day.
"""

from collections.abc import Iterator
from datetime import date

import numpy as np
import talib

from agency_assets.core import fill_model
from agency_assets.core.arrays import Array
from agency_assets.core.contracts.research import CurvePoint, Rule, RuleBacktest
from agency_assets.core.money import tick_down
from agency_assets.core.performance import Run, growth_curve
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.spacing import Spacing
from agency_assets.core.tools import ToolError
from agency_assets.market.history import History
from agency_assets.market.what_if import Exits, Trade, follow
from agency_assets.research.prices import BACKTEST_SESSIONS
from agency_assets.validation.accounting import Fills, account_for
from agency_assets.validation.measures import performance

FEWEST_SESSIONS = 60
_ANCHOR_SESSIONS = 20
_NO_EXITS = Exits(Spacing(stop_pct=1))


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


def trades_of(rule: Rule, history: History, limits: Array, first: int, policy: SimulationPolicy) -> Iterator[Trade]:
    """`limits` has the most that the rule pays in each row, or NaN."""
    exits = Exits(Spacing(rule.trailing_stop_pct, rule.take_profit_pct or 0), rule.max_hold_sessions, trails=True)
    free_from = first
    for row in np.flatnonzero(limits > 0).tolist():
        limit = limits.item(row)
        if row >= free_from and (trade := follow(history, row, exits, policy, _on_tick(limit))):
            yield trade
            free_from = len(limits) if trade.exit_row is None else trade.exit_row + 1


def _on_tick(limit: float) -> float:
    return limit if limit == np.inf else tick_down(limit)


def _run(trades: list[Trade], history: History, first: int) -> Run:
    """Each trade starts with one dollar in a column of its own; as they never overlap, their returns chain."""
    if not trades:
        return Run(*np.zeros((4, len(history.days) - first)))
    factors, fills = history.split_factors(), []
    for column, (entry, paid, ended, received, *_) in enumerate(trades):
        shares = 1 / (paid * factors[entry])
        fills.append((entry, column, shares, paid * factors[entry]))
        if ended is not None:
            fills.append((ended, column, -shares, received * factors[ended]))
    closes = history.prices[:, 3] * factors
    newest = np.maximum.accumulate(np.where(np.isnan(closes), 0, np.arange(len(closes))))
    per_row = np.nan_to_num(closes[newest]), history.dividends * factors
    closes, dividends = (np.repeat(one[:, None], len(trades), axis=1) for one in per_row)
    profit, turnover, held, bought = account_for(Fills(*map(np.array, zip(*fills, strict=True))), closes, dividends)
    capital = np.where(held > 0, held, 1)
    return Run(profit / capital, turnover / capital, (held > 0).astype(float), bought / capital).during(
        slice(first, None)
    )


def run_backtest(rule: Rule, history: History, since: date, policy: SimulationPolicy) -> RuleBacktest:
    """On the bars from that day on."""
    factors, cost_rate = history.split_factors(), float(fill_model.cost_rate(policy))
    rows = np.flatnonzero(~np.isnan(history.prices[:, 3]) & (history.days >= np.datetime64(since)))
    if not len(rows):
        raise ToolError("there is no bar on which a trade could have filled")
    after_close, warm_up, remark = _limits(rule, (history.prices[:, 3] * factors)[rows])
    tested = rows[warm_up:][rows[warm_up:] >= len(history.days) - BACKTEST_SESSIONS]
    if len(tested) < FEWEST_SESSIONS:
        raise ToolError(f"this rule needs {warm_up + FEWEST_SESSIONS} bars, and there are {len(rows)}")
    first, limits = int(tested[0]), np.full(len(factors), np.nan)
    limits[rows[1:]] = after_close[:-1] / factors[rows[1:]]
    trades, kept = list(trades_of(rule, history, limits, first, policy)), follow(history, first, _NO_EXITS, policy)
    runs = _run(trades, history, first), _run([kept] if kept else [], history, first)
    wins = [trade.net_return > 0 for trade in trades if trade.exit_row is not None]
    curves = (growth_curve(run.net(cost_rate)).tolist() for run in runs)
    return RuleBacktest(
        method=f"{remark}Each fill costs {cost_rate * 100:.2f} %, dividends count, and cash earns nothing.",
        trades=len(wins),
        win_rate=float(np.mean(wins)) if wins else None,
        rule=performance("The rule", in_words(rule), runs[0], cost_rate),
        buy_and_hold=performance("Buy and hold", "Bought at the first open.", runs[1], cost_rate),
        curve=[
            CurvePoint(day=day, rule=own, buy_and_hold=held)
            for day, own, held in zip(history.days[first:].tolist(), *curves, strict=True)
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
