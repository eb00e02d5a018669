"""`agency sql`."""

import json
import sys
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from agency_assets.cli.facts import jsonable
from agency_assets.cli.terminal import say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.core.spreadsheet import write_csv
from agency_assets.lab.computed_views import refresh_views_in
from agency_assets.reporting.lookups import user_query
from resources.storage.home import Home

MAX_TABLE_ROWS = 1000


def run_query(home: Home, query: str, format_: str) -> None:
    if problem := refresh_views_in(home, query):
        say(problem, "yellow", stderr=True)
    with user_query(home.lake, query) as (names, rows):
        {"table": _table, "csv": _csv, "json": _json}[format_](names, rows)


def _table(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    shown = list(islice(rows, MAX_TABLE_ROWS))
    show_table(names, [[round(cell, 6) if isinstance(cell, float) else cell for cell in row] for row in shown])
    if next(rows, None):
        say(f"These are the first {MAX_TABLE_ROWS:,} rows. For all of them, use --format csv.", stderr=True)


def _csv(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    def cell(value: Any) -> Any:
        return json.dumps(jsonable(value)) if isinstance(value, list | dict) else value

    write_csv(sys.stdout, chain([names], (map(cell, row) for row in rows)))


def _json(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    if len(set(names)) < len(names):
        raise AgencyError("Two columns have the same name, and JSON would keep only one. Rename one with AS.")
    sys.stdout.write("[")
    for index, row in enumerate(rows):
        sys.stdout.write(",\n" * (index > 0) + json.dumps(jsonable(dict(zip(names, row, strict=True)))))
    sys.stdout.write("]\n")
