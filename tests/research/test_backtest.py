from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.research import Rule
from agency_assets.core.policy.trading import RiskPolicy, SimulationPolicy
from agency_assets.core.tools import ToolError
from agency_assets.market.history import History, Split
from agency_assets.market.what_if import Trade
from agency_assets.research.backtest import run_backtest, trades_of
from agency_assets.research.prices import Bars, risk_profile


def rule(entry="breakout", level=5, stop=0.1, target=None, hold=None):
    return Rule(entry=entry, level=level, trailing_stop_pct=stop, take_profit_pct=target, max_hold_sessions=hold)


def bars_of(rows):
    history = history_of(rows)
    return Bars(history.days, *history.prices.T)


def history_of(rows):
    """Each row is a close, or open, high, low and close."""
    prices = np.array([row if isinstance(row, tuple) else (row,) * 4 for row in rows], float)
    return History(nyse().days[5000 : 5000 + len(rows)], prices, np.zeros(len(rows)), {})


def backtest(tested, history, cost_bps=0):
    return run_backtest(tested, history, date.min, SimulationPolicy(commission_bps=0, slippage_bps=cost_bps))


def walk(seed, length=300):
    return bars_of(100 * np.exp(np.random.default_rng(seed).normal(0, 0.02, length).cumsum()))


@pytest.mark.parametrize(
    ("days", "limit", "tested", "expected"),
    [
        ([100, (110, 120, 110, 115), (115, 115, 100, 100)], np.inf, rule(), Trade(1, 100, 3, 108)),
        ([100, (80, 85, 75, 80)], np.inf, rule(), Trade(1, 100, 2, 80)),
        ([100, (100, 130, 85, 100)], np.inf, rule(target=0.2), Trade(1, 100, 2, 90)),
        ([100, (100, 130, 95, 100)], np.inf, rule(target=0.2), Trade(1, 100, 2, 120)),
        ([100, 101, 102], np.inf, rule(hold=2), Trade(1, 100, 3, 102)),
        ([(130, 130, 99, 100), 100], 100, rule(target=0.2), Trade(1, 100)),
    ],
    ids=["trails", "gap", "stop first", "target", "holding limit", "a high before the fill does not count"],
)
def test_a_trade_ends_as_worked_by_hand(days, limit, tested, expected):
    trades = trades_of(tested, history_of([100, *days]), np.full(9, limit), 1, SimulationPolicy())
    assert next(trades)[:4] == expected[:4]


def test_returns_include_dividends_splits_and_costs():
    bars = history_of([100] * 40 + [np.nan] + [50] * 9 + [55] * 30)._replace(splits={40: [Split(2)]})
    bars.dividends[20] = 2
    test = backtest(rule(), bars, 10)
    assert test.buy_and_hold.total_return == pytest.approx(0.999 * 1.02 * 1.1 - 1)


def test_a_dollar_level_is_not_carried_into_the_past():
    """Taken literally, it would buy this steady riser on the first day."""
    bars = history_of(np.linspace(10, 100, 200))
    test = backtest(rule("below_price", 90), bars)
    assert (test.rule.mean_exposure, test.rule.total_return) == (0, 0)
    assert "Nobody knew today's level of $90.00" in test.method


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([rule(), rule("above_average", 20, 0.03), rule("rsi_below", 40, hold=5)]))
def test_later_bars_change_no_earlier_day(seed, tested):
    closes = walk(seed).close
    short, whole = (backtest(tested, history_of(one), 10).curve for one in (closes[:200], closes))
    assert [one.rule for one in short] == pytest.approx([one.rule for one in whole[: len(short)]])


def test_a_short_history_or_a_senseless_level_is_refused():
    with pytest.raises(ToolError, match="needs 260 bars"):
        backtest(rule("above_average", 200), history_of(walk(1, 100).close))
    with pytest.raises(ValidationError, match="whole number"):
        rule("breakout", 1.5)


def test_correlations_line_up_by_day_and_the_position_follows_the_stop():
    bars = walk(1)
    peers = {"TWIN": Bars(*(part[150:] for part in bars)), "OTHER": walk(2), "GONE": walk(3, 100)}
    profile = risk_profile(bars, peers, rule(stop=0.2), RiskPolicy())
    twin, other = profile.correlations
    assert (twin.ticker, twin.correlation, profile.position_pct) == ("TWIN", pytest.approx(1), pytest.approx(0.05))
    assert abs(other.correlation) < 0.3
    assert profile.volatility == pytest.approx(0.02 * 252**0.5, rel=0.15)
