"""What the schemas let a model pick, and what code makes of its pick."""

import json
from random import Random
from types import SimpleNamespace

import pytest

from agency_assets.core.gateway import Question
from agency_assets.core.policy.models import RESEARCH_ROLES, ModelPin
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.tools import ToolSpec
from agency_assets.llm.exhibits import citing, exhibits, reasoning
from agency_assets.llm.model_debate import Debate
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Mood, Point, Ruling, Stance, Vote
from agency_assets.research import prompts
from agency_assets.research.case import Evidence
from resources.models import litellm_client
from tests.support.homes import day
from tests.support.strict_schemas import parts, refusal

SESSION = day("2024-03-11")
HOSTED = {"openai": "gpt-5.4", "anthropic": "claude-haiku-4-5-20251001", "gemini": "gemini-2.5-flash"}


def shown(ticker="AAA", rsi=55.25):
    documents = {f"{ticker}-1": "Orders rose", f"{ticker}-2": "A plant closes"}
    numbers = {"rsi_14": rsi, "return_5d": -0.02, "sma_20": 10.0}
    return exhibits(PromptContext(SESSION, ticker, False, numbers, {"trend_state": "UPTREND"}, documents))


def request(shape, name="any"):
    question = Question(ModelPin(name=name, family="f"), "bull", "opening", SESSION, "AAA", "", "", shape, False)
    return litellm_client.request_for(question)


def listed(shape):
    schema = request(shape)["response_format"]["json_schema"]["schema"]
    return next(
        part["properties"]["source"]["enum"] for part in parts(schema) if "source" in part.get("properties", {})
    )


def research_steps():
    for closes in (0, 1, 1200):
        evidence = Evidence({f"close_AAA_{number}": 1.0 for number in range(closes)})
        box = SimpleNamespace(evidence=evidence, backtests={}, offered=lambda: [ToolSpec("time", "", {})])
        yield from (prompts.next_step(role, box, may_call=True) for role in RESEARCH_ROLES)


@pytest.mark.parametrize("provider", HOSTED)
def test_each_schema_is_valid_in_a_providers_strict_mode_as_litellm_sends_it(provider):
    for shape in (Ruling, *(citing(one, shown()) for one in (Vote, Stance, Mood)), *research_steps()):
        asked = request(shape, HOSTED[provider])["response_format"]
        sent = litellm_client.load().get_optional_params(
            model=HOSTED[provider], custom_llm_provider=provider, response_format=asked
        )
        schema = {
            "openai": lambda sent: sent["response_format"]["json_schema"]["schema"],
            "anthropic": lambda sent: sent["output_format"]["schema"],
            "gemini": lambda sent: sent["response_json_schema"],
        }[provider](sent)
        assert refusal(schema, provider) is None


def drawn(schema, random):
    """A reply of a model that knows nothing, under llama.cpp's grammar, which bounds no fraction."""
    if "anyOf" in schema:
        return drawn(random.choice(schema["anyOf"]), random)
    if "enum" in schema:
        return random.choice(schema["enum"])
    if schema["type"] == "object":
        return {key: drawn(part, random) for key, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [drawn(schema["items"], random) for _ in range(random.randint(schema["minItems"], schema["maxItems"]))]
    if schema["type"] == "string":
        return "x" * random.randint(0, schema["maxLength"])
    if schema["type"] == "integer":
        return random.randint(schema["minimum"], schema["maximum"])
    return {"number": random.uniform(-100, 100), "boolean": random.random() < 0.5, "null": None}[schema["type"]]


def test_whatever_a_grammar_lets_through_is_a_valid_reply():
    random = Random(0)
    for shape in (Ruling, *(citing(one, shown()) for one in (Vote, Stance, Mood)), *research_steps()):
        for _ in range(20):
            reply = drawn(litellm_client.json_schema(shape, False), random)
            assert shape.model_validate_json(json.dumps(reply)).model_dump() == reply


def test_the_schema_lists_what_is_shown_and_tickers_share_it():
    assert listed(citing(Stance, shown())) == ["rsi_14", "return_5d", "trend_state", "d1", "d2"]
    assert citing(Stance, shown()) is citing(Stance, shown("BBB", rsi=70.0))


@pytest.mark.parametrize(
    ("source", "claim", "expected"),
    [
        ("RSI_14", "Calm.", (True, "Calm. (rsi_14 55.25)")),
        ("d2", "Bad news.", (True, 'Bad news. ("A plant closes")')),
        ("d3", "Bad news.", (False, "NO_VOTE: it cites 'd3', which it was not shown")),
        (
            "return_5d",
            "It rose.",
            (False, "NO_VOTE: what it cites does not support its claim: It rose. (return_5d -0.02)"),
        ),
    ],
)
def test_code_supplies_the_evidence_and_tells_a_missing_source_from_a_wrong_claim(source, claim, expected):
    assert reasoning(Vote(source=source, claim=claim, signal="buy", confidence=0.8), shown()) == expected


def test_a_ballot_is_cast_on_what_was_cited_and_its_short_ids_lead_to_the_same_documents():
    def citing_only(source):
        points = [Point(source=source, claim="It matters.")]
        return Stance(points=points, signal="hold", confidence=0.6, extreme_risk=False, ethics_flag=False)

    debate = Debate(shown(), Strategy().seats)
    debate.hear("bear", "opening", citing_only("d2"))
    prompt = debate.prompt("bear", "ballot")
    assert ('d1 "A plant closes"' in prompt, "It matters. (d1)" in prompt, "Orders" in prompt) == (True, True, False)
    debate.hear("bear", "ballot", citing_only("d1"))
    arguments = debate.ballot("bear", ModelPin(name="m", family="f")).arguments
    assert [(one.source, one.quote) for one in arguments] == [("AAA-2", "A plant closes")] * 2
