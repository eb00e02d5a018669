"""The ledger: one SQLite table of records, each chained to the one before by its hash.

The audit trail is not a copy of the account's state; it is that state. So no fill, order or
approval can change without breaking the chain. The stash holds what the records refer to, and its
changes form a second chain.
"""

import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from agency_assets.core.errors import AgencyError
from agency_assets.core.protocols import R
from agency_assets.core.records import CandidateChange, Record
from resources.runtime import clock
from resources.storage import database
from resources.storage.audit import (
    NO_LINK,
    STASH_MIRROR_FILE,
    AuditRow,
    Link,
    Mirror,
    Row,
    StashRow,
    chained_hash,
    link_in,
    stamp,
)

REPLACED_FOLDER, REPLACED_KEY = "replaced", "replaced_history"
"""Where the mirrors of a replaced history go, and the stash's key for that history's first hash."""
_REPLACED_KEPT = 3
_CACHE_KB = 100_000
_IS_OPEN = AuditRow._fields.index("is_open")
_INSERT = "insert into audit values (?, ?, ?, ?, ?, ?, ?, ?)"
_SCHEMA = """
pragma page_size = 16384;
pragma journal_mode = wal;
create table if not exists audit (
    seq integer primary key, at text not null, session text not null, kind text not null,
    trace_id text, is_open integer, body text not null, hash text not null
);
create index if not exists audit_by_session on audit (kind, session);
create index if not exists audit_by_trace on audit (kind, trace_id) where trace_id is not null;
create table if not exists stash (key text primary key, value text not null);
"""
_STASH_LOG = """
create table if not exists stash_log (
    seq integer primary key, audit_seq integer not null, audit_hash text not null,
    key text not null, value text not null, hash text not null
)
"""


def audit_rows(db: sqlite3.Connection, after: int = 0) -> Iterator[AuditRow]:
    query = f"select {', '.join(AuditRow._fields)} from audit where seq > ? order by seq"
    return map(AuditRow._make, db.execute(query, (after,)))


def stash_rows(db: sqlite3.Connection, after: int = 0) -> Iterator[StashRow]:
    """Format 1 has none."""
    query = f"select {', '.join(StashRow._fields)} from stash_log where seq > ? order by seq"
    return map(StashRow._make, db.execute(query, (after,)) if database.has_table(db, "stash_log") else ())


def unmirrored(db: sqlite3.Connection, mirror: Mirror, end: tuple[Link, bytes]) -> Iterator[Row]:
    """The rows after a mirror's end. Raises unless the ledger has that end, an unfinished line included."""
    read = stash_rows if mirror.path.name == STASH_MIRROR_FILE else audit_rows
    last, unfinished = end
    for link in filter(None, (last, link_in(unfinished))):
        row = next(read(db, link.seq - 1), None)
        if link != NO_LINK and (row is None or row.seq != link.seq or (link is last and row.hash != link.hash)):
            raise mirror.damaged()
    return read(db, last.seq)


def mirrors_replaced_history(db: sqlite3.Connection, stash_mirror: Mirror) -> bool:
    """True from the commit of a replay that replaces the history until the old mirrors are put away."""
    first = next(stash_rows(db), None)
    if first is None or first.key != REPLACED_KEY:
        return False
    mirrored = link_in(line) if (line := next(stash_mirror.lines(), None)) else NO_LINK
    return mirrored is not None and mirrored.hash == first.value


@lru_cache(maxsize=8)
def _spelt(moment: date, _zone: object = None) -> str:
    """Many records share a moment. The zone is part of the key, since equal moments may be spelt differently."""
    return moment.isoformat()


def _audit_fields(seq: int, record: Record, at: datetime) -> tuple[Any, ...]:
    """All of a row but its hash."""
    fields = seq, _spelt(at, at.tzinfo), _spelt(record.session), type(record).__name__, record.trace_id
    is_open = vars(record).get("is_open")
    return *fields, None if is_open is None else int(is_open), record.__pydantic_serializer__.to_json(record).decode()


class SqliteLedger:
    def __init__(
        self,
        path: Path,
        mirror: Mirror,
        on_mirror_failure: Callable[[str], None] | None = None,
        require_whole: Callable[[], None] | None = None,
    ) -> None:
        """`require_whole` mends the file or raises. It runs now, and when the file is swapped or falls behind."""
        self.mirror, self.stash_mirror = mirror, Mirror(mirror.path.with_name(STASH_MIRROR_FILE))
        self._path, self._on_mirror_failure, self._require_whole = path, on_mirror_failure, require_whole
        self._head: tuple[int, str] | None = None
        self._unchained: deque[tuple[Any, ...] | None] = deque()
        """The rows after `_head`, from the first place that is still empty. None is such a place."""
        self._written: dict[int, Any] = {}
        """By seq, this transaction's records that are not open. A replay reads those back, and need not parse them."""
        self._connect()

    def _connect(self) -> None:
        if self._require_whole:
            self._require_whole()
        self._seen = stamp(self._path) if self._require_whole else ()
        self._db = database.connect(self._path)
        self._db.execute("pragma synchronous = full")
        self._db.execute(f"pragma cache_size = -{_CACHE_KB}")

    def _current(self) -> sqlite3.Connection:
        """A connection would go on using a file that was moved, and its cache of one that was overwritten."""
        if self._require_whole and not self._db.in_transaction and (found := stamp(self._path)) != self._seen:
            if found[:1] == self._seen[:1] and self._has_what_is_mirrored():
                self._seen = found
            else:
                self._connect()
        return self._db

    def _has_what_is_mirrored(self) -> bool:
        with suppress(AgencyError, OSError, sqlite3.DatabaseError):
            self._db.execute("pragma shrink_memory")
            for mirror in (self.stash_mirror, self.mirror):
                unmirrored(self._db, mirror, mirror.end())
            return True
        return False

    def create(self, rows: Iterable[AuditRow] = (), stash: Iterable[StashRow] = ()) -> None:
        self._db.executescript(_SCHEMA + _STASH_LOG)
        with self.transaction(mirror=False):
            self._db.executemany(_INSERT, rows)
            for row in stash:
                self._put(row)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, *, mirror: bool = True) -> Iterator[None]:
        """An inner transaction is part of the outer one, and is kept or lost with it."""
        if self._db.in_transaction:
            yield
            return
        self._current().execute("begin immediate")
        changes = self._db.total_changes
        try:
            yield
            if self._unchained:
                raise AgencyError("A place in the ledger was left empty. Nothing was changed.")
            self._db.execute("commit")
        finally:
            self._unchained.clear()
            self._written.clear()
            self._head = None
            if self._db.in_transaction:
                self._db.execute("rollback")
        if self._db.total_changes > changes:
            database.checkpoint(self._db, self._path)
        if mirror:
            self.update_mirror()

    def update_mirror(self) -> None:
        """With `on_mirror_failure`, every line is watched, and a failure's cause goes there instead of being raised."""
        db, mirror = self._current(), self.mirror
        # The stash goes first, so that no mirrored record lacks the stash that belongs to it.
        chains: list[tuple[Mirror, Callable[[sqlite3.Connection], Iterator[Row]]]] = [(self.mirror, audit_rows)]
        if database.has_table(db, "stash_log"):
            chains.insert(0, (self.stash_mirror, stash_rows))
        try:
            with self.mirror.locked():
                if mirrors_replaced_history(db, self.stash_mirror):
                    self._put_mirrors_away()
                ends = []
                for mirror, read in chains:
                    if self._on_mirror_failure and mirror.was_written_by_another():
                        mirror.require_lines_of(read(db))
                    unmirrored(db, mirror, end := mirror.end())
                    ends.append((mirror, end))
                for mirror, end in ends:
                    mirror.drop(end[1])
                    mirror.extend(unmirrored(db, mirror, end))
        except (AgencyError, OSError) as error:
            if self._on_mirror_failure is None:
                raise
            unwritable = f"{mirror.path.name} cannot be written. Free some space, or correct its permissions"
            is_system = isinstance(error, OSError)
            self._on_mirror_failure(f"{unwritable} ({error})" if is_system else str(error).rstrip("."))

    def _put_mirrors_away(self) -> None:
        folder = self.mirror.path.parent / REPLACED_FOLDER / f"{clock.now():%Y%m%dT%H%M%S%f}"
        while folder.exists():
            folder = folder.with_name(f"{folder.name}.again")
        folder.mkdir(parents=True)
        for path in (self.mirror.path, self.stash_mirror.path):  # The second tells that this is still to be done.
            if path.exists():
                path.rename(folder / path.name)
        for old in sorted(set(folder.parent.iterdir()) - {folder}, reverse=True)[_REPLACED_KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)

    def append(self, record: Record, at: datetime) -> None:
        if not self._db.in_transaction:
            with self.transaction():
                self.append(record, at)
            return
        seq, previous = self._head or self.head()
        row = _audit_fields(seq + 1 + len(self._unchained), record, at)
        if self._unchained:
            self._db.execute(_INSERT, (*row, NO_LINK.hash))  # As long as the real one, which then fits in place.
            self._unchained.append(row)
        else:
            link = chained_hash(previous, *row)
            self._db.execute(_INSERT, (*row, link))
            self._head = seq + 1, link
        if not row[_IS_OPEN]:
            self._written[row[0]] = record

    def leave_place(self) -> None:
        """For a record that is known only later in this transaction. Those after it can be read at once, and are
        chained when it is filled."""
        self._head = self._head or self.head()
        self._unchained.append(None)

    def fill_place(self, record: Record, at: datetime) -> None:
        """The oldest that is still empty."""
        self._unchained.popleft()
        seq, link = self._head or self.head()
        row = _audit_fields(seq := seq + 1, record, at)
        self._db.execute(_INSERT, (*row, link := chained_hash(link, *row)))
        links = []
        while self._unchained and (waiting := self._unchained[0]):
            self._unchained.popleft()
            seq, link = seq + 1, chained_hash(link, *waiting)
            links.append((link, seq))
        self._db.executemany("update audit set hash = ? where seq = ?", links)
        self._head = seq, link

    def head(self) -> tuple[int, str]:
        return self._current().execute("select seq, hash from audit order by seq desc limit 1").fetchone() or NO_LINK

    def rows(self, after: int = 0) -> Iterator[AuditRow]:
        return audit_rows(self._current(), after)

    def bodies_of(self, *kinds: str) -> Iterator[tuple[int, str, str | None, str]]:
        """Each record's seq, kind, trace and JSON, in no order."""
        query = f"select seq, kind, trace_id, body from audit where kind in ({', '.join('?' * len(kinds))})"
        return self._current().execute(query, kinds)

    def rows_of_trace(self, trace_id: str) -> list[AuditRow]:
        # The index begins with the kind, so naming every kind spares a scan of the table.
        kinds = [kind.__name__ for kind in Record.__subclasses__()]
        condition = f"kind in ({', '.join('?' * len(kinds))}) and trace_id = ?"
        query = f"select {', '.join(AuditRow._fields)} from audit indexed by audit_by_trace where {condition}"
        return sorted(map(AuditRow._make, self._current().execute(query, (*kinds, trace_id))))

    def _select(self, kind: type[R], condition: str, *parameters: Any) -> list[R]:
        query = f"select seq, body from audit where kind = ? and {condition}"
        found = self._current().execute(query, (kind.__name__, *parameters))
        return [self._written.get(seq) or kind.model_validate_json(body) for seq, body in found]

    def between(self, kind: type[R], first: date, last: date) -> list[R]:
        return self._select(kind, "session between ? and ? order by session, seq", str(first), str(last))

    def timed_since(self, kind: type[R], first: date) -> list[tuple[datetime, R]]:
        """Each record with the time at which it was written, the oldest first."""
        query = "select at, body from audit where kind = ? and session >= ? order by seq"
        found = self._current().execute(query, (kind.__name__, str(first)))
        return [(datetime.fromisoformat(at), kind.model_validate_json(body)) for at, body in found]

    def closed_between(self, kind: type[R], first: date, last: date) -> list[R]:
        condition = "session between ? and ? and not is_open order by session, seq"
        return self._select(kind, condition, str(first), str(last))

    def sessions_with(self, kind: type[R]) -> list[date]:
        found = self._current().execute("select distinct session from audit where kind = ?", (kind.__name__,))
        return [date.fromisoformat(session) for (session,) in found]

    def first(self, kind: type[R]) -> R | None:
        return next(iter(self._select(kind, "true order by session, seq limit 1")), None)

    def last(self, kind: type[R], before: date = date.max) -> R | None:
        return next(iter(self._select(kind, "session < ? order by session desc, seq desc limit 1", str(before))), None)

    def last_of_trace(self, kind: type[R], trace_id: str) -> R | None:
        return next(iter(self._select(kind, "trace_id = ? order by seq desc limit 1", trace_id)), None)

    def still_open(self, kind: type[R]) -> list[R]:
        """In the order in which their traces began."""
        query = """
            select body from audit join (
                select min(seq) as first, max(seq) as newest from audit
                where kind = ? and trace_id is not null group by trace_id
            ) on seq = newest where is_open order by first
        """
        return [kind.model_validate_json(body) for (body,) in self._current().execute(query, (kind.__name__,))]

    def erase_history(self) -> None:
        """For a simulated account that is about to be replayed afresh. Who reviewed what begins the new history."""
        reviews = self._select(CandidateChange, "true order by seq")
        first = next(stash_rows(self._db), NO_LINK)
        self._db.execute(_STASH_LOG)
        for table in ("audit", "stash", "stash_log"):
            self._db.execute(f"delete from {table}")
        self._head = None
        self._written.clear()
        self.remember(REPLACED_KEY, first.hash)
        for change in reviews:
            self.append(change, change.at)

    def remember(self, key: str, value: str) -> None:
        """A value that has not changed writes nothing."""
        if self.recall(key) == value:
            return
        with self.transaction():
            if not database.has_table(self._db, "stash_log"):  # Format 1 had only the values.
                self._db.execute(_STASH_LOG)
                for earlier in self._db.execute("select key, value from stash order by key").fetchall():
                    self._log(*earlier)
            self._log(key, value)

    def _log(self, key: str, value: str) -> None:
        seq, previous = (
            self._db.execute("select seq, hash from stash_log order by seq desc limit 1").fetchone() or NO_LINK
        )
        fields = seq + 1, *(self._head or self.head()), key, value
        self._put(StashRow(*fields, chained_hash(previous, *fields)))

    def _put(self, row: StashRow) -> None:
        self._db.execute("insert into stash_log values (?, ?, ?, ?, ?, ?)", row)
        self._db.execute("insert or replace into stash values (?, ?)", (row.key, row.value))

    def recall(self, key: str) -> str | None:
        found = self._current().execute("select value from stash where key = ?", (key,)).fetchone()
        return str(found[0]) if found else None
