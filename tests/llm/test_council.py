from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder
from agency_assets.core.contracts.council import SEATS
from agency_assets.core.gates import require
from agency_assets.core.policy.analysis import CouncilPolicy
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.decision.cio import reconcile
from agency_assets.llm.council import Library
from agency_assets.llm.debate import debate, divergence
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.screen import screen
from tests.support.homes import day, sql

PERSONAS = list(Strategy().personas)
NO_NEWS = Library(lambda table: table.schema.empty_table(), {}, Policy(), hide_identity=False)


@pytest.fixture(scope="module")
def snapshot(demo_history):
    return demo_history.lake.read(tables.SNAPSHOT, [day("2024-03-11")])


class Voting:
    label = "test"

    def __init__(self, letters):
        signals = [{"b": "buy", "h": "hold", "s": "sell"}[letter] for letter in letters]
        self._votes = [
            {"persona": persona, "signal": signal, "confidence": 0.7, "reasoning": ""}
            for persona, signal in zip(PERSONAS, signals, strict=True)
        ]

    def screen(self, snapshots, _dossiers):
        return pa.array([self._votes] * len(snapshots), tables.SCREEN.schema.field("persona_votes").type)


@pytest.mark.parametrize(
    ("votes", "recommendation"),
    [("bbbbs", "BUY_CANDIDATE"), ("bbbhh", "DEEP_ANALYZE"), ("bbsss", "DEEP_ANALYZE"), ("bbhhs", "HOLD")],
)
def test_votes_become_a_recommendation_and_a_capped_shortlist(snapshot, votes, recommendation):
    rows = screen(snapshot, NO_NEWS, Voting(votes), CouncilPolicy()).to_pylist()
    assert [row["recommendation"] for row in rows] == [recommendation] * 20
    assert [row["shortlist_rank"] for row in rows if row["shortlist_rank"]] == [1, 2, 3, 4, 5] * (
        recommendation != "HOLD"
    )


def test_the_order_of_tickers_changes_nothing(snapshot):
    shuffled = snapshot.take(np.random.default_rng(0).permutation(len(snapshot)))
    assert (
        screen(shuffled, NO_NEWS, RuleCouncil(), CouncilPolicy()).to_pylist()
        == screen(snapshot, NO_NEWS, RuleCouncil(), CouncilPolicy()).to_pylist()
    )


def test_a_persona_without_data_abstains(snapshot):
    blind = snapshot
    for name in ("benchmark_vs_sma_200", "vix_level", "adx_14"):
        blind = blind.set_column(blind.column_names.index(name), name, pa.nulls(len(blind), pa.float64()))
    macro = RuleCouncil().screen(blind, list).to_pylist()[0][PERSONAS.index("macro")]
    assert (macro["signal"], macro["reasoning"]) == ("hold", "INSUFFICIENT_DATA")


def test_every_pair_of_personas_and_of_seats_often_disagrees(demo_history):
    votes = "(select session, ticker, unnest(persona_votes, max_depth := 2) from screen_result)"
    for rows, voice, signal, pairs in ((votes, "persona", "signal", 10), ("debate_thesis", "seat", "final_signal", 3)):
        rates = sql(
            demo_history,
            f"select avg((a.{signal} <> b.{signal})::int) from {rows} a join {rows} b using (session, ticker) "
            f"where a.{voice} < b.{voice} group by a.{voice}, b.{voice}",
        )
        assert len(rates) == pairs
        assert min(rates)[0] > 0.05


def test_the_debate_changes_minds_and_goes_on_only_when_divided(demo_history):
    [(changed, unsupported, silent, needless)] = sql(
        demo_history,
        "select count(*) filter (opening_signal <> final_signal), sum(unsupported_claim_count), "
        "count(*) filter (len(arguments) = 0), "
        "count(*) filter (debate_rounds_used = 2 and debate_divergence_score > 0) from debate_thesis",
    )
    assert changed > 0
    assert (unsupported, silent, needless) == (0, 0, 0)


@pytest.mark.parametrize("lie", [{"data_point": 1e9}, {"source": "insider_tip"}, {"source": "ticker"}])
def test_a_false_citation_is_counted(snapshot, lie):
    class Lying(RuleCouncil):
        def debate(self, snapshots, contexts):
            debates = super().debate(snapshots, contexts)
            arguments = debates[0][0].arguments
            arguments[0] = arguments[0].model_copy(update=lie)
            return debates

    rows = debate(
        screen(snapshot, NO_NEWS, RuleCouncil(), CouncilPolicy()),
        RowFinder(snapshot),
        tables.SENTIMENT.schema.empty_table(),
        NO_NEWS,
        Lying(),
    )
    assert rows["unsupported_claim_count"].to_pylist() == [1] + [0] * 14


@pytest.mark.parametrize(("council", "unsupported"), [("rules", 0), ("llm", 1), ("llm-two-family", 1)])
def test_a_right_number_carries_a_wrong_sentence_only_in_the_operators_own_words(snapshot, council, unsupported):
    class Boasting(RuleCouncil):
        label = council

        def debate(self, snapshots, contexts):
            debates = super().debate(snapshots, contexts)
            arguments = debates[0][0].arguments
            arguments[0] = arguments[0].model_copy(update={"claim": "It is 98,765."})
            return debates

    screened = screen(snapshot, NO_NEWS, RuleCouncil(), CouncilPolicy())
    rows = debate(screened, RowFinder(snapshot), tables.SENTIMENT.schema.empty_table(), NO_NEWS, Boasting())
    assert sum(rows["unsupported_claim_count"].to_pylist()) == unsupported


def ballots(signals, **first_seat):
    cast = [(seat, signal) for seat, signal in zip(SEATS, signals.split(), strict=True) if signal != "-"]
    usual = {"confidence_raw": 0.8, "source_coverage_rate": 1.0, "unsupported_claim_count": 0, "model_version": "v"}
    usual |= {"extreme_risk": False, "ethics_flag": False, "failure": None}
    rows = [
        usual | {"seat": seat, "final_signal": signal, "debate_divergence_score": divergence([s for _, s in cast])}
        for seat, signal in cast
    ]
    return [row | first_seat if index == 0 else row for index, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("cast", "action", "reason"),
    [
        (ballots("buy buy skip"), "buy", "supermajority"),
        (ballots("buy buy -"), "buy", "supermajority"),
        (ballots("buy hold hold"), "hold", "majority_hold"),
        (ballots("buy skip skip"), "skip", "majority_skip"),
        (ballots("buy hold skip"), "ESCALATE_HITL", "three_way_split"),
        (ballots("buy hold -"), "hold", "supermajority"),
        (ballots("buy - -"), "hold", "quorum"),
        (ballots("- - -"), "hold", "quorum"),
        (ballots("buy buy hold", confidence_raw=0.3), "hold", "confidence"),
        (ballots("buy buy buy", source_coverage_rate=0.9), "hold", "source_coverage"),
        (ballots("buy buy buy", unsupported_claim_count=1), "hold", "unsupported_claims"),
        (ballots("buy buy buy", ethics_flag=True), "hold", "ethics_flag"),
        (ballots("buy buy buy", debate_divergence_score=0.6), "ESCALATE_HITL", "divergence"),
        (ballots("buy buy buy", extreme_risk=True), "ESCALATE_HITL", "extreme_risk"),
        (ballots("hold hold buy", extreme_risk=True), "hold", "majority_hold"),
    ],
)
def test_the_cio_decides_whatever_the_order_of_seats(cast, action, reason):
    verdicts = [reconcile(list(order), [], CouncilPolicy()) for order in permutations(cast)]
    assert (verdicts[0]["action"], verdicts[0]["reason"]) == (action, reason)
    assert all(verdict == verdicts[0] for verdict in verdicts)


def test_confidence_is_the_shrunk_mean_of_the_majority():
    verdict = reconcile(ballots("buy buy hold", confidence_raw=0.72), [], CouncilPolicy())
    assert (verdict["calibrated_confidence"], verdict["hitl_required"]) == (pytest.approx(0.608), True)


@pytest.mark.parametrize(
    ("gate", "action"), [("kill_switch", "hold"), ("ethics", "skip"), ("tradable_snapshot", "hold")]
)
def test_a_safety_gate_overrules_three_buys(gate, action):
    verdict = reconcile(ballots("buy buy buy"), [require(gate, False)], CouncilPolicy())
    assert (verdict["action"], verdict["reason"]) == (action, gate)
