"""DuckDB as a window on the lake. It holds views only, so no open connection can block a run."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from agency_assets.core import tables
from agency_assets.core.ids import digest
from agency_assets.core.schema import Table
from resources.storage import adjusted_bars
from resources.storage.checksums import SCHEMA_FILE
from resources.storage.files import replacing

_FOR_OLDER_CLIENTS: dict[str, Any] = {"storage_compatibility_version": "v1.2.0"}


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def create_view(connection: duckdb.DuckDBPyConnection, lake: Path, table: Table, files: Iterable[str]) -> None:
    """Files that predate a column read as null there. The table's empty file comes first, and sets the order."""
    paths = ", ".join(_literal(f"{glob.escape(str(lake / table.name))}/{name}") for name in (SCHEMA_FILE, *files))
    rows = f"read_parquet([{paths}], hive_partitioning = false"
    # A list without a US share is stored as one row under the fund's own ticker, which is no holding.
    before, after = ("(from ", " where ticker <> fund)") if table is tables.HOLDINGS else ("", "")
    view = f"create or replace view {table.name} as from {before}{rows}"
    try:
        connection.execute(f"{view}, union_by_name = true){after}")
    except duckdb.Error:  # Uniting opens every file, and a damaged one should fail only the queries that read it.
        connection.execute(f"{view}){after}")


def _comments(table: Table) -> Iterator[str]:
    yield f"comment on view {table.name} is {_literal(table.description)}"
    for column, text in table.column_docs.items():
        yield f'comment on column {table.name}."{column}" is {_literal(text)}'


def _guard(path: Path) -> tuple[str, str]:
    """A schema that marks the file and its copies, and a condition that fails wherever one of those copies is open.

    A view cannot take its paths from where its file lies, so a copy's would read the original's lake.
    """
    mark = f"home_{digest(str(path))[:12]}"
    refusal = (
        f" is a copy, and its views would read the files of {path.parent}. "
        "Run agency status --home with the copy's folder, and open it again."
    )
    return mark, (
        "not exists (from duckdb_schemas() join duckdb_databases() using (database_name) "
        f"where case when path <> {_literal(str(path))} and schema_name = '{mark}' "
        f"then error(path || {_literal(refusal)}) end)"
    )


def write_database(path: Path, lake: Path) -> bool:
    """Returns whether every view could unite its files."""
    with (
        connect(lake, tables.ALL_TABLES) as in_memory,
        replacing(path) as scratch,
        duckdb.connect(scratch, config=_FOR_OLDER_CLIENTS) as connection,
    ):
        connection.begin()
        made = [view for (view,) in in_memory.execute("select sql from duckdb_views() where not internal").fetchall()]
        mark, is_the_original = _guard(path.parent.resolve() / path.name)
        connection.execute(f"create schema {mark}")
        for view in made:
            connection.execute(f"{view.rstrip().removesuffix(';')} where {is_the_original}")
        connection.execute(adjusted_bars.CREATE)
        connection.execute(";".join(comment for table in tables.ALL_VIEWS for comment in _comments(table)))
        connection.commit()
    return all("union_by_name" in view for view in made)


def connect(lake: Path, wanted: Iterable[Table] = tables.ALL_VIEWS) -> duckdb.DuckDBPyConnection:
    """The same views in memory, since an analyst's shell may hold the file's lock."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set timezone = 'UTC'")
    for table in sorted(wanted, key=lambda table: table is tables.ADJUSTED_BARS):  # It reads the others.
        if table is tables.ADJUSTED_BARS:
            connection.execute(adjusted_bars.CREATE)
        else:
            create_view(connection, lake, table, ["*.parquet"])
    return connection
