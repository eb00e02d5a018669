"""Seating models with `agency setup`, and trying them with `agency doctor`."""

from datetime import date

import pytest

from agency_assets.cli import paper_setup, setup
from agency_assets.core.policy.models import DEBATERS
from agency_assets.operations.model_checks import check_models
from resources.models import proposal
from resources.models.catalog import listed_models
from resources.storage.home import Home
from tests.support.fake_models import Refusal, good_reply
from tests.support.homes import sql

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY")
SERVER = ("--llm-base-url", "http://localhost:11434", "--llm-model", "small")


@pytest.fixture
def keys(monkeypatch):
    return lambda count: [monkeypatch.setenv(variable, "a-key-of-mine") for variable in KEYS[:count]]


@pytest.fixture
def paper_home(agency, tmp_path):
    assert agency("init", "--mode", "paper").code == 0
    return Home(tmp_path / "home")


@pytest.fixture
def typing(monkeypatch):
    def answer(*lines):
        typed = iter(lines)
        for module in (setup, paper_setup):
            monkeypatch.setattr(module, "is_at_terminal", lambda: True)
        monkeypatch.setattr("typer._click.termui.visible_prompt_func", lambda *_: next(typed))

    return answer


def test_three_keys_seat_three_families_and_a_second_run_changes_nothing(agency, empty_home, keys):
    keys(3)
    path = empty_home.policy_folder / "models.yaml"
    path.write_text("# My note\n" + path.read_text())
    outcome = agency("setup", "--council", "llm", "--home", empty_home.root)
    models, written = empty_home.policy().models, path.read_text()
    assert [models.pin(role).family for role in DEBATERS] == ["anthropic", "openai", "google"]
    assert (models.council, written.startswith("# My note\n"), "a-key-of-mine" in written) == ("llm", True, False)
    assert ("costs about $0." in outcome.out, "guess" in outcome.out) == (True, False)
    assert not models.may_remember(date.max)
    assert "as before" in agency("setup", "--council", "llm", "--home", empty_home.root).out
    assert path.read_text() == written
    assert "for paper" in agency("setup", "--time-zone", "UTC", "--home", empty_home.root).err


def test_a_model_near_retirement_or_without_a_price_is_not_proposed(keys, monkeypatch):
    keys(1)
    usable = {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6, "supports_response_schema": True}
    monkeypatch.setitem(listed_models(), "claude-sonnet-90", usable)
    monkeypatch.setitem(listed_models(), "claude-sonnet-90-1", usable | {"deprecation_date": "2027-03-01"})
    monkeypatch.setitem(listed_models(), "claude-sonnet-91", usable | {"output_cost_per_token": 0})
    assert proposal.propose_seats(date(2026, 12, 1))["bull"].name == "claude-sonnet-90-1"
    assert proposal.propose_seats(date(2027, 1, 1))["bull"].name == "claude-sonnet-90"


def test_without_a_terminal_two_keys_need_consent_and_a_third_fills_the_seat(agency, paper_home, keys):
    keys(2)
    assert "--allow-single-family" in agency("setup", "--council", "llm").err
    assert paper_home.policy().models.council == "rules"
    assert agency("setup", "--council", "llm", "--allow-single-family").code == 0
    assert paper_home.policy().models.debate_families == 2
    keys(3)
    agency("setup", "--council", "llm")
    assert paper_home.policy().models.debate_families == 3


@pytest.mark.parametrize(("typed", "found"), [("y", ("llm", True)), ("", ("rules", False))])
def test_one_server_in_paper_is_seated_only_with_consent(agency, paper_home, typing, typed, found):
    typing(typed)
    assert agency("setup", *SERVER).code == 0
    assert (paper_home.policy().models.council, paper_home.policy().models.allow_single_family) == found


def test_without_a_terminal_one_server_says_what_the_next_plan_needs(agency, paper_home):
    assert "agency setup --allow-single-family" in agency("setup", *SERVER).out
    assert "No session is planned" not in agency("setup", "--allow-single-family").out
    assert paper_home.policy().models.allow_single_family


def test_without_a_key_a_terminal_is_asked_for_a_server(agency, empty_home, typing):
    typing("", "small")
    agency("setup", "--council", "llm", "--home", empty_home.root)
    assert empty_home.policy().models.pin("bull").base_url == "http://localhost:11434/v1"


def test_the_doctor_asks_each_model_once_each_time_and_logs_the_spend(empty_home, models, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "my-own-secret")
    pins = {name: models.pin(name, key_variable="OWN_KEY") for name in ("broke", "revoked", "chatty")}
    pins |= {"good": models.pin("good", context_tokens=32_000), "keyless": models.pin("keyless", key_variable="NONE")}
    seats = {"screen": "good", "judge": "good", "bull": "broke", "bear": "revoked", "risk": "keyless"}
    models.configure(empty_home, models=pins, seats=seats, research_seats={"analyst": "chatty"})
    faults = {
        "broke": Refusal(400, "Your credit balance is too low."),
        "revoked": Refusal(401, "Incorrect API key: my-own-secret, or my-o*****cret.\x1b[2J"),
        "chatty": "Sure!",
    }
    models.reply = lambda request: faults.get(request.model) or good_reply(request)
    for _ in range(2):
        found = {one.topic.removeprefix("openai/"): one for one in check_models(empty_home, empty_home.policy())}
    levels = {"good": "ok", "broke": "FAIL", "revoked": "FAIL", "keyless": "FAIL", "chatty": "WARN"}
    assert {name: one.level for name, one in found.items()} == levels
    assert found["good"].text.endswith("s, for $0.0010; context of 32,000 tokens")
    assert found["broke"].text == "BadRequestError (400): Your credit balance is too low"
    assert found["revoked"].text == "AuthenticationError (401): Incorrect API key: [REDACTED], or [REDACTED]"
    assert "not JSON" in found["chatty"].text
    logged = sql(empty_home, "select purpose, count(*), sum(cost_usd) from llm_calls group by 1")
    assert (len(models.requests), logged) == (8, [("doctor", 8, pytest.approx(0.004))])
    assert empty_home.call_log.unanswered("openai/broke") == []
