"""The locks of a home, and the one way to take them. The system releases a lock when its holder dies."""

import fcntl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from agency_assets.core.errors import BusyError

_SILENT_SECONDS = 2


@dataclass
class Lock:
    file: str
    wait_seconds: float
    refusal: str

    @contextmanager
    def held(self, root: Path, wait_seconds: float | None = None) -> Iterator[bool]:
        """A thread may take a lock that it holds already. Yields whether this is the outermost hold."""
        lock = FileLock(root / self.file, is_singleton=True)
        seconds = self.wait_seconds if wait_seconds is None else wait_seconds
        self._wait_for(lambda: lock.acquire(blocking=False), seconds)
        try:
            yield lock.lock_counter == 1
        finally:
            lock.release()

    @contextmanager
    def shared_with_children(self, root: Path) -> Iterator[int]:
        """Yields a descriptor. The lock lasts until every process that was given it has ended."""
        with (root / self.file).open("ab") as file:
            self._wait_for(lambda: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB), self.wait_seconds)
            yield file.fileno()

    def _wait_for(self, take: Callable[[], object], seconds: float) -> None:
        began, is_announced = time.monotonic(), False
        while True:
            with suppress(Timeout, BlockingIOError):
                take()
                return
            if (waited := time.monotonic() - began) >= seconds:
                raise BusyError(self.refusal)
            if waited >= _SILENT_SECONDS and not is_announced:
                is_announced = True
                with suppress(OSError):  # A closed terminal must not stop an exit.
                    print(f"{self.refusal.partition('. ')[0]}. Waiting up to {seconds:g} seconds.", file=sys.stderr)
            time.sleep(0.05)


# Releases tell each other apart by these files, so their names never change.
WRITING = Lock(".lock", 120, "Another import or replay is writing to this home. Try again when it ends.")
TRADING = Lock(".trading-lock", 30, "Another job is trading for this home. Try again in a moment.")
"""Apart from WRITING, which a backfill may hold for long."""
SYNCING = Lock(".sync-lock", 0, "Another sync of this home is running. Wait for it to end.")
SERVING = Lock(".up-lock", 1, "agency up is already running for this home.")
DAGSTER = Lock(
    ".dagster-lock",
    10,
    "Dagster's processes of an earlier agency up still run this home. End those that hold its file .dagster-lock "
    "(lsof lists them), and try again.",
)
BACKING_UP = Lock(".backup.lock", 120, "Another backup of this home is being made. Try again when it ends.")
MIRRORING = Lock(".audit.lock", 30, "Another process is writing to audit.jsonl. Try again in a moment.")
MENDING_CALLS = Lock(".calls.lock", 120, "Another process is rebuilding llm.sqlite. Try again in a moment.")
PACING = Lock(".pacing-lock", 2, "Another process is counting its requests.")
LISTING = Lock(".checksums-lock", 60, "Another process is moving files into this home. Try again in a moment.")
