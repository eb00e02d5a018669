from datetime import timedelta
from decimal import Decimal

import pytest

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import BrokerRejectedError, OrderRequest, Quote
from agency_assets.core.ids import trace_id
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy
from agency_assets.core.records import EntryOrder
from agency_assets.execution.entries.order_gate import account_now
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.buyable import drop_reasons
from resources.brokers.alpaca import AlpacaBroker
from resources.brokers.simulator import ACCOUNT_ID
from tests.support.homes import day
from tests.support.scripted_replay import MONDAY, Desk

ORDER = EntryOrder(
    account_id=ACCOUNT_ID,
    session=MONDAY,
    trace_id=trace_id(MONDAY, "AAA"),
    ticker="AAA",
    themes=["ai"],
    qty=50,
    limit_price=100,
    price_ceiling=100.15,
    stop_loss_price=96,
    take_profit_price=108,
    atr=2,
    max_hold_exit_date=day("2024-03-13"),
    exit_plan=ExitPolicy(),
    data_snapshot_hash="snapshot",
)


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.open()
    return desk


def place(desk, order=ORDER, approval=None, is_verified=True):
    return desk.trading.gate.place(order, approval or desk.approver.ask_to_buy(order), desk.context, is_verified)


def refusal(desk, *arguments, **options):
    sent_before = len(desk.broker.writes)
    entry = place(desk, *arguments, **options)
    assert (entry.status, len(desk.broker.writes)) == ("BLOCKED", sent_before)
    return entry.block_reason


def fake_account(desk, **changes):
    account = desk.broker.account()._replace(**changes)
    desk.broker.account = lambda: account


def test_a_sound_order_goes_out_as_one_bracket(desk):
    entry = place(desk)
    assert desk.broker.writes == [("submit", OrderRequest(entry.client_order_id, "bracket", "AAA", 50, 100, 96, 108))]
    assert (entry.status, entry.not_evaluated) == ("SUBMITTED", ("spread",))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"side": "sell"}, "long_only"),
        ({"qty": 0}, "well_formed"),
        ({"qty": -5}, "well_formed"),
        ({"limit_price": float("nan")}, "well_formed"),
        ({"price_ceiling": float("inf")}, "well_formed"),
        ({"limit_price": 100.001}, "well_formed"),
        ({"stop_loss_price": 101.0}, "well_formed"),
        ({"take_profit_price": 99.0}, "well_formed"),
        ({"session": day("2024-03-01")}, "current_session"),
        ({"account_id": "OTHER"}, "paper_account"),
        ({"ticker": "XOM"}, "ethics"),
        ({"qty": 121}, "emergency_cap"),
        ({"qty": 101}, "position_cap"),
    ],
)
def test_a_bad_order_is_refused_even_when_approved(desk, change, reason):
    assert refusal(desk, ORDER.model_copy(update=change)) == reason


@pytest.mark.parametrize(
    ("risk", "reason"),
    [
        ({"max_order_usd": 5000}, "order_cap"),
        ({"max_theme_pct": 0.04}, "theme_cap"),
        ({"max_invested_pct": 0.04}, "invested_cap"),
        ({"min_cash_pct": 0.96}, "cash_buffer"),
        ({"max_adv_pct": 0.00001}, "volume_cap"),
    ],
)
def test_caps_are_checked_again_at_submit(desk, risk, reason):
    desk.settings["risk"] = RiskPolicy(**risk)
    assert refusal(desk) == reason


def test_state_outside_the_order_can_refuse_it(desk):
    assert refusal(desk, is_verified=False) == "verified_plan"
    desk.history.delisted.add("AAA")
    assert refusal(desk) == "tradable"
    desk.facts.facts["AAA"] = {"is_member": False}
    assert refusal(desk) == "universe_membership"
    desk.is_halted = True
    assert refusal(desk) == "kill_switch"


def test_the_brokers_cash_counts_too(desk):
    fake_account(desk, cash_usd=Decimal(1000))
    assert refusal(desk) == "cash"


def test_a_live_account_is_refused_and_a_paper_one_needs_a_person(desk):
    fake_account(desk, kind="live")
    assert refusal(desk) == "paper_account"
    fake_account(desk, kind="paper")
    assert refusal(desk) == "human_approval"
    assert place(desk, approval=desk.signer.sign(ORDER, "operator", desk.broker.now())).status == "SUBMITTED"


@pytest.mark.parametrize(("bid", "ask"), [(100, 100.2), (0, 100), (100.1, 100), (None, None)])
def test_in_paper_a_wide_crossed_or_missing_spread_blocks(desk, bid, ask):
    desk.broker.capabilities = AlpacaBroker.capabilities
    desk.settings["mode"] = "paper"
    desk.broker.quote = lambda _: Quote(100, 100, bid, ask)
    assert refusal(desk) == "spread"


@pytest.mark.parametrize(
    "change",
    [{"qty": 51}, {"price_ceiling": 100.2}, {"stop_loss_price": 90.0}, {"exit_plan": ExitPolicy(chandelier_mult=9)}],
)
def test_an_approval_covers_the_whole_order(desk, change):
    assert refusal(desk, ORDER.model_copy(update=change), desk.approver.ask_to_buy(ORDER)) == "approval_signature"


def test_a_forged_redated_or_old_approval_is_refused(desk):
    now = desk.broker.now()
    old = desk.signer.sign(ORDER, "operator", now - timedelta(minutes=16))
    assert refusal(desk, ORDER, Signer(b"guess").sign(ORDER, "operator", now)) == "approval_signature"
    assert refusal(desk, ORDER, old._replace(issued_at=now)) == "approval_signature"
    assert refusal(desk, ORDER, old) == "approval_age"


def test_an_approval_places_one_order(desk):
    # The first has ended unfilled, so that no other gate stands in the way of the second.
    order = ORDER.model_copy(update={"limit_price": 99.0})
    approval = desk.approver.ask_to_buy(order)
    place(desk, order, approval)
    desk.trading.fills.settle()
    desk.restart()
    assert place(desk, order, approval).status == "EXPIRED"
    assert [write[0] for write in desk.broker.writes].count("submit") == 1


def test_nothing_is_sent_if_the_audit_write_fails(desk):
    desk.ledger.mirror.path = desk.ledger.mirror.path.parent
    with pytest.raises(IsADirectoryError):
        place(desk)
    assert desk.broker.writes == []


@pytest.mark.parametrize(("bar", "reason"), [((102.5, 103, 102, 103), "price_drift"), (None, "quote")])
def test_a_plan_is_dropped_when_its_price_is_gone(tmp_path, bar, reason):
    desk = Desk(tmp_path)
    desk.day("AAA", AAA=bar)
    assert [result.block_reason for result in desk.results] == [reason]


@pytest.mark.parametrize(("price", "qty"), [(101.5, 98), (98.5, 99)])
def test_the_open_reprices_a_plan_and_can_only_shrink_it(tmp_path, price, qty):
    desk = Desk(tmp_path)
    desk.day("AAA", AAA=(price,) * 4)
    [result] = desk.results
    assert (result.filled_qty, result.limit_price, result.stop_loss_price) == (qty, price, price - 4)


def test_a_lost_reply_is_found_by_client_id_and_not_sent_again(desk):
    desk.broker.lose_reply = 1
    desk.buy("AAA")
    desk.buy("AAA")
    assert (desk.results[0].status, len(desk.broker.writes), desk.book.positions["AAA"].qty) == ("FILLED", 1, 99)


def test_an_unanswered_order_keeps_its_exposure_until_the_next_session(desk):
    desk.broker.lose_request = 1
    desk.buy("AAA")
    assert desk.results[0].status == "UNKNOWN"
    assert account_now(desk.book, desk.broker, desk.broker, desk.context).cash_usd == pytest.approx(
        100_000 - 99 * 100.15
    )
    desk.close()
    desk.open()
    desk.trading.fills.settle()
    assert desk.book.reserved() == []


def test_a_buy_that_is_still_open_at_the_close_is_off_the_next_shortlist_and_plan(desk):
    desk.broker.lose_request = 1
    desk.buy("AAA")
    desk.close()
    desk.open()
    state = portfolio_state(desk.session, desk.book.last_mark, desk.context.policy)
    assert [(one.ticker, one.value_usd) for one in state.open_buys] == [("AAA", pytest.approx(state.reserved_usd))]
    assert drop_reasons(["AAA", "BBB"], state, desk.context) == ["already_held", None]
    assert desk.plan("AAA")[0].rejection_reason == "already_held"


def test_a_rejection_is_recorded_with_the_brokers_words(desk):
    def refuse(_):
        raise BrokerRejectedError("insufficient buying power")

    desk.broker.submit = refuse
    entry = place(desk)
    assert (entry.status, entry.block_detail, desk.book.reserved()) == ("REJECTED", "insufficient buying power", [])


def test_an_entry_that_does_not_fill_is_cancelled(desk):
    place(desk, ORDER.model_copy(update={"limit_price": 99.0}))
    desk.trading.fills.settle()
    assert (desk.results[0].status, desk.broker.order(desk.results[0].bracket_order_id).status) == (
        "EXPIRED",
        "canceled",
    )


def test_a_partial_fill_gets_a_stop_for_the_shares_filled(desk):
    simulator = desk.broker.real

    def fill_part(request):
        sent = simulator.submit(request._replace(qty=30))
        entry = simulator._orders.get(sent.id)
        entry.qty = request.qty
        simulator._orders.amend(entry, "partially_filled")
        return simulator.order(sent.id)

    desk.broker.submit = fill_part
    place(desk)
    del desk.broker.submit
    desk.trading.fills.settle()
    stop = desk.broker.order(desk.book.positions["AAA"].stop_order_id)
    assert (desk.results[0].status, desk.results[0].filled_qty) == ("PARTIAL", 30)
    assert (stop.status, stop.qty, stop.price, desk.sales) == ("held", 30, 96, [])
