from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_assets.core.bracket import bracket_at
from agency_assets.core.policy.bundle import Policy
from agency_assets.execution.planning.sizing import plan_orders, size
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.gates import Account, Exposure
from tests.support.homes import day
from tests.support.scripted_replay import MONDAY, TICKERS, ScriptedFacts, buy_decisions, scripted_context

FRESH = Account(100_000, 100_000, (), "normal", False, ())


def sized(account=FRESH, price=100.0, ticker="AAA", options=None, **facts):
    scripted = ScriptedFacts()
    scripted.facts[ticker] = facts
    return size(ticker, price, account, scripted_context(facts=scripted, **(options or {})))


def holding(value, *themes, ticker="BBB"):
    return FRESH.after_buying(Exposure(ticker, value, themes))


@pytest.mark.parametrize(("atr", "stop", "target"), [(1, 97, 108), (2.5, 95, 110), (5, 90, 120)])
def test_the_stop_is_two_atr_or_three_percent_and_the_target_two_r_or_eight(atr, stop, target):
    assert bracket_at(100, atr, Policy()) == (100, 100.15, stop, target)


@pytest.mark.parametrize(
    ("account", "facts", "shares", "method"),
    [
        (FRESH, {"atr": 10.0}, 49, "atr_risk"),
        (FRESH, {}, 99, "position_cap"),
        (holding(26_000, "ai"), {}, 39, "theme_cap"),
        (replace(holding(77_000), cash_usd=50_000), {}, 29, "invested_cap"),
        (replace(FRESH, cash_usd=22_000), {}, 19, "cash_buffer"),
        (replace(FRESH, nav_usd=1e6, cash_usd=1e6), {}, 249, "order_cap"),
        (FRESH, {"adv_usd": 50_000.0}, 49, "volume_cap"),
        (replace(FRESH, tier="half_size"), {}, 49, "position_cap"),
    ],
)
def test_the_tightest_limit_sets_the_size(account, facts, shares, method):
    result = sized(account, **facts)
    assert (result.shares, result.method) == (shares, method)


def test_every_theme_of_a_ticker_is_capped():
    result = sized(holding(30_000, "space"), options={"themes": {"AAA": ["ai", "space"]}})
    assert (result.shares, result.refusal.name) == (0, "theme_cap")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"ticker": "XOM"}, "ethics"),
        ({"is_member": False}, "universe_membership"),
        ({"account": replace(FRESH, tier="reduced")}, "drawdown_halt"),
        ({"account": replace(FRESH, is_daily_loss_halt=True)}, "daily_loss_halt"),
        ({"account": holding(1, ticker="AAA")}, "already_held"),
        ({"account": replace(FRESH, cooling_down=["AAA"])}, "reentry_cooldown"),
        ({"account": replace(FRESH, flagged=["AAA"])}, "open_ethics_flag"),
        ({"next_earnings_date": day("2024-03-13")}, "earnings_window"),
        ({"has_earnings_calendar": False, "options": {"mode": "paper"}}, "earnings_window"),
        ({"price": float("nan")}, "usable_prices"),
        ({"atr": float("inf")}, "usable_prices"),
        ({"atr": None}, "usable_prices"),
        ({"atr": 60.0}, "usable_prices"),
        ({"price": 20_000.0}, "position_cap"),
    ],
)
def test_it_refuses_with_the_reason(arguments, reason):
    result = sized(**arguments)
    assert (result.shares, result.refusal.name) == (0, reason)


def test_earnings_after_the_window_or_unknown_in_replay_do_not_block():
    assert sized(next_earnings_date=day("2024-03-14")).shares == sized(has_earnings_calendar=False).shares == 99


def test_a_large_position_carries_a_warning():
    assert (sized().warnings, sized(atr=10.0).warnings) == (("large_position",), ())


def test_correlation_is_pearsons_and_counts_earlier_proposals():
    facts, noise = ScriptedFacts(), np.random.default_rng(1).normal(0, 0.01, (2, 60))
    facts.returns = {"AAA": noise[0], "BBB": noise[0] + noise[1] / 2}
    context = scripted_context(facts=facts)
    state = portfolio_state(MONDAY, None, context.policy)
    first, second = plan_orders(buy_decisions(MONDAY, ["AAA", "BBB"]), state, context)
    assert (first.action, second.rejection_reason) == ("buy", "correlation")
    assert second.gates[-1].value == pytest.approx(np.corrcoef(*facts.returns.values())[0, 1], abs=1e-6)


@given(
    nav=st.floats(1e3, 1e7),
    stocks=st.lists(
        st.tuples(
            st.floats(5, 5000), st.floats(0.001, 0.3), st.sets(st.sampled_from(["ai", "tech", "space"]), min_size=1)
        ),
        min_size=1,
        max_size=9,
    ),
)
def test_no_plan_breaks_a_cap(nav, stocks):
    facts, themes = ScriptedFacts(), {}
    for ticker, (price, atr_pct, own_themes) in zip(TICKERS, stocks, strict=False):
        facts.facts[ticker], themes[ticker] = {"last_price": price, "atr": price * atr_pct}, sorted(own_themes)
    context = scripted_context(facts=facts, themes=themes)
    state = portfolio_state(MONDAY, None, context.policy).model_copy(update={"nav_usd": nav, "cash_usd": nav})
    buys = [order for order in plan_orders(buy_decisions(MONDAY, themes), state, context) if order.shares]
    cost = {order.ticker: order.shares * order.price_ceiling for order in buys}
    assert all(value <= min(0.1 * nav, 25_000) + 1e-6 for value in cost.values())
    assert all(order.shares * (order.price_ceiling - order.stop_loss_price) <= 0.01 * nav + 1e-6 for order in buys)
    assert sum(cost.values()) <= 0.8 * nav + 1e-6
    for theme in ("ai", "tech", "space"):
        assert sum(value for ticker, value in cost.items() if theme in themes[ticker]) <= 0.3 * nav + 1e-6
