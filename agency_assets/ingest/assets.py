"""The raw tables in Dagster. With providers to ask, materializing one fetches what is new."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.schema import Table
from agency_assets.ingest.sync.steps import STEPS, sync
from agency_assets.pipeline.metadata import column_schema
from resources.runtime import clock
from resources.runtime.dagster_home import HomeResource


class ProvidersResource(dg.ConfigurableResource[None]):
    """The providers of a home's providers.yaml, with their keys from the environment."""

    home: HomeResource

    def sync(self, wanted: list[str]) -> dict[str, dict[str, Any]]:
        """Metadata for each of the wanted tables."""
        with self.home.open() as home:
            result = sync(home, clock.now(), lambda _: None, wanted)
            described = {}
            for table in (table for table in tables.RAW_TABLES if table.name in wanted):
                feeding = [
                    outcome
                    for step, outcome in result.outcomes.items()
                    if table.name in step.tables.split() or table is tables.SYNC_STATUS
                ]
                problem = next((outcome.problem for outcome in feeding if outcome.problem), None)
                status = "DEGRADED" if problem else "PASS" if feeding else "no provider is configured"
                described[table.name] = {
                    "dagster/row_count": home.lake.row_count(table),
                    "status": status,
                    "problem": problem,
                    "remarks": "\n".join(result.remarks) or None,
                }
            return described


def _spec(table: Table) -> dg.AssetSpec:
    return dg.AssetSpec(
        table.name, description=table.description, group_name="raw", kinds={"parquet"}, metadata=column_schema(table)
    )


def assets(can_sync: bool) -> list[dg.AssetSpec | dg.AssetsDefinition]:
    """Without providers they are plain sources, so that "Materialize all" needs no network."""
    fed = {tables.SYNC_STATUS.name, *(name for step in STEPS for name in step.tables.split())} if can_sync else set()
    sources: list[dg.AssetSpec | dg.AssetsDefinition] = [
        _spec(table) for table in tables.RAW_TABLES if table.name not in fed
    ]
    if not fed:
        return sources

    @dg.multi_asset(specs=[_spec(table) for table in tables.RAW_TABLES if table.name in fed], can_subset=True)
    def provider_sync(
        context: dg.AssetExecutionContext, providers: ProvidersResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        wanted = [key.to_user_string() for key in context.selected_asset_keys]
        for name, metadata in providers.sync(wanted).items():
            yield dg.MaterializeResult(asset_key=name, metadata=metadata)

    return [*sources, provider_sync]
