"""The ledger's two hash chains, of records and of changes to the stash, and their append-only copies as JSON lines."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from hashlib import sha256
from io import SEEK_END
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from agency_assets.core.errors import AgencyError
from resources.storage import locks

FIRST_HASH = "0" * 64
MIRROR_FILE, STASH_MIRROR_FILE = "audit.jsonl", "stash.jsonl"
_LINE_START = b'{"seq":'
_ENDS = re.compile(rb'\{"seq":(\d{1,18}),(?:.*,"hash":"(\w{64})"\}$)?')
_BLANKS = b" \t\r\n\0"
"""What an editor or a power cut may leave around a line. It changes no record."""


class Link(NamedTuple):
    seq: int
    hash: str


NO_LINK = Link(0, FIRST_HASH)


class AuditRow(NamedTuple):
    seq: int
    at: str
    session: str
    kind: str
    trace_id: str | None
    is_open: int | None
    body: str
    hash: str

    def line(self) -> bytes:
        head = f'{{"seq":{self.seq},"at":"{self.at}","kind":"{self.kind}"'
        return f'{head},"record":{self.body},"hash":"{self.hash}"}}\n'.encode()

    @classmethod
    def of(cls, line: bytes) -> "AuditRow":
        """The columns that a line lacks follow from its record."""
        found = json.loads(line)
        body = line.decode().partition(',"record":')[2].rpartition(',"hash":')[0]
        record = found["record"]
        is_open = int(record["is_open"]) if "is_open" in record else None
        return cls(
            found["seq"],
            found["at"],
            record["session"],
            found["kind"],
            record["trace_id"],
            is_open,
            body,
            found["hash"],
        )


class StashRow(NamedTuple):
    """A new value, and the record after which it was set."""

    seq: int
    audit_seq: int
    audit_hash: str
    key: str
    value: str
    hash: str

    def line(self) -> bytes:
        return json.dumps(self._asdict(), separators=(",", ":"), default=repr).encode() + b"\n"

    @classmethod
    def of(cls, line: bytes) -> "StashRow":
        return cls(**json.loads(line))


Row = AuditRow | StashRow


def chained_hash(previous: str, *fields: object) -> str:
    return sha256("\n".join(map(str, (previous, *fields))).encode(errors="replace")).hexdigest()


def follows(row: Row, previous: str) -> bool:
    return chained_hash(previous, *row[:-1]) == row.hash


def link_in(line: bytes) -> Link | None:
    """What a line claims to be. One that is cut short has an empty hash."""
    found = _ENDS.match(line)
    return found and Link(int(found[1]), (found[2] or b"").decode())


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._as_left: tuple[int, ...] | None = None

    def locked(self) -> AbstractContextManager[object]:
        return locks.MIRRORING.held(self.path.parent)

    def damaged(self) -> AgencyError:
        return AgencyError(f"{self.path.name} does not agree with the ledger. Run agency repair.")

    def was_written_by_another(self) -> bool:
        return self.path.exists() and stamp(self.path) != self._as_left

    def require_lines_of(self, rows: Iterable[Row]) -> None:
        """It may lag behind them, even by part of a line."""
        for row, line in zip(rows, self.lines(), strict=False):
            if line != row.line() and line.endswith(b"\n"):
                raise self.damaged()

    def end(self) -> tuple[Link, bytes]:
        """Its last whole line, and what a crash left unfinished after that."""
        if not self.path.exists():
            return NO_LINK, b""
        with self.path.open("rb") as file:
            size, reach = file.seek(0, SEEK_END), 1 << 13
            while True:
                start = file.seek(max(size - reach, 0))
                complete, _, rest = file.read(size - start).rpartition(b"\n")
                _, is_whole, last = complete.rstrip(_BLANKS).rpartition(b"\n")
                if is_whole or not start:
                    break
                reach *= 8
        link = link_in(last.lstrip(_BLANKS)) if last else NO_LINK
        unfinished = rest if rest.strip(_BLANKS) else b""
        if link is None or not _LINE_START.startswith(unfinished.strip(_BLANKS)[: len(_LINE_START)]):
            raise self.damaged()
        return link, unfinished

    def drop(self, unfinished: bytes) -> None:
        if unfinished:
            with self.path.open("r+b") as file:
                file.truncate(file.seek(-len(unfinished), SEEK_END))

    def extend(self, rows: Iterable[Row]) -> None:
        with self.path.open("ab") as file:
            before = file.tell()
            file.writelines(row.line() for row in rows)
            if file.tell() > before:
                file.flush()
                os.fsync(file.fileno())
        self._as_left = stamp(self.path)

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    if content := line.strip(_BLANKS):
                        yield content + b"\n" * line.endswith(b"\n")


def stamp(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does. Empty for a file that is missing or empty."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return ()
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if found.st_size else ()


def first_break(rows: Iterable[Row], mirror: Mirror, noun: str = "audit record") -> str | None:
    """The chain shows a changed or removed record; only the mirror shows one cut off the end."""
    previous = FIRST_HASH
    for number, (row, line) in enumerate(zip_longest(rows, mirror.lines()), 1):
        if row is None and not (line or b"").startswith(b"%b%d," % (_LINE_START, number)):
            return f"a line that is not the next record follows record {number - 1} in {mirror.path.name}"
        if row is None or row.seq != number:
            return f"{noun} {number} is missing from the ledger"
        if not follows(row, previous):
            return f"{noun} {number} was changed in the ledger"
        if (line or b"").rstrip() != row.line().rstrip():
            return f"{noun} {number} {'differs in' if line else 'is missing from'} {mirror.path.name}"
        previous = row.hash
    return None
