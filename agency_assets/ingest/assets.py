"""The raw tables in Dagster. They are sources: `agency import` fills them."""

import dagster as dg

from agency_assets.asset_factory import column_schema
from agency_assets.core import tables


def assets() -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            table.name,
            description=table.description,
            group_name="raw",
            kinds={"parquet"},
            metadata=column_schema(table),
        )
        for table in tables.RAW_TABLES
    ]
