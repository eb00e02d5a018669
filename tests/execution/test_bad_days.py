"""Alpaca at its harshest, a freeze, a restore and a sleeping machine. A plan buys 99 shares at $100, stop $96."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from agency_assets.compliance import tax
from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.operations import Level
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy
from agency_assets.core.records import Mark, Position, Posting
from agency_assets.execution.account import breaks
from agency_assets.execution.day import paper
from agency_assets.operations import account_problems
from agency_assets.portfolio.session_context import KnownSplit
from resources.runtime.pacing import FETCHING, PROTECTING, WATCHING, OverBudgetError, Pace
from tests.support.scripted_paper import desk_with, moment
from tests.support.scripted_replay import MONDAY, TICKERS

TUESDAY, WEDNESDAY, THURSDAY, FRIDAY = (MONDAY + timedelta(days=count) for count in (1, 2, 3, 4))
ROOMY = RiskPolicy(max_position_pct=0.07, max_theme_pct=0.8)


def test_funding_that_is_listed_after_the_set_up_counts_once(holding):
    holding.at("10:30").tick()
    assert [one.amount_usd for one in holding.records(Posting) if one.kind == "deposit"] == [100_000, 0]
    assert (holding.book.cash_usd, holding.sales, holding.alerts) == (holding.alpaca.cash, [], [])


def test_a_real_deposit_soon_after_the_set_up_counts(holding):
    holding.alpaca.book_cash("JNLC", 100_000)
    holding.at("10:30").tick()
    assert (holding.book.cash_usd, holding.book.risk.high_water_mark_usd) == (holding.alpaca.cash, 200_000)


@pytest.mark.parametrize("amount", [-60_000, 60_000])
@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_transfer_that_moves_before_it_is_listed_sells_nothing(holding, amount, is_accepted):
    holding.at("11:00").tick()
    holding.alpaca.cash += amount
    holding.alpaca.unlisted[moment(TUESDAY, "11:00"), "JNLC"] = amount
    holding.close()
    if is_accepted:
        with paper.trading_day_of(holding.home) as day:
            breaks.accept_broker_figures(day.book, day.broker)
    for time, later in (("10:00", 1), ("11:05", 0), ("11:06", 0)):
        holding.at(time, later).tick()
    assert (holding.sales, holding.book.risk.tier, holding.book.cash_usd) == ([], "normal", holding.alpaca.cash)


def test_fees_that_leave_the_cash_before_they_are_listed_halt_nothing(holding):
    holding.alpaca.cash -= 12
    holding.alpaca.unlisted[moment(MONDAY, "20:15"), "FEE"] = -12
    holding.at("11:00").tick()
    holding.close()
    holding.at("20:20").tick()
    holding.at("10:00", 1).buy("BBB")
    assert (holding.switch.level(), holding.alerts, holding.entry("BBB").status) == (Level.RUNNING, [], "FILLED")
    assert holding.book.cash_usd == holding.alpaca.cash


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_a_position_whose_legs_stayed_under_the_first_parent_is_sold_on_its_last_day(resting):
    resting.at("10:11").tick()
    resting.at("10:12", AAA=100.01).tick()
    resting.close()
    resting.at("15:35", 1).tick()
    assert (resting.sales, resting.alerts) == ([("MAX_HOLD", 99, 100.01)], [])


@pytest.mark.parametrize(("rest_after_seconds", "bought"), [(6, 99), (60, 4)])
def test_a_partial_fill_gets_ten_seconds_for_the_rest(resting, rest_after_seconds, bought):
    resting.at("10:03").alpaca.set_price("AAA", 100, shares=4)
    began = resting.now
    resting.meanwhile = lambda: (
        (resting.now - began).seconds >= rest_after_seconds and resting.alpaca.set_price("AAA", 100)
    )
    paper.perform(resting.home, "follow_fills")
    assert resting.stops("AAA") == [(bought, 96)]
    assert (resting.now - began).seconds <= 15


@desk_with(first=THURSDAY, risk=ROOMY)
def test_the_friday_cut_of_nine_holdings_keeps_the_pace_and_takes_one_stop_down_at_a_time(desk):
    desk.buy(*TICKERS[:9])
    desk.close()
    down = []
    desk.meanwhile = lambda: down.append([ticker for ticker in desk.alpaca.positions if not desk.alpaca.stops(ticker)])
    desk.at("15:30", 1).tick()
    assert [sale[0] for sale in desk.sales] == ["WEEKEND_GAP"] * 9
    assert all(desk.stops(ticker) for ticker in TICKERS[:9])
    assert (max(map(len, down)), desk.alpaca.peak_requests_per_minute < 200, desk.alerts) == (1, True, [])


@desk_with(first=THURSDAY)
def test_a_429_in_the_middle_of_a_sale_only_delays_it(holding):
    holding.close()
    holding.alpaca.fail("POST /v2/orders", 429, times=2)
    holding.at("15:30", 1).tick()
    assert (holding.sales, holding.stops("AAA")) == ([("WEEKEND_GAP", 50, 100)], [(49, 96)])


def test_a_sync_leaves_requests_for_a_stop(desk):
    for _ in range(FETCHING + 1):
        Pace(desk.folder, FETCHING).take()
    assert desk.now > moment(MONDAY, "08:01")
    while _takes(Pace(desk.folder, WATCHING, may_wait=False)):
        pass
    assert sum(_takes(Pace(desk.folder, may_wait=False)) for _ in range(100)) == PROTECTING - WATCHING


def _takes(pace):
    with suppress(OverBudgetError):
        pace.take()
        return True
    return False


def freeze_after(desk, write):
    """The switch is set as soon as the broker has seen that write."""
    answer = desk.alpaca.answer

    def freezing(method, *rest):
        reply = answer(method, *rest)
        if method == write:
            desk.switch.trip("test", Level.FROZEN)
        return reply

    desk.alpaca.answer = freezing


@desk_with(first=THURSDAY)
@pytest.mark.parametrize(("write", "left"), [("DELETE", 99), ("POST", 49)])
def test_a_freeze_in_the_middle_of_a_sale_puts_the_stop_back(holding, write, left):
    holding.close()
    freeze_after(holding, write)
    holding.at("15:30", 1).tick()
    assert (holding.stops("AAA"), holding.alpaca.positions, holding.due()) == ([(left, 96)], {"AAA": left}, [])


@desk_with(first=THURSDAY)
def test_a_freeze_sells_only_if_the_stop_is_refused(holding):
    holding.close()
    freeze_after(holding, "DELETE")
    holding.alpaca.fail("POST /v2/orders", 422)
    holding.at("15:30", 1).tick()
    assert holding.sales == [("NO_SERVER_STOP", 99, 100)]


@desk_with(first=THURSDAY)
def test_with_another_accounts_keys_nothing_is_written_and_the_shares_are_named(holding):
    holding.close()
    holding.alpaca.fail("POST /v2/orders", 503)
    with pytest.raises(BrokerUnavailableError):
        holding.at("15:30", 1).tick()
    holding.alpaca.account_id, writes = "another", holding.alpaca.writes
    holding.tick()
    assert holding.alpaca.writes == writes
    assert any("may have no stop: 99 AAA" in alert for alert in holding.alerts)


@pytest.mark.parametrize(("ratio", "others"), [(2, 0), (1.5, 11), (0.25, 0), (0.1, 0), (0.05, 0)])
def test_our_proportion_of_a_split_that_only_the_broker_knows_is_adopted(holding, ratio, others):
    if others:
        holding.alpaca.trade_by_hand("AAA", "buy", others)
    holding.close()
    holding.at("08:00", 1).alpaca.split("AAA", ratio, is_applied=True, keeps_orders=True)
    holding.at("09:31").tick()
    own = int(99 * ratio)
    assert (holding.book.positions["AAA"].qty, holding.stops("AAA")) == (own, [(own, round(96 / ratio, 2))])
    assert (holding.sales, holding.alerts, holding.switch.level()) == ([], [], Level.RUNNING)
    holding.at("11:00", AAA=round(95 / ratio, 2)).tick()
    assert [sale[:2] for sale in holding.sales] == [("STOP_HIT", own)]


def test_a_stop_that_fires_on_a_split_before_we_look_leaves_no_shares_behind(holding):
    holding.close()
    holding.at("09:30", 1).alpaca.positions["AAA"] *= 2
    holding.at("09:31", AAA=50).tick()
    assert (sum(sale[1] for sale in holding.sales), holding.alpaca.positions) == (198, {})
    assert holding.book.risk.tier == "normal"


def test_shares_that_appear_without_a_fall_in_price_are_not_adopted(holding):
    holding.close()
    holding.alpaca.positions["AAA"] *= 2
    holding.at("09:31", 1).tick()
    assert (holding.book.positions["AAA"].qty, holding.switch.level()) == (99, Level.NO_ENTRIES)


def test_after_a_restore_our_own_trades_are_adopted_and_nobody_elses(holding):
    holding.close()
    backup = holding.back_up()
    holding.at("10:00", 1).buy("BBB")
    holding.alpaca.trade_by_hand("CCC", "buy", 10)
    holding.close(AAA=104.5, BBB=104.5)
    for _ in range(3):
        holding.at("10:00", 1).close()
    holding.at("09:45", 1).tick()
    before, sales = holding.book.positions, holding.sales
    assert [sale[0] for sale in sales] == ["WEEKEND_GAP"] * 2

    holding.restore(backup)
    for _ in range(2):
        holding.tick()
    names = {"qty", "stop_price", "initial_stop_price", "take_profit_price", "max_hold_exit_date", "trim_reasons"}
    assert {ticker: one.model_dump(include=names) for ticker, one in holding.book.positions.items()} == {
        ticker: one.model_dump(include=names) for ticker, one in before.items()
    }
    assert (holding.sales, holding.alerts) == (sales, [])
    assert {one.ticker for one in tax.taxed(holding.records(Posting))} == {"AAA", "BBB"}
    for _ in range(4):
        holding.close()
        holding.at("10:00", 1)
    assert [sale[0] for sale in holding.sales[2:]] == ["MAX_HOLD"] * 2
    assert holding.alpaca.positions == {"CCC": 10}


def test_sessions_that_were_slept_through_are_marked_once_their_bars_are_in(holding):
    holding.at("10:00").buy("BBB")
    holding.close()
    holding.at("12:00", 2, AAA=95)
    holding.at("11:00", 1, BBB=103).tick()
    assert holding.book.missed_sessions == [TUESDAY, WEDNESDAY]
    holding.plans.closing_prices = {TUESDAY: {"AAA": 99, "BBB": 101}, WEDNESDAY: {"AAA": 94, "BBB": 102}}
    holding.at("11:01").tick()
    *_, tuesday, wednesday = holding.records(Mark)
    assert (tuesday.session, tuesday.nav_usd) == (TUESDAY, 100_000 - 99 + 99)
    assert (wednesday.session, wednesday.nav_usd) == (WEDNESDAY, 100_000 - 99 * 5 + 99 * 2 - Decimal("0.28"))
    [sold] = holding.ledger.closed_between(Position, MONDAY, FRIDAY)
    assert (sold.session, holding.book.cash_usd, holding.due()) == (WEDNESDAY, holding.alpaca.cash, [])


def test_a_position_keeps_its_last_earnings_date_when_the_facts_are_lost(holding):
    holding.plans.facts.facts["AAA"] = {"next_earnings_date": FRIDAY}
    holding.close()
    holding.plans.facts = None
    holding.at("10:00", 1).close()
    assert holding.sales == []
    holding.at("10:00", 1).close()
    assert holding.sales == [("EARNINGS_RISK", 99, 100)]


def test_shares_that_are_gone_without_a_trace_are_not_called_delisted(holding):
    holding.alpaca.end_group(holding.alpaca.stops("AAA")[0])
    del holding.alpaca.positions["AAA"]
    with paper.trading_day_of(holding.home) as day:
        breaks.accept_broker_figures(day.book, day.broker)
    assert [sale[0] for sale in holding.sales] == ["MISSING_AT_BROKER"]


def test_an_adopted_split_is_sold_neither_for_its_old_highs_nor_when_a_provider_lists_it(holding):
    holding.close()
    holding.at("10:00", 1).close()
    holding.plans.past_highs["AAA"] = 101
    holding.at("08:00", 1).alpaca.split("AAA", 2, is_applied=True, keeps_orders=True)
    holding.at("09:31").close()
    holding.plans.splits["AAA"] = [KnownSplit(WEDNESDAY, 2)]
    holding.at("09:31", 1).tick()
    assert (holding.sales, holding.stops("AAA"), holding.alerts) == ([], [(198, 48)], [])


@pytest.mark.parametrize("ratio", [0.25, 10])
def test_a_split_in_a_missed_session_is_no_gain_and_no_loss(holding, ratio):
    holding.close()
    holding.at("08:00", 1).alpaca.split("AAA", ratio, is_applied=True, keeps_orders=True)
    holding.plans.closing_prices = {TUESDAY: {"AAA": 100 / ratio}}
    for time, later in (("11:00", 1), ("11:01", 0)):
        holding.at(time, later).tick()
    mark = holding.book.last_mark
    assert (mark.session, mark.nav_usd, mark.risk.halted_through, holding.sales) == (TUESDAY, 100_000, None, [])


def test_a_restore_across_a_split_keeps_the_stop_and_the_target(desk):
    backup = desk.back_up()
    desk.buy("AAA")
    desk.close()
    desk.at("08:00", 1).alpaca.split("AAA", 2, is_applied=True, keeps_orders=True)
    desk.restore(backup)
    desk.at("09:31").tick()
    position = desk.book.positions["AAA"]
    assert (position.qty, position.stop_price, position.take_profit_price, desk.sales) == (198, 48, 54, [])


def test_our_own_unfilled_entry_is_cancelled_after_a_restore(desk):
    backup = desk.back_up()
    desk.answer(desk.ask("AAA")[0])
    desk.at("10:01", AAA=100.5).tick()
    desk.restore(backup)
    desk.switch.trip("restored", Level.HALTED)
    desk.at("10:05").tick()
    assert (desk.alpaca.working(), desk.entry("AAA").status) == ([], "EXPIRED")


def test_an_earnings_exit_that_the_close_cut_short_is_made_at_the_open(holding):
    holding.buy("BBB")
    holding.plans.facts.facts = {ticker: {"next_earnings_date": WEDNESDAY} for ticker in ("AAA", "BBB")}
    holding.at("15:59:58").tick()
    holding.at("16:25").tick()
    assert len(holding.sales) < 2
    holding.at("09:31", 1).tick()
    assert [sale[0] for sale in holding.sales] == ["EARNINGS_RISK"] * 2


@pytest.mark.parametrize("level", [Level.NO_ENTRIES, Level.FROZEN])
def test_a_buy_that_waits_out_a_429_is_not_sent_once_the_switch_is_set(desk, level):
    desk.answer(desk.ask("AAA")[0])
    desk.alpaca.fail("POST /v2/orders", 429)
    desk.meanwhile = lambda: desk.switch.trip("test", level)
    desk.tick()
    assert (desk.alpaca.orders, desk.entry("AAA").block_reason) == ([], "kill_switch")


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_a_sale_that_is_taken_and_then_rejected_is_a_problem(holding):
    holding.close()
    holding.meanwhile = lambda: [
        holding.alpaca.end_group(order, "rejected") for order in holding.alpaca.working() if order.type == "market"
    ]
    holding.at("15:35", 1).tick()
    [problem] = account_problems.holdings(holding.home)
    assert ("ended it as rejected" in problem.text, holding.stops("AAA")) == (True, [(99, 96)])


def test_shares_of_a_partial_fill_under_a_freeze_are_not_called_protected(resting):
    resting.switch.trip("test", Level.FROZEN)
    resting.alpaca.set_price("AAA", 100, shares=40)
    for time in ("10:05", "10:06", "16:25"):
        resting.at(time).tick()
    assert "40 AAA have no stop" in resting.alerts[0]
    assert not resting.book.last_mark.holdings[0].has_server_stop


def test_an_order_that_the_broker_never_answers_is_a_problem(desk):
    desk.answer(desk.ask("AAA")[0])
    desk.alpaca.fail("POST /v2/orders", 503)
    desk.tick()
    assert list(account_problems.buying(desk.home)) == []
    assert [one.stops for one in account_problems.buying(desk.at("10:05").home)] == [("entries",)]


def test_a_mark_from_the_future_is_a_problem(holding):
    holding.close()
    holding.now -= timedelta(days=1)
    assert [one.key for one in account_problems.buying(holding.home)] == ["buying/clock"]


@desk_with(first=THURSDAY)
@pytest.mark.parametrize("write", ["DELETE", "POST"])
def test_a_write_that_waits_for_the_rate_limit_obeys_a_freeze_of_that_moment(holding, write):
    holding.close()
    holding.alpaca.fail(f"{write} /v2/orders", 429)
    before = len(holding.alpaca.writes)
    holding.meanwhile = lambda: (
        any(one.startswith(write) for one in holding.alpaca.writes[before:])
        and holding.switch.trip("test", Level.FROZEN)
    )
    holding.at("15:30", 1).tick()
    assert (holding.sales, holding.stops("AAA")) == ([], [(99, 96)])
    assert sum(one.startswith("DELETE") for one in holding.alpaca.writes[before:]) == 1


@pytest.mark.parametrize("limited", ["GET /v2/assets", "POST /v2/orders"])
@pytest.mark.parametrize("reason", ["kill_switch", "approval_age"])
def test_a_purchase_that_waits_for_the_rate_limit_is_judged_again_before_it_is_sent(desk, limited, reason):
    desk.answer(*desk.ask("AAA"))
    desk.wait(14 * 60 + 50 if reason == "approval_age" else 0)
    desk.alpaca.fail(limited, 429, times=4)
    desk.meanwhile = lambda: reason == "kill_switch" and desk.switch.trip("test", Level.NO_ENTRIES)
    paper.perform(desk.home, "place_orders")
    assert (desk.alpaca.orders, desk.entry("AAA").status, desk.entry("AAA").block_reason) == ([], "BLOCKED", reason)


@pytest.mark.parametrize("ratio", [2, 1.5, 0.25])
@pytest.mark.parametrize(("close", "stop", "reason"), [(100, 96, "STOP_HIT"), (103, 98, "CHANDELIER_STOP")])
def test_an_entry_that_is_adopted_after_a_split_keeps_its_stop_and_target(desk, ratio, close, stop, reason):
    backup = desk.back_up()
    desk.buy("AAA")
    desk.close(AAA=close)
    desk.at("08:00", 1).alpaca.split("AAA", ratio, is_applied=True, keeps_orders=True)
    desk.restore(backup)
    desk.at("09:31").tick()
    position = desk.book.positions["AAA"]
    found = position.initial_stop_price, position.stop_price, position.take_profit_price, position.atr_at_entry
    assert found == pytest.approx([one / ratio for one in (96, stop, 108, 2)], abs=0.011)
    desk.at("11:00", AAA=round(95 / ratio, 2)).tick()
    assert [sale[0] for sale in desk.sales] == [reason]


@pytest.mark.parametrize("ratio", [2, 0.25])
@pytest.mark.parametrize(("close", "fall", "reason"), [(100, 95.9, "STOP_HIT"), (103, 97.9, "CHANDELIER_STOP")])
def test_a_stop_that_filled_in_part_before_a_split_keeps_its_true_reason(desk, ratio, close, fall, reason):
    backup = desk.back_up()
    desk.buy("AAA")
    desk.at("15:35", AAA=close).tick()
    desk.at("15:59").alpaca.set_price("AAA", fall, shares=15)
    desk.at("08:00", 1).alpaca.split("AAA", ratio, is_applied=True, keeps_orders=True)
    desk.restore(backup)
    desk.at("09:31").tick()
    assert ([sale[0] for sale in desk.sales], desk.alpaca.positions) == ([reason] * 2, {})


@pytest.mark.parametrize("wakes_at", ["08:00", "09:31"])
def test_a_split_that_the_broker_misses_after_a_missed_close_is_no_drawdown(holding, wakes_at):
    holding.at("15:35", AAA=102).tick()
    holding.plans.splits["AAA"], holding.plans.closing_prices[MONDAY] = [KnownSplit(TUESDAY, 2)], {"AAA": 102}
    holding.at("08:00", 1).alpaca.split("AAA", 2)
    holding.at(wakes_at).tick()
    holding.at("09:31").tick()
    holding.close()
    assert [mark.session for mark in holding.records(Mark)[-2:]] == [MONDAY, TUESDAY]
    assert (holding.book.risk.high_water_mark_usd, holding.book.risk.halted_through) == (100_000 - 99 * 49, None)
