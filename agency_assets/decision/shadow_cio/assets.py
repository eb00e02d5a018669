"""The war room's two tables. They are leaves: no stage of the chain has them as input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, RowFinder, is_among, values, whole, without_sessions
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.decision.assets import DECISION
from agency_assets.decision.shadow_cio import manager
from agency_assets.decision.shadow_cio.evidence import with_funds_and_news
from agency_assets.decision.shadow_cio.manager import ASK_OPERATOR
from agency_assets.decision.shadow_cio.outcomes import ShadowTrades
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch, Check, Stage
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.universe.assets import market_of

_ROUNDING = 1e-6
_LONGEST_FAILURE = 300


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


def decisions_of(batch: Batch) -> pa.Table:
    real = batch.verified(DECISION).select([*manager.LINK_COLUMNS, "action", "hitl_required"])
    return without_sessions(real, batch.refusals(OPINION))


# Their own build is the fallback; the war room hands its rows to the batch.
OPINION = Stage(
    tables.CIO_SHADOW,
    "war_room",
    inputs=(DECISION, SNAPSHOT, PORTFOLIO),
    # It does not read sized_order, but must come after it in any run that has both.
    sources=(tables.HOLDINGS, tables.NEWS, tables.FILING_TEXTS, tables.SIZED_ORDER),
    reads_ledger=True,
    build=lambda batch: manager.no_opinion(decisions_of(batch), "its rows could not be checked", CioProfile()),
    checks=(
        Check(
            "linked",
            "Each real decision has one opinion, with its trace_id and decision_hash.",
            lambda batch, rows: link_faults(rows, decisions_of(batch)),
        ),
        Check(
            "constitution",
            "No BUY breaks an article or the position cap.",
            lambda batch, rows: constitution_faults(rows, batch.policy.risk),
        ),
    ),
)
SHADOW_OUTCOME = Stage(
    tables.SHADOW_OUTCOME,
    "war_room",
    sources=(tables.BARS, tables.SPLITS, tables.DIVIDENDS, tables.COMPANIES, tables.SUSPECT_BARS, tables.CIO_SHADOW),
    build=lambda _: tables.SHADOW_OUTCOME.schema.empty_table(),
    checks=(
        Check(
            "known_by_then",
            "Each trade had ended before its session.",
            lambda _, rows: faults_where(
                rows, values(rows, "exit_session") >= values(rows, "session"), "its exit was not yet known"
            ),
        ),
    ),
)
LEAVES = (OPINION, SHADOW_OUTCOME)


class Evidence(NamedTuple):
    """What the war room needs of the analysis; small enough to pass between processes."""

    cases: pa.Table
    trades: ShadowTrades


def gather(batch: Batch) -> Evidence:
    snapshots = batch.finder(SNAPSHOT)
    cases = snapshots.take(batch.verified(DECISION), snapshots.rows.drop_columns("source_manifest").column_names)
    holdings, news = market_of(batch).known(tables.HOLDINGS), market_of(batch).known(tables.NEWS)
    cases = with_funds_and_news(cases, holdings, news, batch.policy.universe.fund_list_valid_days)
    return Evidence(cases, ShadowTrades(market_of(batch)))


def failure_of(error: Exception) -> str:
    text = str(error) if isinstance(error, AgencyError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:_LONGEST_FAILURE]


def evidence_or_failure(batch: Batch) -> Evidence | str:
    try:
        return gather(batch)
    except DamagedFileError:  # It would be stored as the war room's own failure.
        raise
    except Exception as error:  # Whatever it is, the real path goes on.
        return failure_of(error)
