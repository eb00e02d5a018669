"""Writing a file so that a reader, or a crash, finds the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

BACKUP_PREFIX, BACKUP_SCRATCH_PREFIX = "agency-backup-", ".agency-backup-work-"
"""Of the names of archives, and of the folder in which one is made. Both hold only copies."""


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden name in the same folder. Whatever still has it after the block is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.tmp")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` if the block succeeds."""
    with scratch_beside(path) as scratch:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
