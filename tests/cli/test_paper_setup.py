import re
import stat
import threading

import pytest

from agency_assets.cli import paper_setup
from agency_assets.core.records import Control, Mark, Opening
from resources.storage.home import Home
from tests.support.fake_providers import KEYS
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
    typed = iter(["", *KEYS.values(), TOKEN, "", "Vienna", "europe/vienna", "Me me@example.org", ""])
    said = []
    monkeypatch.setattr(paper_setup, "is_at_terminal", lambda: True)
    monkeypatch.setattr(paper_setup, "say", said.append)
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
