"""The key figures in Dagster. They cover the whole history."""

import dagster as dg
from dagster_duckdb import DuckDBResource

from agency_assets.core import tables
from agency_assets.pipeline.asset_factory import LEDGER, table_asset
from agency_assets.pipeline.metadata import Metadata, describe_table
from agency_assets.reporting.kpis import TABLES_READ, store_kpis
from resources.runtime.dagster_home import HomeResource
from resources.storage.lake import ParquetLake


def describe_kpis(lake: ParquetLake) -> Metadata:
    rows = lake.everything(tables.KPIS).to_pylist()
    missed = ", ".join(row["name"] for row in rows if row["is_met"] is False)
    met = sum(row["is_met"] is True for row in rows)
    return describe_table(lake, tables.KPIS) | {"targets_met": met, "targets_missed": missed}


@table_asset(tables.KPIS, [LEDGER, *(table.name for table in TABLES_READ)], "reports")
def kpis(home: HomeResource, duckdb: DuckDBResource) -> dg.MaterializeResult[None]:
    with home.open() as opened, duckdb.get_connection() as connection:
        store_kpis(opened, connection)
        return dg.MaterializeResult(metadata=describe_kpis(opened.lake))
