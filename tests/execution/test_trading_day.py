"""A paper home's days at Alpaca. A plan buys 99 shares at $100, with a stop at $96 and a target of $108."""

from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.operations import Level
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy
from agency_assets.core.records import Card, MissedSplit, Notice, Posting
from agency_assets.execution.account import breaks
from agency_assets.execution.day import paper
from agency_assets.execution.day.write_guard import WouldActError, guarded_broker, refuse_to_act
from agency_assets.operations import ticks
from agency_assets.portfolio.session_context import KnownSplit
from tests.support.homes import day
from tests.support.scripted_paper import desk_with
from tests.support.scripted_replay import MONDAY

TUESDAY, WEDNESDAY, THURSDAY = (MONDAY + timedelta(days=count) for count in (1, 2, 3))


def test_a_card_comes_first_and_only_its_approval_sends_a_bracket(desk):
    desk.at("09:00").tick()  # The funding is listed by now.
    desk.plan("AAA")
    assert desk.at("09:59").due() == []
    [card] = desk.ask("AAA")
    assert (card.text.startswith("Buy 99 AAA at $100.00?"), desk.alpaca.orders, desk.due()) == (True, [], [])
    desk.answer(card)
    assert desk.due() == ["place_orders"]
    desk.tick()
    assert [(order.side, order.price, order.time_in_force) for order in desk.alpaca.orders] == [
        ("buy", 100, "gtc"),
        ("sell", 108, "gtc"),
        ("sell", 96, "gtc"),
    ]
    assert (desk.entry("AAA").status, desk.book.positions["AAA"].qty, desk.alerts) == ("FILLED", 99, [])


@pytest.mark.parametrize(("is_answered", "reason"), [(True, "rejected"), (False, "no_answer")])
def test_a_refusal_and_silence_are_a_hold(desk, is_answered, reason):
    [card] = desk.ask("AAA")
    if is_answered:
        desk.answer(card, approves=False)
    desk.at("10:16").tick()
    assert not desk.answer(card).is_new
    assert (desk.entry("AAA").block_reason, desk.alpaca.orders, desk.due()) == (reason, [], [])


def test_nothing_is_due_between_the_events_of_a_quiet_day(holding):
    due = {}
    for later, time in [(0, time) for time in ("10:05", "15:30", "15:50", "16:10", "16:20", "23:00")] + [(1, "09:31")]:
        due[time] = holding.at(time, later).due()
        holding.tick()
        assert holding.due() == []
    assert {time: steps for time, steps in due.items() if steps} == {
        "15:30": ["closing_exits"],
        "16:20": ["close_day"],
    }
    assert holding.book.last_mark.agrees_with_broker


def test_an_unfilled_entry_is_repriced_once_within_its_ceiling_and_then_cancelled(resting):
    resting.alpaca.spread = 1.0
    assert resting.at("10:10").due() == []
    assert "place_orders" not in resting.at("10:11").due()
    resting.tick()
    assert resting.at("10:20").due() == []
    resting.at("10:21").tick()
    buys = [(order.price, order.status) for order in resting.alpaca.orders if order.side == "buy"]
    assert buys == [(100, "replaced"), (100.15, "canceled")]
    assert (resting.entry("AAA").status, resting.book.open_entries, resting.due()) == ("EXPIRED", {}, [])


@pytest.mark.parametrize(("legs_under", "renews_legs"), [("first", False), ("newest", False), ("newest", True)])
def test_a_repriced_entry_fills_and_keeps_track_of_its_legs(resting, legs_under, renews_legs):
    resting.alpaca.legs_under, resting.alpaca.renews_legs = legs_under, renews_legs
    resting.at("10:11").tick()
    resting.at("10:12", AAA=100.01).tick()
    resting.at("11:00", AAA=95).tick()
    assert (resting.sales, resting.alerts) == ([("STOP_HIT", 99, 95)], [])


@pytest.mark.parametrize(("delay", "lag_seconds"), [(0, 0), (9, 0), (1, 3)])
def test_a_partial_fill_is_protected_by_the_first_job_that_sees_it(resting, delay, lag_seconds):
    resting.alpaca.delay, resting.alpaca.activity_lag = delay, timedelta(seconds=lag_seconds)
    resting.alpaca.set_price("AAA", 100, shares=40)
    paper.perform(resting.home, "follow_fills")
    assert (resting.entry("AAA").status, resting.stops("AAA"), resting.alerts) == ("PARTIAL", [(40, 96)], [])


def test_a_partial_fill_found_after_the_close_is_protected_for_the_next_day(resting):
    resting.alpaca.delay = 30
    resting.alpaca.set_price("AAA", 100, shares=40)
    paper.perform(resting.at("16:25").home, "close_day")
    assert (resting.stops("AAA"), resting.book.last_mark.holdings[0].has_server_stop) == ([(40, 96)], True)


def test_the_stop_is_ratcheted_at_the_close_and_never_lowered(holding):
    holding.at("12:00", AAA=104.5).tick()
    assert holding.stops("AAA") == [(99, 96)]
    holding.close()
    holding.at("10:00", 1, AAA=101).close()
    assert (holding.stops("AAA"), holding.book.positions["AAA"].stop_price) == ([(99, 100)], 100)
    holding.at("10:00", 1, AAA=99.5).tick()
    assert (holding.sales, holding.alerts) == ([("CHANDELIER_STOP", 99, 99.5)], [])


@desk_with(exits=ExitPolicy(profit_protection_pct=0.05))
def test_a_trim_keeps_a_ratchet_whose_reply_was_lost(holding):
    holding.alpaca.fail("PATCH /v2/orders", 504, takes_effect=True)
    with pytest.raises(BrokerUnavailableError):
        holding.at("15:35", AAA=104.5).tick()
    holding.at("15:36", AAA=105).tick()
    assert [order.price for order in holding.alpaca.orders if order.type == "stop"] == [96, 100, 100]


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_a_sale_waits_until_the_cancel_has_freed_the_shares(holding):
    holding.close()
    holding.alpaca.delay, before = 9, len(holding.alpaca.writes)
    holding.at("15:35", 1).tick()
    assert [write.split()[0] for write in holding.alpaca.writes[before:]] == ["DELETE", "POST"]
    assert (holding.sales, holding.alpaca.working(), holding.alerts) == ([("MAX_HOLD", 99, 100)], [], [])


@desk_with(first=THURSDAY)
def test_a_trim_that_was_cut_short_keeps_the_stop_until_the_market_opens(holding):
    holding.close()
    holding.alpaca.fail("DELETE", 503)
    with pytest.raises(BrokerUnavailableError):
        holding.at("15:59", 1).tick()
    holding.at("16:25").tick()
    assert (holding.stops("AAA"), holding.due(), holding.alerts) == ([(99, 96)], [], [])
    holding.at("09:30", 1).tick()
    assert (holding.sales, holding.stops("AAA")) == ([("WEEKEND_GAP", 50, 100)], [(49, 96)])


@pytest.mark.parametrize("status", ["expired", "canceled"])
def test_shares_whose_stop_is_gone_are_reported_once_and_sold_at_the_open(holding, status):
    holding.close()
    holding.alpaca.end_group(holding.alpaca.stops("AAA")[0], status)
    holding.at("09:00", 1).tick()
    assert (holding.sales, holding.due()) == ([], [])
    holding.at("09:30").tick()
    assert (holding.sales, ["no stop" in alert for alert in holding.alerts]) == ([("NO_SERVER_STOP", 99, 100)], [True])


def test_a_target_that_has_filled_in_part_is_no_lost_stop_while_its_activity_lags(holding):
    holding.alpaca.activity_lag = timedelta(seconds=45)
    holding.at("11:00").alpaca.set_price("AAA", 108, shares=30)
    holding.at("11:00", AAA=107).tick()
    holding.at("11:01").tick()
    assert (holding.sales, holding.stops("AAA"), holding.alerts) == ([("TAKE_PROFIT", 30, 108)], [(69, 96)], [])


def test_no_stop_is_placed_for_shares_that_are_gone(resting):
    resting.alpaca.set_price("AAA", 100, shares=40)
    resting.alpaca.fail("POST /v2/orders", 503)
    with pytest.raises(BrokerUnavailableError):
        resting.tick()
    resting.at("10:05", AAA=100.5).alpaca.activity_lag = timedelta(seconds=45)
    resting.alpaca.trade_by_hand("AAA", "sell", 40)
    resting.tick()
    assert resting.alpaca.working() == []


@pytest.mark.parametrize(
    ("desk", "too_early", "closing"),
    [({"first": day("2024-03-07")}, "15:29", "15:30"), ({"first": day("2024-07-02")}, "12:29", "12:30")],
    indirect=["desk"],
    ids=["weekend", "early close before a holiday"],
)
def test_a_position_is_halved_once_before_a_break(holding, too_early, closing):
    holding.close()
    assert holding.at(too_early, 1).due() == []
    holding.at(closing).tick()
    holding.wait(60)
    holding.tick()
    assert (holding.sales, holding.stops("AAA"), holding.due()) == ([("WEEKEND_GAP", 50, 100)], [(49, 96)], [])
    holding.at("16:25").tick()
    holding.wait(20 * 3600)
    holding.tick()  # The evening's fees.
    assert (holding.due(), holding.book.last_mark.session) == ([], holding.session)


@pytest.mark.parametrize(("time", "later"), [("10:16", 0), ("16:05", 0), ("10:05", 1)])
def test_an_approval_that_has_outlasted_downtime_is_dropped(desk, time, later):
    desk.answer(desk.ask("AAA")[0])
    desk.at(time, later).tick()
    assert (desk.entry("AAA").status, desk.alpaca.orders, desk.due()) == ("BLOCKED", [], [])


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_an_exit_missed_in_downtime_is_made_at_once(holding):
    holding.at("09:45", 3).tick()
    assert holding.sales == [("MAX_HOLD", 99, 100)]


def test_a_ratchet_missed_in_downtime_is_made_at_once(holding):
    holding.close()
    holding.plans.past_highs["AAA"] = 106
    holding.at("09:45", 2, AAA=103).tick()
    holding.at("09:46").tick()
    assert (holding.stops("AAA"), holding.due()) == ([(99, 101)], [])


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_a_halt_cancels_entries_and_withdraws_cards_while_exits_go_on(holding):
    holding.close()
    holding.answer(holding.at("10:00", 1).ask("BBB", "CCC")[0])
    holding.at("10:01", BBB=100.5).tick()
    holding.switch.trip("test", Level.HALTED)
    holding.tick()
    assert (holding.entry("BBB").status, holding.entry("CCC").block_reason) == ("EXPIRED", "kill_switch")
    assert (holding.alpaca.working("BBB"), holding.stops("AAA")) == ([], [(99, 96)])
    holding.close()
    assert holding.sales == [("MAX_HOLD", 99, 100)]


@desk_with(exits=ExitPolicy(max_hold_trading_days=1), risk=RiskPolicy(max_theme_pct=0.5))
def test_a_freeze_sends_nothing_and_still_keeps_the_books(holding):
    holding.close()
    *placed, late = holding.at("10:00", 1).ask("BBB", "CCC", "DDD")
    for card in placed:
        holding.answer(card)
    holding.at("10:01", BBB=100.5, CCC=100.5).tick()
    holding.answer(late)
    holding.switch.trip("test", Level.FROZEN)
    writes = holding.alpaca.writes
    holding.at("10:30", CCC=100).tick()
    assert (holding.entry("CCC").status, holding.entry("DDD").block_reason) == ("FILLED", "kill_switch")
    assert holding.due() == []
    holding.close()
    assert (holding.alpaca.writes, holding.stops("AAA")) == (writes, [(99, 96)])
    assert holding.book.last_mark.session == TUESDAY


def test_flattening_needs_the_operators_confirmed_order(holding):
    holding.control("flatten")
    holding.control("resume")
    holding.switch.trip("someone wrote the file", Level.FLATTENING)
    assert holding.at("11:00").due() == []
    holding.control("flatten")
    holding.tick()
    assert (holding.sales, holding.alpaca.positions) == ([("FLATTEN", 99, 100)], {})


def test_keys_of_another_account_freeze_the_home(desk):
    desk.answer(desk.ask("AAA")[0])
    desk.alpaca.account_id = "another"
    desk.alpaca.book_cash("CSD", 500)
    assert desk.due()
    desk.tick()
    assert (desk.switch.level(), desk.alpaca.writes, desk.book.cash_usd) == (Level.FROZEN, [], 100_000)
    assert (["another account" in alert for alert in desk.alerts], desk.due()) == ([True], [])


def test_the_trades_of_others_are_reported_and_counted_but_never_touched(desk):
    desk.at("09:40").alpaca.trade_by_hand("BBB", "buy", 150)
    resting = desk.alpaca.trade_by_hand("CCC", "buy", 100, limit=99)
    desk.buy("AAA", "BBB")
    assert (desk.entry("AAA").filled_qty, desk.entry("BBB").block_reason) == (50, "already_held")
    told = [notice.text for notice in desk.records(Notice)]
    assert ["150 BBB" in told[0], "buy CCC" in told[1], len(told), desk.due()] == [True, True, 2, []]
    desk.control("flatten")
    desk.switch.trip("test", Level.FLATTENING)
    desk.close()
    assert (desk.alpaca.positions, desk.alpaca.working(), desk.alerts) == ({"BBB": 150}, [resting], [])
    assert (desk.book.last_mark.nav_usd, desk.book.last_mark.agrees_with_broker) == (desk.alpaca.equity, True)


def test_a_sale_by_hand_takes_that_persons_shares_first(holding):
    holding.alpaca.trade_by_hand("AAA", "buy", 10)
    holding.at("11:00").tick()
    holding.alpaca.end_group(holding.alpaca.stops("AAA")[0])
    holding.alpaca.trade_by_hand("AAA", "sell", 40)
    holding.close()
    assert holding.sales == [("MANUAL", 30, 100), ("NO_SERVER_STOP", 69, 100)]
    assert (holding.alpaca.positions, holding.book.last_mark.agrees_with_broker) == ({}, True)


def test_a_known_split_blocks_an_entry_and_sells_a_holding_the_session_before(holding):
    holding.plans.splits.update(AAA=[KnownSplit(WEDNESDAY, 2)], BBB=[KnownSplit(THURSDAY, 2)])
    holding.close()
    assert (holding.at("10:00", 1).ask("BBB"), holding.entry("BBB").block_reason) == ([], "no_split")
    assert holding.sales == []
    holding.close()
    assert holding.sales == [("SPLIT_RISK", 99, 100)]


@desk_with(risk=RiskPolicy(daily_loss_halt_pct=0.03))
@pytest.mark.parametrize("learnt", ["before the open", "that day", "the next day"])
@pytest.mark.parametrize(("ratio", "false_loss"), [(10, 8910), (0.2, -39_600)])
def test_a_split_that_the_broker_missed_alerts_and_causes_no_drawdown(holding, learnt, ratio, false_loss):
    holding.alpaca.charges_fees = False
    holding.close()
    holding.at("08:00", 1).alpaca.split("AAA", ratio)
    for when, time, later in (("before the open", "09:31", 0), ("that day", "16:25", 0), ("the next day", "09:31", 1)):
        if when == learnt:
            holding.plans.splits["AAA"] = [KnownSplit(TUESDAY, ratio)]
        holding.at(time, later).tick()
    risk, [missed] = holding.book.risk, holding.records(MissedSplit)
    assert (risk.tier, risk.halted_through, missed.false_loss_usd) == ("normal", None, false_loss)
    assert risk.high_water_mark_usd == risk.last_close_nav_usd == holding.alpaca.equity == 100_000 - false_loss
    assert (sum("split" in alert for alert in holding.alerts), holding.due()) == (1, [])


def test_a_split_that_the_broker_applied_in_silence_is_booked(holding):
    holding.close()
    holding.plans.splits["AAA"] = [KnownSplit(TUESDAY, 2)]
    holding.at("08:00", 1).alpaca.split("AAA", 2, is_applied=True)
    holding.tick()
    holding.close()
    assert (holding.sales, holding.records(MissedSplit)) == ([("NO_SERVER_STOP", 198, 50)], [])
    assert not any("did not buy" in notice.text for notice in holding.records(Notice))


def test_a_disagreement_stops_entries_until_the_brokers_figures_are_accepted(holding):
    holding.alpaca.cash -= 250
    holding.at("11:00").tick()
    assert (holding.switch.level(), "$89,850.00 at the broker" in holding.alerts[0]) == (Level.NO_ENTRIES, True)
    assert holding.due() == []
    holding.close()
    assert not holding.book.is_reconciled
    with paper.trading_day_of(holding.home) as steps:
        assert len(breaks.accept_broker_figures(steps.book, steps.broker)) == 1
    holding.control("resume")
    holding.switch.lift()
    holding.at("10:00", 1).buy("BBB")
    assert (holding.entry("BBB").status, holding.book.cash_usd) == ("FILLED", holding.alpaca.cash)


def test_accepting_the_brokers_figures_books_its_fills_as_fills(holding):
    holding.at("11:00", AAA=95)
    with paper.trading_day_of(holding.home) as steps:
        assert breaks.accept_broker_figures(steps.book, steps.broker) == []
    holding.tick()
    assert (holding.sales, holding.book.cash_usd) == ([("STOP_HIT", 99, 95)], holding.alpaca.cash)


def test_rounding_and_a_dividend_are_no_disagreement_even_while_an_order_is_unanswered(holding):
    holding.close()
    holding.answer(holding.at("10:00", 1).ask("BBB")[0])
    holding.alpaca.fail("POST /v2/orders", 504)
    holding.alpaca.book_cash("DIV", "9.90", "AAA")
    holding.alpaca.cash += Decimal("0.01")
    holding.tick()
    holding.close()
    assert [one.kind for one in holding.records(Posting)][-2:] == ["dividend", "adjustment"]
    assert (holding.entry("BBB").status, holding.book.is_reconciled, holding.alerts) == ("UNKNOWN", True, [])
    holding.at("09:31", 1).tick()
    assert holding.entry("BBB").block_reason == "never_arrived"


@desk_with(exits=ExitPolicy(max_hold_trading_days=1, ask_before_exits=True))
@pytest.mark.parametrize("approves", [True, False])
def test_an_exit_that_needs_approval_waits_for_it(holding, approves):
    holding.close()
    holding.at("15:35", 1).tick()
    [card] = holding.cards
    assert (card.exit_reason, holding.sales, holding.due()) == ("MAX_HOLD", [], [])
    holding.answer(card, approves)
    holding.tick()
    assert (holding.sales, holding.cards, holding.due()) == ([("MAX_HOLD", 99, 100)] * approves, [], [])


@desk_with(exits=ExitPolicy(ask_before_exits=True))
def test_shares_without_a_stop_are_sold_without_asking(holding):
    holding.alpaca.end_group(holding.alpaca.stops("AAA")[0])
    holding.tick()
    assert (holding.sales, holding.cards) == ([("NO_SERVER_STOP", 99, 100)], [])


def test_an_approved_escalation_is_tagged_as_an_override(desk):
    [card] = desk.ask("AAA", is_escalation=True)
    desk.answer(card)
    desk.tick()
    assert (card.kind, card.text.startswith("ESCALATION")) == ("escalation", True)
    assert (desk.entry("AAA").status, desk.entry("AAA").order.is_override) == ("FILLED", True)


def test_cards_that_await_an_answer_count_towards_the_caps(desk):
    cards = desk.ask("AAA", "BBB", "CCC", "DDD", "EEE")
    assert [(card.ticker, card.order.qty) for card in cards] == [("AAA", 99), ("BBB", 99), ("CCC", 99)]
    assert desk.entry("DDD").block_reason == "theme_cap"


def test_while_the_operator_is_away_no_card_is_sent(desk):
    desk.control("away", away_until=TUESDAY)
    assert (desk.ask("AAA"), desk.records(Card), desk.entry("AAA").block_reason) == ([], [], "away")
    desk.close()
    assert desk.records(Notice)[-1].text.startswith("Daily digest")


@desk_with(exits=ExitPolicy(max_hold_trading_days=1))
def test_an_outage_of_the_quotes_stops_no_exit(holding):
    holding.close()
    holding.answer(holding.at("10:00", 1).ask("BBB")[0])
    holding.at("10:01", BBB=100.5).tick()
    holding.alpaca.fail("/v2/stocks", 504, times=99)
    holding.at("10:12").tick()
    holding.at("15:35").tick()
    assert holding.sales == [("MAX_HOLD", 99, 100)]


def test_a_write_that_the_guard_has_never_heard_of_is_refused():
    broker = guarded_broker(SimpleNamespace(positions=dict, close_all=pytest.fail), refuse_to_act)
    assert broker.positions() == {}
    with pytest.raises(WouldActError):
        broker.close_all("It was sent.")


@pytest.mark.parametrize(("before", "after", "stop"), [(100, 103, 98), (103, 102, 96), (103, 104, 99)])
def test_the_high_of_the_entry_day_raises_the_stop_only_if_it_came_after_the_entry(desk, before, after, stop):
    desk.at("09:45", AAA=before).at("10:00", AAA=100).buy("AAA")
    desk.at("12:00", AAA=after).at("15:30", AAA=100).tick()
    assert desk.stops("AAA") == [(99, stop)]


def test_a_stop_that_is_cancelled_at_the_broker_does_not_wait_for_the_monitor(holding):
    holding.at("11:00").tick()
    asked = len(holding.alpaca.requests)
    assert not paper.is_due(holding.home, "follow_fills")
    assert holding.alpaca.requests[asked:] == ["GET /v2/positions"]
    holding.alpaca.end_group(holding.alpaca.stops("AAA")[0])
    assert ticks.tick(holding.home, "follow_fills").has_run
    assert (holding.sales, len(holding.alerts)) == ([("NO_SERVER_STOP", 99, 100)], 1)


def test_a_refused_sale_of_such_shares_is_left_to_the_monitor(holding):
    holding.at("11:00").alpaca.end_group(holding.alpaca.stops("AAA")[0])
    holding.alpaca.untradable.add("AAA")
    assert [ticks.tick(holding.home, "follow_fills") for _ in range(2)] == [ticks.Tick(True), ticks.Tick(False)]
