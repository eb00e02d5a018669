"""The operator closes one position, and the usual exit code carries that out."""

import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.core.records import Control
from agency_assets.operations import controls
from tests.support.scripted_paper import desk_with

SOLD = [("OPERATOR_SALE", 99, 104)]


@pytest.mark.parametrize(("time", "level"), [("11:00", Level.RUNNING), ("15:45", Level.HALTED)])
def test_one_position_is_sold_at_once_even_during_a_halt(desk, time, level):
    desk.buy("AAA", "BBB")
    desk.at(time, AAA=104).switch.trip("a test", level)
    assert controls.sell(desk.home, "aaa", "me") == "AAA is sold."
    assert (desk.sales, desk.stops("AAA"), len(desk.stops("BBB")), desk.switch.level()) == (SOLD, [], 1, level)
    with pytest.raises(AgencyError, match=r"no position in AAA\. Open positions: BBB"):
        controls.sell(desk.home, "AAA", "me")


@desk_with(exits={"ask_before_exits": True})
def test_after_hours_the_stop_stays_until_the_open_and_nobody_is_asked_again(desk):
    desk.buy("AAA")
    desk.close()
    assert "99 AAA will be sold at the next open" in controls.sell(desk.home, "AAA", "me")
    assert "ordered that already" in controls.sell(desk.home, "AAA", "me")
    desk.at("09:00", 1).tick()
    assert (len(desk.records(Control)), len(desk.stops("AAA")), desk.sales) == (1, 1, [])
    desk.at("09:31", AAA=104).tick()
    assert (desk.sales, desk.cards) == (SOLD, [])


def test_an_order_ends_with_its_position(desk):
    desk.buy("AAA")
    first = desk.book.positions["AAA"].trace_id
    controls.sell(desk.home, "AAA", "me")
    for _ in range(2):
        desk.close()
        desk.at("09:00", 1)
    desk.buy("AAA")
    with pytest.raises(AgencyError, match="a newer one is open"):
        controls.sell(desk.home, "AAA", "me", first)
    desk.at("11:00").tick()
    assert (len(desk.sales), list(desk.book.positions)) == (1, ["AAA"])


def test_a_frozen_home_takes_no_order(desk):
    desk.buy("AAA")
    desk.switch.trip("a test", Level.FROZEN)
    with pytest.raises(AgencyError, match="frozen"):
        controls.sell(desk.home, "AAA", "me")
    assert desk.records(Control) == []


def test_a_replay_home_has_nothing_to_sell(empty_home, agency):
    assert "needs a paper home" in agency("sell", "AAA", "--yes", "--home", empty_home.root).err
