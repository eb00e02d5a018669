"""Reading a home quickly: one month's file where that will do, and whole histories only when a file has changed."""

import os
from collections.abc import Callable, Hashable
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import pyarrow.compute as pc

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.schema import Table
from resources.storage.home import Home
from resources.storage.lake import read_file
from resources.storage.queries import Row

T = TypeVar("T")
_cached: dict[object, tuple[Hashable, Any]] = {}


def _stamp(folder: Path) -> Hashable:
    try:
        with os.scandir(folder) as entries:
            return frozenset((one.name, one.inode(), one.stat().st_mtime_ns, one.stat().st_size) for one in entries)
    except FileNotFoundError:  # A file is being replaced, or the table is newer than the home.
        return object()


def cached(home: Home, compute: Callable[[Home], T], *sources: Table, also: Hashable = None) -> T:
    """Computed again when the policy, a file of these tables or `also` has changed. Do not alter the result."""
    folders = home.policy_folder, *(home.lake.root / table.name for table in sources)
    stamp, known = (home.root, also, *map(_stamp, folders)), _cached.get(compute)
    if known is None or known[0] != stamp:
        known = _cached[compute] = stamp, compute(home)
    value: T = known[1]
    return value


def policy_of(home: Home) -> Policy:
    return cached(home, Home.policy)


def rows_of(home: Home, table: Table, session: date, ticker: str | None = None) -> list[Row]:
    rows = home.lake.read(table, [session])
    return list((rows.filter(pc.field("ticker") == ticker) if ticker else rows).to_pylist())


def newest_session(home: Home, table: Table) -> date | None:
    newest = (pc.max(read_file(path, columns=["session"])["session"]) for path in reversed(home.lake.files(table)))
    return next((found.as_py() for found in newest if found.is_valid), None)


def newest_row(home: Home, table: Table) -> Row | None:
    session = newest_session(home, table)
    return rows_of(home, table, session)[0] if session else None
