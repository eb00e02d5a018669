"""The war room's two tables. They are leaves: no stage of the chain has them as input."""

from typing import NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import values, without_sessions
from agency_assets.core.errors import AgencyError
from agency_assets.core.faults import faults_where
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.decision.assets import DECISION
from agency_assets.decision.shadow_cio import checks, manager
from agency_assets.decision.shadow_cio.evidence import with_funds_and_news
from agency_assets.decision.shadow_cio.outcomes import price_panel
from agency_assets.features.assets import SNAPSHOT
from agency_assets.market.panel import Panel
from agency_assets.pipeline.batch import Batch, Check, Stage
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.universe.assets import market_of

_LONGEST_FAILURE = 300


def decisions_of(batch: Batch) -> pa.Table:
    real = batch.verified(DECISION).select([*manager.LINK_COLUMNS, "action", "hitl_required"])
    return without_sessions(real, batch.refusals(OPINION))


# Their own build is the fallback; the war room hands its rows to the batch.
OPINION = Stage(
    tables.CIO_SHADOW,
    "war_room",
    inputs=(DECISION, SNAPSHOT, PORTFOLIO),
    # It does not read sized_order, but must come after it in any run that has both.
    sources=(tables.HOLDINGS, tables.NEWS, tables.SIZED_ORDER),
    reads_ledger=True,
    build=lambda batch: manager.no_opinion(decisions_of(batch), "its rows could not be checked", CioProfile()),
    checks=(
        Check(
            "linked",
            "Each real decision has one opinion, with its trace_id and decision_hash.",
            lambda batch, rows: checks.link_faults(rows, decisions_of(batch)),
        ),
        Check(
            "constitution",
            "No BUY breaks an article or the position cap.",
            lambda batch, rows: checks.constitution_faults(rows, batch.policy.risk),
        ),
    ),
)
SHADOW_OUTCOME = Stage(
    tables.SHADOW_OUTCOME,
    "war_room",
    sources=(tables.BARS, tables.SPLITS, tables.CIO_SHADOW),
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
    prices: Panel


def gather(batch: Batch) -> Evidence:
    snapshots = batch.finder(SNAPSHOT)
    cases = snapshots.take(batch.verified(DECISION), snapshots.rows.drop_columns("source_manifest").column_names)
    holdings, news = market_of(batch).known(tables.HOLDINGS), market_of(batch).known(tables.NEWS)
    cases = with_funds_and_news(cases, holdings, news, batch.policy.universe.fund_list_valid_days)
    return Evidence(cases, price_panel(market_of(batch)))


def failure_of(error: Exception) -> str:
    text = str(error) if isinstance(error, AgencyError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:_LONGEST_FAILURE]


def evidence_or_failure(batch: Batch) -> Evidence | str:
    try:
        return gather(batch)
    except Exception as error:  # Whatever it is, the real path goes on.
        return failure_of(error)
