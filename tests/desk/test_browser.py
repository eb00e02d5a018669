"""The desk in Chromium, at the width of a desktop and of a phone."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from agency_assets.compliance.cards import Cards
from agency_assets.core.operations import Level
from agency_assets.core.records import Card
from agency_assets.desk.cache import trades_of
from agency_assets.desk.server import serving
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls
from tests.support.desk_client import PAGES
from tests.support.paper_world import TUESDAY

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Chromium has no sandbox for root, and this passes --no-sandbox.
        browser = playwright.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=os.geteuid() != 0)
        yield browser
        browser.close()


@pytest.fixture(params=[1280, 360], ids=["desktop", "phone"])
def page(request, browser):
    with browser.new_context(viewport={"width": request.param, "height": 800}) as context:
        page, complaints = context.new_page(), []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield page
        assert complaints == []


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def test_approve_an_order_and_halt(page, planned):
    perform(home := planned.home, "request_approvals")
    card = Cards(home.ledger).open()[0]
    with serving(home, "127.0.0.1", 0, 3000, warm=False) as login:
        page.goto(login)
        countdown = page.locator("[data-seconds]").first
        expect(countdown).not_to_have_text(countdown.inner_text())
        expect(countdown).to_contain_text("left")
        assert not overflows(page)
        page.get_by_role("button", name="Approve").first.click()
        expect(page.get_by_role("status")).to_contain_text(f"{card.ticker} is approved.")
        perform(home, "place_orders")
        assert [order.symbol for order in planned.alpaca.orders if order.side == "buy"] == [card.ticker]

        page.get_by_text("Stop…").click()
        page.get_by_label("Why", exact=True).fill("<b>Enough for today")
        assert not overflows(page)
        page.get_by_role("button", name="Halt").click()
        expect(page.get_by_text("(<b>Enough for today)")).to_be_visible()
        assert home.kill_switch.level() is Level.HALTED


def places(page):
    return {card.get_attribute("id"): card.bounding_box() for card in page.locator(".card").all()}


def press(page, spot):
    with page.expect_navigation():
        page.mouse.click(*spot)


def spot_of_first_approve(page):
    (button := page.get_by_role("button", name="Approve").first).scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def statuses(home):
    return list({card.id: card.status for card in home.ledger.between(Card, TUESDAY, TUESDAY)}.values())


@pytest.mark.parametrize("meanwhile", ["nothing", "a notice comes", "a notice goes", "it lapses", "a card comes"])
def test_a_second_press_at_the_same_spot_buys_nothing(page, planned, meanwhile):
    perform(home := planned.home, "request_approvals")
    first, _, *others = Cards(home.ledger).open()
    controls.answer(home, others[-1].id, "test", approves=False)
    if meanwhile == "a notice goes":
        home.kill_switch.trip("of a test", Level.NO_ENTRIES)
    with serving(home, "127.0.0.1", 0, 3000, warm=False) as login:
        page.goto(login)
        spot, before = spot_of_first_approve(page), places(page)
        if meanwhile == "a notice comes":
            home.kill_switch.trip("of a test", Level.NO_ENTRIES)
        elif meanwhile == "a notice goes":
            home.kill_switch.lift()
        elif meanwhile == "it lapses":
            home.ledger.append(first.model_copy(update={"expires_at": planned.now()}), planned.now())
        elif meanwhile == "a card comes":
            controls.ask_again(home, others[-1].ticker)
            perform(home, "request_approvals")
        press(page, spot)
        outcome = "expired" if meanwhile == "it lapses" else "approved"
        expect(page.locator(".card").first.locator(".answer")).to_contain_text(outcome, ignore_case=True)
        expect(page.get_by_role("status")).to_be_in_viewport()
        for _ in ("after the answer", "after a reload"):
            assert len(after := places(page)) == len(before) + (meanwhile == "a card comes")
            assert [after[card] for card in before] == [pytest.approx(box, abs=1) for box in before.values()]
            page.mouse.click(*spot)
            page.reload()
        assert (statuses(home)[0], statuses(home)[1:].count("approved")) == (outcome, 0)
        press(page, spot_of_first_approve(page))
        assert statuses(home)[1] == "approved"


def test_without_scripts_the_page_after_an_answer_has_no_button_to_hit(browser, planned):
    perform(home := planned.home, "request_approvals")
    with (
        serving(home, "127.0.0.1", 0, 3000, warm=False) as login,
        browser.new_context(java_script_enabled=False) as context,
    ):
        (page := context.new_page()).goto(login)
        press(page, spot_of_first_approve(page))
        assert page.get_by_role("button", name="Approve").count() == 0
        page.get_by_role("link", name="cards that still wait").click()
        press(page, spot_of_first_approve(page))
        assert statuses(home).count("approved") == 2


def test_read_a_decision_and_every_page_fits(page, demo_history):
    trade = trades_of(demo_history)[0]
    with serving(demo_history, "127.0.0.1", 0, 3000, warm=False) as login:
        page.goto(login)
        base = page.url.rstrip("/")
        page.get_by_role("navigation").get_by_text("Performance").click()
        page.get_by_role("link", name=trade.ticker, exact=True).first.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{trade.ticker} on {trade.entry_session}")
        expect(page.get_by_role("img", name=f"{trade.ticker}, daily")).to_contain_text("Exit")
        page.get_by_text("gates passed").first.click()
        expect(page.get_by_role("columnheader", name="Limit").first).to_be_visible()
        assert not overflows(page)
        for path in (*PAGES, f"/universe/review?ticker={trade.ticker}"):
            page.goto(base + path)
            page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
            assert not overflows(page), path
        page.evaluate("document.querySelector('h1').style.width = '2000px'")
        assert overflows(page)


def test_it_works_without_scripts_and_only_with_the_login(browser, empty_home):
    with (
        serving(empty_home, "127.0.0.1", 0, 3000, warm=False) as login,
        browser.new_context(java_script_enabled=False) as context,
    ):
        page = context.new_page()
        page.goto(login.partition("/login")[0])
        page.get_by_text("Stop…").click()
        expect(page.get_by_role("button", name="Halt")).to_be_disabled()
        page.goto(login)
        page.get_by_text("Stop…").click()
        page.get_by_role("button", name="Halt").click()
        expect(page.get_by_role("status")).to_contain_text("halted")
        assert context.cookies("http://127.0.0.1:3000/") == []
