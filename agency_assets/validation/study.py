"""The figures of a backtest report. Every statistic is of an edge: net returns less exposure-matched momentum."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, days
from agency_assets.core.contracts.validation import (
    SAMPLES,
    Bin,
    Day,
    FigureSample,
    Fold,
    Performance,
    Sample,
    SlippageLevel,
)
from agency_assets.core.performance import SESSIONS_PER_YEAR, Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import CONSERVATIVE_SLIPPAGE, SLIPPAGE_LEVELS
from agency_assets.decision import calibration
from agency_assets.market.panel import Panel
from agency_assets.replay.account_history import AccountHistory
from agency_assets.validation import baseline, statistics, stress, variants, walk_forward
from agency_assets.validation.measures import cost_rates, performance
from agency_assets.validation.stress import Benchmark, yearly
from agency_assets.validation.variants import Configuration

Figures = dict[str, Any]
_RIVALS = {"A": "The screen alone", "B": "The debate alone"}
_TUNED = "C with each fold's exits, in test windows, at 0.2 % slippage"
_HISTOGRAM_BINS = 20


def missing_share(panel: Panel) -> float:
    """A gap makes its ticker untradable, so it counts in full, until the bars resume. A delisting is no gap."""
    has_bar = ~np.isnan(panel.close)
    was_eligible = np.logical_or.accumulate(panel.is_eligible)
    resumes = np.logical_or.accumulate(has_bar[::-1])[::-1]
    return float((~has_bar)[panel.is_eligible | (~has_bar & was_eligible & resumes)].mean())


class Study:
    def __init__(
        self,
        panel: Panel,
        traded: AccountHistory,
        sweep: Mapping[Configuration, Run],
        benchmark: Benchmark,
        policy: Policy,
        is_forward: bool,
    ) -> None:
        """The sweep has a run for each configuration of `variants.grid`. Each is only ever charged its own costs."""
        self.panel, self.traded, self.sweep, self.benchmark, self.policy = panel, traded, sweep, benchmark, policy
        self.commission, self.cost, self.strict_cost = cost_rates(policy)
        self.momentum = baseline.momentum(panel)
        self.splits = walk_forward.splits(len(panel.sessions), walk_forward.windows(policy))
        # Paper sessions were decided before their prices existed, so all of them are out of sample.
        self.is_test = np.full(len(panel.sessions), is_forward)
        for split in self.splits:
            self.is_test[split.test] = True
        self._variants = [configuration for configuration in sweep if configuration.is_of_the_grid]
        self.strict = self._own("C", CONSERVATIVE_SLIPPAGE)
        self._edge = self._strict_edge(self.strict)

    def _strict_edge(self, run: Run) -> Array:
        return run.edge(self.momentum, self.strict_cost)

    def figures(self, other_trials: Sequence[Run], trial_count: int) -> Figures:
        panel, run = self.panel, self.traded.run
        regimes = {name: self.is_test & (self.benchmark.regimes == name) for name in stress.REGIMES}
        folds, tuned = self._walk_forward()
        crises = stress.crisis_windows(panel.sessions)
        return {
            "first_session": panel.sessions[0],
            "sessions": len(panel.sessions),
            "out_of_sample_sessions": int(self.is_test.sum()),
            "tickers": len(panel.tickers),
            "trades": len(self.traded.trades),
            "missing_bars_pct": missing_share(panel),
            "systems": [one.model_copy(update={"sample": self._sample_of(one)}) for one in self._systems(tuned)],
            **self._what_was_judged(),
            "days": self._days(),
            "folds": folds,
            "regime_breakdown": stress.periods(regimes, self.strict, self.momentum, self.strict_cost, self.benchmark),
            "crisis_windows": stress.periods(crises, run, self.momentum, self.cost, self.benchmark),
            "exit_quality": stress.exit_quality(self.traded.sales, self.traded.trades, panel),
            **(self._statistics(other_trials, trial_count) if self.is_test.any() else {}),
        }

    def _sample_of(self, system: Performance) -> Sample:
        if self.is_test.all():
            return "paper"
        return "out_of_sample" if system.name == "C_walk_forward" else "in_and_out_of_sample"

    def _what_was_judged(self) -> Figures:
        is_paper, tested = self.is_test.all(), np.flatnonzero(self.is_test)
        samples = [FigureSample(figure=name, sample="paper" if is_paper else one) for name, one in SAMPLES.items()]
        if not len(tested):
            return {"samples": samples}
        left_out = self._edge[tested[-1] + 1 :]
        return {
            "samples": samples,
            "out_of_sample_from": self.panel.sessions[tested[0]],
            "out_of_sample_to": self.panel.sessions[tested[-1]],
            "left_out_sessions": len(left_out),
            "left_out_yearly_edge": yearly(left_out) if len(left_out) else None,
        }

    def _walk_forward(self) -> tuple[list[Fold], Run]:
        """Each fold's test window trades the exits that did best in its training window."""
        sessions, runs = self.panel.sessions, [self.sweep[variant] for variant in self._variants]
        edges = np.column_stack([self._strict_edge(run) for run in runs])
        folds, tuned = [], np.zeros((len(Run._fields), len(sessions)))
        for split, chosen in zip(self.splits, walk_forward.choose(edges, self.splits), strict=True):
            tuned[:, split.test] = np.array(runs[chosen])[:, split.test]
            train, test = sessions[split.train], sessions[split.test]
            folds.append(
                Fold(
                    train_from=train[0],
                    train_to=train[-1],
                    test_from=test[0],
                    test_to=test[-1],
                    chosen=self._variants[chosen].label,
                    in_sample_yearly_edge=yearly(edges[split.train, chosen]),
                    out_of_sample_yearly_edge=yearly(edges[split.test, chosen]),
                    traded_yearly_edge=yearly(self._edge[split.test]),
                )
            )
        return folds, Run(*tuned)

    def _own(self, system: str, slippage: float | None = None) -> Run:
        return self.sweep[variants.configuration_of(self.policy, system, slippage)]

    def _systems(self, tuned: Run) -> list[Performance]:
        momentum, run, cost, count = self.momentum, self.traded.run, self.cost, len(self.panel.sessions)
        found = [
            performance("C", "The traded chain, with its real sizing and exits", run, cost, momentum),
            *(performance(name, text, self._own(name), cost, momentum) for name, text in _RIVALS.items()),
            performance("D", "Momentum: the best quarter, fully invested", momentum.run, cost),
            performance("D_matched", "Momentum at C's exposure", run.matched(momentum), cost),
        ]
        if self.splits:
            tested = slice(self.splits[0].test.start, self.splits[-1].test.stop)
            own, rival = tuned.during(tested), momentum.during(tested)
            found.append(performance("C_walk_forward", _TUNED, own, self.strict_cost, rival))
        if not np.isnan(self.benchmark.returns).all():
            held = Run(self.benchmark.returns, np.zeros(count), np.ones(count), np.zeros(count))
            found.append(performance(self.benchmark.ticker, "Bought and held", held, 0))
        return found

    def _days(self) -> list[Day]:
        run, momentum = self.traded.run, self.momentum
        returns = (one.net(self.cost) for one in (run, momentum.run, run.matched(momentum)))
        columns = self.panel.sessions, *returns, self.benchmark.returns
        return [
            Day(
                session=session,
                traded=own,
                momentum=rival,
                matched_momentum=matched,
                benchmark=held if held == held else None,
            )
            for session, own, rival, matched, held in zip(*columns, strict=True)
        ]

    def _slippage_curve(self) -> list[SlippageLevel]:
        levels = []
        for slippage in SLIPPAGE_LEVELS:
            run, cost = self._own("C", slippage), self.commission + slippage
            own, edge = (yearly(one[self.is_test]) for one in (run.net(cost), run.edge(self.momentum, cost)))
            levels.append(
                SlippageLevel(
                    slippage=slippage, yearly_return=own, matched_momentum_yearly_return=own - edge, yearly_edge=edge
                )
            )
        return levels

    def _statistics(self, other_trials: Sequence[Run], trial_count: int) -> Figures:
        swept = np.column_stack([self._strict_edge(self.sweep[variant]) for variant in self._variants])
        # A and B ran at lower costs, so they could pass the Reality Check where C should fail it.
        tested = np.column_stack([swept, *map(self._strict_edge, other_trials)])[self.is_test]
        found: Figures = {
            "lockbox_hash": sha256(np.nan_to_num(self.panel.close[self.is_test]).tobytes()).hexdigest(),
            "edge_vs_d": yearly(self._edge[self.is_test]),
            "whites_rc_pvalue": statistics.reality_check(tested),
            "slippage_sensitivity": self._slippage_curve(),
        }
        if overfit := statistics.overfitting(swept):
            counts, bounds = np.histogram(overfit.logits, _HISTOGRAM_BINS)
            bins = [Bin(low=low, high=high, count=n) for (low, high), n in zip(pairwise(bounds), counts, strict=True)]
            found |= {"pbo": overfit.pbo, "probability_of_loss": overfit.probability_of_loss, "pbo_logits": bins}
        if moments := statistics.moments(self._edge[self.is_test]):
            sharpe, skew, kurtosis = moments
            variance = statistics.trial_variance(tested.T, len(tested))
            needed = statistics.min_track_record(sharpe, skew, kurtosis)
            found |= {
                "psr": statistics.probabilistic_sharpe(sharpe, len(tested), skew, kurtosis),
                "dsr": statistics.deflated_sharpe(sharpe, len(tested), skew, kurtosis, variance, trial_count),
                "min_track_record_years": needed and needed / SESSIONS_PER_YEAR,
            }
        return found


def calibration_figures(decisions: pa.Table, panel: Panel) -> Figures:
    rows = decisions.select(["session", "ticker", "majority_signal", "calibrated_confidence"]).drop_null().to_pylist()
    cells = [(row["session"], row["ticker"]) for row in rows]
    moves = stress.later_moves(panel, cells, -1, calibration.HORIZON_SESSIONS - 1)
    if not (is_known := ~np.isnan(moves)).any():
        return {}
    confidence = np.array([row["calibrated_confidence"] for row in rows])[is_known]
    is_right = ((moves > 0) == np.array([row["majority_signal"] == "buy" for row in rows]))[is_known]
    score = calibration.score(confidence, is_right, days(session for session, _ in cells)[is_known])
    bands = ((low, high, (confidence >= low) & (confidence < high)) for low, high in pairwise(np.linspace(0, 1, 21)))
    return {
        name: getattr(score, name) for name in ("brier", "base_rate_brier", "ece", "brier_interval", "ece_interval")
    } | {
        "calibration": [
            Bin(
                low=low, high=high, count=within.sum(), mean=confidence[within].mean(), hit_rate=is_right[within].mean()
            )
            for low, high, within in bands
            if within.any()
        ]
    }
