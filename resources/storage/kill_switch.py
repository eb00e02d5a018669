"""The kill switch is a file, so that it works when the ledger and the network do not."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from resources.storage.files import replacing

KILL_SWITCH_FILE = "KILL_SWITCH_ACTIVE"
_PAPER_FLAGS = (("LIVE_TRADING_ENABLED", ("false", "0", "no")), ("ALPACA_PAPER_TRADE", ("true", "1", "yes")))


def _asks_for_live_trading() -> str | None:
    unsafe = (f"{flag} was not {safe[0]}" for flag, safe in _PAPER_FLAGS if _value(flag, safe[0]) not in safe)
    return next(unsafe, None)


def _value(flag: str, default: str) -> str:
    return (os.environ.get(flag) or default).lower()


class KillSwitch:
    def __init__(self, root: Path) -> None:
        self.path, self._empty_freeze = root / KILL_SWITCH_FILE, root / f"{KILL_SWITCH_FILE}.L4"
        self._spare = root / ".spare-switch"

    def keep_spare(self) -> None:
        """A file with room for a cause. A disk too full for any new file still lets it be renamed."""
        if not self._spare.exists():
            with suppress(OSError):
                self._spare.write_bytes(b" " * 1024)

    def level(self) -> Level:
        """There is no live mode, so a flag that asks for one trips the switch."""
        if cause := _asks_for_live_trading():
            self.trip(cause)
        return self._stored_level()

    def cause(self) -> str:
        try:
            return self.path.read_text("utf-8", "replace")[:500].strip()
        except OSError:
            return ""

    def _stored_level(self) -> Level:
        """A file that names no level halts."""
        cause = self.cause() if self.path.exists() else None
        if self._empty_freeze.exists():  # Last, as the one file may be taking the other's name.
            return Level.FROZEN
        if cause is None:
            return Level.RUNNING
        named = re.match(r"\W*L([1-4])\b", cause, re.IGNORECASE)
        return Level(int(named[1])) if named else Level.HALTED

    def trip(self, cause: str, level: Level = Level.HALTED) -> None:
        """Never lowers the level."""
        if level <= self._stored_level():
            return
        text = f"L{level:d}, because {cause}. Lift it with: agency resume\n".encode(errors="replace")
        with self._one_at_a_time():
            if level <= self._stored_level():
                return
            try:
                with replacing(self.path) as scratch:
                    scratch.write_bytes(text)
            except OSError:
                self._trip_on_a_full_disk(text, level)

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Or a halt could overwrite a freeze of the same moment. It locks the folder, as that needs no new file."""
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _trip_on_a_full_disk(self, text: bytes, level: Level) -> None:
        if not self.path.exists():
            self._spare.rename(self.path) if self._spare.exists() else self.path.touch()
        try:
            with self.path.open("r+b") as file:
                file.write(text)
                file.truncate()
        except OSError:
            # Not even old room can be written to, so only a file's name can tell the level.
            if level is Level.FROZEN:
                self.path.rename(self._empty_freeze)
                with suppress(OSError):
                    self.path.touch()
            elif self._stored_level() < level:
                os.truncate(self.path, 0)

    def lift(self) -> None:
        if cause := _asks_for_live_trading():
            raise AgencyError(f"{cause.replace(' was ', ' is ')}, and there is no live mode. Unset it first.")
        for path in (self.path, self._empty_freeze):
            path.unlink(missing_ok=True)
        self.keep_spare()
