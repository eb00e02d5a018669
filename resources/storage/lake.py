"""The Parquet store: a folder per table, and in it a file per month."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, values, without_sessions
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.schema import Columns, Table, columns_of
from resources.storage.checksums import REMEDY, SCHEMA_FILE, Checksums
from resources.storage.files import replacing, scratch_beside

WHOLE_FILE = "all.parquet"
SUPERSEDED = "superseded"
"""In a paper home, a folder with the rows that each change replaced, named after its time."""
_WORTH_THREADS = 2 << 20
"""In bytes. Handing out a smaller file's columns costs more than it saves."""


def parse_rows(content: bytes, path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(pa.BufferReader(content)) as file:
            return file.read(columns, use_threads=len(content) > _WORTH_THREADS)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedFileError(f"{path} cannot be read. {REMEDY}") from error


def write_file(path: Path, rows: pa.Table) -> None:
    # Measured values hardly repeat, and trying a dictionary or compression on them doubles the time to write.
    repeating = [leaf for field in rows.schema for leaf in _leaves(field.name, field.type)]
    with replacing(path) as scratch:
        pq.write_table(
            rows,
            scratch,
            use_dictionary=repeating,
            compression=dict.fromkeys(repeating, "snappy"),
            write_statistics=[name for name in ("session", "date", "ticker") if name in rows.column_names],
            store_schema=False,
            write_batch_size=1 << 16,
        )


def _leaves(path: str, kind: pa.DataType) -> Iterator[str]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{path}.{field.name}", field.type)
    elif pa.types.is_list(kind):
        yield from _leaves(f"{path}.list.element", kind.value_type)
    elif not pa.types.is_floating(kind):
        yield path


def _months(dates: Array) -> Array:
    return dates.astype("datetime64[M]")


def split_into_files(table: Table, rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """File names with their rows, which must be in date order."""
    if table.month_column is None:
        yield WHOLE_FILE, rows
        return
    months, starts, counts = np.unique(_months(values(rows, table.month_column)), return_index=True, return_counts=True)
    for month, start, count in zip(months, starts, counts, strict=True):
        yield f"{month}.parquet", rows.slice(start, count)


class ParquetLake:
    def __init__(self, root: Path, arrived_by: datetime | None = None) -> None:
        """With `arrived_by`, raw tables read as they were stored at that moment."""
        self.root, self._arrived_by, self.checksums = root, arrived_by, Checksums(root.parent)

    def create(self, wanted: Iterable[Table]) -> None:
        for table in wanted:
            write_file(self.root / table.name / SCHEMA_FILE, table.schema.empty_table())

    def _columns_in(self, path: Path) -> Columns:
        with suppress(AgencyError, FileNotFoundError):
            return columns_of(parse_rows(path.read_bytes(), path).schema)
        return {}

    def stored_columns(self, table: Table) -> Columns:
        """Those of the release that last opened the home. Empty if its file is gone."""
        return self._columns_in(self.root / table.name / SCHEMA_FILE)

    def first_columns(self, table: Table) -> Columns:
        """The same, or else those of its first file that can be read."""
        return self.stored_columns(table) or next(filter(None, map(self._columns_in, self.files(table))), {})

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root.parent).as_posix()

    def files(self, table: Table, subfolder: str = "") -> list[Path]:
        """Those that were written, even if they are gone now."""
        folder = self.name_of(self.root / table.name / subfolder)
        return [self.root.parent / name for name in self.checksums.names_in(folder)]

    def read_files(self, table: Table, paths: Iterable[Path], columns: list[str] | None = None) -> pa.Table:
        """Refuses a file that is not as it was written. One that never was has no rows."""
        listed = self.checksums.listed()
        contents = ((self.checksums.read(self.name_of(path), listed), path) for path in paths)
        parts = [parse_rows(content, path, columns) for content, path in contents if content is not None]
        if columns:
            return pa.concat_tables(parts or [table.schema.empty_table().select(columns)])
        return _joined(table, parts)

    def _read_months(self, table: Table, first: date | None, last: date, columns: list[str] | None = None) -> pa.Table:
        wanted = (path for path in self.files(table) if str(first or date.min)[:7] <= path.stem <= str(last)[:7])
        return self.read_files(table, wanted, columns)

    def everything(self, table: Table) -> pa.Table:
        return self.read_files(table, self.files(table))

    def known(self, table: Table, as_of: datetime, since: date | None = None) -> pa.Table:
        """The one place where the point-in-time cut is applied to raw rows."""
        rows = self._read_months(table, since, as_of.date()) if table.month_column else self.everything(table)
        if self._arrived_by:
            rows = self._as_stored_at(table, rows, self._arrived_by)
        is_known = values(rows, "available_at") <= np.datetime64(as_of.astimezone(UTC).replace(tzinfo=None))
        if table.month_column:
            is_known &= values(rows, table.month_column) <= np.datetime64(as_of.date())
        if since:
            is_known &= values(rows, "date") >= np.datetime64(since)
        return (rows if is_known.all() else rows.filter(is_known)).combine_chunks()

    def _as_stored_at(self, table: Table, current: pa.Table, moment: datetime) -> pa.Table:
        stamp = f"{moment.astimezone(UTC):%Y%m%dT%H%M%S%f}"
        replaced = self.read_files(table, (path for path in self.files(table, SUPERSEDED) if path.stem > stamp))
        rows = _joined(table, [current, replaced]).filter(pc.field("arrived_at") <= moment)
        return rows.sort_by([(name, "ascending") for name in table.key]) if len(replaced) else rows

    def put(self, files: Mapping[str, pa.Table]) -> None:
        """By their paths within the lake."""
        with ExitStack() as stack:
            scratches = {self.root / name: stack.enter_context(scratch_beside(self.root / name)) for name in files}
            for scratch, rows in zip(scratches.values(), files.values(), strict=True):
                write_file(scratch, rows)
            self.checksums.move_in({self.name_of(path): scratch for path, scratch in scratches.items()})

    def archive(self, table: Table, name: str, rows: pa.Table) -> None:
        """Written once, and never changed or removed."""
        if self.root / table.name / f"{name}.parquet" not in self.files(table):
            self.put({f"{table.name}/{name}.parquet": rows})

    def replace(self, table: Table, rows: pa.Table) -> None:
        """For a table that is one file."""
        self.put({f"{table.name}/{WHOLE_FILE}": rows})

    @property
    def writer(self) -> "MonthWriter":
        """For use under the home's lock."""
        return MonthWriter(self, self.put)

    def bar_span(self) -> tuple[date, date]:
        if (span := self.span(tables.BARS)) is None:
            raise AgencyError("This home has no prices yet. Load some with agency import FOLDER, or agency sync.")
        return span

    def row_count(self, table: Table) -> int:
        return len(self.read_files(table, self.files(table), [table.key[0]]))

    def dates_with_rows(self, table: Table, first: date, last: date) -> set[date]:
        return set(pc.unique(self._read_months(table, first, last, ["date"])["date"]).to_pylist())

    def read(self, table: Table, sessions: Sequence[date]) -> pa.Table:
        rows = self._read_months(table, sessions[0], sessions[-1])
        is_wanted = np.isin(values(rows, "session"), days(sessions))
        return (rows if is_wanted.all() else rows.filter(is_wanted)).combine_chunks()

    def span(self, table: Table) -> tuple[date, date] | None:
        """The first and last date in a table that is filed by month."""
        files, column = self.files(table), table.month_column or "date"
        if not files:
            return None
        first, last = (self.read_files(table, [path], [column])[column] for path in (files[0], files[-1]))
        return pc.min(first).as_py(), pc.max(last).as_py()


def _joined(table: Table, parts: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables([table.conform(part) for part in parts] or [table.schema.empty_table()])
    except (ValueError, IndexError, pa.ArrowException) as error:
        raise DamagedFileError(f"A stored file of {table.name} does not have that table's columns. {REMEDY}") from error


class MonthWriter:
    """Replaces some rows of month files, and keeps the others that `base` has."""

    def __init__(self, base: ParquetLake | None, put: Callable[[Mapping[str, pa.Table]], None]) -> None:
        self._base, self._put = base, put

    def write(self, table: Table, sessions: Sequence[date], rows: pa.Table) -> None:
        self._merge(table, days(sessions), rows, lambda stored: without_sessions(stored, sessions))

    def write_verdicts(self, verdicts: pa.Table) -> None:
        key = list(tables.VERDICTS.key)
        ordered = verdicts.sort_by([(name, "ascending") for name in key])
        self._merge(
            tables.VERDICTS,
            values(verdicts, "session"),
            ordered,
            lambda stored: stored.join(verdicts.select(key), key, join_type="left anti"),
        )

    def _merge(self, table: Table, dates: Array, rows: pa.Table, keep: Callable[[pa.Table], pa.Table]) -> None:
        fresh, merged = dict(split_into_files(table, rows)), {}
        stored = {path.name: path for path in self._base.files(table)} if self._base else {}
        for name in (f"{month}.parquet" for month in np.unique(_months(dates))):
            own = fresh.get(name, table.schema.empty_table())
            if self._base and name in stored:
                own = _joined(table, [keep(self._base.read_files(table, [stored[name]])), own]).sort_by("session")
            if len(own) or name in stored:
                merged[f"{table.name}/{name}"] = own
        self._put(merged)
