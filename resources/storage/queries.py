"""Asking the lake in SQL, and getting typed rows back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, TypeVar, get_args

import duckdb
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Model, Table, split_optional
from resources.storage import views
from resources.storage.lake import REMEDY, ParquetLake, read_file

Row = dict[str, Any]
T = TypeVar("T")
M = TypeVar("M", bound=Model)
_TABLE_OF = {table.model: table for table in tables.ALL_TABLES}
_LISTS_VIEWS = re.compile(r"\b(show|information_schema|(duckdb|pg|pragma|sqlite)_\w+|pragma)\b|\bdesc(ribe)?\b\s*\)")


class Views:
    """Each view is created when a query first names it, since that opens its files."""

    def __init__(
        self, lake: ParquetLake, month_of: date | None = None, connection: duckdb.DuckDBPyConnection | None = None
    ) -> None:
        """With `month_of`, a table that is filed by month shows only that month."""
        self.connection = connection or views.connect(lake.root, ())
        if connection:
            connection.execute("set timezone = 'UTC'")
        self._root, self._month_of, self._missing = lake.root, month_of, list(tables.ALL_TABLES)

    def _create(self, wanted: Iterable[Table]) -> None:
        for table in list(wanted):
            if self._month_of and table.month_column:
                views.create_view_of_months(self.connection, self._root, table, [self._month_of])
            else:
                views.create_view(self.connection, self._root, table, ["*.parquet"])
            self._missing.remove(table)

    def execute(
        self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()
    ) -> duckdb.DuckDBPyConnection:
        words = set(re.findall(r"\w+", query.lower()))
        self._create(table for table in self._missing if table.name in words)
        return self.connection.execute(query, parameters)

    def execute_for_user(self, query: str) -> duckdb.DuckDBPyConnection:
        """As if every view were there: the query may list them, or misspell one and be offered the right name."""
        if not _LISTS_VIEWS.search(text := query.lower()) and any(table.name in text for table in self._missing):
            with suppress(duckdb.CatalogException):
                return self.execute(query)
        self._create(self._missing)
        return self.execute(query)

    def rows(self, query: str, *parameters: object) -> list[Row]:
        try:
            result = self.execute(query, parameters)
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        except duckdb.Error as error:
            raise AgencyError(f"A file of the lake cannot be read. {REMEDY} {error}") from error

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
    newest = (pc.max(read_file(path, columns=["session"])["session"]) for path in reversed(lake.files(table)))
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
