"""NYSE sessions, and the moments within them at which things become known."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.errors import AgencyError

NEW_YORK = ZoneInfo("America/New_York")
PLAN_TIME = time(8)
FIRST_DAY, LAST_DAY = date(1990, 1, 1), date(2045, 12, 31)
WARM_UP_SESSIONS = 300
"""Covers the 252-bar features, and lets the recursive means forget their first value."""
LAST_TRADES = timedelta(days=7)
"""A company may trade this long after its stated ending. Later bars are of the ticker's next owner."""


def new_york_moments(days: Array, hour: int = 0) -> Array:
    """That hour of each day in New York, as UTC."""
    import pandas as pd

    local = pd.DatetimeIndex(days) + pd.Timedelta(hours=hour)
    return np.asarray(local.tz_localize(NEW_YORK).tz_convert(None), dtype="datetime64[us]")


def as_of(session: date) -> datetime:
    """The moment at which a session's plan is made."""
    return datetime.combine(session, PLAN_TIME, NEW_YORK).astimezone(UTC)


def by_year(sessions: Sequence[date]) -> list[list[date]]:
    return [list(group) for _, group in groupby(sessions, key=lambda session: session.year)]


class Calendar:
    def __init__(self) -> None:
        import exchange_calendars  # With pandas it takes a third of a second, which a query need not wait for.

        schedule = exchange_calendars.get_calendar("XNYS", start=FIRST_DAY, end=LAST_DAY).schedule
        self.days: Array = schedule.index.to_numpy("datetime64[D]")
        self.opens: Array = schedule["open"].dt.tz_convert(None).to_numpy("datetime64[us]")
        self.closes: Array = schedule["close"].dt.tz_convert(None).to_numpy("datetime64[us]")
        self.as_ofs = new_york_moments(self.days, PLAN_TIME.hour)
        self.sessions: list[date] = self.days.tolist()
        self.position = {session: index for index, session in enumerate(self.sessions)}
        self._before_breaks = frozenset(self.days[:-1][np.diff(self.days) > np.timedelta64(1, "D")].tolist())

    def is_session(self, day: date) -> bool:
        return day in self.position

    def between(self, first: date, last: date) -> list[date]:
        return self.sessions[bisect_left(self.sessions, first) : bisect_right(self.sessions, last)]

    def shift(self, session: date, count: int) -> date:
        place = self.position[session] + count
        return self.sessions[place if place > 0 else 0]

    def on_or_after(self, day: date) -> date:
        return self.sessions[bisect_left(self.sessions, day)]

    def on_or_before(self, day: date) -> date:
        return self.sessions[bisect_right(self.sessions, day) - 1]

    def window_start(self, session: date) -> date:
        """The first day whose bars reach the sessions of that year."""
        return self.shift(self.on_or_after(date(session.year, 1, 1)), -WARM_UP_SESSIONS)

    def open_of(self, session: date) -> datetime:
        moment: datetime = self.opens[self.position[session]].item()
        return moment.replace(tzinfo=UTC)

    def close_of(self, session: date) -> datetime:
        moment: datetime = self.closes[self.position[session]].item()
        return moment.replace(tzinfo=UTC)

    def last_opened(self, now: datetime) -> date:
        session = self.on_or_before(now.astimezone(NEW_YORK).date())
        return session if self.open_of(session) <= now else self.shift(session, -1)

    def last_closed(self, now: datetime) -> date:
        session = self.last_opened(now)
        return session if self.close_of(session) <= now else self.shift(session, -1)

    def is_open(self, now: datetime) -> bool:
        return now < self.close_of(self.last_opened(now))

    def precedes_break(self, session: date) -> bool:
        """Whether a weekend or a holiday comes next."""
        return session in self._before_breaks

    def holidays(self, first: date) -> list[date]:
        days = np.arange(np.datetime64(first), np.datetime64(LAST_DAY) + 1)
        return list(np.setdiff1d(days[np.is_busday(days)], self.days).tolist())

    def require_session(self, day: date) -> date:
        if self.is_session(day):
            return day
        if not self.sessions[0] < day < self.sessions[-1]:
            raise AgencyError(f"{day} is out of range. Use a date from {FIRST_DAY.year} to {LAST_DAY.year}.")
        after = self.on_or_after(day)
        cause = f"a {day:%A}" if day.weekday() >= 5 else "a market holiday"
        raise AgencyError(f"{day} is {cause}, not an NYSE session. Use {self.shift(after, -1)} or {after}.")


@cache
def nyse() -> Calendar:
    return Calendar()
