"""From the hours in which the operator can answer cards to the time at which they are sent."""

import re
from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import LATEST_ENTRY, Operations

_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*(?:-|\u2013|to)\s*(\d\d?)(?::([0-5]\d))?")
_DAY = 24 * 60
_QUARTERS = [time(hour, minute) for hour in range(10, 16) for minute in (0, 15, 30, 45)]
_ENTRY_TIMES = [*(one for one in _QUARTERS if one <= LATEST_ENTRY), time(9, 45), time(9, 30)]
"""Best first: early in the day, but after the opening's wide spreads."""


class FreeHours(NamedTuple):
    start_minute: int
    minutes: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if found := _HOURS.fullmatch(text.strip()):
            start, end = (int(found[part]) * 60 + int(found[part + 1] or 0) for part in (1, 3))
            if start != end and start < _DAY and end <= _DAY:
                return cls(start, (end - start) % _DAY or _DAY)
        raise AgencyError("Give the free hours on the 24-hour clock, such as 18:00-22:00.")

    def cover(self, moment: datetime, minutes: float) -> bool:
        return (moment.hour * 60 + moment.minute - self.start_minute) % _DAY + minutes <= self.minutes


def _card_times(operations: Operations, today: date) -> dict[date, datetime]:
    """Local, for a whole year, so that both changes of the clocks and every early close are in it."""
    zone, sessions = ZoneInfo(operations.time_zone), nyse().between(today, today + timedelta(days=364))
    return {session: operations.entries_open(session).astimezone(zone) for session in sessions}


def _usual(times: dict[date, datetime]) -> str:
    return Counter(f"{moment:%H:%M}" for moment in times.values()).most_common(1)[0][0]


def _choices(operations: Operations) -> list[Operations]:
    is_simulated = operations.broker == "simulated"
    at_once = [operations.model_copy(update={"simulator_waits": False})] * is_simulated
    later = [operations.model_copy(update={"entry_time": one, "simulator_waits": is_simulated}) for one in _ENTRY_TIMES]
    return at_once + later


def what_is_possible(operations: Operations, today: date) -> str:
    choices = sorted(_choices(operations), key=lambda one: (one.simulator_waits, one.entry_time))
    first, last = (_usual(_card_times(one, today)) for one in (choices[0], choices[-1]))
    return f"Cards can be sent from {first} to {last}, {operations.time_zone} time."


def missed_sessions(operations: Operations, hours: FreeHours, card_minutes: float, today: date) -> list[date]:
    return [day for day, moment in _card_times(operations, today).items() if not hours.cover(moment, card_minutes)]


def fitted(operations: Operations, hours: FreeHours, card_minutes: float, today: date) -> Operations:
    """With the entry time at which the operator is free, for as long as a card lasts, in the most sessions."""
    best = min(_choices(operations), key=lambda one: len(missed_sessions(one, hours, card_minutes, today)))
    if 2 * len(missed_sessions(best, hours, card_minutes, today)) > len(_card_times(best, today)):
        raise AgencyError(
            f"You would miss most cards in those hours. {what_is_possible(operations, today)} Each lasts "
            f"{card_minutes:g} minutes. Give other hours, or make a dry run, which needs no answers."
        )
    return best


def when_cards_come(operations: Operations, today: date) -> list[str]:
    times = _card_times(operations, today)
    early = {day: at for day, at in times.items() if nyse().close_of(day).astimezone(NEW_YORK).time() < time(16)}
    full, usual = {day: at for day, at in times.items() if day not in early}, _usual(times)
    in_new_york = next(iter(full.values())).astimezone(NEW_YORK)
    said = [f"Cards come at {usual}, {operations.time_zone} time, which is {in_new_york:%H:%M} in New York."]
    for reason, group in (("your clocks and New York's change on different dates", full), ("of an early close", early)):
        moved = {day: at for day, at in group.items() if f"{at:%H:%M}" != usual}
        if moved and (
            group is full or any(at.astimezone(NEW_YORK).time() < in_new_york.time() for at in moved.values())
        ):
            others = " or ".join(sorted({f"{at:%H:%M}" for at in moved.values()}))
            said.append(
                f"In {len(moved)} of the next year's sessions they come at {others}, because {reason}. "
                f"The first is {min(moved)}."
            )
    return said
