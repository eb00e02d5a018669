"""What Dagit shows of a table: its columns, its row count and a preview."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from itertools import groupby
from typing import Any

import dagster as dg
import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import days, values
from agency_assets.core.schema import Table, split_optional
from resources.storage.lake import ParquetLake
from resources.storage.ledger import SqliteLedger

Metadata = dict[str, Any]
ROW_COUNT, LEDGER_HEAD = "dagster/row_count", "newest_hash"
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


def describe_sessions(lake: ParquetLake, table: Table, sessions: Sequence[date]) -> dict[date, Metadata]:
    """Each session's own row count and first rows, as they are stored."""
    described = {}
    for _, run in groupby(sessions, key=lambda session: session.year):
        year = list(run)
        rows = lake.read(table, year).select(_shown_columns(table))
        stored = values(rows, "session")
        for session, day in zip(year, days(year), strict=True):
            own = np.flatnonzero(stored == day)
            counts = dict.fromkeys((ROW_COUNT, "dagster/partition_row_count"), len(own))
            described[session] = counts | _preview(rows.column_names, rows.take(own[:_PREVIEW_ROWS]).to_pylist())
    return described


def describe_partitions(
    context: dg.AssetExecutionContext, lake: ParquetLake, table: Table, sessions: Sequence[date]
) -> None:
    """What a run returns goes to every partition of its range, so each is given its own metadata here."""
    described = describe_sessions(lake, table, sessions)
    # Dagster lists the whole range for each partition that is named, so the empty ones share one description.
    if empty := [metadata for metadata in described.values() if not metadata[ROW_COUNT]]:
        context.add_asset_metadata(empty[0])
    for session, metadata in described.items():
        if metadata[ROW_COUNT]:
            context.add_asset_metadata(metadata, partition_key=str(session))


def describe_table(lake: ParquetLake, table: Table) -> Metadata:
    """Of a table without partitions. If its rows have dates, the preview has the newest."""
    if table.month_column and (span := lake.span(table)):
        rows = lake.known(table, datetime.max.replace(tzinfo=UTC), since=span[1])
        count = lake.row_count(table)
    else:
        count = len(rows := lake.everything(table))
    if dated := [name for name in ("date", "session", "available_at") if name in rows.column_names]:
        rows = rows.sort_by([(dated[0], "descending")])
    shown = _shown_columns(table)
    return {ROW_COUNT: count} | _preview(shown, rows.select(shown).slice(0, _PREVIEW_ROWS).to_pylist())


def describe_ledger(ledger: SqliteLedger) -> Metadata:
    """The newest records, without their bodies, which hold approval tokens."""
    count, head = ledger.head()
    newest = [row._asdict() for row in ledger.rows(after=count - _PREVIEW_ROWS)]
    return {ROW_COUNT: count, LEDGER_HEAD: head} | _preview(["seq", "at", "session", "kind", "trace_id"], newest[::-1])


def _shown_columns(table: Table) -> list[str]:
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    shown = [name for name in flat if not name.endswith(("_hash", "_id"))]
    first = [name for name in dict.fromkeys(("session", "date", "ticker", *table.headline)) if name in flat]
    return [*first, *(name for name in shown if name not in first)][:_PREVIEW_COLUMNS]


def _preview(columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> Metadata:
    # A table value shows its cells as text, whereas Markdown would act on a review's wording.
    records = [dg.TableRecord({name: _cell(row[name]) for name in columns}) for row in rows]
    return {"preview": dg.MetadataValue.table(records, _preview_schema(tuple(columns)))}


@cache
def _preview_schema(columns: tuple[str, ...]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name) for name in columns])


def _cell(value: object) -> str:
    text = f"{value:,.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else "" if value is None else str(value)
    return text[:_PREVIEW_CELL_WIDTH]
