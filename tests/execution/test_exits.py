"""The usual entry is 99 shares at $100 on Monday 4 March 2024: ATR 2, stop 96, target 108."""

import pytest

from agency_assets.core.broker import BrokerRejectedError, BrokerUnavailableError
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy, SimulationPolicy
from agency_assets.core.policy.universe import Candidates, Exclusion
from resources.brokers.historical_bars import Action
from tests.support.homes import day
from tests.support.scripted_replay import MONDAY, Desk


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.day("AAA")
    return desk


def stop_of(desk, ticker="AAA"):
    position = desk.book.positions[ticker]
    at_broker = desk.broker.order(position.stop_order_id)
    assert (at_broker.price, at_broker.qty, at_broker.status) == (position.stop_price, position.qty, "held")
    return position.stop_price


def test_an_entry_fills_at_the_open_with_its_stop_and_its_costs(desk):
    [result] = desk.results
    assert (result.status, result.filled_qty, result.avg_fill_price) == ("FILLED", 99, 100)
    assert (stop_of(desk), result.take_profit_price) == (96, 108)
    assert desk.health.cash_usd == 100_000 - 9900 - 5.94


@pytest.mark.parametrize(
    ("bar", "reason", "price"),
    [
        ((99, 99, 95, 98), "STOP_HIT", 96),
        ((90, 99, 89, 98), "STOP_HIT", 90),
        ((101, 109, 100, 102), "TAKE_PROFIT", 108),
        ((111, 112, 90, 92), "TAKE_PROFIT", 111),
        ((100, 109, 95, 108), "STOP_HIT", 96),
    ],
    ids=["stop", "gap down", "target", "gap up", "stop before target"],
)
def test_brackets_fill_as_the_bar_allows(desk, bar, reason, price):
    desk.day(AAA=bar)
    assert desk.sales == [("2024-03-05", reason, 99, price)]


def test_the_stop_works_on_the_entry_day(tmp_path):
    desk = Desk(tmp_path)
    desk.day("AAA", AAA=(100, 100, 95, 97))
    assert [(trade.exit_reason, trade.holding_sessions, trade.pnl_usd) for trade in desk.trades] == [
        ("STOP_HIT", 0, -407.64)
    ]


def test_the_ratchet_takes_effect_the_next_session_and_never_falls(desk):
    desk.day(AAA=(100, 103, 97, 102))
    assert (stop_of(desk), desk.sales) == (98, [])
    desk.facts.facts["AAA"] = {"atr": 5.0}
    desk.day(AAA=(101, 101, 99, 100))
    assert stop_of(desk) == 98
    desk.day(AAA=(99, 99, 97, 97))
    assert desk.sales == [("2024-03-07", "CHANDELIER_STOP", 99, 98)]


def test_a_shrinking_atr_does_not_tighten_the_stop(desk):
    desk.facts.facts["AAA"] = {"atr": 0.1}
    desk.day(AAA=(100, 103, 100, 103))
    assert stop_of(desk) == 98


def test_a_gain_of_two_atr_lifts_the_stop_to_the_entry(desk):
    desk.day(AAA=(101, 104, 101, 104))
    assert stop_of(desk) == 100


def test_a_chandelier_above_the_close_sells(desk):
    desk.day(AAA=(100, 107, 99, 101))
    assert desk.sales == [("2024-03-05", "CHANDELIER_STOP", 99, 101)]


def test_half_is_sold_before_the_first_weekend_and_the_rest_after_seven_sessions(desk):
    for _ in range(8):
        desk.day()
    assert desk.sales == [("2024-03-08", "WEEKEND_GAP", 50, 100), ("2024-03-13", "MAX_HOLD", 49, 100)]
    assert desk.trades[0].trim_reasons == ["WEEKEND_GAP"]


def test_the_weekend_cut_comes_once_and_also_before_a_holiday(tmp_path):
    desk = Desk(tmp_path, day("2024-07-01"))
    desk.day("AAA")
    for _ in range(4):
        desk.day()
    assert desk.sales == [("2024-07-03", "WEEKEND_GAP", 50, 100)]
    assert stop_of(desk) == 96


def test_a_friday_entry_starts_at_half_and_is_not_cut_again(tmp_path):
    desk = Desk(tmp_path, day("2024-03-08"))
    desk.day("AAA")
    for _ in range(6):
        desk.day()
    assert (desk.book.positions["AAA"].qty, desk.sales) == (49, [])


def test_a_small_position_is_kept_over_the_weekend(tmp_path):
    desk = Desk(tmp_path, day("2024-03-07"), risk=RiskPolicy(max_position_pct=0.02))
    desk.day("AAA")
    desk.day()
    assert (desk.book.positions["AAA"].qty, desk.sales) == (19, [])


@pytest.mark.parametrize(("release", "sold_on"), [("2024-03-07", "2024-03-05"), ("2024-03-11", "2024-03-08")])
def test_earnings_close_the_position_48_hours_or_a_weekend_ahead(desk, release, sold_on):
    desk.facts.facts["AAA"] = {"next_earnings_date": day(release)}
    for _ in range(4):
        desk.day()
    assert desk.sales == [(sold_on, "EARNINGS_RISK", 99, 100)]


def test_a_lost_earnings_calendar_sells_nothing(desk):
    desk.settings["mode"] = "paper"
    desk.facts.facts["AAA"] = {"has_earnings_calendar": False}
    desk.day()
    assert desk.sales == []


def test_a_stressed_market_takes_half_of_a_smaller_gain(desk):
    desk.day(AAA=(104, 105, 104, 105))
    assert desk.sales == []
    desk.facts.facts["AAA"] = {"vix": 30.0}
    desk.day(AAA=(105, 105, 104, 105))
    desk.day(AAA=(105, 105, 104, 105))
    assert desk.sales == [("2024-03-06", "TAKE_PROFIT", 50, 105)]


def test_a_review_that_has_gone_missing_sells_nothing(desk):
    desk.settings["candidates"] = Candidates()
    desk.day()
    assert desk.sales == []


def test_an_exclusion_sells_at_the_next_open(desk):
    desk.settings["candidates"] = Candidates(exclusions={"AAA": Exclusion(reason="test", since=MONDAY)})
    desk.day(AAA=(101, 102, 100, 102))
    assert desk.sales == [("2024-03-05", "ETHICS_EXCLUSION", 99, 101)]


def test_a_later_policy_does_not_loosen_an_approved_plan(desk):
    desk.settings["exits"] = ExitPolicy(max_hold_trading_days=30, weekend_reduction_pct=0)
    for _ in range(7):
        desk.day()
    assert [reason for _, reason, *_ in desk.sales] == ["WEEKEND_GAP", "MAX_HOLD"]


def test_a_stop_that_the_broker_lost_closes_the_position(tmp_path):
    desk = Desk(tmp_path, simulation=SimulationPolicy(lost_stop_drills=[day("2024-03-05")]))
    desk.day("AAA")
    desk.day()
    assert desk.sales == [("2024-03-05", "NO_SERVER_STOP", 99, 100)]


def test_exits_go_on_under_the_kill_switch(desk):
    desk.is_halted = True
    desk.day("BBB", AAA=(100, 107, 99, 101))
    assert (desk.results[-1].block_reason, len(desk.trades)) == ("kill_switch", 1)


def test_a_sold_ticker_waits_a_whole_session(desk):
    desk.day(AAA=(99, 99, 95, 98))
    desk.day("AAA")
    assert "AAA" not in desk.book.positions
    desk.day("AAA")
    assert "AAA" in desk.book.positions


@pytest.mark.parametrize(
    ("action", "qty", "stop", "cash"),
    [
        (Action("split", "AAA", 4), 396, 24, 0),
        (Action("split", "AAA", 1.5), 148, 64, 33.33),
        (Action("split", "AAA", 0.1), 9, 960, 900),
        (Action("spinoff", "AAA", 1.25), 99, 76.8, 1980),
    ],
)
def test_a_corporate_action_rescales_the_position_and_keeps_the_nav(desk, action, qty, stop, cash):
    before, price = desk.health, round(100 / action.size, 2)
    desk.history.actions = [action]
    desk.facts.facts["AAA"] = {"atr": 2 / action.size}
    desk.day(AAA=(price,) * 4)
    assert (desk.book.positions["AAA"].qty, stop_of(desk)) == (qty, stop)
    assert desk.book.positions["AAA"].atr_at_entry == 2 / action.size
    assert desk.health.cash_usd == pytest.approx(before.cash_usd + cash)
    assert desk.health.nav_usd == pytest.approx(before.nav_usd, abs=0.5)


def test_dividends_and_delistings_reach_the_trade(desk):
    desk.history.actions = [Action("dividend", "AAA", 0.5), Action("dividend", "BBB", 9)]
    desk.day()
    desk.history.delisted.add("AAA")
    desk.day(AAA=None)
    [trade] = desk.trades
    assert (trade.exit_reason, trade.income_usd, trade.pnl_usd) == ("DELISTED", 49.5, 43.56)


def test_a_ticker_that_stops_trading_is_sold_only_at_its_limit_and_says_so(desk):
    for _ in range(7):
        desk.day(AAA=None)
    assert desk.sales == [("2024-03-13", "MAX_HOLD", 99, 100)]
    assert desk.health.exceptions == ["AAA: no price, sold at its last price"]


def crash(tmp_path, price):
    desk = Desk(tmp_path, themes={"DDD": ["tech"]})
    desk.day("AAA", "BBB", "CCC")
    desk.day("DDD", AAA=(price,) * 4, BBB=(price,) * 4)
    return desk


def test_a_daily_loss_halts_that_day_and_the_next_then_entries_are_halved(tmp_path):
    desk = crash(tmp_path, 70)
    assert desk.results[-1].block_reason == "daily_loss_halt"
    desk.open()
    assert desk.plan("DDD")[0].rejection_reason == "daily_loss_halt"
    desk.close()
    desk.day("DDD")
    assert desk.book.positions["DDD"].qty == 46


def test_fifteen_percent_halves_holdings_once_and_latches_until_a_resume(tmp_path):
    desk = crash(tmp_path, 20)
    desk.day("DDD")
    desk.day("DDD")
    assert [sale for sale in desk.sales if sale[1] == "DRAWDOWN"] == [("2024-03-05", "DRAWDOWN", 50, 100)]
    assert desk.plan("DDD")[0].rejection_reason == "drawdown_halt"
    desk.open()
    desk.book.resume(desk.broker.nav_usd(), "test")
    desk.close()
    desk.day("DDD")
    assert desk.book.risk.high_water_mark_usd < 85_000
    assert desk.book.positions["DDD"].qty == 84


def test_twenty_percent_flattens(tmp_path):
    desk = Desk(tmp_path, themes={"DDD": ["tech"]})
    desk.day("AAA", "BBB", "CCC", "DDD")
    desk.day(**dict.fromkeys(("AAA", "BBB", "CCC"), (30,) * 4))
    assert (desk.sales[-1], desk.book.positions) == (("2024-03-05", "DRAWDOWN", 99, 100), {})


@pytest.mark.parametrize("loss", ["lose_request", "lose_reply"])
@pytest.mark.parametrize("write", [1, 2, 3], ids=["cancel", "sell", "protect"])
def test_a_trim_that_is_interrupted_at_any_step_resumes_without_selling_twice(desk, loss, write):
    for _ in range(3):
        desk.day()
    desk.open()
    setattr(desk.broker, loss, len(desk.broker.writes) + write)
    with pytest.raises(BrokerUnavailableError):
        desk.close()
    desk.restart()
    desk.trading.monitor.review(desk.context, is_close=True)
    assert desk.sales == [("2024-03-08", "WEEKEND_GAP", 50, 100)]
    assert (stop_of(desk), desk.broker.positions()["AAA"].qty) == (96, 49)


@pytest.mark.parametrize("loss", ["lose_request", "lose_reply"])
def test_an_interrupted_ratchet_is_completed(desk, loss):
    setattr(desk.broker, loss, len(desk.broker.writes) + 1)
    with pytest.raises(BrokerUnavailableError):
        desk.day(AAA=(100, 103, 100, 103))
    desk.restart()
    desk.trading.monitor.review(desk.context, is_close=True)
    assert stop_of(desk) == 98


def test_shares_that_cannot_be_protected_after_a_trim_are_sold(desk):
    def refuse_stops(request):
        if request.order_class == "oco":
            raise BrokerRejectedError("no")
        return desk.broker.real.submit(request)

    desk.broker.submit = refuse_stops
    for _ in range(4):
        desk.day()
    assert [(reason, qty) for _, reason, qty, _ in desk.sales] == [("WEEKEND_GAP", 50), ("NO_SERVER_STOP", 49)]


def test_health_is_red_when_a_sale_is_refused_on_the_last_day(desk):
    def refuse(_):
        raise BrokerRejectedError("no")

    desk.broker.submit = refuse
    for _ in range(7):
        desk.day()
    health = desk.health
    assert (health.portfolio_exit_health, health.positions_past_max_hold) == ("red", 1)
    assert health.positions_without_server_stop == 1
