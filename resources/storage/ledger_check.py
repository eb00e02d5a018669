"""Compares the ledger with its mirrors, and changes nothing."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection
from typing import Generic, TypeVar

from agency_assets.core.errors import AgencyError
from resources.storage import database, locks
from resources.storage.audit import (
    FIRST_HASH,
    MIRROR_FILE,
    STASH_MIRROR_FILE,
    AuditRow,
    Link,
    Mirror,
    Row,
    StashRow,
    first_break,
    follows,
    link_in,
)
from resources.storage.database import DamagedDatabaseError
from resources.storage.layout import LEDGER_FILE
from resources.storage.ledger import REPLACED_KEY, audit_rows, mirrors_replaced_history, stash_rows, unmirrored

T = TypeVar("T", AuditRow, StashRow)


def mirrors_in(root: Path) -> tuple[Mirror, Mirror]:
    return Mirror(root / MIRROR_FILE), Mirror(root / STASH_MIRROR_FILE)


def _is_chain(rows: Iterable[Row]) -> bool:
    previous = FIRST_HASH
    for row in rows:
        if not follows(row, previous):
            return False
        previous = row.hash
    return True


def _require_stash_as_logged(db: Connection) -> None:
    logged = {row.key: row.value for row in stash_rows(db)}
    stored = dict(db.execute("select key, value from stash").fetchall())
    if logged != stored and database.has_table(db, "stash_log"):
        raise DamagedDatabaseError("altered in its stash")


def is_whole(root: Path) -> bool:
    """Whether the ledger is intact and has all that is mirrored. It takes no lock, and reads only the mirrors' ends."""
    with suppress(AgencyError, DamagedDatabaseError, OSError):
        ends = [(mirror, mirror.end()) for mirror in mirrors_in(root)]  # First, as the ledger may only be ahead.
        with database.snapshot(root / LEDGER_FILE) as db:
            for mirror, end in ends:
                unmirrored(db, mirror, end)
            database.require_sound(db)
            _require_stash_as_logged(db)
            return _is_chain(audit_rows(db)) and _is_chain(stash_rows(db))
    return False


def audit_break(root: Path) -> str | None:
    """The first difference, line by line. A job may have committed what it is about to mirror, so this looks twice."""
    if _first_difference(root) is None:
        return None
    time.sleep(0.5)
    return _first_difference(root)


def _first_difference(root: Path) -> str | None:
    audit, stash = mirrors_in(root)
    try:
        with locks.MIRRORING.held(root), database.snapshot(root / LEDGER_FILE) as db:
            if found := first_break(audit_rows(db), audit) or first_break(stash_rows(db), stash, "stash change"):
                return found
            database.require_sound(db)
            _require_stash_as_logged(db)
    except DamagedDatabaseError as damage:
        return f"{LEDGER_FILE} is {damage}"
    return None


@dataclass
class Chain(Generic[T]):
    """The longest valid chain that the ledger's rows and a mirror's lines give together."""

    mirror: Mirror
    rows: list[T] = field(default_factory=list)
    in_ledger: int = 0
    in_mirror: int = 0
    """How many of the rows each of the two has."""
    is_ledger_altered: bool = False
    has_lost_rows: bool = False
    fork: int | None = None
    """The first number for which both have a valid row, and not the same."""


def _parsed(kind: type[T], line: bytes) -> T | None:
    with suppress(ValueError, KeyError, TypeError):
        return kind.of(line)
    return None


def _merged(kind: type[T], stored: list[T], mirror: Mirror, lines: list[bytes]) -> Chain[T]:
    chain, previous = Chain[T](mirror), FIRST_HASH
    links: list[tuple[Link, bytes]] = [(found, line) for line in lines if (found := link_in(line))]
    by_seq, mirrored = {row.seq: row for row in stored}, {link.seq: line for link, line in links if link.hash}
    while True:
        seq = len(chain.rows) + 1
        own, line = by_seq.get(seq), mirrored.get(seq, b"")
        copy = own if own and own.line() == line else _parsed(kind, line)
        if own and not follows(own, previous):
            own, copy = None, _parsed(kind, line)
        if copy and copy is not own and not follows(copy, previous):
            copy = None
        if own and copy and own != copy:
            chain.fork = seq
        if chain.fork or not (row := own or copy):
            break
        chain.rows.append(row)
        chain.in_ledger, chain.in_mirror = chain.in_ledger + bool(own), chain.in_mirror + bool(copy)
        previous = row.hash
    known = {row.hash for row in chain.rows}
    claims = (*(link for link, _ in links), *(Link(row.seq, row.hash) for row in stored))
    chain.has_lost_rows = any(claim.seq >= seq and claim.hash not in known for claim in claims)
    if lines and len(stored) < len(chain.rows):  # Only the mirror can tell where the chain ends.
        chain.has_lost_rows |= not ((last := link_in(lines[-1])) and last.hash in known)
    chain.is_ledger_altered = stored != chain.rows[: len(stored)]
    return chain


@dataclass
class Comparison:
    audit: Chain[AuditRow]
    stash: Chain[StashRow]
    ledger_damage: str | None
    is_replaced: bool
    """The mirrors are those of a history that a replay has just replaced."""
    is_forked: bool
    loss: str | None
    """What neither side has any more."""
    ledger_length: int
    unlogged_stash: dict[str, str]
    """That of format 1, which only the ledger has."""


def compare(root: Path) -> Comparison:
    """For use under the mirrors' lock."""
    (audit_mirror, stash_mirror), records, changes = mirrors_in(root), list[AuditRow](), list[StashRow]()
    damage, is_replaced, unlogged = None, False, {}
    try:
        with database.snapshot(root / LEDGER_FILE) as db:
            is_replaced = mirrors_replaced_history(db, stash_mirror)
            records.extend(audit_rows(db))  # It keeps what was read before an error.
            changes.extend(stash_rows(db))
            if not database.has_table(db, "stash_log"):
                unlogged = dict(db.execute("select key, value from stash").fetchall())
            database.require_sound(db)
            _require_stash_as_logged(db)
    except DamagedDatabaseError as error:
        damage = str(error)
    audit = _merged(AuditRow, records, audit_mirror, [] if is_replaced else list(audit_mirror.lines()))
    stash = _merged(StashRow, changes, stash_mirror, [] if is_replaced else list(stash_mirror.lines()))
    if audit.is_ledger_altered or stash.is_ledger_altered:
        damage = damage or "altered"
    elif audit.in_ledger < len(audit.rows) or stash.in_ledger < len(stash.rows):
        damage = damage or "older than its mirror"
    is_forked = bool(audit.fork or stash.fork) or _is_replaced_history_back(audit, stash, len(records))
    loss = _loss(audit, stash, damage, len(records))
    return Comparison(audit, stash, damage, is_replaced, is_forked, loss, len(records), unlogged)


def _is_replaced_history_back(audit: Chain[AuditRow], stash: Chain[StashRow], stored: int) -> bool:
    """A shorter replay begins like the one that it replaced, but every replay ends with a change of the stash."""
    if not (stash.in_ledger and stash.rows[0].key == REPLACED_KEY):
        return False
    return any(row.kind == "Mark" for row in audit.rows[max(stored, stash.rows[-1].audit_seq) :])


def _loss(audit: Chain[AuditRow], stash: Chain[StashRow], damage: str | None, stored: int) -> str | None:
    """Also cuts the stash back to what belongs to the records that are left."""
    count, hashes = len(audit.rows), {FIRST_HASH, *(row.hash for row in audit.rows)}
    strays = [index for index, row in enumerate(stash.rows) if row.audit_hash not in hashes]
    is_ahead = bool(strays) and stash.rows[strays[0]].audit_seq > count
    del stash.rows[min(strays, default=len(stash.rows)) :]
    is_unread = damage in ("missing", "unreadable")
    if audit.has_lost_rows or is_ahead or (is_unread and not audit.mirror.path.exists()):
        return f"the records after number {count:,}" if count else "all records"
    # Where records come from the mirror alone, so must the stash that belongs to them.
    is_stash_behind = stash.in_mirror < len(stash.rows) or not stash.mirror.path.exists()
    lacks_policy = not stash.rows and any(row.kind == "Plan" for row in audit.rows)
    if strays or stash.has_lost_rows or ((is_unread or count > stored) and (is_stash_behind or lacks_policy)):
        return "the newest kept policies and, with the simulator, its account"
    return None
