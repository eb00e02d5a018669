"""The raw tables in Dagster. With providers to ask, materializing one fetches what is new."""

from collections.abc import Iterator

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.ingest.sync.steps import STEPS, Step, sync
from agency_assets.pipeline.metadata import Metadata, column_schema, describe_table
from resources.runtime import clock
from resources.runtime.asset_log import UNVERSIONED
from resources.runtime.dagster_home import HomeResource
from resources.storage.lake import ParquetLake

FETCHED, INTACT = "fetched", "intact"


def _feeds(step: Step, table: Table) -> bool:
    return table.name in step.tables.split() or table is tables.SYNC_STATUS


def fetch_outcome(lake: ParquetLake, table: Table) -> tuple[bool, str | None]:
    """Whether a provider was ever asked for the table, and what went wrong the last time."""
    feeding = {step.dataset for step in STEPS if _feeds(step, table)}
    statuses = [row for row in lake.everything(tables.SYNC_STATUS).to_pylist() if row["dataset"] in feeding]
    newest = max((row["date"] for row in statuses), default=None)
    failed = [row for row in statuses if row["date"] == newest and row["status"] == "FAILED"]
    return bool(statuses), " ".join(f"{row['dataset']}: {row['detail']}" for row in failed) or None


def damage_of(lake: ParquetLake, table: Table) -> str | None:
    try:
        for path in lake.files(table):
            lake.read_files(table, [path])
    except AgencyError as error:
        return str(error)
    return None


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(INTACT, asset=table.name, description="No file is missing, truncated or altered.")
        for table in tables.RAW_TABLES
    ],
    can_subset=True,
)
def raw_files_are_intact(context: dg.AssetCheckExecutionContext, home: HomeResource) -> Iterator[dg.AssetCheckResult]:
    checked = {key.asset_key.to_user_string() for key in context.selected_asset_check_keys}
    with home.open() as opened:
        for table in (table for table in tables.RAW_TABLES if table.name in checked):
            damage = damage_of(opened.lake, table)
            yield dg.AssetCheckResult(passed=not damage, asset_key=table.name, check_name=INTACT, description=damage)


class ProvidersResource(dg.ConfigurableResource[None]):
    """The providers of a home's providers.yaml, with their keys from the environment."""

    home: HomeResource

    def sync(self, wanted: list[str]) -> dict[str, Metadata]:
        """Metadata for each of the wanted tables."""
        with self.home.open() as home:
            result = sync(home, clock.now(), lambda _: None, wanted)
            described = {}
            for table in (table for table in tables.RAW_TABLES if table.name in wanted):
                is_on = any(_feeds(step, table) for step in result.outcomes)
                problem = fetch_outcome(home.lake, table)[1]
                described[table.name] = describe_table(home.lake, table) | {
                    "status": "DEGRADED" if problem else "PASS" if is_on else "no provider is configured",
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

    specs = [_spec(table) for table in tables.RAW_TABLES if table.name in fed]
    description = "No provider failed in the last fetch. A failure holds only the tickers that it concerns."
    checks = [dg.AssetCheckSpec(FETCHED, asset=spec.key, description=description) for spec in specs]

    @dg.multi_asset(specs=specs, check_specs=checks, can_subset=True)
    def provider_sync(
        context: dg.AssetExecutionContext, providers: ProvidersResource
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        if wanted := [key.to_user_string() for key in context.selected_asset_keys]:
            for name, metadata in providers.sync(wanted).items():
                yield dg.MaterializeResult(asset_key=name, metadata=metadata, data_version=UNVERSIONED)
        checked = {key.asset_key.to_user_string() for key in context.selected_asset_check_keys}
        with providers.home.open() as home:
            for table in (table for table in tables.RAW_TABLES if table.name in checked):
                was_fetched, problem = fetch_outcome(home.lake, table)
                yield dg.AssetCheckResult(
                    passed=not problem,
                    asset_key=table.name,
                    check_name=FETCHED,
                    severity=dg.AssetCheckSeverity.WARN,
                    description=problem if was_fetched else "No provider has been asked for this table.",
                )

    return [*sources, provider_sync]
