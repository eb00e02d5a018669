"""Mends the files that no plan reads and that have no listed checksum: views, providers' replies and Dagster's."""

import gzip
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

import duckdb

from agency_assets.core import tables
from agency_assets.core.errors import BusyError, DamagedFileError
from resources.providers.replies import ReplyStore
from resources.storage import locks
from resources.storage.checksums import SCHEMA_FILE
from resources.storage.copies import copies_of, keep_aside
from resources.storage.damage import Repair, missing_or_altered
from resources.storage.files import replacing
from resources.storage.lake import ParquetLake

_DAGSTER_DATABASES = {"history": ("runs.db", "runs/index.db"), "schedules": ("schedules.db",)}


def mend_schema_files(lake: ParquetLake) -> Iterator[Repair]:
    for table in (table for table in tables.ALL_TABLES if not lake.stored_columns(table)):
        what = missing_or_altered(path := lake.root / table.name / SCHEMA_FILE)
        lake.create([table])
        yield Repair(lake.name_of(path), what, True, "Written again. It holds no rows.")


def has_every_view(database: Path) -> bool:
    try:
        with duckdb.connect(database, read_only=True) as connection:
            names = connection.execute("select view_name from duckdb_views()").fetchall()
    except duckdb.Error as error:
        return "lock" in str(error)  # An analyst has it open.
    return {(table.name,) for table in tables.ALL_VIEWS} <= set(names)


def _is_reply(content: bytes, body_hash: str) -> bool:
    with suppress(OSError, EOFError, zlib.error):
        return sha256(gzip.decompress(content)).hexdigest() == body_hash
    return False


def mend_replies(lake: ParquetLake, backups: Sequence[Path], accept_loss: bool) -> Iterator[Repair]:
    """Each is named after its hash."""
    root, hashes = lake.root.parent, set[str]()
    with suppress(DamagedFileError):  # Then their table is what is reported.
        hashes = set(lake.everything(tables.REPLIES)["sha256"].to_pylist())
    for body_hash in sorted(hashes):
        path = ReplyStore(root, "repair").body_path(body_hash)
        if (given_up := path.with_suffix(".lost")).exists() or (
            path.exists() and _is_reply(path.read_bytes(), body_hash)
        ):
            continue
        name, what = lake.name_of(path), missing_or_altered(path)
        found = next((one for one in copies_of(root, name, backups) if _is_reply(one[1], body_hash)), None)
        if not (found or accept_loss):
            yield Repair(name, what, False, "It was a provider's reply, kept as a record. No table depends on it.")
            continue
        keep_aside(root, name)
        with replacing(path if found else given_up) as scratch:
            scratch.write_bytes(found[1] if found else b"")
        yield Repair(name, what, True, f"Restored from {found[0]}." if found else "Given up as lost.")


def _is_sound(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            return bool(connection.execute("pragma quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.DatabaseError:
        return False


def mend_dagster_storage(root: Path) -> Iterator[Repair]:
    """Dagster starts a new history, and `agency up` tells it of the stored sessions."""
    for folder, files in _DAGSTER_DATABASES.items():
        names = (f"dagster/{folder}/{file}" for file in files)
        if name := next((name for name in names if (root / name).exists() and not _is_sound(root / name)), None):
            try:
                with locks.SERVING.held(root):
                    keep_aside(root, f"dagster/{folder}")
                yield Repair(name, "altered", True, f"Dagster starts its {folder} anew; no table depends on it.")
            except BusyError:
                yield Repair(name, "altered", False, "Stop agency up, and run agency repair again.")
