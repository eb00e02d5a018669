"""What Dagit shows of a table: its columns, its row count and a preview."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import dagster as dg
import pyarrow as pa
from duckdb import DuckDBPyConnection

from agency_assets.core.schema import Table, split_optional

_PREVIEW_ROWS, _PREVIEW_COLUMNS, _PREVIEW_CELL_WIDTH = 10, 12, 60


def column_schema(table: Table) -> dict[str, dg.TableSchema]:
    columns = [
        dg.TableColumn(
            name,
            str(table.schema.field(name).type),
            field.description,
            dg.TableColumnConstraints(nullable=split_optional(field.annotation)[1]),
        )
        for name, field in table.model.model_fields.items()
    ]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def describe(connection: DuckDBPyConnection, table: Table, sessions: Sequence[date]) -> dict[str, Any]:
    """Row count and preview, read back through the view that analysts use."""
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    shown = [name for name in flat if not name.endswith(("_hash", "_id"))]
    shown = sorted(shown, key=lambda name: name not in ("session", "ticker", *table.headline))[:_PREVIEW_COLUMNS]
    rows = f"from {table.name} where session between '{sessions[0]}' and '{sessions[-1]}'"
    [(count,)] = connection.execute(f"select count(*) {rows}").fetchall()
    preview = connection.execute(f"select {', '.join(shown)} {rows} limit {_PREVIEW_ROWS}").fetchall()
    # A table value shows its cells as text, whereas Markdown would act on a review's wording.
    records = [dg.TableRecord(dict(zip(shown, map(_cell, row), strict=True))) for row in preview]
    schema = dg.TableSchema([dg.TableColumn(name) for name in shown])
    counts = {"dagster/row_count": count} | ({"dagster/partition_row_count": count} if len(sessions) == 1 else {})
    return counts | {"preview": dg.MetadataValue.table(records, schema)}


def _cell(value: object) -> str:
    text = f"{value:,.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else "" if value is None else str(value)
    return text[:_PREVIEW_CELL_WIDTH]
