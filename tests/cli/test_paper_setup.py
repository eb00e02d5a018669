import re
import stat
import threading
from datetime import date, time

import pytest

from agency_assets.cli import paper_setup
from agency_assets.core import free_hours
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.core.records import Control, Mark, Opening
from resources.storage.home import Home
from tests.support.fake_providers import KEYS, OPTIONAL_KEYS
from tests.support.fake_telegram import CHAT, OPERATOR, TOKEN
from tests.support.paper_world import MONDAY, wait_for


def test_init_pins_the_account_pairs_the_bot_and_keeps_keys_outside(paper, agency):
    outcome = agency(*paper.init_arguments, "--daily-budget", 2, "--exits", "ask")
    home = Home(paper.root)
    assert outcome.code == 0
    assert home.ledger.last(Opening).account_id == paper.alpaca.account_id
    assert (home.ledger.last(Mark).session, home.ledger.last(Mark).nav_usd) == (MONDAY, 100_000)
    assert paper.alpaca.configuration["no_shorting"]
    assert (home.policy().models.daily_budget_usd, home.policy().exits.ask_before_exits) == (2, True)
    assert home.ledger.last(Control).detail == "each exit but a stop needs approval"
    assert len(paper.telegram.texts("TEST CARD")) == 1
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.secrets.folder.iterdir()} == {0o600}
    secrets = (*KEYS.values(), TOKEN, home.secrets.get("signing_secret"))
    assert paper.files_with(*secrets) == []
    assert not any(secret in outcome.out for secret in secrets)


def test_at_a_terminal_it_asks_and_pairs_with_a_code(paper, agency, monkeypatch):
    hours, offers = ["evenings", "6-8", "19-22"], ["", "", f"{paper.telegram.url}/beat"]
    typed = iter(["", *KEYS.values(), TOKEN, "", "Vienna", "europe/vienna", *hours, *offers, "Me me@example.org", ""])
    said = []
    monkeypatch.setattr(paper_setup, "is_at_terminal", lambda: True)
    monkeypatch.setattr(paper_setup, "say", lambda text, *_: said.append(text))
    monkeypatch.setattr("builtins.input", lambda *_: next(typed))
    monkeypatch.setattr("getpass.getpass", lambda *_: next(typed))
    monkeypatch.setattr("typer._click.termui.visible_prompt_func", lambda *_: next(typed))

    def send_the_code():
        paper.telegram.type("/start 00000000", user=7, chat=7)
        paper.telegram.type(wait_for("the code", lambda: re.search(r"/start \w+", " ".join(said)), 30)[0])

    threading.Thread(target=send_the_code, daemon=True).start()
    outcome = agency("init", "--mode", "paper", "--alpaca-url", paper.alpaca.url, "--telegram-url", paper.telegram.url)
    operations = Home(paper.root).operations()
    assert (outcome.code, next(typed, "all asked")) == (0, "all asked")
    assert (operations.broker, operations.time_zone) == ("alpaca", "Europe/Vienna")
    assert (operations.entry_time, Home(paper.root).secrets.has("heartbeat_url")) == (time(14), True)
    assert (operations.telegram_chat_id, operations.telegram_user_id) == (CHAT, OPERATOR)


def test_without_keys_a_paper_home_uses_the_simulator(paper, agency):
    assert "the simulator" in agency("init", "--mode", "paper").out
    assert "cannot ask" in agency("setup", "--exits", "ask").err
    assert "both its key and its secret" in agency("setup", "--broker", "alpaca").err
    assert Home(paper.root).operations().broker == "simulated"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--alpaca-secret", "a-wrong-alpaca-secret"), "check its keys"),
        (("--telegram-token", "1:a-wrong-bot-token"), "check the bot's token"),
        (("--alpaca-url", "https://api.alpaca.markets"), "there is no live mode"),
        (("--alpaca-url", "http://example.org\\@127.0.0.1"), "https://"),
        (("--broker", "simulated"), "has a history"),
        (("--time-zone", "Mars"), "such as Europe/Vienna"),
        (("--alert-address", "nonsense"), "Apprise"),
        (("--dry-run", "--time-zone", "UTC"), "a person approves each buy"),
        (("--free-hours", "6-8", "--sec-contact", "Me"), "from 15:30 to 21:00"),
        (("--finnhub-key", "a-wrong-finnhub-key"), "Check the Finnhub key"),
        (("--council", "llm"), "needs seats"),
        (("--daily-budget", "-1"), "above 0"),
    ],
)
def test_a_wrong_answer_is_refused_and_replaces_nothing(planned, agency, options, complaint):
    def stored():
        files = [*planned.home.secrets.folder.iterdir(), *planned.root.glob("*.yaml"), *planned.root.glob("policy/*")]
        return {path: path.read_bytes() for path in files}

    before, outcome = stored(), agency("setup", *options)
    assert (outcome.code, complaint in outcome.err, stored()) == (1, True, before)
    assert "a-wrong" not in outcome.err


def test_keys_of_another_or_a_live_account_are_refused(planned, agency):
    planned.alpaca.account_id = "another"
    assert "another account" in agency("setup").err
    planned.alpaca.account_number = "912345678"
    assert "not of a paper account" in agency("setup").err


@pytest.mark.parametrize(
    ("zone", "broker", "hours", "new_york", "missed"),
    [
        ("Europe/Vienna", "alpaca", "9-23", "10:00", 0),
        ("Europe/Vienna", "alpaca", "16:00-18:00", "11:00", 0),  # 10:00 would be 15:00 for four weeks.
        ("Europe/Vienna", "alpaca", "16:00-16:30", "10:00", 19),
        ("Europe/Vienna", "alpaca", "19-22", "14:00", 3),  # The early closes.
        ("Asia/Tokyo", "alpaca", "22:00-01:00", "10:00", 0),
        ("Europe/Vienna", "simulated", "12-15", "08:00", 0),
        ("Europe/Vienna", "simulated", "17-20", "12:00", 0),
    ],
)
def test_the_entry_time_fits_the_free_hours_all_year(zone, broker, hours, new_york, missed):
    free, today = free_hours.FreeHours.parse(hours), date(2024, 1, 2)
    found = free_hours.fitted(Operations(time_zone=zone, broker=broker), free, 15, today)
    assert f"{found.entries_open(today).astimezone(free_hours.NEW_YORK):%H:%M}" == new_york
    assert len(free_hours.missed_sessions(found, free, 15, today)) == missed


@pytest.mark.parametrize("text", ["", "18", "25-26", "18-18", "6pm-9pm", "18:70-20"])
def test_unreadable_hours_get_an_example(text):
    with pytest.raises(AgencyError, match="such as 18:00-22:00"):
        free_hours.FreeHours.parse(text)


def test_options_set_the_hours_and_the_calendar_and_each_remaining_risk_is_said(planned, agency):
    outcome = agency("setup", "--free-hours", "19-22", "--finnhub-key", OPTIONAL_KEYS["FINNHUB_API_KEY"])
    said, operations = " ".join(outcome.out.split()), planned.home.operations()
    for words in ("Cards come at 20:00", "at 19:00, because your clocks", "at 18:00, because of an early close"):
        assert words in said
    risks = ("an earnings calendar", "a second alert channel", "an outside heartbeat")
    assert [f"Without {risk}" in said for risk in risks] == [False, True, True]
    assert operations.local(operations.entries_open(date(2024, 7, 3))) == "Wed 18:00 CEST"
