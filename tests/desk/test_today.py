"""Today, Decision and Audit say what is true now."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from agency_assets.compliance.cards import Cards
from agency_assets.core.broker import Activity
from agency_assets.core.operations import Level
from agency_assets.core.records import Card, Control, Position
from agency_assets.desk.server import serving
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls
from agency_assets.operations.alerts import alert, review_alerts
from agency_assets.reporting.account import holdings
from agency_assets.reporting.buys import card_states
from agency_assets.reporting.pages import dollars
from tests.desk.test_browser import CHROMIUM, browser, overflows, page, places, spot_of_first_approve  # noqa: F401
from tests.support.desk_client import desk_of
from tests.support.paper_world import TUESDAY, WEDNESDAY


def cards_of(world):
    perform(world.home, "request_approvals")
    return Cards(world.home.ledger).open()


def buy(world, card, below=0.0):
    controls.answer(world.home, card.id, "test", approves=True)
    world.alpaca.set_price(card.ticker, round(card.order.limit_price - below, 2))
    for step in ("place_orders", "manage_exits"):
        perform(world.home, step)
    return controls.book_of(world.home).positions[card.ticker]


def test_a_decision_shows_the_fill_and_why_the_order_shrank(planned, agency):
    home, first = planned.home, cards_of(planned)[0]
    controls.answer(home, first.id, "test", approves=False)
    planned.alpaca.set_price(first.ticker, round(first.order.limit_price + first.order.atr / 3, 2))
    controls.ask_again(home, first.ticker)
    card = next(one for one in cards_of(planned) if one.ticker == first.ticker)
    order, paid = card.order, buy(planned, card, below=0.1).entry_price
    assert paid < order.limit_price
    assert order.qty == order.second_sizing.allowed_usd // order.price_ceiling < order.second_sizing.planned_qty
    with desk_of(home) as desk:
        decision = desk.words("/decision", ticker=card.ticker)
    for told in (decision, " ".join(agency("why", card.ticker).out.split())):
        assert f"Bought {order.qty} at {dollars(paid)}" in told
        assert f"{order.qty} shares in place of {order.second_sizing.planned_qty}" in told
        assert f"left {dollars(order.second_sizing.allowed_usd)}" in told
    assert re.findall(r"\b[a-z]+_\w+|agency (?:run|resume|verify)", decision) == []


def test_a_position_keeps_its_result_through_a_split(planned):
    position = buy(planned, cards_of(planned)[0])
    assert not holdings(controls.book_of(planned.home))[0].has_close
    planned.alpaca.set_price(position.ticker, close := round(position.entry_price * 1.02, 2))
    planned.set_time(TUESDAY, "16:30")
    perform(planned.home, "close_day")
    planned.set_time(WEDNESDAY, "09:40")
    split = Activity("split", "split", Decimal(0), position.ticker, position.qty, ratio=2, day=WEDNESDAY)
    controls.book_of(planned.home).post(split)
    with desk_of(planned.home) as desk:
        words = desk.words("/")
    paid, gain = position.entry_price, position.qty * (close - position.entry_price)
    assert f"{dollars(paid / 2)} {dollars(close / 2)}" in words
    assert f"{dollars(position.qty * close)} +{dollars(gain)} +2.0 %" in words


def test_a_card_reads_the_same_everywhere_and_is_offered_again_only_if_that_can_work(planned, agency):
    home, (approved, lapsed, excluded, *others) = planned.home, cards_of(planned)
    for card in others:
        controls.answer(home, card.id, "test", approves=False)
    controls.answer(home, approved.id, "test", approves=True)
    with desk_of(home) as desk:
        desk.post("/universe/exclude", ticker=excluded.ticker, reason="It sells arms.")
        for path in ("/", "/day", f"/decision?ticker={excluded.ticker}"):
            assert "It will not be bought: it is now excluded (It sells arms)" in desk.words(path)
        planned.set_time(TUESDAY, "10:20")  # No round has recorded the lapse.
        for card, words in ((approved, "Approved. The order has not been sent"), (lapsed, "the card expired without")):
            for path in ("/", "/day", f"/decision?ticker={card.ticker}"):
                assert words in desk.words(path)
            assert words in " ".join(agency("why", card.ticker).out.split())
        offered = set(re.findall(r'name="ticker" value="(\w+)"', desk.text("/")))
        assert offered == {card.ticker for card in (lapsed, *others)}
        assert "priced again" in desk.act("/again", ticker=lapsed.ticker)
        planned.set_time(TUESDAY, "15:45")
        assert "Ask again" not in desk.words("/")


def test_a_sell_card_keeps_its_outcome(planned):
    home, position = planned.home, buy(planned, cards_of(planned)[0])
    where = {"session": TUESDAY, "trace_id": position.trace_id, "ticker": position.ticker, "kind": "exit"}
    ask = where | {"exit_reason": "OPERATOR_SALE", "text": "Sell?"}
    Cards(home.ledger).ask(planned.now(), expires_at=planned.now(), **ask)
    planned.set_time(TUESDAY, "12:00")
    with desk_of(home) as desk:
        assert re.search(
            rf"Sell {position.ticker} , asked Tue 16:\d\d CET: Not sold: the card expired", desk.words("/")
        )
    Cards(home.ledger).ask(planned.now(), expires_at=planned.now().replace(year=2025), **ask)
    controls.answer(home, home.ledger.last(Card).id, "test", approves=True)
    controls.sell(home, position.ticker, "test")
    *_, expired, sold = card_states(home.ledger, position.trace_id, planned.now()).values()
    assert (expired.label, sold.text.partition(" at ")[0]) == ("expired", f"Approved. Sold {position.qty}")


def test_alerts_have_a_time_and_a_state_and_audit_has_each_stop_once(planned):
    home = planned.home
    buy(planned, cards_of(planned)[0])
    alert(home, "once/1", "Something happened.")
    with desk_of(home) as desk:
        desk.post("/stop", level="no_entries", reason="a test")
        assert "is set already" in desk.act("/stop", level="no_entries")
        review_alerts(home)
        words = desk.words("/")
        assert re.search(r"Tue 16:\d\d CET still open Kill switch: no new entries", words)
        assert re.search(r"Tue 16:\d\d CET event Something happened", words)
        assert "agency resume" not in words
        desk.post("/resume")
        review_alerts(home)
        assert re.search(r"ended Tue 16:\d\d CET Kill switch", desk.words("/"))
        assert [one.action for one in home.ledger.between(Control, TUESDAY, TUESDAY)][1:] == ["no_entries", "resume"]
        assert "No entries, by the operator at the desk: a test" in desk.words("/audit")
        trace = home.ledger.last(Position).trace_id
        audit = desk.text("/audit", trace=trace)
        rows = re.findall(r"<summary><b>.*?</summary>", audit)
        assert len(set(rows)) == len(rows) < audit.count(", hash ") == len(home.ledger.rows_of_trace(trace))
        assert sum("waits for your answer" in row for row in rows) == 1
        controls.go_away(home, WEDNESDAY, "test")
        assert "I am back" in desk.words("/")
        assert "I am back" not in desk.act("/back")


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_today_updates_around_a_card_sells_and_stops_only_on_purpose(page, planned):  # noqa: F811
    home, (first, *_) = planned.home, cards_of(planned)
    with serving(home, "127.0.0.1", 0, 3000, warm=False) as login:
        page.clock.install()
        page.goto(login)
        spot_of_first_approve(page)
        before = places(page)
        buy(planned, first)
        home.kill_switch.trip("of a test", Level.NO_ENTRIES)
        page.wait_for_timeout(100)  # The scroll must have been heard of before the clock jumps.
        page.clock.fast_forward(20_000)
        expect(page.locator(".card").first).to_contain_text("Approved. Bought")
        expect(page.get_by_role("button", name="Resume trading")).to_be_attached()
        assert places(page) == {card: pytest.approx(box, abs=1) for card, box in before.items()}
        assert not overflows(page)
        home.kill_switch.lift()

        page.get_by_role("link", name=f"Sell {first.ticker}").click()
        assert home.ledger.still_open(Position)
        page.get_by_role("button", name=f"Sell {first.ticker}").click()
        expect(page.get_by_role("status")).to_contain_text("is sold")
        expect(page.get_by_role("heading", name="Closed today")).to_be_visible()
        assert not home.ledger.still_open(Position)

        page.get_by_text("Stop…").click()
        (why := page.get_by_label("Why", exact=True)).press("Enter")
        why.press("Escape")
        expect(why).to_be_hidden()
        page.get_by_role("navigation").get_by_text("Audit").click()
        page.go_back()
        expect(page.get_by_role("heading", name="Closed today")).to_be_visible()
        assert (page.get_by_role("status").count(), home.kill_switch.level()) == (0, Level.RUNNING)
