"""How the shadow CIO has done, and what still keeps it in shadow. Nothing acts on this."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, values
from agency_assets.core.contracts.war_room import VOTERS
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.decision.shadow_cio.assets import breaches
from agency_assets.decision.shadow_cio.outcomes import actions_in, with_votes
from agency_assets.decision.shadow_cio.voters import ABSTAIN

HIGH_CONSENSUS = 0.8
MIN_CASES = 30


class Measure(NamedTuple):
    name: str
    value: float | None
    target: float
    cases: int
    by_chance: float | None
    """What the same decisions would score on proposals picked at random."""

    @property
    def status(self) -> str:
        is_met = self.value is not None and (self.value > self.target or self.value == 1)
        is_absolute_miss = self.target == 1 and self.cases > 0 and not is_met
        return "too few cases" if self.cases < MIN_CASES and not is_absolute_miss else "met" if is_met else "missed"


class Condition(NamedTuple):
    name: str
    is_met: bool
    detail: str


class Audit(NamedTuple):
    failed_checks: int
    rebuilt_sessions: int
    differing_sessions: Sequence[date]


class ShadowReport(NamedTuple):
    profile: CioProfile
    sessions: list[date]
    pairs: dict[tuple[str, str], int]
    """Rows by the real action and the shadow's decision."""
    agreement: float | None
    """On whether to buy, among the rows with an opinion."""
    agreement_on_merits: float | None
    """The same without rejections and stops: the real CIO never sees the account, and leaves limits to sizing."""
    turnout: dict[str, float | None]
    measures: list[Measure]
    hit_rate: float | None
    avg_confidence: float | None
    last_evaluated: date | None
    readiness: list[Condition]

    @property
    def is_ready_for_review(self) -> bool:
        return all(condition.is_met for condition in self.readiness)


def _mean(column: Array) -> float | None:
    return float(column.mean()) if len(column) else None


def summarise(opinions: pa.Table, outcomes: pa.Table, audit: Audit, profile: CioProfile) -> ShadowReport:
    """Of the profile's present version."""
    opinions = opinions.filter(pc.field("agent_version") == profile.agent_version)
    outcomes = outcomes.filter(pc.is_in(outcomes["trace_id"], opinions["trace_id"].combine_chunks()))
    stated = opinions.filter(pc.field("final_decision") != "NO_OPINION")
    has_voted, measures = actions_in(with_votes(opinions)) != ABSTAIN, _measures(opinions, outcomes)
    turnout = {str(voter): _mean(has_voted[:, seat]) for seat, voter in enumerate(VOTERS)}
    agrees = is_among(stated["real_action"], "buy") == is_among(stated["final_decision"], "BUY")
    pairs = Counter(zip(opinions["real_action"].to_pylist(), opinions["final_decision"].to_pylist(), strict=True))
    return ShadowReport(
        profile,
        sorted(pc.unique(opinions["session"]).to_pylist()),
        dict(sorted(pairs.items())),
        _mean(agrees),
        _mean(agrees[is_among(stated["final_decision"], "BUY", "HOLD", "SELL")]),
        turnout,
        measures,
        _mean(values(outcomes, "is_right")),
        _mean(values(stated, "final_confidence")),
        pc.max(outcomes["session"]).as_py(),
        _readiness(opinions, len(pc.unique(stated["session"])), turnout, measures, audit, profile),
    )


def _measures(opinions: pa.Table, outcomes: pa.Table) -> list[Measure]:
    is_buy, is_right = is_among(outcomes["final_decision"], "BUY"), values(outcomes, "is_right")
    win_rate = _mean(values(outcomes, "return_pct") > 0) or 0.0

    def hit_rate(name: str, counts: Array, target: float) -> Measure:
        by_chance = _mean(np.where(is_buy, win_rate, 1 - win_rate)[counts])
        return Measure(name, _mean(is_right[counts]), target, int(counts.sum()), by_chance)

    is_lawful = ~np.logical_or.reduce(list(breaches(opinions).values()))[is_among(opinions["final_decision"], "BUY")]
    return [
        hit_rate("Consensus accuracy", is_buy & (values(outcomes, "consensus_level") > HIGH_CONSENSUS), 0.70),
        hit_rate("Conflict resolution quality", values(outcomes, "is_casting_vote"), 0.55),
        Measure("Constitutional compliance", _mean(is_lawful), 1.0, len(is_lawful), None),
        hit_rate("Shadow trade win rate", values(outcomes, "is_shadow_trade"), 0.60),
    ]


def _readiness(
    opinions: pa.Table,
    sessions: int,
    turnout: dict[str, float | None],
    measures: list[Measure],
    audit: Audit,
    profile: CioProfile,
) -> list[Condition]:
    silent = ", ".join(voter for voter, share in turnout.items() if not share)
    failures, differing = opinions["failure"].drop_null(), audit.differing_sessions
    unmet = ", ".join(measure.name.lower() for measure in measures if measure.status != "met")
    return [
        Condition("Evidence fusion", not silent, f"never voted: {silent}" if silent else "all six have voted"),
        Condition("No contract errors", not audit.failed_checks, f"{audit.failed_checks:,} failed checks"),
        Condition(
            "No replay errors",
            audit.rebuilt_sessions > 0 and not differing,
            f"{len(differing):,} of {audit.rebuilt_sessions:,} rebuilt sessions differ"
            + (f", first {differing[0]}" if differing else ""),
        ),
        Condition(
            "No failures",
            not len(failures),
            f"{len(failures):,} rows failed" + (f", last: {failures[-1].as_py()}" if len(failures) else ""),
        ),
        Condition("Enough sessions", sessions >= profile.min_sessions, f"{sessions:,}; {profile.min_sessions} needed"),
        Condition("Targets", not unmet, f"not met: {unmet}" if unmet else "all four are met"),
    ]
