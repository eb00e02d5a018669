"""What the desk can do, and who may do it."""

import os
import socket

import psutil
import pytest
import requests

from agency_assets.compliance.cards import Cards
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.core.records import Card, Control, Position
from agency_assets.definitions import build_definitions
from agency_assets.desk.auth import COOKIE, MAX_FORM_BYTES, Auth
from agency_assets.desk.request import BY, Desk
from agency_assets.desk.server import build_app, serving
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls, jobs
from agency_assets.universe.reviewing import QUESTIONS
from sensors.schedules import VALIDATION_JOB
from tests.support.daemon import Daemon
from tests.support.desk_client import PAGES, DeskClient, desk_of, words_of
from tests.support.fake_providers import KEYS
from tests.support.homes import day, review, set_reviews
from tests.support.paper_world import TUESDAY, wait_for

CLEAN = dict.fromkeys(QUESTIONS, "no") | {"theme_is_core": "yes"}


@pytest.fixture
def asked(planned):
    perform(planned.home, "request_approvals")
    planned.card = Cards(planned.home.ledger).open()[0]
    return planned


@pytest.fixture
def desk(asked):
    with desk_of(asked.home) as client:
        yield client


def state(world):
    return world.home.ledger.last_of_trace(Card, world.card.trace_id)


def test_an_approval_becomes_a_position_before_the_lake_has_it(asked, desk):
    ticker = asked.card.ticker
    assert asked.card.text.splitlines()[0] in desk.words("/")
    assert "The card waits for your answer" in desk.words("/decision", ticker=ticker)
    assert f"{ticker} is approved." in desk.act("/approve", card=asked.card.id)
    assert "already approved" in desk.act("/reject", card=asked.card.id)
    assert state(asked).signature not in desk.text("/audit")
    for step in ("place_orders", "manage_exits"):
        perform(asked.home, step)
    [held] = asked.home.ledger.still_open(Position)
    assert asked.entry(ticker).approved_by == BY
    asked.alpaca.requests.clear()
    assert f"{ticker} {held.qty} shares" in desk.words("/")
    assert "Bought, and still held" in desk.words("/decision", ticker=ticker)
    for path in set(PAGES) - {"/performance/validation"}:
        assert 'role="alert"' not in desk.text(path)
    assert not asked.alpaca.requests
    asked.set_time(TUESDAY, "16:30")
    perform(asked.home, "close_day")
    assert f"At the close of {TUESDAY}" in desk.words("/")


def test_a_rejected_card_can_be_asked_again_and_a_late_answer_is_refused(asked, desk):
    assert "Ask again" in desk.act("/reject", card=asked.card.id)
    assert "priced again" in desk.act("/again", ticker=asked.card.ticker)
    perform(asked.home, "request_approvals")
    assert state(asked).status == "pending"
    asked.set_time(TUESDAY, "10:30")
    assert "already expired" in desk.act("/approve", card=state(asked).id)
    assert "There is no card" in desk.act("/approve", card="nothing")


def test_today_tells_of_a_silent_daemon_and_the_next_step(asked, desk):
    assert "agency up is not running" in desk.words("/")
    Daemon(asked).round(launches=lambda name: not name.startswith("daily"))
    assert "Healthy" in desk.words("/")
    assert "Next: Closing exits and the stop ratchet , Tue 21:30 CET" in desk.words("/")
    (asked.root / "operations.yaml").write_text("broker: nobody")
    assert "operations.yaml" in desk.words("/")


def test_halt_freeze_and_resume(asked, desk):
    for name, level in (("no_entries", Level.NO_ENTRIES), ("halt", Level.HALTED), ("freeze", Level.FROZEN)):
        assert level.meaning in desk.act("/stop", level=name, reason="a test")
        assert asked.home.kill_switch.level() is level
    assert (state(asked).status, asked.home.ledger.last(Control).by) == ("withdrawn", BY)
    assert "Trading is resumed" in desk.act("/resume")
    assert not asked.home.kill_switch.level()


def test_no_action_works_without_the_login(empty_home):
    app = build_app(Desk(empty_home.root, "replay", 3000, Auth("127.0.0.1")))
    actions = [path for path, methods in app.openapi()["paths"].items() if set(methods) != {"get"}]
    assert {"/approve", "/stop", "/universe/exclude", "/research/run"} <= set(actions)
    with desk_of(empty_home) as owner:
        stranger = DeskClient(owner.login)
        stranger.token = owner.token
        assert {stranger.post(path).status_code for path in actions} == {403}
        page = stranger.text("/")
        assert "read-only" in page
        assert owner.token not in page
        assert "/in/" not in page
        assert stranger.get("/login", key="wrong é").status_code == 403
    assert not empty_home.kill_switch.level()


def test_each_guard_alone_stops_an_approval(asked, desk):
    card, cookie = asked.card.id, {"Cookie": f"{COOKIE}={desk.http.cookies[COOKIE]}"}
    form, origin = {"token": desk.token, "card": card}, {"Origin": desk.origin}
    refusals = {
        "no cookie": desk.post("/approve", {"Cookie": "other=1"}, card=card),
        "no path": desk.http.post(f"{desk.origin}/approve", form, headers=cookie | origin),
        "wrong path": desk.http.post(f"{desk.origin}/in/guess/approve", form, headers=cookie | origin),
        "wrong token": desk.post("/approve", card=card, token="é"),
        "no origin": desk.post("/approve", {"Origin": None}, card=card),
        "Dagit's origin": desk.post("/approve", {"Origin": "http://127.0.0.1:3000"}, card=card),
        "rebound name": desk.post("/approve", cookie | {"Host": "a.example", "Origin": "http://a.example"}, card=card),
        "too large": desk.post("/approve", card=card, more="x" * MAX_FORM_BYTES),
        "a link": desk.get("/approve", **form),
    }
    assert [page.status_code for page in refusals.values()] == [403] * 6 + [421, 413, 405]
    assert state(asked).status == "pending"
    desk.post("/approve", card=card)
    assert state(asked).status == "approved"


def test_the_login_is_new_at_each_start_and_its_cookie_does_not_reach_dagit(empty_home):
    with desk_of(empty_home) as first, desk_of(empty_home) as second:
        assert second.http.get(first.login.replace(first.origin, second.origin)).status_code == 403
        headers = first.http.get(first.login, allow_redirects=False).headers
        assert "HttpOnly" in headers["set-cookie"]
        assert "SameSite=strict" in headers["set-cookie"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        to_dagit = first.http.prepare_request(requests.Request("GET", "http://127.0.0.1:3000/assets"))
        assert "Cookie" not in to_dagit.headers
        assert first.http.get(first.origin, headers={"Host": "127.0.0.1.a.example"}).status_code == 421


def test_a_taken_port_is_named(empty_home):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AgencyError, match="--port"):
        serving(empty_home, "127.0.0.1", taken.getsockname()[1], 3000).__enter__()


def test_review_confirm_and_exclude(planned):
    home, old = planned.home, review(reviewed_on=day("2023-01-03"))
    set_reviews(home, TA=old, TB=old, TC=old)
    with desk_of(home) as desk:
        assert "Confirm 3 as my own" in desk.words("/universe")
        assert "Confirmed 1 reviews" in desk.act("/universe/confirm", tickers="TA TD")
        form = CLEAN | {"ticker": "TB", "theme": ["ai", "space"], "reason": "It makes chips."}
        before = home.policy()
        for wrong in ({"tobacco": "maybe"}, {"theme": []}, {"theme": "oil"}, {"reason": " "}, {"ticker": "../x"}):
            assert desk.post("/universe/review", **form | wrong).status_code == 400
        assert home.policy() == before
        assert "It is excluded" in desk.act("/universe/review", **form | {"tobacco": "yes"})
        assert "Excluded TC" in desk.act("/universe/exclude", ticker="TC", reason="It sells arms.")
        assert "It sells arms." in desk.words("/universe", find="tc")
    candidates = home.policy().candidates
    assert (candidates.reviews["TA"].confirmed_in_bulk, candidates.reviews["TA"].reviewed_on) == (True, TUESDAY)
    assert (candidates.reviews["TB"].themes, candidates.reviews["TB"].answers.tobacco) == (["ai", "space"], "yes")
    assert (list(candidates.exclusions), "TD" in candidates.reviews) == (["TC"], False)


def test_research_runs_one_at_a_time_in_a_child_without_the_keys(untraded_home, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    untraded_home.secrets.put("signing_secret", "a secret for signing")
    ticker = next(iter(untraded_home.policy().candidates.reviews))

    def ending():
        return "is running" not in (words := desk.words("/research")) and words

    with desk_of(untraded_home) as desk:
        assert "is not a ticker" in desk.act("/research/run", tickers="--help")
        started = desk.act("/research/run", tickers=f"{ticker.lower()} GONE A$B")
        assert "no ticker: A$B" in started
        assert f"Research on {ticker}, GONE is running" in started
        [child] = [one for one in psutil.Process(os.getpid()).children() if str(untraded_home.root) in one.cmdline()]
        assert not {*KEYS.values(), "a secret for signing"} & set(child.environ().values())
        assert "still running" in desk.act("/research/run", tickers=ticker)
        assert "has finished. Skipped, with no recent prices" in wait_for("the report", ending)
        assert f"Read the report on {ticker}" in desk.words("/research")
        assert "As known on" in words_of(desk.get("/research/report", ticker=ticker))
        desk.post("/research/run", tickers="NOPE")
        assert "failed. There are no recent prices for NOPE" in wait_for("the failure", ending)
        assert 'value="NOPE"' in desk.text("/research")


def test_watchlists_are_kept(empty_home):
    with desk_of(empty_home) as desk:
        assert "chips weekly, but not running" in desk.act(
            "/research/watchlist", name="chips", tickers="nvda,amd", schedule="weekly"
        )
        assert "needs a name" in desk.act("/research/watchlist", name="<b>", tickers="A", schedule="never")
        assert "chips weekly" not in desk.act("/research/watchlist/remove", name="chips", agreed="yes")


def _launch(job):
    partition = str(TUESDAY) if job.partitions_def else None
    return job.execute_in_process(partition_key=partition, raise_on_error=False).success


def test_nothing_that_dagit_can_launch_approves_a_card(asked, monkeypatch):
    """Each asset is in one of these jobs. An import contract keeps the slow validation away from the cards."""
    definitions = build_definitions(asked.root)
    named = {job.name: job for job in definitions.resolve_all_job_defs() if not job.name.startswith("__")}
    assert set(definitions.resolve_asset_graph().materializable_asset_keys) == {
        key for job in named.values() for key in job.asset_layer.executable_asset_keys
    }
    assert set(jobs.DESCRIPTIONS) <= set(named)
    succeeded = {name for name, job in named.items() if name != VALIDATION_JOB and _launch(job)}
    assert succeeded == set(named) - {VALIDATION_JOB}
    assert (state(asked).status, asked.alpaca.orders) == ("pending", [])

    monkeypatch.setattr(
        jobs.ticks.paper, "perform", lambda home, _: controls.answer(home, asked.card.id, "a job", approves=True)
    )
    _launch(named["place_orders"])
    assert state(asked).status == "approved"
