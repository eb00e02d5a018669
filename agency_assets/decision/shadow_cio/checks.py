"""Judges stored opinions, apart from the code that made them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, RowFinder, is_among, values, whole
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.decision.shadow_cio.manager import ASK_OPERATOR

_ROUNDING = 1e-6


def link_faults(opinions: pa.Table, decisions: pa.Table) -> Iterator[Fault]:
    yield from faults_where(decisions, RowFinder(opinions).matching(decisions) < 0, "has no opinion")
    real = RowFinder(decisions).take(opinions, ["trace_id", "decision_hash", "action"])
    for own, name in (("trace_id", "trace_id"), ("decision_hash", "decision_hash"), ("real_action", "action")):
        differs = pc.not_equal(opinions[own].cast(pa.string()), real[name].cast(pa.string())).fill_null(True)
        yield from faults_where(opinions, differs.to_numpy(), f"{own} is not that of a real decision")


def _has(column: pa.Array, is_found: Array) -> Array:
    return np.isin(np.arange(len(column)), pc.list_parent_indices(column).to_numpy()[is_found])


def breaches(opinions: pa.Table) -> dict[str, Array]:
    """The BUYs that should not have been."""
    votes, steps = whole(opinions["votes_breakdown"]), whole(opinions["next_steps"])
    stop, price, target = (values(opinions, name) for name in ("stop_loss", "reference_price", "target_price"))
    found = {
        "an article is violated": pc.list_value_length(opinions["violated_articles"]).to_numpy() > 0,
        "a vote has no reason": _has(votes, is_among(votes.flatten().field("reasoning"), "")),
        "it does not wait for approval": ~_has(steps, is_among(steps.flatten(), ASK_OPERATOR)),
        "the risk voter did not approve": _has(votes, is_among(votes.flatten().field("action"), "REJECT"))
        | ~opinions["risk_agent_approval"].fill_null(False).to_numpy(),
        "it lacks a stop or a target": ~((stop > 0) & (stop < price) & (price < target)),
        "the circuit breaker is tripped": ~is_among(opinions["circuit_breaker_status"], "NORMAL"),
    }
    is_buy = is_among(opinions["final_decision"], "BUY")
    return {problem: is_buy & holds for problem, holds in found.items()}


def constitution_faults(opinions: pa.Table, limits: RiskPolicy) -> Iterator[Fault]:
    is_too_large = values(opinions, "position_pct") > limits.max_position_pct + _ROUNDING
    over_cap = {"it is over the position cap": is_among(opinions["final_decision"], "BUY") & is_too_large}
    for problem, is_faulty in (breaches(opinions) | over_cap).items():
        yield from faults_where(opinions, is_faulty, f"BUY, although {problem}")
