"""The feature snapshot, and its checks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import is_among, values
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.contracts.market import SourceManifest
from agency_assets.core.expression import COLUMNS
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.own_columns import rank_values
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.features.expectations import NEEDED_TO_TRADE, tradable_suite, unmet_by_column, unmet_by_library
from agency_assets.features.own_features import KEYS, Inputs, with_own_features
from agency_assets.features.snapshot import build_snapshot
from agency_assets.pipeline.batch import Alarm, Batch, Check, Stage, per_batch
from agency_assets.universe.assets import UNIVERSE, ethics_check, fundamentals_of, market_of


def look_ahead_faults(snapshot: pa.Table) -> Iterator[Fault]:
    calendar = nyse()
    sessions = values(snapshot, "session")
    cut = calendar.as_ofs[np.searchsorted(calendar.days, sessions)]
    yield from faults_where(snapshot, values(snapshot, "as_of") != cut, "as_of is not 08:00 of its session")
    yield from faults_where(snapshot, values(snapshot, "last_bar_date") >= sessions, "uses its own session's bar")
    for dataset in SourceManifest.model_fields:
        available_at = pc.struct_field(snapshot["source_manifest"], [dataset, "available_at"]).to_numpy()
        yield from faults_where(snapshot, available_at > cut, f"uses {dataset} that became available after as_of")
    is_early = values(snapshot, "signals_available_at") > cut
    yield from faults_where(snapshot, is_early, "uses a signal that became available after as_of")


def data_quality_faults(
    snapshot: pa.Table, policy: Policy, call_library: Callable[..., Any] | None = None
) -> Iterator[Fault]:
    """A second opinion on the rows that the quality gates let through."""
    columns = ["session", "ticker", *NEEDED_TO_TRADE, "return_1d", "target_reference", "suggested_stop_reference"]
    tradable = snapshot.select([*columns, "is_stale"]).filter(is_among(snapshot["tradability_status"], "OK"))
    if not len(tradable):
        return
    rows = tradable.drop_columns(["session", "ticker"])
    suite = tradable_suite(policy.universe.min_price_usd, policy.data.max_bar_move_pct)
    unmet = call_library(unmet_by_library, rows, suite) if call_library else unmet_by_column(rows, suite)
    for problem, unexpected in unmet:
        # An expectation that crashed names no rows, and vouches for none.
        yield from faults_where(
            tradable, np.isin(np.arange(len(tradable)), unexpected or range(len(tradable))), problem
        )


def _built_in(batch: Batch) -> pa.Table:
    return build_snapshot(batch.verified(UNIVERSE), market_of(batch), fundamentals_of(batch), batch.conditions)


@per_batch
def _earlier_snapshots(_: Batch) -> dict[tuple[date, ...], pa.Table]:
    return {}


def _earlier(batch: Batch, sessions: Sequence[date], columns: Sequence[str]) -> pa.Table:
    """Built anew under the batch's conditions, so that nothing depends on which sessions happen to be stored."""
    built, years = _earlier_snapshots(batch), [tuple(year) for year in by_year(sessions)]
    for year in (year for year in years if year not in built):
        before = Batch(year, batch.conditions, batch.lake, batch.ledger)
        before.assume(UNIVERSE)
        built[year] = _built_in(before).select([*KEYS, *COLUMNS])
    return pa.concat_tables(built[year].select(columns) for year in years)


def under_strategy(batch: Batch, snapshot: pa.Table, strategy: Strategy) -> pa.Table:
    """A snapshot of the batch's sessions, with this strategy's features and rank."""
    inputs = Inputs(batch.lake, partial(_earlier, batch), partial(market_of, batch))
    return with_own_features(snapshot, strategy, inputs)


def _ranks_alarm(rows: pa.Table, _sessions: Sequence[date], _policy: Policy) -> tuple[str | None, dict[str, int]]:
    tradable = rows.filter(is_among(rows["tradability_status"], "OK"))
    sessions, is_ranked = values(tradable, "session"), ~np.isnan(rank_values(tradable))
    blank = np.setdiff1d(sessions, sessions[is_ranked])
    warning = (
        f"rank_by has no value for any tradable ticker on {blank[-1]}, so nothing is bought." if len(blank) else None
    )
    return warning, {"sessions_without_ranks": len(blank), "unranked": int((~is_ranked).sum())}


_EVENTS = tables.EARNINGS, tables.FILINGS, tables.NEWS, tables.VIX, tables.MACRO_EVENTS, tables.SIGNALS
SNAPSHOT = Stage(
    tables.SNAPSHOT,
    "market",
    lambda batch: under_strategy(batch, _built_in(batch), batch.policy.strategy),
    inputs=(UNIVERSE,),
    sources=(tables.BARS, tables.SPLITS, tables.FUNDAMENTALS, *_EVENTS, tables.REFERENCE_CLOSES, tables.SYNC_STATUS),
    checks=(
        Check("point_in_time", "Nothing used became available after as_of.", lambda _, rows: look_ahead_faults(rows)),
        ethics_check("tradability_status", "OK"),
        Check(
            "data_quality",
            "Tradable rows meet the Great Expectations suite.",
            lambda batch, rows: data_quality_faults(rows, batch.policy, batch.call_library),
        ),
    ),
    alarms=(Alarm("has_ranks", "rank_by has a value for some ticker. It warns, and blocks nothing.", _ranks_alarm),),
)
