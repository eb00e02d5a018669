"""The CIO: three ballots in, one decision out. Every gate can only turn a buy into less."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

from agency_assets.core import ids, tables
from agency_assets.core.arrays import RowFinder
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.council import SEATS, Action
from agency_assets.core.gates import Gate, at_least, at_most, require
from agency_assets.core.policy.analysis import CouncilPolicy
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.records import Calibration
from agency_assets.decision.calibration import calibrated
from agency_assets.llm.council import Council, Library
from agency_assets.llm.debate import shortlist
from agency_assets.universe.ethics import EthicsScreen

Row = dict[str, Any]

_JUDGE_CHARACTERS = 250
_ON_FAILURE: dict[str, tuple[Action, str]] = {
    "kill_switch": ("hold", "The kill switch is set"),
    "ethics": ("skip", "The ethics gate refuses the ticker"),
    "tradable_snapshot": ("hold", "The snapshot is not tradable"),
    "ethics_flag": ("hold", "A seat asks for a new ethics review"),
    "quorum": ("hold", "Too few seats voted"),
    "source_coverage": ("hold", "Too few arguments cite the snapshot"),
    "unsupported_claims": ("hold", "An argument cites something that the snapshot does not say"),
    "three_way_split": ("ESCALATE_HITL", "Each seat voted differently"),
    "supermajority": ("hold", "No signal has a supermajority"),
    "confidence": ("hold", "The majority is not confident enough"),
    "divergence": ("ESCALATE_HITL", "A majority would buy, but the debate was divided"),
    "judge": ("hold", "The judge does not let it pass"),
    "extreme_risk": ("ESCALATE_HITL", "A majority would buy, but a seat sees extreme risk"),
}


class Tally(NamedTuple):
    signals: list[str]
    majority: Action | None
    majority_count: int
    raw_confidence: float | None
    confidence: float | None


@dataclass
class Cio:
    snapshots: RowFinder
    snapshot_hashes: Mapping[date, str]
    ethics: EthicsScreen
    conditions: Conditions
    council: Council
    library: Library
    sentiments: pa.Table
    curves: list[Calibration]
    """Those of this set of models, oldest first."""

    def decide(self, screened: pa.Table, debates: pa.Table) -> pa.Table:
        ballots_on: dict[tuple[date, str], list[Row]] = defaultdict(list)
        for ballot in debates.drop_columns(["arguments"]).to_pylist():
            ballots_on[ballot["session"], ballot["ticker"]].append(ballot)
        listed = shortlist(screened).select(["session", "ticker", "council", "shortlist_rank"])
        statuses = self.snapshots.take(listed, ["tradability_status"])["tradability_status"].to_pylist()
        cases = [
            (candidate, ballots_on[candidate["session"], candidate["ticker"]], status)
            for candidate, status in zip(listed.to_pylist(), statuses, strict=True)
        ]
        decisions = [self._decision(*case) for case in cases]

        # An escalation can still become a buy, so the judge sees that too.
        open_ = [
            place
            for place, decision in enumerate(decisions)
            if decision["majority_signal"] == "buy" and decision["hitl_required"]
        ]
        judged = listed.take(pa.array(open_, pa.int64()))
        contexts = self.library.on(
            lambda: self.snapshots.take(judged, self.snapshots.rows.column_names), self.sentiments
        )
        for place, (flag, words) in zip(
            open_, self.council.judge(contexts, lambda: _transcripts(judged, debates)) or [], strict=False
        ):
            decisions[place] = self._decision(*cases[place], judge_flag=flag)
            if words and decisions[place]["reason"] == "judge":
                decisions[place]["human_readable_reason"] += f" It says: {words[:_JUDGE_CHARACTERS]}"
        return tables.DECISION.from_dicts(decisions)

    def _decision(self, candidate: Row, ballots: list[Row], status: str, judge_flag: str = "not_run") -> Row:
        session, ticker, policy = candidate["session"], candidate["ticker"], self.conditions.policy
        safety = [
            require("kill_switch", not self.conditions.is_halted),
            require("ethics", self.ethics.objection(ticker, session) is None),
            require("tradable_snapshot", status == "OK"),
            *([] if judge_flag == "not_run" else [require("judge", judge_flag == "pass")]),
        ]
        curve = next((curve for curve in reversed(self.curves) if curve.session <= session), None)
        verdict = reconcile(ballots, safety, policy.council, curve) | {"judge_quality_flag": judge_flag}
        is_contaminated = policy.models.council == "llm" and policy.models.may_remember(session)
        return (
            candidate
            | verdict
            | _provenance(session, ticker, verdict, self.snapshot_hashes[session])
            | {"is_contaminated": is_contaminated}
        )


def _transcripts(judged: pa.Table, debates: pa.Table) -> list[str]:
    lines = defaultdict(list)
    for ballot in debates.to_pylist():
        claims = " ".join(
            f"{one['claim']} ({one['quote'] or '{source} {data_point}'.format_map(one)})" for one in ballot["arguments"]
        )
        lines[ballot["session"], ballot["ticker"]].append(
            f"{ballot['seat']}, {ballot['final_signal']}: {' '.join(claims.split())}"
        )
    return ["\n".join(lines[case["session"], case["ticker"]]) for case in judged.to_pylist()]


def reconcile(seats: list[Row], safety: list[Gate], policy: CouncilPolicy, curve: Calibration | None = None) -> Row:
    seats = sorted(seats, key=lambda ballot: SEATS.index(ballot["seat"]))
    ballots = [ballot for ballot in seats if ballot["failure"] is None]
    tally = _tally(ballots, policy, curve)
    gates = safety + _quality_gates(seats, ballots, tally, policy)
    failed = next((gate for gate in gates if gate.outcome != "pass"), None)
    if failed:
        action, explanation = _ON_FAILURE[failed.name]
        explanation += "." if failed.value is None else f" ({failed.explain()})."
    else:
        action = tally.majority or "hold"
        explanation = f"{tally.majority_count} of {len(SEATS)} ballots say {action}."
    explanation += "".join(f" No ballot from {seat['seat']} ({seat['failure']})." for seat in seats if seat["failure"])
    confidences, versions = (
        {one["seat"]: one["confidence_raw"] for one in ballots},
        sorted({seat["model_version"] for seat in seats}),
    )
    return {
        "action": action,
        "reason": failed.name if failed else "supermajority" if action == "buy" else f"majority_{action}",
        "human_readable_reason": explanation,
        "individual_signals": tally.signals,
        "individual_confidences": [confidences.get(seat, 0.0) for seat in SEATS],
        "calibration_mode": "platt" if curve else "shrinkage",
        "majority_signal": tally.majority,
        "majority_count": tally.majority_count,
        "agreement_ratio": tally.majority_count / len(SEATS),
        "raw_agreeing_avg": tally.raw_confidence,
        "calibrated_confidence": tally.confidence,
        "gates": gates,
        "hitl_required": action in ("buy", "ESCALATE_HITL"),
        "model_versions": versions,
        "model_set": " + ".join(versions),
    }


def _tally(ballots: list[Row], policy: CouncilPolicy, curve: Calibration | None) -> Tally:
    by_seat = {ballot["seat"]: ballot["final_signal"] for ballot in ballots}
    signals = [by_seat.get(seat, "absent") for seat in SEATS]
    [(commonest, count)] = Counter(by_seat.values()).most_common(1) or [(None, 0)]
    if count < policy.supermajority:
        return Tally(signals, None, count, None, None)
    agreeing = [ballot["confidence_raw"] for ballot in ballots if ballot["final_signal"] == commonest]
    raw = sum(agreeing) / len(agreeing)
    adjusted = calibrated(curve, raw, commonest == "buy") if curve else raw * policy.confidence_shrinkage
    return Tally(signals, commonest, count, raw, min(max(adjusted, policy.confidence_floor), policy.confidence_cap))


def _quality_gates(seats: list[Row], ballots: list[Row], tally: Tally, policy: CouncilPolicy) -> list[Gate]:
    """A flag counts even from a seat that fell silent afterwards."""

    def of_all(field: str) -> list[Any]:
        return [ballot[field] for ballot in ballots]

    gates = [
        require("ethics_flag", not any(seat["ethics_flag"] for seat in seats)),
        at_least("quorum", len(set(of_all("seat"))), policy.supermajority),
        at_least("source_coverage", min(of_all("source_coverage_rate"), default=0), policy.min_source_coverage),
        at_most(
            "unsupported_claims", sum(seat["unsupported_claim_count"] for seat in seats), policy.max_unsupported_claims
        ),
        require("three_way_split", len(set(of_all("final_signal"))) < len(SEATS)),
        at_least("supermajority", tally.majority_count, policy.supermajority),
    ]
    if tally.majority != "buy":
        return gates
    return [
        *gates,
        at_least("confidence", tally.confidence or 0, policy.min_confidence),
        at_most("divergence", max(of_all("debate_divergence_score")), policy.max_divergence),
        require("extreme_risk", not any(seat["extreme_risk"] for seat in seats)),
    ]


def _provenance(session: date, ticker: str, verdict: Row, snapshot_hash: str) -> Row:
    decided = [str(session), ticker, verdict["action"], verdict["reason"], *verdict["individual_signals"]]
    return {
        "trace_id": ids.trace_id(session, ticker),
        "created_at_utc": as_of(session),
        "valid_until_utc": nyse().close_of(session),
        "data_snapshot_hash": snapshot_hash,
        "decision_hash": ids.digest("/".join([*decided, snapshot_hash])),
    }
