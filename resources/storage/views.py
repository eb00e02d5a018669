"""DuckDB as a window on the lake. It holds views only, so no open connection can block a run."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

import duckdb

from agency_assets.core import tables
from agency_assets.core.schema import Table
from resources.storage.files import replacing
from resources.storage.lake import SCHEMA_FILE


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def create_views(connection: duckdb.DuckDBPyConnection, lake: Path, wanted: Iterable[Table]) -> None:
    for table in wanted:
        files = _literal(f"{glob.escape(str(lake / table.name))}/*.parquet")
        connection.execute(f"create view {table.name} as from read_parquet({files}, hive_partitioning = false)")


def create_view_of_months(
    connection: duckdb.DuckDBPyConnection, lake: Path, table: Table, sessions: Sequence[date]
) -> None:
    """Opens only those sessions' files, where the full view would open every month's."""
    names = [SCHEMA_FILE, *sorted({f"{session:%Y-%m}.parquet" for session in sessions})]
    files = [glob.escape(str(path)) for name in names if (path := lake / table.name / name).exists()]
    connection.read_parquet(files, hive_partitioning=False).create_view(table.name)


def _comments(table: Table) -> Iterator[str]:
    yield f"comment on view {table.name} is {_literal(table.description)}"
    for column, text in table.column_docs.items():
        yield f'comment on column {table.name}."{column}" is {_literal(text)}'


def write_database(path: Path, lake: Path) -> None:
    with replacing(path) as scratch, duckdb.connect(scratch) as connection:
        connection.begin()
        create_views(connection, lake, tables.ALL_TABLES)
        connection.execute(";".join(comment for table in tables.ALL_TABLES for comment in _comments(table)))
        connection.commit()


def connect(lake: Path, wanted: Iterable[Table] = tables.ALL_TABLES) -> duckdb.DuckDBPyConnection:
    """The same views in memory, since an analyst's shell may hold the file's lock."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set timezone = 'UTC'")
    create_views(connection, lake, wanted)
    return connection
