"""The feature snapshot."""

from agency_assets.core import tables
from agency_assets.features.checks import data_quality_faults, look_ahead_faults
from agency_assets.features.snapshot import build_snapshot
from agency_assets.pipeline.batch import Check, Stage
from agency_assets.universe.assets import UNIVERSE, ethics_check, fundamentals_of, market_of

_EVENTS = tables.EARNINGS, tables.NEWS, tables.VIX, tables.MACRO_EVENTS
SNAPSHOT = Stage(
    tables.SNAPSHOT,
    "market",
    lambda batch: build_snapshot(batch.verified(UNIVERSE), market_of(batch), fundamentals_of(batch), batch.conditions),
    inputs=(UNIVERSE,),
    sources=(tables.BARS, tables.SPLITS, tables.FUNDAMENTALS, *_EVENTS, tables.REFERENCE_CLOSES, tables.SYNC_STATUS),
    checks=(
        Check("point_in_time", "Nothing used became available after as_of.", lambda _, rows: look_ahead_faults(rows)),
        ethics_check("tradability_status", "OK"),
        Check(
            "data_quality",
            "Tradable rows meet the Great Expectations suite.",
            lambda batch, rows: data_quality_faults(rows, batch.policy, batch.call_slow_import),
        ),
    ),
)
