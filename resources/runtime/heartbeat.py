"""Signs of life. The heartbeat says that everything works; the pulse only that the position monitor is ticking.

systemd follows the pulse, since a restart mends no broker.
"""

import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from resources.runtime import clock
from resources.storage.files import replacing

STALE_AFTER_SECONDS = 300
HEARTBEAT_FILE, PULSE_FILE = "heartbeat", ".pulse"


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _is_recent(path: Path) -> bool:
    return abs(clock.now().timestamp() - _changed_at(path)) < STALE_AFTER_SECONDS


def pulse(root: Path) -> None:
    """An empty file, for which a full disk still has room."""
    with suppress(OSError):
        (root / PULSE_FILE).touch()
        os.utime(root / PULSE_FILE, (clock.now().timestamp(),) * 2)


def last_pulse(root: Path) -> datetime | None:
    return datetime.fromtimestamp(at, UTC) if (at := _changed_at(root / PULSE_FILE)) else None


def is_alive(root: Path) -> bool:
    return _is_recent(root / PULSE_FILE)


def write(root: Path, health: str, *, beats: bool) -> None:
    """The file always holds the newest health, and its time is that of the last beat."""
    at = clock.now().timestamp() if beats else _changed_at(root / HEARTBEAT_FILE)
    with suppress(OSError), replacing(root / HEARTBEAT_FILE) as scratch:
        scratch.write_text(f"{health}\n", encoding="utf-8")
        os.utime(scratch, (at, at))


def read(root: Path) -> str:
    try:
        return (root / HEARTBEAT_FILE).read_text("utf-8", "replace").strip()
    except OSError:
        return ""


def is_fresh(root: Path) -> bool:
    return _is_recent(root / HEARTBEAT_FILE)


def notify_systemd(state: str) -> None:
    """Does nothing unless systemd started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), address.replace("@", "\0", 1) if address[0] == "@" else address)
