"""The CIO: three ballots in, one decision out. Every gate can only turn a buy into less."""

from collections import Counter, defaultdict
from collections.abc import Mapping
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
from agency_assets.llm.debate import shortlist
from agency_assets.universe.ethics import EthicsScreen

Row = dict[str, Any]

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
    "extreme_risk": ("ESCALATE_HITL", "A majority would buy, but a seat sees extreme risk"),
}


class Tally(NamedTuple):
    signals: list[str]
    majority: Action | None
    majority_count: int
    raw_confidence: float | None
    confidence: float | None


def decide(
    screened: pa.Table,
    debates: pa.Table,
    snapshots: RowFinder,
    snapshot_hashes: Mapping[date, str],
    ethics: EthicsScreen,
    conditions: Conditions,
) -> pa.Table:
    ballots_on: dict[tuple[date, str], list[Row]] = defaultdict(list)
    for ballot in debates.drop_columns(["arguments"]).to_pylist():
        ballots_on[ballot["session"], ballot["ticker"]].append(ballot)
    listed = shortlist(screened).select(["session", "ticker", "council", "shortlist_rank"])
    statuses = snapshots.take(listed, ["tradability_status"])["tradability_status"].to_pylist()

    decisions = []
    for candidate, status in zip(listed.to_pylist(), statuses, strict=True):
        session, ticker = candidate["session"], candidate["ticker"]
        safety = [
            require("kill_switch", not conditions.is_halted),
            require("ethics", ethics.objection(ticker, session) is None),
            require("tradable_snapshot", status == "OK"),
        ]
        verdict = reconcile(ballots_on[session, ticker], safety, conditions.policy.council)
        decisions.append(candidate | verdict | _provenance(session, ticker, verdict, snapshot_hashes[session]))
    return pa.Table.from_pylist(decisions, tables.DECISION.schema)


def reconcile(ballots: list[Row], safety: list[Gate], policy: CouncilPolicy) -> Row:
    ballots = sorted(ballots, key=lambda ballot: SEATS.index(ballot["seat"]))
    tally = _tally(ballots, policy)
    gates = safety + _quality_gates(ballots, tally, policy)
    failed = next((gate for gate in gates if gate.outcome != "pass"), None)
    if failed:
        action, explanation = _ON_FAILURE[failed.name]
        explanation += "." if failed.value is None else f" ({failed.explain()})."
    else:
        action = tally.majority or "hold"
        explanation = f"{tally.majority_count} of {len(SEATS)} ballots say {action}."
    return {
        "action": action,
        "reason": failed.name if failed else "supermajority" if action == "buy" else f"majority_{action}",
        "human_readable_reason": explanation,
        "individual_signals": tally.signals,
        "majority_signal": tally.majority,
        "majority_count": tally.majority_count,
        "agreement_ratio": tally.majority_count / len(SEATS),
        "raw_agreeing_avg": tally.raw_confidence,
        "calibrated_confidence": tally.confidence,
        "gates": gates,
        "hitl_required": action in ("buy", "ESCALATE_HITL"),
        "model_versions": sorted({ballot["model_version"] for ballot in ballots}),
    }


def _tally(ballots: list[Row], policy: CouncilPolicy) -> Tally:
    by_seat = {ballot["seat"]: ballot["final_signal"] for ballot in ballots}
    signals = [by_seat.get(seat, "absent") for seat in SEATS]
    [(commonest, count)] = Counter(by_seat.values()).most_common(1) or [(None, 0)]
    if count < policy.supermajority:
        return Tally(signals, None, count, None, None)
    agreeing = [ballot["confidence_raw"] for ballot in ballots if ballot["final_signal"] == commonest]
    raw = sum(agreeing) / len(agreeing)
    calibrated = min(max(raw * policy.confidence_shrinkage, policy.confidence_floor), policy.confidence_cap)
    return Tally(signals, commonest, count, raw, calibrated)


def _quality_gates(ballots: list[Row], tally: Tally, policy: CouncilPolicy) -> list[Gate]:
    def of_all(field: str) -> list[Any]:
        return [ballot[field] for ballot in ballots]

    gates = [
        require("ethics_flag", not any(of_all("ethics_flag"))),
        at_least("quorum", len(set(of_all("seat"))), policy.supermajority),
        at_least("source_coverage", min(of_all("source_coverage_rate"), default=0), policy.min_source_coverage),
        at_most("unsupported_claims", sum(of_all("unsupported_claim_count")), policy.max_unsupported_claims),
        require("three_way_split", len(set(of_all("final_signal"))) < len(SEATS)),
        at_least("supermajority", tally.majority_count, policy.supermajority),
    ]
    if tally.majority != "buy":
        return gates
    return [
        *gates,
        at_least("confidence", tally.confidence or 0, policy.min_confidence),
        at_most("divergence", max(of_all("debate_divergence_score")), policy.max_divergence),
        require("extreme_risk", not any(of_all("extreme_risk"))),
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
