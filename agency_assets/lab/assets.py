"""The attribution in Dagster. It covers the whole history, and one computation makes all its tables."""

from collections.abc import Iterator

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.records import Mark
from agency_assets.lab.attribution.store import store_attribution, stored_bridge_fault
from agency_assets.lab.attribution.study import TABLES_READ
from agency_assets.pipeline.asset_factory import LEDGER
from agency_assets.pipeline.metadata import column_schema, describe_table
from resources.runtime.dagster_home import HomeResource

_SPECS = [
    dg.AssetSpec(
        table.name,
        description=table.description,
        deps=[LEDGER, *(one.name for one in TABLES_READ)],
        group_name="reports",
        kinds={"parquet", "duckdb"},
        metadata=column_schema(table),
        skippable=True,
    )
    for table in tables.ATTRIBUTION_TABLES
]


@dg.multi_asset(specs=_SPECS, can_subset=True)
def attribution(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult[None]]:
    wanted = [table for table in tables.ATTRIBUTION_TABLES if dg.AssetKey(table.name) in context.selected_asset_keys]
    with home.open() as opened:
        has_closed = opened.ledger.last(Mark) is not None
        sentences = store_attribution(opened, wanted).conclusion if has_closed else ["Nothing has been traded."]
        conclusion = {"conclusion": " ".join(sentences)}
        described = {table.name: describe_table(opened.lake, table) | conclusion for table in wanted}
    for name, metadata in described.items():
        yield dg.MaterializeResult(asset_key=name, metadata=metadata)


@dg.asset_check(asset=tables.BRIDGE.name, name="adds_up")
def bridge_adds_up(home: HomeResource) -> dg.AssetCheckResult:
    """The steps add up, to the cent, to the change in the ledger's NAV less deposits."""
    with home.open() as opened:
        fault = stored_bridge_fault(opened)
    return dg.AssetCheckResult(passed=fault is None, description=fault)
