"""The Lab page, the notes on old results, and the charts' values under the pointer."""

import re

import pytest

from agency_assets.cli.demo import show_tour
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.desk.cache import policy_hash_of, trades_of
from agency_assets.ingest.demo_market import BUBBLE, CRASH_DAY, EVENT_DAYS, LAST_SESSION
from agency_assets.lab.answering import answer
from agency_assets.lab.questions import Question, answer_path
from agency_assets.replay import trials
from tests.desk.test_browser import CHROMIUM, browser, overflows  # noqa: F401
from tests.reporting.test_pages import invented_report, invented_verdict
from tests.support.desk_client import DeskClient, desk_of
from tests.support.homes import set_policy
from tests.support.paper_world import wait_for

SPAN = {"first": "2024-02-01", "last": "2024-02-15"}


@pytest.fixture
def desk(traded_home):
    with desk_of(traded_home) as client:
        yield client


@pytest.mark.parametrize(
    ("kind", "typed", "complaint"),
    [
        ("signal", {"text": "rsi_14\n\nclose / clsoe"}, "Line 3: Column 9"),
        ("signal", {}, "Write an expression"),
        ("signal", {"text": "close\n" * 21}, "at most 20 lines"),
        ("compare", {"text": "max_hold_trading_days=5\nmax_hold=3"}, "Line 2: max_hold is not a setting"),
        ("compare", {"text": "strategy=mine.yaml"}, "Line 1: strategy is not a setting"),
        ("compare", {}, "differs from the policy"),
        ("attribution", {"first": "May"}, "From: 'May' is not a date"),
        ("attribution", {"first": "2025-01-02", "last": "2024-01-02"}, "Swap the dates"),
    ],
)
def test_a_mistake_is_named_with_its_place(demo_data, kind, typed, complaint):
    with pytest.raises(AgencyError, match=complaint):
        Question(kind=kind, **typed).check(demo_data)


def test_a_refused_question_keeps_its_input_and_one_without_the_login_starts_nothing(desk):
    page = desk.post("/lab/signal", text="close + </textarea><img>", **SPAN).text
    assert "Line 1: " in page
    assert "close + &lt;/textarea&gt;&lt;img&gt;</textarea>" in page
    assert 'value="2024-02-15"' in page
    assert DeskClient(desk.login).post("/lab/signal", text="close").status_code == 403
    assert desk.post("/lab/other").status_code == 404
    assert "is running" not in desk.words("/lab")


def test_a_signal_is_tested_in_the_background_and_stays_on_record(desk, traded_home):
    assert "It has started" in desk.act("/lab/signal", text="-return_5d", **SPAN)
    assert "still running" in desk.act("/lab/attribution")
    wait_for("the end", lambda: "is running" not in desk.words("/lab"))
    assert re.search("The last result.*Does it predict.*-return_5d", desk.words("/lab"))
    assert re.search("1 look on record.*-return_5d.*2024-02-01 to 2024-02-15", desk.words("/lab/looks"))
    answer_path(traded_home, "signal").write_text("{")
    assert re.search("last result is damaged.*Without dates", desk.words("/lab"))


def test_results_say_when_the_policy_has_changed_since(desk, traded_home):
    answer(traded_home, Question(kind="attribution", **SPAN))
    answer(traded_home, Question(kind="compare", text="max_hold_trading_days=3", **SPAN))
    report = invented_report().model_copy(update={"policy_hash": policy_hash_of(traded_home), "days": []})
    for table, row in ((tables.BACKTEST, report), (tables.GO_NO_GO, invented_verdict())):
        traded_home.lake.writer.write(table, [row.session], table.from_rows([row]))
    paths = "/lab/attribution", "/lab/compare", "/performance", "/performance/validation"

    def outdated():
        return [re.findall(r"has changed since this (\w+)", desk.words(path)) for path in paths]

    assert outdated() == [[], [], [], []]
    assert not re.findall(r"agency [a-z]+ |\w+_\w+", desk.words(paths[3]).replace("agency beat", ""))
    assert "max_hold_trading_days=3 Comparison" in desk.words("/lab/trials")
    set_policy(traded_home, "exits", max_hold_trading_days=9)
    assert outdated() == [["result"], ["result"], ["replay", "verdict"], ["verdict"]]
    planted = [f"The fall on {CRASH_DAY} is planted" in desk.words(path) for path in ("/", *paths[:3])]
    assert planted == [True, False, False, True]


def test_every_trial_is_on_one_of_the_pages(desk, traded_home):
    [real] = trials.all_trials(traded_home.lake)
    copies = [real.model_copy(update={"run_id": f"r{n}", "description": f"idea-{n}", "days": []}) for n in range(30)]
    trials.keep(traded_home.lake, *copies)
    pages = [desk.words("/lab/trials", page=number) for number in (1, 99)]
    assert "Page 2 of 2" in pages[1]
    assert sorted(re.findall(r"idea-\d+", " ".join(pages))) == sorted(one.description for one in copies)
    assert f"${real.days[-1].nav_usd:,.2f}" in " ".join(pages)


def test_the_demo_s_tour_names_trades_that_ended_as_it_says(demo_history, capsys):
    show_tour(demo_history, "")
    trades = {(one.ticker, str(one.entry_session)): one for one in trades_of(demo_history)}
    named = re.findall(r"agency why (\S+) --session (\S+)", capsys.readouterr().out)
    ordinary, crash, split, takeover, turn = (trades[one] for one in named)
    assert abs(ordinary.return_pct) < 0.1
    assert (crash.exit_session, round(crash.return_pct, 1)) == (CRASH_DAY, -0.6)
    assert sum(one.exit_session == CRASH_DAY and one.return_pct < -0.55 for one in trades.values()) == len(BUBBLE)
    assert split.entry_session < EVENT_DAYS[split.ticker] < split.exit_session
    assert (takeover.exit_reason, turn.exit_reason) == ("DELISTED", "ETHICS_EXCLUSION")


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
@pytest.mark.parametrize("width", [1280, 360], ids=["desktop", "phone"])
def test_a_chart_shows_its_values_under_the_pointer_or_a_finger(browser, demo_history, width):  # noqa: F811
    shown = """() => [...document.querySelectorAll(".readings i")]
        .filter(one => getComputedStyle(one, "::after").content != "none").map(one => one.dataset.values)"""
    options = {"viewport": {"width": width, "height": 800}, "has_touch": width < 500, "is_mobile": width < 500}
    with desk_of(demo_history) as desk, browser.new_context(**options) as context:
        (page := context.new_page()).goto(desk.origin + "/performance")
        assert page.evaluate(shown) == []
        strips = page.locator(".readings").first
        box = strips.bounding_box()
        (strips.tap if width < 500 else strips.hover)(position={"x": box["width"] - 1, "y": 50})
        [values] = page.evaluate(shown)
        assert re.fullmatch(rf"{LAST_SESSION:%Y-%m}-\d\d\nAgency: .*%\nDEMO-INDEX: .*%", values)
        assert not overflows(page)
        page.goto(desk.origin + "/lab/trials")
        assert not overflows(page)
