"""The cases of docs/failure-modes.md that no other file covers, and that page's own upkeep."""

import json
import re
import threading
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest
from filelock import FileLock

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.contracts.council import SEATS
from agency_assets.core.contracts.validation import BacktestReport
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.records import Card, Notice, Plan
from agency_assets.execution.day.paper import perform
from agency_assets.ingest.sync.steps import sync
from agency_assets.llm.assets import SCREEN
from agency_assets.llm.council import Library
from agency_assets.llm.model_debate import ROUNDS, Debate
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Point, Stance
from agency_assets.operations import alerts, background_threads
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.validation.go_no_go import stored_report
from agency_assets.validation.measures import cost_rates
from resources.storage import locks
from resources.tools.settings import TOOLS_FILE, read_tool_settings
from tests.execution.test_order_gate import ORDER
from tests.execution.test_sizing import sized
from tests.resources.test_gateway import ask
from tests.support.homes import analysed, bars, day, load, review, set_policy, set_reviews
from tests.support.paper_world import TUESDAY, WEDNESDAY
from tests.support.scripted_paper import PaperDesk
from tests.support.scripted_replay import MONDAY, Desk
from tests.validation.test_verdict import HEAD, POLICY, judged, passing_report

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs" / "failure-modes.md").read_text("utf-8")


def missing_tests(page):
    sources = "\n".join(path.read_text("utf-8") for path in TESTS.rglob("test_*.py"))
    return set(re.findall(r"`(test_\w+)`", page)) - set(re.findall(r"^def (test_\w+)\(", sources, re.MULTILINE))


def test_every_test_on_the_page_exists():
    assert missing_tests(PAGE) == set()
    assert missing_tests(PAGE + "`test_every_test`") == {"test_every_test"}


def test_every_row_of_the_page_has_a_test_or_a_reason():
    rows = [line for line in PAGE.splitlines() if line.startswith("| ") and not line.startswith("| What can go wrong")]
    assert rows
    assert [row for row in rows if not row.split(" | ")[-1].startswith(("`test_", "Does not apply: "))] == []


def universe_reasons(home):
    return {ticker: row["reason"] for ticker, row in analysed(home, str(MONDAY), UNIVERSE).items()}


def told(home):
    """As the alert sensor does."""
    alerts.review_alerts(home)
    return [notice.text for notice in home.ledger.between(Notice, MONDAY, WEDNESDAY) if notice.is_alert]


def test_an_arms_maker_stays_out_whatever_funds_and_reviews_say(empty_home):
    tickers = ("AAA", "AVAV", "SAIC")
    load(empty_home, "bars.csv", pd.concat([bars(ticker, [50] * 30) for ticker in tickers]))
    held = "".join(f"{fund},2023-12-01,{ticker},33.3\n" for fund in ("BOTZ", "CIBR") for ticker in tickers)
    load(empty_home, "holdings.csv", f"fund,as_of,ticker,weight_pct\n{held}")
    set_reviews(empty_home, **dict.fromkeys(tickers, review(theme_is_core="unknown")))
    assert universe_reasons(empty_home) == {
        "AAA": "all_gates_passed",
        "AVAV": "exclusion_list",
        "SAIC": "exclusion_list",
    }


def test_a_new_industry_code_excludes_an_approved_ticker(empty_home):
    load(empty_home, "bars.csv", bars("AAA", [50] * 30))
    set_reviews(empty_home, AAA=review())
    assert universe_reasons(empty_home) == {"AAA": "all_gates_passed"}
    load(empty_home, "companies.csv", "ticker,sic\nAAA,3760\n")
    assert universe_reasons(empty_home) == {"AAA": "excluded_sic"}


def test_a_universe_that_is_too_small_is_told_once(planned):
    assert told(planned.home) == []
    set_policy(planned.home, "universe", min_approved=17)
    told(planned.home)
    assert [text for text in told(planned.home) if "approved" in text] == [
        "Only 16 tickers are approved, fewer than 17. See: agency universe review"
    ]


def test_a_failed_fetch_is_told_daily_if_it_blocks_tickers_and_else_once(planned):
    planned.providers.faults = {"/vix.csv": 404, "/corporate-actions": 403}
    for session, moment in ((TUESDAY, "18:00"), (WEDNESDAY, "18:05")):
        planned.set_time(session, moment)
        sync(planned.home, planned.now(), lambda _: None, ["vix", "splits"])
        told(planned.home)
    found = sorted(
        (text.removeprefix("Reminder: ").split()[1], "Tickers blocked: 17" in text) for text in told(planned.home)
    )
    assert found == [("corporate_actions", True)] * 2 + [("vix", False)]


@pytest.mark.parametrize(
    ("session", "hour"), [("2026-03-06", 13), ("2026-03-09", 12), ("2026-10-30", 12), ("2026-11-02", 13)]
)
def test_the_morning_cut_follows_new_yorks_clock_change(session, hour):
    assert as_of(day(session)) == datetime.fromisoformat(session).replace(hour=hour, tzinfo=UTC)


def test_a_repeated_headline_is_shown_to_a_model_once(empty_home):
    load(empty_home, "bars.csv", bars("AAA", [50] * 30))
    set_reviews(empty_home, AAA=review())
    stories = ("Plant closes", "Buy it now", "BUY IT  NOW", "Buy it now")
    rows = "".join(f"AAA,2024-03-01T1{hour}:00Z,{story}\n" for hour, story in enumerate(stories))
    load(empty_home, "news.csv", f"ticker,published,headline\n{rows}")
    snapshot = pa.Table.from_pylist([analysed(empty_home, str(MONDAY))["AAA"]])
    [context] = Library(empty_home.lake.everything, {}, Policy(), hide_identity=False).on(lambda: snapshot)()
    assert list(context.documents.values()) == ["Buy it now", "Plant closes"]


@pytest.mark.parametrize(("bears_signal", "rounds"), [("buy", 2), ("hold", 3)])
def test_seats_see_no_confidence_and_stop_early_when_they_agree(bears_signal, rounds):
    debate, prompts = Debate(PromptContext(MONDAY, "AAA", False, {"rsi_14": 60}, {}), Strategy().seats), []
    for round_ in ROUNDS:
        for seat in debate.speakers(round_):
            prompts.append(debate.prompt(seat, round_))
            point = Point(claim=f"So says the {seat}.", source="rsi_14")
            signal = bears_signal if seat == "bear" else "buy"
            stance = Stance(points=[point], signal=signal, confidence=0.87, extreme_risk=False, ethics_flag=False)
            debate.hear(seat, round_, stance)
    assert len(prompts) == (rounds + 1) * len(SEATS)
    assert "So says the bear." in prompts[-1]
    assert not any("87" in prompt for prompt in prompts)


def test_the_wait_between_tries_doubles(empty_home, models, monkeypatch):
    waits = []

    class Event(threading.Event):
        def wait(self, timeout):
            waits.append(timeout)

    monkeypatch.setattr("resources.models.gateway.threading", SimpleNamespace(**vars(threading) | {"Event": Event}))
    models.reply = lambda _: 503
    ask(empty_home, models.policy(retries=3, backoff_seconds=1))
    assert waits == [1, 2, 4]


@pytest.mark.parametrize(
    ("served", "is_used"), [("a-20240806", True), ("a", True), ("a-2024-11-20", False), ("a-20241120", False)]
)
def test_a_reply_from_another_version_than_the_pinned_one_is_unusable(empty_home, models, served, is_used):
    models.served_model = served
    [answer] = ask(empty_home, models.policy(), pin=models.pin("a-2024-08-06"))
    assert answer.flag == "pass" if is_used else "not the pinned one" in answer


def test_under_the_kill_switch_no_model_is_asked(untraded_home, models):
    models.configure(untraded_home)
    set_policy(untraded_home, "council", screen_size=1, shortlist_size=1)
    untraded_home.kill_switch.path.touch()
    [screened] = analysed(untraded_home, "2024-03-11", SCREEN).values()
    assert (screened["drop_reason"], screened["persona_votes"], models.requests) == ("kill_switch", [], [])


def test_a_plan_that_the_ledger_does_not_hold_is_not_offered(planned, monkeypatch):
    ledger, between = planned.home.ledger, planned.home.ledger.between
    with monkeypatch.context() as lost:
        lost.setattr(ledger, "between", lambda kind, *span: [] if kind is Plan else between(kind, *span))
        perform(planned.home, "request_approvals")
    assert ledger.still_open(Card) == []
    perform(planned.home, "request_approvals")
    assert len(ledger.still_open(Card)) == 3


def test_a_far_too_small_atr_makes_no_large_position():
    result = sized(atr=0.0001)
    assert (result.shares, result.method, result.bracket.stop_loss_price) == (99, "position_cap", 97)


def test_the_order_gate_reads_the_industry_code_itself(tmp_path):
    desk = Desk(tmp_path)
    desk.open()
    companies = pa.Table.from_pylist([{"ticker": "AAA", "sic": 3760}], tables.COMPANIES.schema)
    ethics = EthicsScreen(desk.context.policy, companies, tables.TICKER_CHANGES.schema.empty_table())
    context = SessionContext(MONDAY, desk.context.conditions, desk.facts, ethics)
    entry = desk.trading.gate.place(ORDER, desk.approver.ask_to_buy(ORDER), context, True)
    assert (context.facts("AAA").is_member, entry.block_reason, desk.broker.writes) == (True, "ethics", [])


def test_only_cash_is_read_of_an_accounts_means(tmp_path):
    with PaperDesk(tmp_path) as desk:
        reply = {"id": desk.alpaca.account_id, "account_number": "PA1", "cash": "500", "buying_power": "400000"}
        desk.alpaca.fail("GET /v2/account", 200, body=json.dumps(reply))
        account = desk.broker.account()
    assert (account.kind, account.cash_usd) == ("paper", 500)


def test_a_message_that_cannot_be_delivered_is_logged(planned, monkeypatch):
    perform(planned.home, "request_approvals")
    planned.telegram.faults["sendMessage"] = [502]
    stopping = threading.Event()
    monkeypatch.setattr(stopping, "wait", lambda _: stopping.set())
    background_threads.repeat(planned.root, background_threads.notifier(0, planned.home), 0, stopping)
    last = json.loads((planned.root / "logs" / f"{TUESDAY}.jsonl").read_text().splitlines()[-1])
    assert (last["event"], last["level"], "502" in last["problem"]) == ("attendant_failed", "error", True)


def test_a_policy_without_slippage_is_still_judged_with_it():
    free = POLICY.model_copy(update={"simulation": SimulationPolicy(commission_bps=0, slippage_bps=0)})
    assert cost_rates(free) == (0, 0, 0.002)


def test_an_empty_missing_or_outdated_report_earns_no_go(empty_home):
    assert judged(BacktestReport(**HEAD))[0] == "NO_GO"
    with pytest.raises(AgencyError, match="no backtest_report"):
        stored_report(empty_home, HEAD["session"])
    report = passing_report(policy_hash=empty_home.conditions().policy_hash)
    empty_home.lake.writer.write(tables.BACKTEST, [report.session], tables.BACKTEST.from_rows([report]))
    assert judged(stored_report(empty_home, report.session))[0] == "GO"
    set_policy(empty_home, "exits", max_hold_trading_days=9)
    with pytest.raises(AgencyError, match="under the present policy"):
        stored_report(empty_home, report.session)


def test_a_second_writer_of_a_home_is_turned_away(empty_home, monkeypatch):
    monkeypatch.setattr(locks.WRITING, "wait_seconds", 0)
    with FileLock(empty_home.root / ".lock"), pytest.raises(AgencyError, match="is writing to this home"):
        load(empty_home, "bars.csv", bars("AAA", [50] * 30))
    assert empty_home.lake.row_count(tables.BARS) == 0


def test_no_outside_tool_can_be_set_up_to_order(tmp_path):
    (tmp_path / TOOLS_FILE).write_text("servers: {broker: {command: [broker], tools: {place_order: order}}}")
    with pytest.raises(AgencyError, match="web_search"):
        read_tool_settings(tmp_path)
