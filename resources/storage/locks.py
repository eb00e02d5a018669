"""The locks of a home, and the one way to take them. The system releases a lock when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from agency_assets.core.errors import BusyError


@dataclass
class Lock:
    file: str
    wait_seconds: float
    refusal: str

    @contextmanager
    def held(self, root: Path, wait_seconds: float | None = None) -> Iterator[bool]:
        """A thread may take a lock that it holds already. Yields whether this is the outermost hold."""
        lock = FileLock(root / self.file, is_singleton=True)
        try:
            lock.acquire(timeout=self.wait_seconds if wait_seconds is None else wait_seconds)
        except Timeout:
            raise BusyError(self.refusal) from None
        try:
            yield lock.lock_counter == 1
        finally:
            lock.release()


# Releases tell each other apart by these files, so their names never change.
WRITING = Lock(".lock", 120, "Another import or replay is writing to this home. Try again when it ends.")
TRADING = Lock(".trading-lock", 30, "Another job is trading for this home. Try again in a moment.")
"""Apart from WRITING, which a backfill may hold for long."""
SYNCING = Lock(".sync-lock", 0, "Another sync of this home is running. Wait for it to end.")
SERVING = Lock(".up-lock", 1, "agency up is already running for this home.")
MIRRORING = Lock(".audit.lock", 30, "Another process is writing to audit.jsonl. Try again in a moment.")
PACING = Lock(".pacing-lock", 2, "Another process is counting its requests.")
