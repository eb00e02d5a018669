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
_LINE_START = b'{"seq":'
_BLANKS = b" \t\r\n\0"
"""What an editor or a power cut may leave around a line. It changes no record."""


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
        self._as_left: tuple[int, ...] | None = None

    def locked(self) -> AbstractContextManager[object]:
        return locks.MIRRORING.held(self.path.parent)

    def _damaged(self) -> AgencyError:
        return AgencyError(
            f"{self.path.name} is damaged. Move it out of the home, and it is written again from the ledger."
        )

    def _stamp(self) -> tuple[int, ...]:
        found = self.path.stat()
        return found.st_ino, found.st_size, found.st_ctime_ns

    def was_written_by_another(self) -> bool:
        return self.path.exists() and self._stamp() != self._as_left

    def require_lines_of(self, rows: Iterable[AuditRow]) -> None:
        """It may lag behind them, even by part of a line."""
        for row, line in zip(rows, self.lines(), strict=False):
            if line != row.line() and line.endswith(b"\n"):
                raise self._damaged()

    def last_seq(self) -> int:
        """Also drops a last line that a crash left unfinished; the ledger still has it."""
        with self.path.open("a+b") as file:
            start = file.seek(max(file.tell() - 2 * _LONGEST_LINE, 0))
            complete, newline, rest = file.read().rpartition(b"\n")
            last, unfinished = complete.rstrip(_BLANKS).rpartition(b"\n")[2].lstrip(_BLANKS), rest.strip(_BLANKS)
            try:
                seq = int(json.loads(last)["seq"]) if last else 0
            except (ValueError, KeyError, TypeError) as error:
                raise self._damaged() from error
            if not _LINE_START.startswith(unfinished[: len(_LINE_START)]):
                raise self._damaged()
            if unfinished:
                file.truncate(start + len(complete) + len(newline))
        return seq

    def extend(self, rows: Iterable[AuditRow]) -> None:
        with self.path.open("ab") as file:
            file.writelines(row.line() for row in rows)
            file.flush()
            os.fsync(file.fileno())
        self._as_left = self._stamp()

    def lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    if content := line.strip(_BLANKS):
                        yield content + b"\n" * line.endswith(b"\n")


def first_break(rows: Iterable[AuditRow], mirror: Mirror) -> str | None:
    """The chain shows a changed or removed record; only the mirror shows one cut off the end."""
    previous = FIRST_HASH
    for number, (row, line) in enumerate(zip_longest(rows, mirror.lines()), 1):
        if row is None and not (line or b"").startswith(b"%b%d," % (_LINE_START, number)):
            return f"a line that is not the next record follows record {number - 1} in {mirror.path.name}"
        if row is None or row.seq != number:
            return f"audit record {number} is missing from the ledger"
        if chained_hash(previous, *row[:-1]) != row.hash:
            return f"audit record {number} was changed in the ledger"
        if (line or b"").rstrip() != row.line().rstrip():
            return f"audit record {number} {'differs in' if line else 'is missing from'} {mirror.path.name}"
        previous = row.hash
    return None
