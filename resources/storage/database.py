"""What the home's two SQLite files share."""

import atexit
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from resources.storage.damage import set_aside

WAIT_SECONDS = 30
_SIGNS_OF_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamagedDatabaseError(Exception):
    pass


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, timeout=WAIT_SECONDS, check_same_thread=False)


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """For reading a file that may be damaged. A busy database or a full disk is no damage, and raises as usual."""
    if not path.exists():
        raise DamagedDatabaseError("missing")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout=WAIT_SECONDS, uri=True)) as db:
            db.execute("begin")
            yield db
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF not in _SIGNS_OF_DAMAGE:
            raise
        raise DamagedDatabaseError("unreadable") from error


def require_sound(db: sqlite3.Connection) -> None:
    if db.execute("pragma integrity_check(1)").fetchone()[0] != "ok":
        raise DamagedDatabaseError("unreadable")


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return db.execute("select 1 from sqlite_master where name = ?", (name,)).fetchone() is not None


def checkpoint(db: sqlite3.Connection, path: Path) -> None:
    """Moves what is committed from the -wal file into the database. What a reader holds up follows at the exit."""
    if not _try_checkpoint(db, 0):
        checkpoint_at_exit(path)


@cache
def checkpoint_at_exit(path: Path) -> None:
    def on_a_connection_of_its_own() -> None:  # A thread may still be using the others.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            _try_checkpoint(db, 2)

    atexit.register(on_a_connection_of_its_own)


def _try_checkpoint(db: sqlite3.Connection, wait_seconds: int) -> bool:
    db.execute(f"pragma busy_timeout = {wait_seconds * 1000}")
    try:
        return not db.execute("pragma wal_checkpoint(truncate)").fetchone()[0]
    except sqlite3.OperationalError:
        return False
    finally:
        db.execute(f"pragma busy_timeout = {WAIT_SECONDS * 1000}")


@contextmanager
def rebuilding(root: Path, path: Path) -> Iterator[Path]:
    """Yields a scratch path. If the block succeeds, it takes the place of `path`, which is set aside."""
    scratch = path.with_name(f".{path.name}.rebuilt")

    def clear() -> None:
        for left in root.glob(f"{scratch.name}*"):
            left.unlink()

    clear()
    try:
        yield scratch
        kept = set_aside(root, path) if path.exists() else None
        if (wal := Path(f"{path}-wal")).exists():
            if not wal.stat().st_size:
                wal.unlink()
            else:
                wal.replace(f"{kept}-wal") if kept else set_aside(root, wal)
        Path(f"{path}-shm").unlink(missing_ok=True)
        scratch.replace(path)
    finally:
        clear()
