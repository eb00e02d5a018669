"""The kill switch is a file, so that it works when the ledger and the network do not."""

import os
import re
from pathlib import Path

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from resources.storage.files import write_text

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
        if self._empty_freeze.exists():
            return Level.FROZEN
        if not self.path.exists():
            return Level.RUNNING
        named = re.match(r"\W*L([1-4])\b", self.cause(), re.IGNORECASE)
        return Level(int(named[1])) if named else Level.HALTED

    def trip(self, cause: str, level: Level = Level.HALTED) -> None:
        """Never lowers the level."""
        if level <= self._stored_level():
            return
        try:
            write_text(self.path, f"L{level:d}, because {cause}. Lift it with: agency resume\n")
        except OSError:
            # A full disk still has room for an empty file.
            self.path.touch()
            os.truncate(self.path, 0)
            if level is Level.FROZEN:
                self._empty_freeze.touch()

    def lift(self) -> None:
        if cause := _asks_for_live_trading():
            raise AgencyError(f"{cause.replace(' was ', ' is ')}, and there is no live mode. Unset it first.")
        for path in (self.path, self._empty_freeze):
            path.unlink(missing_ok=True)
