"""Replaces a raw table. A paper home stamps each new row, and keeps each row that it replaces."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.hashing import row_hashes
from agency_assets.core.schema import Table
from resources.storage.lake import SUPERSEDED, ParquetLake, split_into_files
from resources.storage.staging import Staging


def replace_raw_table(
    lake: ParquetLake, change: Staging, table: Table, rows: pa.Table, arrived_at: datetime | None
) -> bool:
    """Takes rows without their `arrived_at`. Writes only the files that differ, and says whether any did."""
    folder, moment = lake.root / table.name, table.schema.field("arrived_at").type
    fresh, superseded, has_changed = dict(split_into_files(table, rows)), [], False
    for name in sorted({*fresh, *(path.name for path in lake.files(table))}):
        new, stored = fresh.get(name, rows.slice(0, 0)), lake.read_files(table, [folder / name])
        old = stored.drop_columns("arrived_at")
        if old.equals(new):
            continue
        has_changed, arrivals = True, pa.nulls(len(new), moment)
        if arrived_at:
            before, after = row_hashes(old), row_hashes(new)
            earlier = pc.index_in(after, pa.array(before))
            arrivals = stored["arrived_at"].take(earlier).fill_null(arrived_at)
            superseded.append(stored.filter(~np.isin(before, after)))
        if len(new):
            change.put_table(folder / name, new.append_column("arrived_at", arrivals).select(table.schema.names))
        else:
            change.remove([folder / name])
    if arrived_at and sum(map(len, superseded)):
        change.put_table(
            folder / SUPERSEDED / f"{arrived_at.astimezone(UTC):%Y%m%dT%H%M%S%f}.parquet", pa.concat_tables(superseded)
        )
    return has_changed
