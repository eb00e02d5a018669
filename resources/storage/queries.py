"""Asking the lake in SQL, and getting typed rows back."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from typing import Any, TypeVar, get_args

import duckdb
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.errors import BusyError, DamagedFileError
from agency_assets.core.schema import Model, Table, split_optional
from resources.storage import adjusted_bars, views
from resources.storage.checksums import REMEDY, SCHEMA_FILE, Listed
from resources.storage.lake import ParquetLake

Row = dict[str, Any]
Cells = tuple[Any, ...]
Parameters = Sequence[object] | Mapping[str, object]
T = TypeVar("T")
M = TypeVar("M", bound=Model)
_TABLE_OF = {table.model: table for table in tables.ALL_TABLES}
_LISTS_VIEWS = re.compile(r"\b(show|information_schema|(duckdb|pg|pragma|sqlite)_\w+|pragma)\b|\bdesc(ribe)?\b\s*\)")


_TRIES, _CHUNK_ROWS = 5, 10_000
CHANGED_MEANWHILE = "The tables changed while they were read. Ask again when the import or run has ended."


def _named_in(query: str) -> list[Table]:
    """With adjusted_bars last, after the tables that it reads."""
    words = set(re.findall(r"\w+", query.lower()))
    named = [table for table in tables.ALL_TABLES if table.name in words]
    return [*named, *adjusted_bars.READS, tables.ADJUSTED_BARS] if tables.ADJUSTED_BARS.name in words else named


class Views:
    """Each view is created when a query first names it, since that opens its files and checks their checksums."""

    def __init__(
        self, lake: ParquetLake, month_of: date | None = None, connection: duckdb.DuckDBPyConnection | None = None
    ) -> None:
        """With `month_of`, a table that is filed by month shows only that month."""
        self.connection = connection or views.connect(lake.root, ())
        if connection:
            connection.execute("set timezone = 'UTC'")
        self._lake, self._month_of = lake, month_of
        self._shown: dict[Table, Listed] = {}

    def _files(self, table: Table, listed: Listed) -> Listed:
        names = self._lake.checksums.names_in(self._lake.name_of(self._lake.root / table.name), listed)
        month = f"{self._month_of:%Y-%m}.parquet" if self._month_of and table.month_column else ""
        return {name: listed[name] for name in names if name.endswith(month)}

    def _create(self, table: Table, listed: Listed) -> None:
        if (files := self._files(table, listed)) != self._shown.get(table):
            for name in files:
                self._lake.checksums.read(name, listed)
            if table is tables.ADJUSTED_BARS:
                self.connection.execute(adjusted_bars.CREATE)
            else:
                self._create_over(table, files)
            self._shown[table] = files

    def _create_over(self, table: Table, files: Listed) -> None:
        try:
            views.create_view(self.connection, self._lake.root, table, (name.rpartition("/")[2] for name in files))
        except duckdb.Error:
            if self._lake.stored_columns(table):
                raise
            path = self._lake.root / table.name / SCHEMA_FILE
            raise DamagedFileError(f"{path} is missing or damaged. {REMEDY}") from None

    def has_changed(self, query: str) -> bool:
        """Whether a file that the query reads has been replaced since its view was made."""
        listed = self._lake.checksums.listed()
        return any(self._files(table, listed) != self._shown.get(table) for table in _named_in(query))

    def _at_one_moment(self, query: str, ask: Callable[[], T]) -> T:
        """Asks again if files moved in meanwhile, so that no answer comes from half an import."""
        for _ in range(_TRIES):
            listed = self._lake.checksums.settled()
            for table in _named_in(query):
                self._create(table, listed)
            try:
                answer = ask()
            except duckdb.Error:
                if not self.has_changed(query):
                    raise
            else:
                if not self.has_changed(query):
                    return answer
        raise BusyError(CHANGED_MEANWHILE)

    def _first_rows(self, query: str, parameters: Parameters, count: int | None) -> tuple[list[str], list[Cells]]:
        result = self.connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return names, result.fetchall() if count is None else result.fetchmany(count)

    def execute(
        self, query: str, parameters: Parameters = (), count: int | None = None
    ) -> tuple[list[str], list[Cells]]:
        """The column names, and the first `count` rows or all."""
        return self._at_one_moment(query, lambda: self._first_rows(query, parameters, count))

    def execute_for_user(self, query: str) -> tuple[list[str], Iterator[Cells]]:
        """As if every view were there: the query may list them, or misspell one and be offered the right name."""
        if not _LISTS_VIEWS.search(query.lower()) and _named_in(query):
            with suppress(duckdb.CatalogException):
                return self._streamed(query)
        listed = self._lake.checksums.settled()
        for table in (*tables.ALL_TABLES, tables.ADJUSTED_BARS):
            with suppress(DamagedFileError, duckdb.Error):  # It fails only the queries that name it.
                self._create(table, listed)
        return self._streamed(query)

    def _streamed(self, query: str) -> tuple[list[str], Iterator[Cells]]:
        def rest() -> Iterator[Cells]:
            while chunk := self.connection.fetchmany(_CHUNK_ROWS):
                if self.has_changed(query):
                    raise BusyError(CHANGED_MEANWHILE)
                yield from chunk

        names, first = self.execute(query, count=_CHUNK_ROWS)
        return names, chain(first, rest())

    def rows(self, query: str, *parameters: object) -> list[Row]:
        try:
            names, rows = self.execute(query, parameters)
        except duckdb.Error as error:
            raise DamagedFileError(f"A file of the lake cannot be read. {REMEDY} {error}") from error
        return [dict(zip(names, row, strict=True)) for row in rows]

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, if there is one."""
        return next((cell for row in self.rows(query, *parameters) for cell in row.values()), None)

    def typed(self, kind: type[T], query: str, *parameters: object) -> list[T]:
        return [_typed(kind, row) for row in self.rows(query, *parameters)]

    def stored(self, model: type[M], session: date, ticker: str | None = None) -> list[M]:
        query = f"from {_TABLE_OF[model].name} where session = ?"
        return (
            self.typed(model, f"{query} and ticker = ?", session, ticker)
            if ticker
            else self.typed(model, query, session)
        )

    def first(self, model: type[M], session: date, ticker: str | None = None) -> M | None:
        return next(iter(self.stored(model, session, ticker)), None)


def newest_session(lake: ParquetLake, table: Table) -> date | None:
    newest = (pc.max(lake.read_files(table, [path], ["session"])["session"]) for path in reversed(lake.files(table)))
    return next((found.as_py() for found in newest if found.is_valid), None)


def newest_row(lake: ParquetLake, model: type[M]) -> M | None:
    session = newest_session(lake, _TABLE_OF[model])
    return Views(lake, session).first(model, session) if session else None


def _typed(annotation: Any, value: Any) -> Any:
    """Nothing is validated, so that a row that failed its checks can still be explained."""
    if not isinstance(value, list | dict):
        return value
    kind, _ = split_optional(annotation)
    if isinstance(value, list):
        return [_typed(get_args(kind)[0], item) for item in value]
    if issubclass(kind, Model):
        fields = kind.model_fields.items()
        return kind.model_construct(**{name: _typed(field.annotation, value.get(name)) for name, field in fields})
    return kind(**value)
