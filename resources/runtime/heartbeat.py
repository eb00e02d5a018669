"""Signs of life: a file that the position monitor touches on each round, for any outside monitor, and systemd's."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

STALE_AFTER_SECONDS = 300
_FILE = "heartbeat"


def beat(root: Path) -> None:
    (root / _FILE).touch()


def age_seconds(root: Path) -> float | None:
    return time.time() - (root / _FILE).stat().st_mtime if (root / _FILE).exists() else None


def is_alive(root: Path) -> bool:
    return (age := age_seconds(root)) is not None and age < STALE_AFTER_SECONDS


def notify_systemd(state: str) -> None:
    """Does nothing unless systemd started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), address.replace("@", "\0", 1) if address[0] == "@" else address)
