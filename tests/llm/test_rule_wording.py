import numpy as np
import pyarrow as pa
import pytest

from agency_assets.core.policy.default_voices import worded
from agency_assets.core.policy.strategy import Strategy
from agency_assets.llm.citations import is_supported
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.rule_wording import seat_arguments, vote_reasons
from tests.support.desk_client import desk_of, words_of
from tests.support.homes import sql

CRITERIA = sorted(
    {one for voice in (Strategy().personas | Strategy().seats).values() for one in voice.criteria}, key=repr
)
OWN = worded("pullback_20", -1e11, 0.01, "it has fallen back", "it holds up")


def risk_says(**known):
    row = pa.table({one.field: pa.array([known.get(one.field)], pa.float64()) for one in CRITERIA})
    [(_, _, risk)] = RuleCouncil().debate(row, list)
    return [argument.claim for argument in risk.arguments]


def test_the_risk_seat_speaks_of_the_ticker_before_the_market():
    assert risk_says(atr_pct=0.0183, benchmark_vs_sma_200=0.124, vix_level=21.6)[:2] == [
        "it moves calmly: 1.8 % a day",
        "the market is rising: 12 % above its 200-day mean",
    ]


def test_a_seat_that_only_the_market_holds_back_says_so_in_its_lead():
    assert risk_says(atr_pct=0.03, benchmark_vs_sma_200=-0.08, vix_level=35)[:2] == [
        "it moves calmly: 3 % a day, but the market is falling",
        "the market is falling: 8 % below its 200-day mean",
    ]


def test_a_seat_makes_no_point_twice_and_none_without_a_number():
    assert risk_says(vix_level=12.2) == ["the market is calm: VIX 12"]
    assert risk_says() == []


def test_a_vote_gives_its_best_point_and_its_worst():
    growth = Strategy().personas["growth"].criteria
    facts, points = np.array([[0.314, np.nan, -0.052, -0.1]]), np.array([[2, np.nan, -1, 0]])
    assert vote_reasons(growth, facts, points).to_pylist() == [
        "revenue grows fast: up 31 % in a year; its quarter was not strong: down 5.2 %"
    ]


@pytest.mark.parametrize("rule", [*CRITERIA, OWN], ids=lambda rule: rule.field)
def test_every_claim_passes_the_citation_check_and_fails_it_for_another_number(rule):
    halves = [(whole + 0.5) / 10**digits for whole in range(10, 40) for digits in (1, 2, 3)]
    around = rule.bad + (rule.good - rule.bad) * np.linspace(-3, 4, 71)
    facts = np.array([0, 1e-7, -1e-7, 4321.5, *halves, *around])
    if rule.field == "price_vs_high_252":
        facts = -np.abs(facts)
    points = (2 * (facts - rule.bad) / (rule.good - rule.bad) - 1)[:, None]
    said = seat_arguments([rule], facts[:, None], points, np.ones(len(facts)), np.full(len(facts), 3))
    for fact, [argument] in zip(facts.tolist(), said, strict=True):
        claim, other = argument["claim"], 3 * fact + (1e7 if fact >= 0 else -1e7)
        assert is_supported(claim, rule.field, fact, None, {rule.field: fact}, {}), (claim, fact)
        assert not is_supported(claim, rule.field, other, None, {rule.field: other}, {}), claim


def test_the_decision_page_gives_a_claims_number_once(demo_history):
    [(session, ticker, claim, source)] = sql(
        demo_history, "select session, ticker, arguments[1].claim, arguments[1].source from debate_thesis limit 1"
    )
    with desk_of(demo_history) as desk:
        words = words_of(desk.get(f"/decision?ticker={ticker}&session={session}"))
    assert f"{claim} Round 1 · verified" in words
    assert f"{source} =" not in words
