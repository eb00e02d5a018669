"""Names, retirement, rate limits, thinking and context."""

import json
import threading
import time
from datetime import date
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from agency_assets.core.gateway import Question
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy
from agency_assets.decision.strategy import strategy_hash
from agency_assets.llm.replies import Ruling
from agency_assets.pipeline.batches import new_gateway
from resources.models.capacity import capacity_of, fitted
from resources.models.catalog import retirement_warnings
from resources.models.errors import CallError
from resources.models.litellm_client import json_schema, request_for
from resources.models.pace import Pace
from tests.support.fake_models import FakeOllama, RateLimit, Refusal, good_reply
from tests.support.homes import sql

SESSION = date(2024, 3, 11)


def question(pin, prompt="Case"):
    return Question(pin, "judge", "judge", SESSION, "AAA", "Rule.", prompt, Ruling, False)


def ask(home, server, prompts=("Case",), settings=None, **pin):
    questions = [question(server.pin("one", **pin), prompt) for prompt in prompts]
    answers = new_gateway(home, server.policy(**settings or {})).ask(questions)
    return [answer if isinstance(answer, str) else answer.flag for answer in answers]


def seated(name, **pin):
    return ModelPolicy(models={"a": ModelPin(name=name, family="f", **pin)}, seats={"bull": "a"})


def test_a_fixed_name_is_a_pin_and_one_that_moves_is_refused():
    fixed = """claude-sonnet-4-6 anthropic/claude-opus-5 bedrock/us.anthropic.claude-opus-4-6-v1
        claude-haiku-4-5-20251001
        gpt-5.6-terra gpt-6-sol gpt-5.4-2026-03-05 gemini/gemini-3.5-flash-lite gemini/gemini-2.0-flash-001"""
    moving = """claude-haiku-4-5 claude-sonnet-4-0 claude-3-5-haiku-latest claude-mythos-preview gpt-4o gpt-5.4-mini
        gpt-5.6 gpt-6-chat-latest gemini/gemini-flash-latest gemini/gemini-3.1-pro-preview gemini/gemini-2.0-flash
        gemini/gemini-3.1-pro-preview-customtools mistral/mistral-medium xai/grok-4.6"""
    assert [seated(name).pin("bull").name for name in fixed.split()] == fixed.split()
    for name in moving.split():
        with pytest.raises(ValidationError, match="its provider can move"):
            seated(name)


def test_retirement_is_announced_60_days_ahead_by_the_table_unless_the_pin_has_a_date():
    name = "gpt-4o-mini-2024-07-18"
    assert retirement_warnings(seated(name), date(2026, 11, 14)) == []
    assert "retires on 2027-01-14" in retirement_warnings(seated(name), date(2026, 11, 15))[0]
    assert "retired on 2027-01-14" in retirement_warnings(seated(f"openai/{name}"), date(2027, 1, 15))[0]
    assert retirement_warnings(seated(name, retires_on=date(2028, 1, 1)), date(2027, 1, 1)) == []
    assert retirement_warnings(seated(name, base_url="http://localhost:1"), date(2027, 1, 1)) == []


@pytest.mark.parametrize("names_the_wait", [True, False])
def test_no_answer_is_lost_to_a_rate_limit(empty_home, models, names_the_wait):
    """A minute lasts 0.6 seconds here."""
    ask(empty_home, models, ["Warm"])
    models.reply = limit = RateLimit(3, 0.6, names_the_wait)
    answers = ask(empty_home, models, map(str, range(9)), {"backoff_seconds": 0.01})
    assert (answers, limit.refused > 0) == (["pass"] * 9, True)
    assert sql(empty_home, "select status, count(*) from llm_calls group by 1") == [("ok", 10)]


def test_a_limit_that_is_used_up_before_the_first_call_is_waited_out(empty_home, models):
    models.reply = lambda request: good_reply(request) if models.requests[5:] else Refusal(429, "Rate limit")
    assert ask(empty_home, models, settings={"backoff_seconds": 0.001}) == ["pass"]


def test_a_stated_rate_spaces_the_calls_out(empty_home, models):
    ask(empty_home, models, ["Warm"])
    started = time.monotonic()
    assert ask(empty_home, models, "abcde", requests_per_minute=600) == ["pass"] * 5
    assert time.monotonic() - started >= 0.4


@pytest.mark.parametrize("status", [429, 503])
def test_the_next_try_waits_as_long_as_the_server_asks(empty_home, models, status):
    arrivals = []

    def reply(request):
        arrivals.append(time.monotonic())
        return good_reply(request) if arrivals[1:] else Refusal(status, "Later", {"Retry-After": "0.3"})

    models.reply = reply
    assert ask(empty_home, models) == ["pass"]
    assert arrivals[1] - arrivals[0] >= 0.3


@pytest.mark.parametrize(
    ("refusal", "requests", "reason"),
    [
        (Refusal(429, "Daily limit", {"retry-after": 7200}), 1, "Daily limit"),
        (Refusal(429, "Daily limit", {"retry-after": formatdate(2**32, usegmt=True)}), 1, "Daily limit"),
        (Refusal(429, "You exceeded your current quota", code="insufficient_quota"), 3, "your current quota"),
    ],
)
def test_a_limit_that_does_not_lift_is_not_waited_for(empty_home, models, refusal, requests, reason):
    models.reply = lambda _: refusal
    answers = ask(empty_home, models, "abc", {"concurrent_calls": 1, "backoff_seconds": 0.005})
    assert ([reason in answer for answer in answers], len(models.requests)) == ([True] * 3, requests)


def test_endless_short_pauses_end_in_a_hold(empty_home, models):
    models.reply = lambda _: Refusal(429, "Busy", {"retry-after": 0})
    assert ("Busy" in ask(empty_home, models)[0], len(models.requests)) == (True, 8)


def test_an_interruption_ends_a_pause():
    pace, pin, stop = Pace(), ModelPin(name="a", family="a"), threading.Event()
    assert pace.waits_out(CallError("429", retry_after_seconds=100), pace.wait_turn(pin, stop), 1)
    threading.Timer(0.05, stop.set).start()
    with pytest.raises(CallError, match="interrupted"):
        pace.wait_turn(pin, stop)


def test_a_call_keeps_the_key_that_released_homes_stored_it_under(empty_home, models):
    messages = [{"role": "system", "content": "Rule."}, {"role": "user", "content": "Case"}]
    shape = {
        "type": "json_schema",
        "json_schema": {"name": "Ruling", "strict": True, "schema": json_schema(Ruling, False)},
    }
    request = {"model": "openai/one", "messages": messages, "max_tokens": 600, "response_format": shape}
    released = digest(json.dumps(["judge", "2024-03-11", "AAA", models.url, request], sort_keys=True))
    ask(empty_home, models)
    ask(empty_home, models, requests_per_minute=6000)
    assert sql(empty_home, "select prompt_hash from llm_calls") == [(released,)]
    assert not {"reasoning_effort", "thinking_tokens", "context_tokens", "requests_per_minute"} & set(
        models.pin("one").model_dump()
    )


def test_another_effort_is_another_strategy_and_another_rate_is_not(models):
    def strategy(**pin):
        return strategy_hash(Policy(models=models.policy(models={role: models.pin(role, **pin) for role in ROLES})))

    assert strategy(requests_per_minute=50) == strategy() != strategy(reasoning_effort="high")


def test_effort_is_sent_with_room_to_think(empty_home, models):
    for pin in ({"reasoning_effort": "high"}, {"reasoning_effort": "none"}, {"thinking_tokens": 100}):
        assert ask(empty_home, models, **pin) == ["pass"]
    sent = [(one.body.get("reasoning_effort"), one.body["max_tokens"]) for one in models.requests]
    assert sent == [("high", 600 + 16_384), ("none", 600), (None, 700)]
    listed = ModelPin(name="gemini/gemini-3.5-flash", family="google")
    assert fitted(listed, request_for(question(listed)), capacity_of(listed, None))["max_tokens"] == 600 + 8192


def test_a_model_that_turns_out_to_think_is_asked_again_with_room(empty_home, models):
    thought = ({"content": "", "reasoning_content": "Hmm"}, "length")
    models.reply = lambda request: good_reply(request) if request.body["max_tokens"] > 2000 else thought
    assert ask(empty_home, models, "ab", {"concurrent_calls": 1}) == ["pass"] * 2
    assert sql(empty_home, "select status, cost_usd > 0 from llm_calls order by call_id") == [
        ("failed", True),
        *[("ok", True)] * 2,
    ]
    models.reply = lambda _: thought
    assert ask(empty_home, models, "c")[0].startswith("cut off at 8,792 tokens while thinking; lower reasoning_effort")
    models.reply = lambda _: ({"content": '{"flag'}, "length")
    assert ask(empty_home, models, "d") == ["cut off at 600 tokens; raise max_tokens"]


def test_a_prompt_beyond_the_context_is_not_sent(empty_home, models):
    (answer,) = ask(empty_home, models, ["1 " * 5000], context_tokens=4096)
    assert ("do not fit the context of 4,096" in answer, models.requests) == (True, [])
    assert sql(empty_home, "select status, cost_usd from llm_calls") == [("failed", 0)]


@pytest.mark.parametrize("protocol", ["openai", "ollama_chat"])
def test_ollama_is_asked_for_the_context_and_never_cuts_a_prompt(empty_home, protocol):
    with FakeOllama() as ollama:
        pin = ollama.pin("qwen3").model_copy(update={"name": f"{protocol}/qwen3"})
        questions = [question(pin, "1 " * tokens) for tokens in (20_000, 34_000, 50_000)]
        fits, refused, unsent = new_gateway(empty_home, ollama.policy()).ask(questions)
    assert fits.flag == "pass"
    assert "exceeds the available context size" in refused
    assert "do not fit the context of 32,768" in unsent
    assert (len(ollama.requests), ollama.cut_prompts) == (2, 0)


def test_an_ollama_behind_a_proxy_is_not_believed_on_a_long_prompt(empty_home):
    with FakeOllama(is_behind_proxy=True) as ollama:
        short, long = ask(empty_home, ollama, ["Case", "1 " * 6000])
    assert (short, "may have cut the prompt" in long) == ("pass", True)
