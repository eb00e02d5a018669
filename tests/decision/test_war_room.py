"""The portfolio manager and the voters, on cases written out by hand."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from agency_assets.core import tables
from agency_assets.core.arrays import days
from agency_assets.core.bracket import bracket_at
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.war_room import VOTERS, ShadowDecision
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.decision.shadow_cio import evidence, manager, outcomes, report
from agency_assets.decision.shadow_cio.proposal import Accounts, Proposals, propose
from agency_assets.decision.shadow_cio.voters import ACTIONS, BUY, SELL, Votes, rule_votes
from agency_assets.market.market import Market
from tests.support.homes import bars, day, load

SESSION, PROFILE = day("2024-03-11"), CioProfile()
KEY = {"session": SESSION, "ticker": "AAA"}
CALM = {"tradability_status": "OK", "benchmark_vs_sma_200": 0.06, "vix_level": 14.0, "atr_pct": 0.02}
GOOD_TIMING = {"trend_state": "UPTREND", "macd_hist": 0.5}
ALL_BUY = "BUY BUY BUY BUY BUY BUY"
SPLIT = "BUY HOLD BUY HOLD HOLD BUY"


def snapshots(*rows):
    return pa.Table.from_pylist([KEY | {"document_count": 0} | row for row in rows], tables.SNAPSHOT.schema)


def ruling(said, confidences=(0.8,) * 6, size=0.1, account=None, is_halted=False, reason="x", real=None, **facts):
    """`said` is in the order trader, risk, analyst, macro, institutional, news."""
    actions = np.array([[ACTIONS.index(action) for action in said.split()]])
    link = {"trace_id": "t", "decision_hash": "h", "action": "buy", "hitl_required": True}
    empty = dict(zip(Accounts._fields, (1e5, 1.0, 0.0, 0.0, 0.0, False, False), strict=True))
    docket = manager.Docket(
        pa.Table.from_pylist([KEY | link | (real or {})]),
        snapshots(CALM | facts),
        Votes(actions, np.array([confidences]), [pa.array([reason])] * 6, ["rules"] * 6),
        outcomes.base_weights(PROFILE)[None],
        Proposals(*np.array([[100.0], [95.0], [110.0], [size]])),
        Accounts(**{name: np.array([value]) for name, value in (empty | (account or {})).items()}),
        is_halted,
    )
    return ShadowDecision.model_validate(manager.decide(docket, Policy(), PROFILE).to_pylist()[0])


def test_a_strong_consensus_buys():
    found = ruling(ALL_BUY, (0.90, 0.80, 0.85, 0.75, 0.90, 0.85))
    assert (found.final_decision, found.consensus_level, found.position_size_usd) == ("BUY", 1, 10_000)
    assert found.weighted_consensus == pytest.approx(5.45 / 6.5, abs=1e-4)
    assert found.final_confidence == pytest.approx(0.919, abs=1e-3)
    assert (found.risk_reward_ratio, manager.ASK_OPERATOR in found.next_steps) == (2, True)


def test_a_position_of_20_percent_is_rejected_and_becomes_a_shadow_trade():
    found = ruling(ALL_BUY, size=0.2)
    assert (found.final_decision, found.violated_articles) == ("REJECT", ["4 risk management"])
    assert (found.is_shadow_trade, found.risk_agent_approval) == (True, False)
    assert (found.votes_breakdown[1].action, found.votes_breakdown[1].confidence) == ("REJECT", 1)


def test_funds_and_fundamentals_carry_a_conflict_at_a_smaller_size():
    found = ruling("SELL HOLD BUY BUY BUY HOLD")
    assert (found.final_decision, found.consensus_level, found.position_pct) == ("BUY", 0.5, 0.067)
    assert (found.sell_voters, found.hold_voters) == (["trader"], ["risk", "news"])
    assert found.final_confidence == pytest.approx(0.623, abs=1e-3)


def test_the_casting_vote_buys_only_in_a_good_market_with_good_timing():
    found = ruling(SPLIT, **GOOD_TIMING)
    assert (found.final_decision, found.is_casting_vote) == ("BUY", True)
    assert found.final_confidence == pytest.approx(0.685, abs=1e-3)
    for facts in ({}, GOOD_TIMING | {"benchmark_vs_sma_200": -0.01}, GOOD_TIMING | {"vix_level": 30.0}):
        assert (ruling(SPLIT, **facts).final_decision, ruling(SPLIT, **facts).is_casting_vote) == ("HOLD", True)


def test_six_confident_sells_are_caution():
    found = ruling("SELL " * 6, (0.9,) * 6)
    assert (found.final_decision, found.weighted_consensus, found.next_steps) == ("SELL", -0.9, [])


def test_confident_dissent_outweighs_a_timid_majority():
    assert ruling("BUY SELL BUY SELL BUY BUY", (0.5, 1, 0.5, 1, 0.5, 0.5)).final_decision == "HOLD"


def test_abstentions_do_not_count_and_too_many_leave_no_opinion():
    assert ruling("BUY BUY BUY ABSTAIN ABSTAIN ABSTAIN").weighted_consensus == 0.8
    assert ruling("BUY BUY" + " ABSTAIN" * 4).final_decision == "NO_OPINION"
    assert ruling("BUY ABSTAIN BUY BUY BUY BUY").final_decision == "NO_OPINION"


@pytest.mark.parametrize(
    ("fault", "decision", "article"),
    [
        ({"tradability_status": "BLOCKED_ETHICS"}, "REJECT", "1"),
        ({"reason": ""}, "REJECT", "2"),
        ({"real": {"hitl_required": False}}, "REJECT", "3"),
        ({"account": {"in_ticker_pct": 0.01}}, "REJECT", "4"),
        ({"account": {"in_theme_pct": 0.25}}, "REJECT", "4"),
        ({"account": {"invested_pct": 0.75}}, "REJECT", "4"),
        ({"account": {"cash_pct": 0.25}}, "REJECT", "4"),
        ({"next_earnings_date": day("2024-03-20")}, "REJECT", "4"),
        ({"atr_pct": 0.09}, "REJECT", "4"),
        ({"account": {"is_daily_loss_halt": True}}, "EMERGENCY_STOP", "5"),
        ({"account": {"is_drawdown_halt": True}}, "EMERGENCY_STOP", "5"),
        ({"vix_level": 45.0}, "EMERGENCY_STOP", "5"),
        ({"is_halted": True}, "EMERGENCY_STOP", "5"),
    ],
)
def test_each_article_overrules_a_unanimous_room(fault, decision, article):
    found = ruling(ALL_BUY, **fault)
    assert (found.final_decision, [name[0] for name in found.violated_articles]) == (decision, [article])


def test_funds_and_news_vote_on_what_was_known_and_abstain_without_it():
    lists = (("2024-02-01", "2024-02-02", 2.0), ("2024-03-01", "2024-03-02", 4.0), ("2024-03-08", "2024-03-12", 0.4))
    holdings = [
        {"fund": "ARKK", "ticker": "AAA", "as_of": day(dated), "weight_pct": weight, "is_complete": True}
        | {"available_at": datetime.fromisoformat(known).replace(tzinfo=UTC)}
        for dated, known, weight in lists
    ]
    moments = [as_of(day(text)) for text in ("2024-02-05", "2024-03-11", "2024-03-13")]
    cases = evidence.with_funds_and_news(
        snapshots(*({"as_of": at, "document_count": count} for at, count in zip(moments, (0, 1, 1), strict=True))),
        pa.Table.from_pylist(holdings, tables.HOLDINGS.schema),
        news(["AAA beats estimates", "AAA warns of layoffs"], moments[1:]),
        list_valid_days=100,
    )
    assert cases["fund_weight_change"].to_pylist() == [None, 0.5, -0.8]
    said = [[ACTIONS[action] for action in row] for row in rule_votes(cases).actions]
    assert said == [["ABSTAIN"] * 6, ["ABSTAIN"] * 4 + ["BUY"] * 2, ["ABSTAIN"] * 4 + ["SELL"] * 2]


def news(headlines, moments):
    return pa.table({"ticker": ["AAA"] * len(headlines), "headline": headlines, "available_at": moments})


def test_a_repeated_story_counts_once_in_the_tone_and_crowds_out_no_other():
    headlines = ["AAA warns of layoffs", *(f"UPDATE {number}-AAA beats estimates" for number in range(9))]
    now = as_of(day("2024-03-11"))
    stories = news(headlines, [now - timedelta(hours=hours) for hours in range(10, 0, -1)])
    assert evidence.headline_tone(snapshots({"as_of": now, "document_count": 10}), stories).tolist() == [0]


def test_a_trade_is_known_the_morning_after_its_exit_and_only_then_moves_a_weight(empty_home):
    sessions = nyse().between(SESSION, day("2024-03-15"))
    load(empty_home, "bars.csv", bars("AAA", [100, 100, 90, 90], "2024-03-14"))
    levels = {"reference_price": 50.0, "stop_loss": 47.5, "target_price": 55.0, "holding_period": 7, "spacing": None}
    trades = pa.Table.from_pylist([KEY | levels, KEY | levels | {"session": sessions[3]}])
    results = outcomes.ShadowTrades(Market(empty_home.lake, sessions)).follow(trades, Policy().simulation)
    assert (results.known_on.tolist(), results.returns[0]) == ([day("2024-03-14"), None], -0.10114)
    actions = np.array([[BUY, BUY, SELL, 1, 1, 1]] * 2)
    brief = PROFILE.model_copy(update={"weight_sessions": 1})
    weights = outcomes.learnt_weights(days(sessions), actions, results, days(sessions), brief)
    assert weights[:, :3].tolist() == [[1, 1.5, 1]] * 3 + [[0.909, 1.5, 1.091], [1, 1.5, 1]]
    assert VOTERS[:3] == ("trader", "risk", "analyst")


def test_a_proposal_has_the_bracket_and_the_size_of_a_real_order():
    facts = {"last_price": 50.0, "atr_14": 1.0, "adv_usd_20d": 1e9}
    cases = snapshots(facts, facts | {"adv_usd_20d": 1e5}, facts | {"atr_14": None})
    accounts = Accounts(np.full(3, 1e5), *[None] * 6)
    price, stop, target, size = propose(cases, accounts, Policy())
    bracket, risk = bracket_at(50, 1, Policy()), Policy().risk
    assert (price[0], stop[0], target[0]) == (50, bracket.stop_loss_price, bracket.take_profit_price)
    caps = risk.max_position_pct * 1e5, risk.max_adv_pct * 1e5
    assert size[:2] * 1e5 == pytest.approx([cap // bracket.price_ceiling * 50 for cap in caps])
    assert np.isnan(size[2])


def test_a_measure_needs_cases_and_one_breach_misses_compliance():
    cases = ((0.9, 0.7, 29), (0.9, 0.7, 30), (0.7, 0.7, 30), (0.9, 1, 10), (1, 1, 30))
    found = [report.Measure("", *case, None).status for case in cases]
    assert found == ["too few cases", "met", "missed", "missed", "met"]


@pytest.mark.parametrize(
    "change",
    [
        {"activation_policy": "enforced"},
        {"visibility": "public"},
        {"fallback_action": "HOLD"},
        {"analysis_role": "portfolio_risk"},
        {"mission": ""},
        {"weights": {"trader": 1}},
        *({"prohibited_actions": set(PROFILE.prohibited_actions) - {one}} for one in PROFILE.prohibited_actions),
    ],
)
def test_c2_c3_no_profile_has_a_veto_or_leaves_shadow(change):
    with pytest.raises(ValidationError):
        CioProfile(**change)
