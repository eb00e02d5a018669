"""The gates, and the verdict that follows from them. Missing evidence fails, and nothing here switches anything on."""

import operator
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import Field

from agency_assets.compliance.wording import one_line
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import BacktestReport, Finding, GoNoGo, Sample, Verdict, VerdictGate
from agency_assets.core.gateway import Failure, Gateway, Question
from agency_assets.core.performance import SESSIONS_PER_YEAR
from agency_assets.core.policy.models import DEBATERS, ModelPolicy
from agency_assets.core.policy.validation import ValidationPolicy
from agency_assets.core.schema import Model
from agency_assets.validation import statistics, walk_forward

REVIEW_SESSIONS = (63, 126, 252, 504, 756)
"""Significance is tested only after this many paper sessions. Testing each week would find it by chance."""
_DEFAULTS = ValidationPolicy()
_PAPER_LOSS = "no_significant_paper_loss"
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_REVIEW_INSTRUCTIONS = (
    "You review the validation of a trading strategy. Use only the figures given. Say where they could mislead even "
    "though gates pass. Reply with JSON: verdict, and concern in at most two sentences."
)


class PaperEvidence(NamedTuple):
    since: date | None
    edges: Array
    """One for each session from then on, at conservative costs."""
    trades: int
    attempts: int
    """How many paper records the home has begun, this one included. The alpha is divided by it."""


class OperatingRecord(NamedTuple):
    secret_leaks: int
    ungated_orders: int
    budget_breaches: int
    audit_breaks: int


def _gate(name: str, kind: str, value: float | None, comparison: str, limit: float, meaning: str) -> VerdictGate:
    outcome = "not_evaluated" if value is None else "pass" if _COMPARISONS[comparison](value, limit) else "fail"
    fields: dict[str, Any] = {"name": name, "kind": kind, "outcome": outcome, "value": value, "meaning": meaning}
    return VerdictGate.model_validate(fields | {"comparison": comparison, "limit": limit})


def _integrity_gates(
    report: BacktestReport, record: OperatingRecord, policy: ValidationPolicy
) -> Iterator[VerdictGate]:
    look_ahead = len(report.look_ahead_faults) if report.sessions else None
    for name, value, limit, meaning in (
        ("ethics_universe_clean", report.ethics_faults, 0, "No excluded ticker was tradable in the test"),
        ("no_look_ahead", look_ahead, 0, "No feature changes when later data is withheld"),
        ("books_agree", report.books_gap_usd, 0, "A second set of books gives each NAV to the cent"),
        ("missing_bars", report.missing_bars_pct, policy.max_missing_bars_pct, "Few prices are missing"),
        ("no_secret_leak", record.secret_leaks, 0, "No secret was found in the home"),
        ("no_ungated_order", record.ungated_orders, 0, "Every order had an approval"),
        ("no_budget_breach", record.budget_breaches, 0, "Models never cost more than their budget"),
        ("audit_trail_whole", record.audit_breaks, 0, "The audit trail is unbroken"),
    ):
        yield _gate(name, "integrity", value, "<=", limit, meaning)


def _overfitting_gates(report: BacktestReport, policy: ValidationPolicy) -> Iterator[VerdictGate]:
    meaning = "The sweep's best in sample seldom trails momentum out of sample"
    loss = _gate("out_of_sample_loss", "evidence", report.probability_of_loss, "<", policy.max_pbo, meaning)
    pbo = _gate("pbo_below_threshold", "evidence", report.pbo, "<", policy.max_pbo, "The sweep's best is not just luck")
    if pbo.outcome == "pass" and loss.outcome != "pass":
        meaning = "PBO is no support here, since the sweep's best has shown no edge"
        pbo = pbo.model_copy(update={"outcome": "not_evaluated", "meaning": meaning})
    yield from (pbo, loss)


def _edge_gates(report: BacktestReport, policy: ValidationPolicy) -> Iterator[VerdictGate]:
    yield _gate(
        "edge_at_conservative_slippage", "evidence", report.edge_vs_d, ">", 0, "It beats momentum at 0.2 % slippage"
    )
    meaning = "Some trial beats momentum by more than trying so many would explain"
    yield _gate("whites_rc_significant", "evidence", report.whites_rc_pvalue, "<", policy.alpha, meaning)
    # Longer training would leave fewer test sessions, and must not be a way round this gate.
    by_default = len(walk_forward.splits(report.sessions, _DEFAULTS)) * _DEFAULTS.test_sessions
    if max(report.out_of_sample_sessions, by_default) >= policy.dsr_sessions:
        yield _gate(
            "deflated_sharpe",
            "evidence",
            report.dsr,
            ">",
            policy.min_dsr,
            "Its own edge is more than the best of so many trials would show by luck",
        )
    edges = {period.name: period.yearly_edge for period in report.regime_breakdown}
    for regime, market in (("bull", "a rising"), ("chop", "a trendless")):
        meaning = f"It beats momentum in {market} market"
        yield _gate(f"positive_in_{regime}", "evidence", edges.get(regime), ">", 0, meaning)
    meaning = "It trails momentum by little in a falling market"
    yield _gate("neutral_in_bear", "evidence", edges.get("bear"), ">=", -policy.max_bear_loss_pct, meaning)


def _time_gates(report: BacktestReport, paper: PaperEvidence, policy: ValidationPolicy) -> Iterator[VerdictGate]:
    days = (nyse().shift(paper.since, len(paper.edges) - 1) - paper.since).days + 1 if paper.since else 0
    yield _gate("min_paper_days", "time", days, ">=", policy.min_paper_days, "It has traded on paper for long enough")
    yield _gate(
        "min_paper_trades", "time", paper.trades, ">=", policy.min_paper_trades, "It has closed enough paper trades"
    )
    enough = min(max(policy.test_sessions, _DEFAULTS.test_sessions), report.sessions or _DEFAULTS.test_sessions)
    meaning = "Enough of the test data was unseen when this strategy was chosen"
    yield _gate("no_oos_contamination", "time", report.unseen_sessions, ">=", enough, meaning)


def _review_gates(paper: PaperEvidence, policy: ValidationPolicy) -> Iterator[VerdictGate]:
    reviewed = max((count for count in REVIEW_SESSIONS if count <= len(paper.edges)), default=None)
    pvalue = statistics.diebold_mariano(paper.edges[:reviewed]) if reviewed else None
    share = policy.alpha / len(REVIEW_SESSIONS) / max(paper.attempts, 1)
    meaning = "At the last review date, its paper edge was no chance"
    yield _gate("paper_edge_significant", "significance", pvalue, "<", share, meaning)
    if pvalue is not None:
        # The default alpha, since a smaller one would loosen this gate.
        meaning = "On paper, it has not trailed momentum by more than chance explains"
        yield _gate(_PAPER_LOSS, "evidence", 1 - pvalue, ">=", _DEFAULTS.alpha / len(REVIEW_SESSIONS), meaning)


def _judging(sample: Sample, gates: Iterator[VerdictGate]) -> Iterator[VerdictGate]:
    return (gate.model_copy(update={"sample": sample}) for gate in gates)


def all_gates(
    report: BacktestReport, paper: PaperEvidence, record: OperatingRecord, policy: ValidationPolicy
) -> list[VerdictGate]:
    return [
        *_judging(report.sample_of("edge_vs_d"), _edge_gates(report, policy)),
        *_judging(report.sample_of("pbo"), _overfitting_gates(report, policy)),
        *_time_gates(report, paper, policy),
        *_judging("paper", _review_gates(paper, policy)),
        *_integrity_gates(report, record, policy),
    ]


def next_review(paper: PaperEvidence, session: date, policy: ValidationPolicy) -> date | None:
    """Without a paper record, as if one began with the next session."""
    since = paper.since or nyse().shift(session, 1)
    dates = (nyse().shift(since, count - 1) for count in REVIEW_SESSIONS if count > len(paper.edges))
    return next(
        (max(day, nyse().on_or_after(since + timedelta(days=policy.min_paper_days - 1))) for day in dates), None
    )


def decide(gates: list[VerdictGate], report: BacktestReport) -> tuple[Verdict, Finding, str]:
    blocking = [gate for gate in gates if gate.outcome != "pass"]
    if broken := [gate.meaning for gate in gates if (gate.kind, gate.outcome) == ("integrity", "fail")]:
        return "NO_GO", "unsound", f"The test cannot be trusted, because this is not so: {'; '.join(broken).lower()}."
    if any(gate.name == _PAPER_LOSS for gate in blocking):
        summary = f"On paper, it trailed momentum by more than chance explains. {_result(report)}"
        return "NO_GO", "evidence_against", summary
    evidence = [gate.outcome for gate in gates if gate.kind == "evidence"]
    if (failed := evidence.count("fail")) and report.out_of_sample_sessions >= SESSIONS_PER_YEAR:
        return "NO_GO", "evidence_against", f"{_result(report)} {failed} of the {len(evidence)} tests of an edge fail."
    if any(gate.kind != "significance" for gate in blocking):
        lacking = sum(gate.kind != "significance" for gate in blocking)
        return (
            "NO_GO",
            "too_early",
            f"{_result(report)} It is too early: {lacking} of {len(gates)} gates still lack their evidence.",
        )
    if blocking:
        return (
            "CONDITIONAL_GO",
            "edge_unproven",
            f"Edge unproven: no gate speaks against it, but its paper result may be chance. {_result(report)}",
        )
    return (
        "GO",
        "edge_shown",
        f"Every gate is met, and the paper edge was significant at its review date. {_result(report)}",
    )


def _result(report: BacktestReport) -> str:
    if report.edge_vs_d is None:
        return report.caveats[0] if report.caveats else "Nothing has been tested out of sample."
    return (
        f"Over {report.out_of_sample_sessions:,} out-of-sample sessions at 0.2 % slippage, the strategy made "
        f"{abs(report.edge_vs_d) * 100:.1f} % a year {'more' if report.edge_vs_d > 0 else 'less'} than plain momentum "
        "at the same exposure."
    )


class Opinion(Model):
    verdict: Literal["GO", "CONDITIONAL_GO", "NO_GO"]
    concern: str = Field(max_length=1000)


def reviewed(verdict: GoNoGo, report: BacktestReport, gateway: Gateway, models: ModelPolicy, session: date) -> GoNoGo:
    """Models can turn a GO into less, but nothing into more. One that is missing or silent objects."""
    seated = [role for role in DEBATERS if role in models.seats]
    figures = report.model_dump_json(exclude={"days", "pbo_logits", "folds", "calibration"})
    prompt = f"{figures}\n{verdict.model_dump_json(include={'verdict', 'gate_checks'})}"
    questions = [
        Question(
            models.pin(role), role, "validation", session, "ALL", _REVIEW_INSTRUCTIONS, prompt, Opinion, is_deep=True
        )
        for role in seated
    ]
    opinions = gateway.ask(questions)
    said = [
        f"{models.pin(role).name}: "
        + one_line(f"no answer ({one})" if isinstance(one, Failure) else f"{one.verdict}. {one.concern}")
        for role, one in zip(seated, opinions, strict=True)
    ]
    changes: dict[str, object] = {"model_review": said or ["No model is seated to review it."]}
    agrees = bool(opinions) and all(isinstance(one, Opinion) and one.verdict == "GO" for one in opinions)
    if verdict.verdict == "GO" and not agrees:
        summary = f"The gates are met, but the model review does not agree. {verdict.summary}"
        changes |= {"verdict": "CONDITIONAL_GO", "summary": summary, "blocking_reasons": ["model_review"]}
    return verdict.model_copy(update=changes)
