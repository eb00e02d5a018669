import pytest

from agency_assets.core import tables
from agency_assets.core.gateway import Failure
from agency_assets.core.policy.analysis import CouncilPolicy
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.default_voices import worded
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.policy.voices import Voice
from agency_assets.llm.council import Library
from agency_assets.llm.model_council import ModelCouncil
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.screen import screen
from tests.support.homes import day

NO_NEWS = Library(lambda table: table.schema.empty_table(), {}, Policy(), hide_identity=False)
ALWAYS = worded("last_price", -1, 0, "it has no price", "it has a price")
NEVER = worded("last_price", 0, -1, "it costs money", "it is free")


@pytest.fixture(scope="module")
def snapshot(demo_history):
    return demo_history.lake.read(tables.SNAPSHOT, [day("2024-03-11")])


def personas(buyers, sellers):
    made = {
        f"p{number}": Voice(criteria=(criterion,), character=f"You are number {number}.", notes=("drift",))
        for number, criterion in enumerate([ALWAYS] * buyers + [NEVER] * sellers)
    }
    return Strategy(personas=made)


@pytest.mark.parametrize(
    ("buyers", "sellers", "recommendation"),
    [
        (1, 0, "BUY_CANDIDATE"),
        (0, 1, "HOLD"),
        (2, 0, "BUY_CANDIDATE"),
        (1, 1, "DEEP_ANALYZE"),
        (0, 2, "HOLD"),
        (6, 1, "BUY_CANDIDATE"),
        (5, 2, "DEEP_ANALYZE"),
        (2, 5, "HOLD"),
    ],
)
def test_any_number_of_personas_needs_the_same_share_of_buys(snapshot, buyers, sellers, recommendation):
    rows = screen(snapshot, NO_NEWS, RuleCouncil(personas(buyers, sellers)), CouncilPolicy()).to_pylist()
    assert {(row["recommendation"], row["consensus_buy_pct"]) for row in rows} == {
        (recommendation, buyers / (buyers + sellers))
    }
    assert [vote["signal"] for vote in rows[0]["persona_votes"]] == ["buy"] * buyers + ["sell"] * sellers


def test_a_seat_argues_by_the_criteria_and_the_bias_that_it_is_handed(snapshot):
    seats = {seat: {"criteria": [ALWAYS], "bias": -2 * (seat == "bear")} for seat in Strategy().seats}
    [ballots] = RuleCouncil(Strategy(seats=seats)).debate(snapshot.slice(0, 1), list)
    assert [ballot.opening_signal for ballot in ballots] == ["buy", "skip", "buy"]
    assert {argument.source for ballot in ballots for argument in ballot.arguments} == {"last_price"}


class Listener:
    def __init__(self):
        self.questions = []

    def ask(self, questions):
        self.questions += questions
        return [Failure("no answer")] * len(questions)


@pytest.mark.parametrize("count", [2, 7])
def test_a_model_is_asked_once_for_each_persona_in_its_character(snapshot, count):
    seats = dict.fromkeys(("screen", "bull", "bear", "risk"), "one")
    models = ModelPolicy.model_validate(
        {"models": {"one": {"name": "openai/m-2025-01-01", "family": "m"}}, "seats": seats}
    )
    gateway, row = Listener(), snapshot.slice(0, 1)
    [votes] = (
        ModelCouncil(gateway, models, strategy=personas(count, 0)).screen(row, NO_NEWS.on(lambda: row)).to_pylist()
    )
    assert [vote["persona"] for vote in votes] == [f"p{number}" for number in range(count)]
    for number, question in zip(range(count), gateway.questions, strict=True):
        assert f"You are number {number}.\n[drift v1] release_reaction" in question.prompt
