"""Simulated markets, taken through the real study and gates. Their runs are daily results, not replays."""

from functools import cache

import numpy as np

from agency_assets.core.contracts.validation import BacktestReport
from agency_assets.core.policy.bundle import Policy
from agency_assets.replay.account_history import AccountHistory
from agency_assets.validation import baseline, variants, verdict
from agency_assets.validation.measures import cost_rates
from agency_assets.validation.stress import Benchmark
from agency_assets.validation.study import Study
from tests.support.panels import following, market

POLICY, HISTORY_SESSIONS = Policy(), 1400
_CLEAN = verdict.OperatingRecord(0, 0, 0, 0)


def runs_on(panel, configurations):
    """Each is paid back what it spends beyond matched momentum. So its true edge after costs is what was planted, and
    without one it is exactly 0: with costs left in, no gate would have anything to do."""
    momentum, runs = baseline.momentum(panel), {}
    follow = cache(lambda system, held: following(panel, variants.Configuration(system, held, 0, 0)))
    for one in configurations:
        run, cost = follow(one.system, one.holding_sessions), cost_rates(one.applied_to(POLICY)).expected
        refund = cost * (run.turnover - run.matched(momentum).turnover)
        runs[one] = run._replace(gross_returns=run.gross_returns + refund)
    return runs


def gates_at_each_review(seed, edge):
    """The report, and its gates after each of the five paper reviews. Nothing but the returns can block a GO."""
    panel, forward = market(2 * seed, HISTORY_SESSIONS, edge=edge), market(2 * seed + 1, edge=edge)
    sweep, own = runs_on(panel, variants.grid(POLICY)), variants.configuration_of(POLICY, "C")
    regimes = np.resize(np.repeat(["bull", "bear", "chop"], 21), HISTORY_SESSIONS)
    benchmark = Benchmark("X", np.zeros(HISTORY_SESSIONS), regimes)
    study = Study(panel, AccountHistory(panel.sessions, sweep[own], [], 0), sweep, benchmark, POLICY, False)
    # As in a home, variants that decide alike are one trial.
    trials = len({(one.system, one.holding_sessions) for one in sweep})
    head = {"session": panel.sessions[-1], "subject": "", "policy_hash": "", "strategy_hash": "", "ethics_faults": 0}
    head |= {"books_gap_usd": 0}
    report = BacktestReport(**head, **study.figures([], trials), unseen_sessions=int(study.is_test.sum()))
    strict = variants.grid(POLICY)[0]
    edges = runs_on(forward, [strict])[strict].edge(baseline.momentum(forward), study.strict_cost)
    papers = (verdict.PaperEvidence(forward.sessions[0], edges[:count], count, 1) for count in verdict.REVIEW_SESSIONS)
    return report, [verdict.all_gates(report, paper, _CLEAN, POLICY.validation) for paper in papers]


def verdicts(seed, edge=0.0):
    report, reviews = gates_at_each_review(seed, edge)
    others = [gate.name for gate in reviews[-1] if gate.kind in ("integrity", "time") and gate.outcome != "pass"]
    assert not others, f"{others} would refuse a GO whatever the returns"
    return [verdict.decide(gates, report)[0] for gates in reviews]
