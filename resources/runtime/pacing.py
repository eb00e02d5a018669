"""Keeps all of a home's requests to Alpaca, from whichever process, under its limit of 200 a minute.

The less urgent a caller, the sooner it has to wait. So there are always requests left to put a stop back.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from agency_assets.core.errors import BusyError
from resources.runtime import clock
from resources.storage import locks

FETCHING, WATCHING, STARTING, PROTECTING = 100, 140, 150, 190
"""How many of the last minute's requests each kind of work may find, and still go on."""
_WINDOW_SECONDS = 61
_FILE = ".alpaca-requests"


class OverBudgetError(Exception):
    """Raised in place of waiting."""


class Pace(NamedTuple):
    root: Path
    limit: int = PROTECTING
    may_wait: bool = True

    def take(self) -> None:
        """Before each request."""
        self._wait_for(self.limit, is_taken=True)

    def make_room(self) -> None:
        """Before work that must not stall halfway, such as a sale."""
        self._wait_for(min(self.limit, STARTING), is_taken=False)

    def wait(self, seconds: float) -> None:
        if not self.may_wait:
            raise OverBudgetError
        clock.sleep(seconds)

    def _wait_for(self, limit: int, is_taken: bool) -> None:
        while seconds := self._seconds_to_wait(limit, is_taken):
            self.wait(seconds)

    def _seconds_to_wait(self, limit: int, is_taken: bool) -> float:
        # A full disk or a damaged file must not stop an exit. Alpaca's own refusal then sets the pace.
        with suppress(OSError, BusyError), locks.PACING.held(self.root), self._stamps() as file:
            now, stamps = clock.now().timestamp(), re.findall(rb"\d+\.\d+", file.read())
            recent = [stamp for stamp in map(float, stamps) if now - _WINDOW_SECONDS < stamp <= now + 1]
            if len(recent) >= limit:
                return recent[-limit] + _WINDOW_SECONDS - now + 0.01
            if is_taken:
                file.seek(0)
                file.write(b" ".join(b"%.3f" % stamp for stamp in (*recent, now)))
                file.truncate()
        return 0

    def _stamps(self) -> BinaryIO:
        """Written in place: emptying it first would make the file system flush it at each request."""
        (path := self.root / _FILE).touch()
        return path.open("r+b")
