"""The simulator keeps the rules that Alpaca documents, so that code which works here works there."""

import pytest

from agency_assets.core.broker import BrokerRejectedError, OrderRequest
from agency_assets.core.calendar import nyse
from agency_assets.core.fill_model import DayBar
from agency_assets.core.policy.trading import SimulationPolicy
from resources.brokers.historical_bars import Action
from resources.brokers.simulator import SimulatedBroker
from tests.support.scripted_replay import MONDAY, ScriptedBars

BRACKET = OrderRequest("entry", "bracket", "AAA", 10, 100, 96, 108)


@pytest.fixture
def broker():
    broker = SimulatedBroker(ScriptedBars(), SimulationPolicy())
    broker.open_session(MONDAY)
    broker.submit(BRACKET)
    return broker


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (BRACKET, "must be unique"),
        (OrderRequest("a", "market", "AAA", 10), "insufficient qty available"),
        (OrderRequest("a", "market", "BBB", 1), "not allowed to short"),
        (OrderRequest("a", "bracket", "BBB", 1, 100.001, 96, 108), "sub-penny"),
        (OrderRequest("a", "bracket", "BBB", 1, 101, 100, 108), "below the market"),
        (OrderRequest("a", "bracket", "BBB", 1000, 100, 96, 108), "buying power"),
    ],
)
def test_it_refuses(broker, request_, message):
    with pytest.raises(BrokerRejectedError, match=message):
        broker.submit(request_)


def test_cancelling_one_exit_cancels_the_other_and_frees_the_shares(broker):
    assert broker.positions()["AAA"].qty_available == 0
    broker.cancel(broker.order_by_client_id("entry").exit_id("limit"))
    assert [leg.status for leg in broker.order_by_client_id("entry").legs] == ["canceled", "canceled"]
    assert broker.positions()["AAA"].qty_available == 10


def test_a_replaced_order_gets_a_new_id(broker):
    old = broker.order_by_client_id("entry").exit_id("stop")
    new = broker.replace(old, "higher", 98)
    assert (broker.order(old).status, broker.order(old).replaced_by, new.price) == ("replaced", new.id, 98)


def test_it_continues_from_its_saved_state(broker):
    restored = SimulatedBroker(ScriptedBars(), SimulationPolicy(), broker.save())
    assert (restored.account(), restored.positions()) == (broker.account(), broker.positions())
    assert restored.order_by_client_id("entry") == broker.order_by_client_id("entry")


@pytest.mark.parametrize(("close", "is_held"), [(101, True), (109, False)])
def test_a_high_that_may_have_come_before_the_buy_fills_no_target(close, is_held):
    bars = ScriptedBars()
    bars.bars["AAA"] = DayBar(110, 110, 99, close)
    broker = SimulatedBroker(bars, SimulationPolicy())
    broker.open_session(MONDAY)
    broker.submit(BRACKET)
    broker.run_to_close()
    assert ("AAA" in broker.positions()) == is_held


def test_it_never_shows_orders_or_positions_as_they_were_before_a_change():
    bars = ScriptedBars()
    broker = SimulatedBroker(bars, SimulationPolicy())

    def seen(one):
        return one.positions(), sorted(one.open_orders()), [one.order_by_client_id(name) for name in ("entry", "rest")]

    def split():
        bars.actions, bars.bars["AAA"] = [Action("split", "AAA", 2)], DayBar(51, 55, 50.5, 52)
        broker.open_session(nyse().shift(MONDAY, 1))

    for step in (
        lambda: broker.open_session(MONDAY),
        lambda: broker.submit(OrderRequest("entry", "bracket", "AAA", 10, 99.6, 96, 108)),
        broker.run_to_close,
        lambda: broker.replace(broker.order_by_client_id("entry").exit_id("stop"), "higher", 98),
        lambda: broker.cancel(broker.order_by_client_id("higher").id),
        lambda: broker.submit(OrderRequest("trim", "market", "AAA", 4)),
        lambda: broker.submit(OrderRequest("rest", "oco", "AAA", 6, None, 98, 108)),
        split,
        broker.run_to_close,
    ):
        before = seen(broker)
        step()
        assert seen(broker) == seen(SimulatedBroker(bars, SimulationPolicy(), broker.save()))
    assert (before[0]["AAA"].qty, broker.positions()) == (12, {})
