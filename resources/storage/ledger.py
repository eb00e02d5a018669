"""The ledger: one SQLite table of records, each chained to the one before by its hash.

The audit trail is not a copy of the account's state; it is that state. So no fill, order or
approval can change without breaking the chain.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from agency_assets.core.errors import AgencyError
from agency_assets.core.protocols import R
from agency_assets.core.records import Record
from resources.storage.audit import FIRST_HASH, AuditRow, Mirror, chained_hash

_CACHE_KB = 100_000
_SCHEMA = """
pragma journal_mode = wal;
create table if not exists audit (
    seq integer primary key, at text not null, session text not null, kind text not null,
    trace_id text, is_open integer, body text not null, hash text not null
);
create index if not exists audit_by_session on audit (kind, session);
create index if not exists audit_by_trace on audit (kind, trace_id) where trace_id is not null;
create table if not exists stash (key text primary key, value text not null);
"""


class SqliteLedger:
    def __init__(self, path: Path, mirror: Mirror, on_mirror_failure: Callable[[str], None] | None = None) -> None:
        self.mirror, self._on_mirror_failure = mirror, on_mirror_failure
        self._db = sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)
        self._db.execute("pragma synchronous = full")
        self._db.execute(f"pragma cache_size = -{_CACHE_KB}")
        self._head: tuple[int, str] | None = None

    def create(self) -> None:
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, *, mirror: bool = True) -> Iterator[None]:
        """An inner transaction is part of the outer one, and is kept or lost with it."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("begin immediate")
        try:
            yield
            self._db.execute("commit")
        finally:
            self._head = None
            if self._db.in_transaction:
                self._db.execute("rollback")
        if mirror:
            self.update_mirror()

    def update_mirror(self) -> None:
        """With `on_mirror_failure`, every line is watched, and a failure's cause goes there instead of being raised."""
        try:
            with self.mirror.locked():
                if self._on_mirror_failure and self.mirror.was_written_by_another():
                    self.mirror.require_lines_of(self.rows())
                self.mirror.extend(self.rows(after=self.mirror.last_seq()))
        except (AgencyError, OSError) as error:
            if self._on_mirror_failure is None:
                raise
            unwritable = f"{self.mirror.path.name} cannot be written. Free some space, or correct its permissions"
            is_system = isinstance(error, OSError)
            self._on_mirror_failure(f"{unwritable} ({error})" if is_system else str(error).rstrip("."))

    def append(self, record: Record, at: datetime) -> None:
        if not self._db.in_transaction:
            with self.transaction():
                self.append(record, at)
            return
        seq, previous = self._head or self.head()
        fields = seq + 1, at.isoformat(), str(record.session), type(record).__name__, record.trace_id
        is_open = vars(record).get("is_open")
        row = *fields, None if is_open is None else int(is_open), record.model_dump_json()
        link = chained_hash(previous, *row)
        self._db.execute("insert into audit values (?, ?, ?, ?, ?, ?, ?, ?)", (*row, link))
        self._head = seq + 1, link

    def head(self) -> tuple[int, str]:
        return self._db.execute("select seq, hash from audit order by seq desc limit 1").fetchone() or (0, FIRST_HASH)

    def rows(self, after: int = 0) -> Iterator[AuditRow]:
        query = f"select {', '.join(AuditRow._fields)} from audit where seq > ? order by seq"
        return map(AuditRow._make, self._db.execute(query, (after,)))

    def rows_of_trace(self, trace_id: str) -> list[AuditRow]:
        # The index begins with the kind, so naming every kind spares a scan of the table.
        kinds = [kind.__name__ for kind in Record.__subclasses__()]
        condition = f"kind in ({', '.join('?' * len(kinds))}) and trace_id = ?"
        query = f"select {', '.join(AuditRow._fields)} from audit indexed by audit_by_trace where {condition}"
        return sorted(map(AuditRow._make, self._db.execute(query, (*kinds, trace_id))))

    def _select(self, kind: type[R], condition: str, *parameters: Any) -> list[R]:
        found = self._db.execute(f"select body from audit where kind = ? and {condition}", (kind.__name__, *parameters))
        return [kind.model_validate_json(body) for (body,) in found]

    def between(self, kind: type[R], first: date, last: date) -> list[R]:
        return self._select(kind, "session between ? and ? order by session, seq", str(first), str(last))

    def closed_between(self, kind: type[R], first: date, last: date) -> list[R]:
        condition = "session between ? and ? and not is_open order by session, seq"
        return self._select(kind, condition, str(first), str(last))

    def sessions_with(self, kind: type[R]) -> list[date]:
        found = self._db.execute("select distinct session from audit where kind = ?", (kind.__name__,))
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
        return [kind.model_validate_json(body) for (body,) in self._db.execute(query, (kind.__name__,))]

    def erase_history(self) -> None:
        """For a simulated account that is about to be replayed afresh."""
        self._db.execute("delete from audit")
        self._db.execute("delete from stash")
        self._head = None

    def remember(self, key: str, value: str) -> None:
        self._db.execute("insert or replace into stash values (?, ?)", (key, value))

    def recall(self, key: str) -> str | None:
        found = self._db.execute("select value from stash where key = ?", (key,)).fetchone()
        return str(found[0]) if found else None


@contextmanager
def scratch_ledger() -> Iterator[SqliteLedger]:
    """In memory, as one transaction, and so never mirrored."""
    with closing(SqliteLedger(Path(":memory:"), Mirror(Path(os.devnull)))) as ledger:
        ledger.create()
        with ledger.transaction(mirror=False):
            yield ledger
