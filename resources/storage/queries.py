"""Reading the views from a command or a page."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import duckdb
import pyarrow as pa

from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from resources.storage import views
from resources.storage.home import Home

Row = dict[str, Any]


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise AgencyError(
            f"A file of the lake cannot be read. Delete it, and import or replay again. {error}"
        ) from error


class Views:
    def __init__(self, home: Home, *wanted: Table, month_of: date | None = None) -> None:
        """With `month_of`, only that month's files are opened."""
        with _naming_damage():
            self._connection = views.connect(home.lake.root, () if month_of else wanted)
            if month_of:
                for table in wanted:
                    views.create_view_of_months(self._connection, home.lake.root, table, [month_of])

    def add(self, table: Table, rows: pa.Table) -> None:
        """For rows that the lake does not have yet."""
        self._connection.register(table.name, rows)

    def rows(self, query: str, *parameters: object) -> list[Row]:
        with _naming_damage():
            result = self._connection.execute(query, parameters)
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def row(self, query: str, *parameters: object) -> Row:
        return next(iter(self.rows(query, *parameters)), {})

    def newest_session(self, table: Table) -> date | None:
        newest: date | None = self.row(f"select max(session) as newest from {table.name}")["newest"]
        return newest
