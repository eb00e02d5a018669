"""Spaces out the calls to one model: by its stated rate, and by what its 429s teach.

A 429 pauses every call to the model, and widens the gap between calls. Each answer narrows the gap again.
"""

import threading
import time
from functools import cache

from agency_assets.core.policy.models import ModelPin
from resources.models.errors import CallError

INTERRUPTED = "interrupted"
LONGEST_PAUSE_SECONDS = 120
_MOST_PAUSES = 7
"""In a row, without an answer. With the default backoff they outlast a limit that counts by the minute."""
_LONGEST_STALL_SECONDS = 300
_LONGEST_BACKOFF, _WIDEST_GAP = 30, 12
"""In units of backoff_seconds."""
_NARROWING = 0.9


class Pace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sent_at = self._paused_at = self._paused_until = -float("inf")
        self._gap_seconds, self._pauses, self._paused_seconds = 0.0, 0, 0.0
        self._given_up: str | None = None

    @property
    def has_given_up(self) -> bool:
        return self._given_up is not None

    def wait_turn(self, pin: ModelPin, stop: threading.Event) -> float:
        """Returns the moment at which the call may go. Raises if waiting is of no use."""
        stated_gap = 0 if pin.requests_per_minute == "auto" else 60 / pin.requests_per_minute
        while not stop.is_set():
            with self._lock:
                now = time.monotonic()
                if self._given_up and now < self._paused_until:
                    raise CallError(self._given_up)
                if self._given_up:
                    self._given_up, self._pauses, self._paused_seconds = None, 0, 0.0
                turn = max(self._paused_until, self._sent_at + max(stated_gap, self._gap_seconds))
                if turn <= now:
                    self._sent_at = now
                    return now
            stop.wait(turn - now)
        raise CallError(INTERRUPTED)

    def answered(self) -> None:
        with self._lock:
            self._pauses, self._paused_seconds = 0, 0.0
            self._gap_seconds *= _NARROWING

    def waits_out(self, error: CallError, sent_at: float, backoff_seconds: float) -> bool:
        """Learns from a 429, and says whether the call should queue again."""
        with self._lock:
            now, asked = time.monotonic(), error.retry_after_seconds
            pause = asked or 0.0
            if sent_at > self._paused_at:  # Calls that were under way together meet the same limit.
                if not self._pauses:
                    wider = max(2 * self._gap_seconds, backoff_seconds)
                    self._gap_seconds = min(wider, _WIDEST_GAP * backoff_seconds)
                pause = max(pause, min(2**self._pauses, _LONGEST_BACKOFF) * backoff_seconds)
                self._paused_at, self._pauses = now, self._pauses + 1
                self._paused_seconds += pause
            is_stalled = self._pauses > _MOST_PAUSES or self._paused_seconds > _LONGEST_STALL_SECONDS
            if is_stalled or (asked or 0) > LONGEST_PAUSE_SECONDS:
                self._given_up = f"{error}. The limit did not lift in time"
            self._paused_until = max(self._paused_until, now + min(pause, _LONGEST_STALL_SECONDS))
            return self._given_up is None


@cache
def pace_of(_name: str, _base_url: str) -> Pace:
    """One for the whole process, since the screen, the debate and research draw on the same limit."""
    return Pace()
