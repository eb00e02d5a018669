"""The audit trail's hash chain, and its append-only copy as JSON lines."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from agency_assets.core.errors import AgencyError
from resources.storage import locks

FIRST_HASH = "0" * 64
_LONGEST_LINE = 1 << 20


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


def chained_hash(previous: str, *fields: object) -> str:
    return sha256("\n".join(map(str, (previous, *fields))).encode()).hexdigest()


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path

    def locked(self) -> AbstractContextManager[object]:
        return locks.MIRRORING.held(self.path.parent)

    def last_seq(self) -> int:
        """Also drops a last line that a crash left unfinished; the ledger still has it."""
        with self.path.open("a+b") as file:
            start = file.seek(max(file.tell() - 2 * _LONGEST_LINE, 0))
            complete, newline, _ = file.read().rpartition(b"\n")
            if (end := start + len(complete) + len(newline)) < file.tell():
                file.truncate(end)
        try:
            return int(json.loads(complete.rpartition(b"\n")[2])["seq"]) if complete else 0
        except (ValueError, KeyError, TypeError) as error:
            raise AgencyError(
                f"{self.path} is damaged. Move it away, and it is written again from the ledger."
            ) from error

    def extend(self, rows: Iterable[AuditRow]) -> None:
        with self.path.open("ab") as file:
            file.writelines(row.line() for row in rows)
            file.flush()
            os.fsync(file.fileno())

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from file


def first_break(rows: Iterable[AuditRow], mirror: Mirror) -> str | None:
    """The chain shows a changed or removed record; only the mirror shows one cut off the end."""
    previous = FIRST_HASH
    for number, (row, line) in enumerate(zip_longest(rows, mirror.lines()), 1):
        if row is None or row.seq != number:
            return f"audit record {number} is missing from the ledger"
        if chained_hash(previous, *row[:-1]) != row.hash:
            return f"audit record {number} was changed in the ledger"
        if line != row.line():
            return f"audit record {number} {'differs in' if line else 'is missing from'} {mirror.path.name}"
        previous = row.hash
    return None
