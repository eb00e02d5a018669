import numpy as np
import pytest

from agency_assets.core.contracts.validation import BacktestReport, GoNoGo, Period
from agency_assets.core.gateway import Failure
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.universe import Exclusion
from agency_assets.core.policy.validation import ValidationPolicy
from agency_assets.decision.strategy import configuration_id, strategy_hash, sweep_id
from agency_assets.reporting.pages.validation import what_was_judged
from agency_assets.validation import baseline, variants, verdict
from agency_assets.validation.statistics import overfitting
from agency_assets.validation.stress import benchmark_of
from agency_assets.validation.study import missing_share
from agency_assets.validation.verdict import Opinion, reviewed
from tests.support.homes import day, review
from tests.support.judged_markets import gates_at_each_review, verdicts
from tests.support.panels import following, market

LIMITS, POLICY, SINCE = ValidationPolicy(), Policy(), day("2024-01-02")
CLEAN = verdict.OperatingRecord(0, 0, 0, 0)
STRONG = np.random.default_rng(0).normal(0.002, 0.003, 130)
HEAD = {"session": day("2024-07-10"), "subject": "test", "policy_hash": "", "strategy_hash": "", "ethics_faults": 0}
HEAD |= {"books_gap_usd": 0}


def regimes(**returns):
    same = {"sessions": 100, "traded_return": 0, "matched_momentum_return": 0, "benchmark_return": 0}
    same |= {"traded_yearly_return": 0.1}
    returns = {"bull": 0.1, "chop": 0.02, "bear": -0.01} | returns
    return [Period(name=name, yearly_edge=one, **same) for name, one in returns.items() if one is not None]


def passing_report(**changes):
    figures = {"sessions": 1500, "out_of_sample_sessions": 882, "unseen_sessions": 882, "missing_bars_pct": 0}
    figures |= {"edge_vs_d": 0.05, "pbo": 0.1, "whites_rc_pvalue": 0.01, "dsr": 0.99, "regime_breakdown": regimes()}
    return BacktestReport(**HEAD | figures | {"probability_of_loss": 0.05} | changes)


def judged(report=None, edges=STRONG, trades=40, record=CLEAN, tried=1, limits=LIMITS):
    report, paper = report or passing_report(), verdict.PaperEvidence(SINCE, edges, trades, tried)
    gates = verdict.all_gates(report, paper, record, limits)
    return *verdict.decide(gates, report)[:2], [gate.name for gate in gates if gate.outcome != "pass"]


def test_with_every_gate_met_it_is_a_go():
    assert judged() == ("GO", "edge_shown", [])


@pytest.mark.parametrize(
    ("fault", "finding", "gate"),
    [
        ({"edge_vs_d": 0.0}, "evidence_against", "edge_at_conservative_slippage"),
        ({"pbo": 0.2}, "evidence_against", "pbo_below_threshold"),
        ({"whites_rc_pvalue": 0.05}, "evidence_against", "whites_rc_significant"),
        ({"dsr": 0.9}, "evidence_against", "deflated_sharpe"),
        ({"regime_breakdown": regimes(bull=-0.01)}, "evidence_against", "positive_in_bull"),
        ({"regime_breakdown": regimes(chop=0)}, "evidence_against", "positive_in_chop"),
        ({"regime_breakdown": regimes(bear=-0.06)}, "evidence_against", "neutral_in_bear"),
        ({"regime_breakdown": regimes(bear=None)}, "too_early", "neutral_in_bear"),
        ({"pbo": None}, "too_early", "pbo_below_threshold"),
        ({"pbo": 0.6, "sessions": 650, "out_of_sample_sessions": 126, "dsr": 0}, "too_early", "pbo_below_threshold"),
        ({"unseen_sessions": 125}, "too_early", "no_oos_contamination"),
        ({"ethics_faults": 1}, "unsound", "ethics_universe_clean"),
        ({"look_ahead_faults": ["planted"]}, "unsound", "no_look_ahead"),
        ({"books_gap_usd": 0.01}, "unsound", "books_agree"),
        ({"missing_bars_pct": 0.03}, "unsound", "missing_bars"),
    ],
)
def test_each_gate_of_the_report_can_fail(fault, finding, gate):
    assert judged(passing_report(**fault)) == ("NO_GO", finding, [gate])


def test_a_low_pbo_is_no_support_where_the_best_loses_too():
    losers = np.random.default_rng(0).normal(np.linspace(-0.002, -0.01, 8), 0.005, (1200, 8))
    found = overfitting(losers)
    assert found.pbo < 0.2 < 0.9 < found.probability_of_loss
    report = passing_report(pbo=found.pbo, probability_of_loss=found.probability_of_loss)
    assert judged(report) == ("NO_GO", "evidence_against", ["pbo_below_threshold", "out_of_sample_loss"])
    assert overfitting(losers + 0.004).probability_of_loss < 0.05


@pytest.mark.parametrize("fault", verdict.OperatingRecord._fields)
def test_a_blemish_on_the_operating_record_is_a_no_go(fault):
    assert judged(record=CLEAN._replace(**{fault: 1}))[:2] == ("NO_GO", "unsound")


def test_ninety_days_and_thirty_trades_earn_only_a_conditional_go():
    noise = np.random.default_rng(1).normal(0, 0.003, 63)
    assert judged(edges=noise) == ("CONDITIONAL_GO", "edge_unproven", ["paper_edge_significant"])
    assert judged(trades=29) == ("NO_GO", "too_early", ["min_paper_trades"])
    assert judged(edges=STRONG[:60]) == ("NO_GO", "too_early", ["min_paper_days", "paper_edge_significant"])


def test_a_significant_loss_on_paper_is_evidence_against_whatever_history_says():
    blocking = ["paper_edge_significant", "no_significant_paper_loss"]
    assert judged(edges=-STRONG) == ("NO_GO", "evidence_against", blocking)
    assert judged(edges=-STRONG, limits=ValidationPolicy(alpha=1e-30))[1] == "evidence_against"


def test_other_folds_loosen_no_gate():
    late = passing_report(out_of_sample_sessions=378, dsr=0.5)
    assert judged(late, limits=ValidationPolicy(train_sessions=1000))[2] == ["deflated_sharpe"]
    seen = passing_report(unseen_sessions=20)
    assert judged(seen, limits=ValidationPolicy(test_sessions=20))[2] == ["no_oos_contamination"]


def test_a_long_gap_in_the_bars_counts_in_full_and_a_delisting_does_not():
    panel = market(0, sessions=100)
    panel.is_eligible[:] = True
    panel.close[10:60, 0], panel.is_eligible[11:61, 0] = np.nan, False
    panel.close[50:, 1], panel.is_eligible[50:, 1] = np.nan, False
    assert missing_share(panel) == pytest.approx(50 / (panel.close.size - 51))


def test_luck_between_review_dates_does_not_count():
    edges = np.concatenate([np.random.default_rng(1).normal(0, 0.003, 126), np.full(100, 0.01)])
    assert judged(edges=edges)[0] == "CONDITIONAL_GO"
    assert verdict.next_review(verdict.PaperEvidence(SINCE, edges, 0, 1), SINCE, LIMITS) == day("2024-12-31")
    assert verdict.next_review(verdict.PaperEvidence(SINCE, edges[:5], 0, 1), SINCE, LIMITS) == day("2024-04-02")


def paper_edges(panel):
    own = variants.configuration_of(POLICY, "C")
    # Without costs, which would make a market without an edge a market with a negative one.
    return following(panel, own).edge(baseline.momentum(panel), 0)


def test_without_an_edge_a_go_comes_at_most_one_time_in_twenty():
    def ever_goes(edges):
        return any(judged(edges=edges[:count])[0] == "GO" for count in verdict.REVIEW_SESSIONS)

    assert sum(ever_goes(paper_edges(market(seed))) for seed in range(200)) <= 10


def test_the_whole_study_gives_a_go_only_once_an_edge_is_planted():
    assert (verdicts(1, edge=0.004)[-1], set(verdicts(1))) == ("GO", {"NO_GO"})


def test_the_sessions_after_the_last_whole_fold_are_named_with_their_edge():
    report, _ = gates_at_each_review(1, edge=0.004)
    assert (report.sessions, report.out_of_sample_sessions, report.left_out_sessions) == (1400, 756, 120)
    assert "the last 120 sessions. C's edge in them was +" in " ".join(what_was_judged(report))


def test_a_regime_is_that_of_the_close_before():
    def labels(closes):
        prices = {"high": closes * 1.01, "low": closes * 0.99, "close": closes, "dividends": closes * 0}
        found = benchmark_of("X", {name: one[:, None] for name, one in (prices | {"open": closes}).items()}, 300)
        assert found.returns[0] == 0  # It is bought at the first open, so that night's gap does not count.
        return found.regimes

    rising = np.exp(np.linspace(0, 1, 300))
    crashing = np.concatenate([rising[:250], rising[250] * np.exp(np.linspace(-0.5, -1.5, 50))])
    assert (labels(rising)[199], labels(rising)[200], labels(crashing)[-1]) == ("unknown", "bull", "bear")
    assert list(labels(crashing)[:251]) == list(labels(rising)[:251])


@pytest.mark.parametrize(
    ("before", "opinions", "after"),
    [
        ("GO", ["GO", "GO", "GO"], "GO"),
        ("GO", ["GO", "NO_GO", "GO"], "CONDITIONAL_GO"),
        ("GO", ["GO", None, "GO"], "CONDITIONAL_GO"),
        ("CONDITIONAL_GO", ["GO", "GO", "GO"], "CONDITIONAL_GO"),
        ("NO_GO", ["GO", "GO", "GO"], "NO_GO"),
    ],
)
def test_a_model_review_only_tightens(before, opinions, after):
    class Gateway:
        def ask(self, _):
            return [Opinion(verdict=one, concern="none") if one else Failure("timed out") for one in opinions]

    seats = dict.fromkeys(("bull", "bear", "risk"), "a")
    models = ModelPolicy(models={"a": {"name": "a-2024-01-01", "family": "a"}}, seats=seats)
    found = reviewed(GoNoGo.model_construct(verdict=before, summary=""), passing_report(), Gateway(), models, SINCE)
    assert (found.verdict, len(found.model_review)) == (after, 3)


@pytest.mark.parametrize(
    ("section", "change", "restarts"),
    [
        ("exits", {"max_hold_trading_days": 9}, True),
        ("council", {"shortlist_size": 3}, True),
        ("risk", {"max_position_pct": 0.05}, True),
        ("exits", {"ask_before_exits": True}, False),
        ("risk", {"approval_valid_minutes": 5}, False),
        ("models", {"daily_budget_usd": 1}, False),
        ("universe", {"excluded_tickers": {}}, False),
        ("candidates", {"exclusions": {}, "reviews": {}}, False),
    ],
)
def test_only_a_change_of_strategy_restarts_the_clock(section, change, restarts):
    assert (strategy_hash(changed(section, **change)) != strategy_hash(POLICY)) == restarts


def changed(section, **change):
    return POLICY.model_copy(update={section: getattr(POLICY, section).model_copy(update=change)})


def test_whatever_can_change_the_result_is_another_trial():
    variants = [
        POLICY,
        changed("candidates", exclusions={"LOSER": Exclusion(reason="hindsight")}),
        changed("candidates", reviews={"AAA": review()}),
        changed("candidates", reviews={"AAA": review(theme_is_core="no")}),
        changed("universe", excluded_tickers={"weapons": ["LOSER"]}),
        changed("simulation", auto_resume_sessions=1),
        changed("validation", train_sessions=1000),
        changed("validation", sweep_stop_atr=[2.0]),
    ]
    assert len({configuration_id(one) for one in variants}) == len(variants)
    renewed = changed("candidates", reviews={"AAA": review(reviewed_on=day("2024-04-02"))})
    assert configuration_id(renewed) == configuration_id(variants[2])


def test_a_sweep_under_other_sizes_is_new_but_not_one_under_another_of_its_own_points():
    assert sweep_id(changed("risk", max_position_pct=0.05), "C") != sweep_id(POLICY, "C")
    assert sweep_id(changed("exits", max_hold_trading_days=9), "C") == sweep_id(POLICY, "C")
