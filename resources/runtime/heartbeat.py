"""A file that the position monitor touches on each round. Any outside monitor can watch its age."""

import time
from pathlib import Path

STALE_AFTER_SECONDS = 300
_FILE = "heartbeat"


def beat(root: Path) -> None:
    (root / _FILE).touch()


def age_seconds(root: Path) -> float | None:
    return time.time() - (root / _FILE).stat().st_mtime if (root / _FILE).exists() else None


def is_alive(root: Path) -> bool:
    return (age := age_seconds(root)) is not None and age < STALE_AFTER_SECONDS
