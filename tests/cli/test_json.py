"""What a script gets: one JSON object with unformatted data, and an exit code."""

import json
import sqlite3
import sys

import pytest
from filelock import FileLock

from agency_assets.cli import status
from agency_assets.cli.main import main
from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.execution.day.paper import perform
from resources.storage import locks
from tests.support.homes import day, edit_stored_row, replay, sql
from tests.support.paper_world import WEDNESDAY


@pytest.fixture
def ask(agency):
    def run(line, code=0):
        outcome = agency(*line.split(), "--json")
        facts = json.loads(outcome.out, parse_constant=pytest.fail)
        assert (outcome.code, facts["error"] is None) == (code, code == 0), outcome.err
        return facts

    return run


def test_status_and_why_give_the_stored_numbers(ask, traded_home):
    [(nav,)] = sql(traded_home, "select nav_usd from position_health where session = '2025-12-31'")
    facts = ask("status")
    assert (facts["account"]["nav_usd"], facts["plan"]["session"], facts["kill_switch_level"]) == (nav, "2025-12-31", 0)
    story = ask("why demo-split --session 2024-03-11")
    [(pnl,)] = sql(
        traded_home, "select pnl_usd from trades where ticker = 'DEMO-SPLIT' and entry_session = '2024-03-11'"
    )
    assert (story["trades"][0]["pnl_usd"], story["sized_order"][0]["shares"]) == (pnl, 76)
    assert len(story["debate_thesis"]) == 3
    assert ask("why NOPE")["universe_db"] == []


@pytest.mark.usefixtures("traded_home")
def test_reports_give_numbers_as_numbers(ask):
    listed = ask("universe list")
    assert listed["approved"] == sum(one["status"] == "APPROVED" for one in listed["candidates"]) > 20
    assert 0 < ask("models")["calibration"][0]["brier"] < 1
    worksheet = ask("tax 2024")
    gains = sum(line["gain_eur"] for line in worksheet["lines"] if (line["gain_eur"] or 0) > 0)
    assert worksheet["totals"][0]["eur"] == pytest.approx(gains)
    shadow = ask("shadow --rebuild 1")
    assert 0 < shadow["agreement"] < 1 < sum(pair["rows"] for pair in shadow["pairs"])
    assert {"topic": "kill switch", "level": "ok", "text": "not set", "fix": ""} in ask("doctor")["findings"]
    wanted = {"chips": {"tickers": ["DEMO-01"], "schedule": "never"}}
    assert ask("watchlist set chips demo-01")["watchlists"] == ask("watchlist")["watchlists"] == wanted


def test_commands_that_work_first_print_nothing_but_their_result(ask, untraded_home):
    result = ask("replay --from 2024-03-04 --to 2024-03-15")
    assert result["total_return"] == pytest.approx(result["nav_usd"] / 100_000 - 1)
    assert result["funnel"][-1]["passed"] == len(sql(untraded_home, "from execution_result where filled_qty > 0")) > 0
    assert (ask("verify")["sessions"], result["last_session"]) == (10, "2024-03-15")
    assert ask("run --session 2024-03-18")["plan"]["decisions"]
    [report] = ask("research DEMO-01 --session 2024-03-18")["reports"]
    assert isinstance(report["backtest"]["rule"]["total_return"], float)


def test_a_card_is_data_and_a_warning_is_kept(ask, planned):
    perform(planned.home, "request_approvals")
    card, facts = Cards(planned.home.ledger).open()[0], ask("approvals")
    assert (facts["cards"][0]["id"], facts["cards"][0]["order"]["qty"]) == (card.id, card.order.qty)
    assert "agency up is not running" in facts["warnings"][0]
    assert ask("status")["is_running"] is False


def test_a_degraded_sync_ends_with_3_and_names_the_dataset(ask, planned):
    planned.set_time(WEDNESDAY, "08:01")
    planned.providers.faults = {"/v2/stocks/bars": 403}
    facts = ask("sync", code=3)
    [failed] = [one for one in facts["datasets"] if one["status"] == "FAILED"]
    assert (failed["dataset"], "TA" in failed["affected"], facts["session"]) == ("bars", True, "2024-03-05")


def test_a_failed_verify_ends_with_4_and_lists_its_faults(ask, untraded_home):
    replay(untraded_home, day("2024-03-04"), day("2024-03-05"))
    edit_stored_row(untraded_home, tables.HEALTH, day("2024-03-05"), lambda row: row.update(nav_usd=1e6))
    assert {fault["session"] for fault in ask("verify", code=4)["faults"]} == {"2024-03-05"}
    with sqlite3.connect(untraded_home.root / "ledger.sqlite") as ledger:
        ledger.execute("delete from audit where seq = 2")
    assert "record 2" in ask("verify", code=4)["audit_break"]


def test_a_mistake_a_malformed_line_and_a_busy_home_differ(ask, agency, empty_home, monkeypatch):
    assert "No session has been planned" in ask("why NVDA", code=1)["error"]
    assert agency("why", "--json")[:2] == agency("watchlist", "--json", "list")[:2] == (2, "")
    monkeypatch.setattr(locks.WRITING, "wait_seconds", 0)
    with FileLock(empty_home.root / ".lock"):
        ask("verify", code=5)


@pytest.mark.usefixtures("empty_home")
def test_a_bug_ends_with_70_and_a_stray_print_stays_off_stdout(monkeypatch, capsys):
    monkeypatch.setattr(status, "show_status", lambda _: print("stray") or 1 / 0)
    monkeypatch.setattr(sys, "argv", ["agency", "status", "--json"])
    with pytest.raises(SystemExit, match="70"):
        main()
    out, err = capsys.readouterr()
    assert "ZeroDivisionError" in json.loads(out)["error"]
    assert "stray\nTraceback" in err
