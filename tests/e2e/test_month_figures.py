"""The measuring code of `make bench NAME=month`: each figure notices a planted fault."""

from collections import Counter
from datetime import timedelta

import pytest
import requests

from benchmarks.month import missed_targets
from tests.support.month.history import Bar, History
from tests.support.month.incidents import INCIDENTS
from tests.support.month.trading import alarms, busiest_minute, unlike
from tests.support.month.world import Message, MonthWorld, moment
from tests.support.paper_world import MONDAY, TUESDAY

BARS = {("AAA", MONDAY): Bar(100, 100, 100, 100, 1), ("AAA", TUESDAY): Bar(100, 112, 94, 101, 1)}


def wait_until(world, new_york_time):
    world.sleep((moment(TUESDAY, new_york_time) - world.now()).total_seconds())


@pytest.fixture
def world(tmp_path):
    """Ten shares with a stop at $96 and a target at $108."""
    with MonthWorld(tmp_path, History(BARS, [], [], [], []), [TUESDAY]) as world:
        wait_until(world, "10:00")
        entry = {"symbol": "AAA", "side": "buy", "qty": 10, "type": "limit", "limit_price": 100, "time_in_force": "gtc"}
        exits = {"order_class": "bracket", "stop_loss": {"stop_price": 96}, "take_profit": {"limit_price": 108}}
        world.alpaca.submit(entry | exits)
        world.sleep(60)
        yield world


def test_the_low_comes_before_the_high_and_fills_the_stop_at_its_own_price(world):
    wait_until(world, "16:00")
    fills = [(row["side"], row["price"]) for _, row in world.alpaca.activities if "side" in row]
    assert (fills, world.alpaca.prices["AAA"], world.alpaca.gaps) == ([("buy", "100"), ("sell", "96")], 101, [])


def test_shares_without_a_stop_are_timed_while_agency_runs_and_the_broker_answers(world):
    world.alpaca.end_group(world.alpaca.stops("AAA")[0])
    for world.is_asleep, world.alpaca.is_key_revoked in ((False, False), (True, False), (False, True), (False, False)):
        world.sleep(10)
    world.alpaca.submit({"symbol": "AAA", "side": "sell", "qty": 10, "type": "market", "time_in_force": "gtc"})
    world.sleep(60)
    assert [(gap.ticker, gap.seconds) for gap in world.alpaca.gaps] == [("AAA", 22)]


def test_every_request_counts_in_any_sixty_seconds_whether_or_not_it_is_answered(world):
    for pause in (0, 55, 59, 30):
        world.sleep(pause)
        for path in ("/v2/account", "/v2/stocks/bars") * 10:
            assert not requests.get(world.alpaca.url + path, timeout=5).ok
    assert busiest_minute(world.alpaca.arrivals) == 40


def test_a_fill_differs_by_its_shares_its_price_or_its_reason():
    entry, sale = (TUESDAY, "AAA", 100, None), (TUESDAY, "AAA", 96, "STOP_HIT")
    paper = Counter({entry: 10, sale: -10})
    assert unlike(paper, Counter(paper)) == []
    assert unlike(paper, Counter({entry: 11, sale: -10})) == [(*entry, 10, 11)]
    for other in ((TUESDAY, "AAA", 96.01, "STOP_HIT"), (TUESDAY, "AAA", 96, "CHANDELIER_STOP")):
        assert len(unlike(paper, Counter({entry: 10, other: -10}))) == 2


def test_an_incident_is_told_only_by_a_timely_alert_and_a_timely_end():
    revoked, hour = INCIDENTS[0], timedelta(hours=1)
    alert = Message(revoked.begins, "telegram", "🚨 The broker cannot be used.")
    relief = Message(revoked.ends, "address", "✅ Ended at noon: The broker cannot be used.")
    assert revoked.untold([alert, relief]) == []
    assert revoked.untold([alert._replace(at=alert.at + hour), relief]) == ["start"]
    assert revoked.untold([alert, relief._replace(at=relief.at - hour)]) == ["end"]
    assert revoked.untold([alert._replace(text="🚨 Something else."), alert._replace(at=relief.at)]) == ["start", "end"]


def test_an_alert_and_an_unhealthy_report_are_alarms_and_a_fill_is_none():
    texts = "🚨 Fetching bars failed.", "Close of Monday.\nNeeds you: 1 problem.", "Bought 10 AAA."
    inbox = [Message(moment(TUESDAY, "10:00"), channel, text) for text in texts for channel in ("telegram", "address")]
    assert [one.text for one in alarms(inbox)] == list(texts[:2])


def test_each_target_is_missed_just_beyond_its_limit():
    limits = {"peak_requests_per_minute": 199, "most_holdings_on_a_friday": 10, "longest_unprotected_seconds": 15}
    limits |= dict.fromkeys(("fills_unlike_replay", "incidents_not_told", "false_alarms"), 0)
    assert missed_targets(limits) == []
    for name, limit in limits.items():
        assert missed_targets(limits | {name: limit + (-1 if "holdings" in name else 1)}) == [name]
