"""The Universe and Research pages, as someone uses them."""

import re

import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    ScheduleInstigatorData,
)
from playwright.sync_api import expect

from agency_assets.core.records import Position
from agency_assets.core.watchlists import SCHEDULE
from agency_assets.desk.server import serving
from agency_assets.research.reports import run_research
from agency_assets.research.schedule import why_not_running
from resources.runtime import heartbeat
from resources.runtime.dagster_home import dagster_instance
from resources.storage.watchlists import read_watchlists, set_watchlist
from tests.desk.test_browser import CHROMIUM, browser, overflows, page  # noqa: F401
from tests.support.desk_client import desk_of
from tests.support.homes import review, set_policy, set_reviews


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_a_sale_and_a_removal_are_asked_for_and_a_refused_form_keeps_its_input(page, traded_home):  # noqa: F811
    ticker, before = traded_home.ledger.still_open(Position)[0].ticker, traded_home.policy()
    set_watchlist(traded_home.root, "chips", [ticker], "weekly")

    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).click()
        assert not overflows(page)

    with serving(traded_home, "127.0.0.1", 0, 3000, warm=False) as login:
        page.goto(login)
        page.goto(form := f"{(base := page.url.rstrip('/'))}/universe/review?ticker={ticker}")
        page.locator("[name=tobacco][value=unknown]").check()
        press("Save as my review")
        expect(page.get_by_role("alert")).to_contain_text(f"of {ticker} when the replay is continued")
        assert traded_home.policy() == before
        press("Save and sell")
        assert traded_home.policy().candidates.reviews[ticker].answers.tobacco == "unknown"
        page.goto(form)
        press("Undo")
        assert traded_home.policy() == before

        page.goto(f"{base}/research?edit=chips")
        page.get_by_label("Tickers of the list").fill("AAA B$B")
        press("Save")
        expect(page.get_by_label("Tickers of the list")).to_have_value("AAA B$B")
        page.get_by_label("Tickers of the list").fill("AAA BBB")
        press("Save")
        expect(page.get_by_text("weekly, but not running")).to_be_visible()
        press("Remove")
        assert read_watchlists(traded_home.root)["chips"].tickers == ["AAA", "BBB"]
        press("Remove")
        assert not read_watchlists(traded_home.root)


def test_candidates_come_in_pages_and_a_second_press_undoes_nothing(empty_home):
    set_reviews(empty_home, **{f"T{number:03}": review() for number in range(60)})
    set_watchlist(empty_home.root, "chips", ["AAA"], "daily")
    with desk_of(empty_home) as desk:
        first, second = (desk.words("/universe", show="out", page=number) for number in (1, 99))
        assert ("T024" in first, "T025" in first, "T059" in second, "Page 3 of 3" in second) == (
            True,
            False,
            True,
            True,
        )
        assert 'value="yes" checked' in desk.post("/universe/review", ticker="NEW", tobacco="yes").text
        for reason in ("First", "Second"):
            desk.post("/universe/exclude", ticker="T001", reason=reason)
        assert "Undid" in desk.act("/universe/undo", ticker="T001", changes_seen=2)
        assert "nothing was undone" in desk.act("/universe/undo", ticker="T001", changes_seen=2)
        assert "You excluded it: First" in desk.words("/universe/review", ticker="T001")
        assert "Lifted" in desk.act("/universe/lift", ticker="T001")
        assert "chips daily" in desk.act("/research/watchlist", name="chips", tickers="BBB", schedule="")


def test_old_reports_are_listed_and_say_when_the_policy_has_changed(untraded_home, monkeypatch):
    monkeypatch.setattr("agency_assets.desk.paging._PER_PAGE", 1)
    run_research(untraded_home, ["DEMO-01", "DEMO-02"])
    with desk_of(untraded_home) as desk:
        assert "has changed since" not in desk.words("/research/report", ticker="DEMO-01")
        set_policy(untraded_home, "universe", min_price_usd=100)
        assert "has changed since" in desk.words("/research/report", ticker="DEMO-01")
        assert re.search("DEMO-02 .* earlier policy", desk.words("/research", page=2))
        for path in ("/universe", "/universe/review?ticker=DEMO-01", "/research/report?ticker=DEMO-01"):
            assert not re.findall(r"\w+_\w+|--\w+|agency universe", desk.words(path)), path


def test_a_schedule_says_why_it_cannot_run(planned):
    home = planned.home
    assert "not running" in why_not_running(home)
    heartbeat.pulse(home.root)
    assert why_not_running(home) is None
    home.kill_switch.trip("a test")
    assert "halted" in why_not_running(home)
    with dagster_instance(home) as instance:
        place = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("agency"), "agency")
        origin, data = RemoteInstigatorOrigin(place, SCHEDULE), ScheduleInstigatorData("0 9 * * 1-5")
        instance.add_instigator_state(InstigatorState(origin, InstigatorType.SCHEDULE, InstigatorStatus.STOPPED, data))
    assert "switched off" in why_not_running(home)
