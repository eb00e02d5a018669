"""The Fed's and the BLS's published calendars, as records of macro events in New York time."""

import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.errors import AgencyError

_BLS_RELEASES = {"consumer price index": "CPI", "employment situation": "PAYROLLS"}
"""Whole titles, since "Employment Situation of Veterans" moves no market."""
_NEW_YORK_ZONES = ("US-Eastern", "US/Eastern", "America/New_York", "Eastern Standard Time")


def _records(events: Iterable[tuple[str, datetime]], needed: Iterable[str]) -> pd.DataFrame:
    """A calendar that lacks a whole kind of event has changed its form, and must withdraw nothing."""
    rows = [(f"{start:%Y-%m-%d}", event, f"{start:%H:%M}") for event, start in events]
    if lacking := sorted(set(needed) - {event for _, event, _ in rows}):
        raise AgencyError(f"it lists no date for {' or '.join(lacking)}.")
    return pd.DataFrame(rows, columns=["date", "event", "time"])


def fomc_decisions(content: bytes) -> pd.DataFrame:
    """The calendar also lists minutes, press conferences and speeches."""
    events = json.loads(content)["events"]
    meetings = [one for one in events if (one.get("title") or "").strip().lower() == "fomc meeting"]
    return _records((("FOMC", _decided_at(meeting)) for meeting in meetings), ["FOMC"])


def _decided_at(meeting: dict[str, Any]) -> datetime:
    """The decision comes on a meeting's last day, which may lie in the next month."""
    days, month = [int(day) for day in re.findall(r"\d+", meeting["days"])], meeting["month"]
    clock = re.sub(r"[. ]", "", meeting.get("time") or "2:00 p.m.")
    start = datetime.strptime(f"{month} {clock}", "%Y-%m %I:%M%p").replace(tzinfo=NEW_YORK)
    return (start + timedelta(days=31 * (days[-1] < days[0]))).replace(day=days[-1])


def bls_releases(content: bytes) -> pd.DataFrame:
    """From an iCalendar file."""
    text = re.sub(r"\r?\n[ \t]", "", content.decode("utf-8-sig", errors="replace"))
    if not text.rstrip().endswith("END:VCALENDAR"):
        raise AgencyError("it is not a whole calendar.")
    events = []
    for block in text.split("BEGIN:VEVENT")[1:]:
        lines = re.findall(r"(?m)^([A-Z]+)([^:\n]*):(.*)", re.split("BEGIN:VALARM|END:VEVENT", block)[0])
        fields = {name: (parameters, value.strip()) for name, parameters, value in lines}
        event = _BLS_RELEASES.get(fields.get("SUMMARY", ("", ""))[1].lower())
        if event and fields.get("STATUS", ("", ""))[1] != "CANCELLED":
            events.append((event, _released_at(*fields["DTSTART"])))
    return _records(events, _BLS_RELEASES.values())


def _released_at(parameters: str, value: str) -> datetime:
    zone = re.search(r'TZID="?([^;"]+)', parameters)
    if zone and zone[1] not in _NEW_YORK_ZONES:
        raise AgencyError("it has a time in an unknown zone.")
    start = datetime.fromisoformat(value if "T" in value else f"{value}T083000")
    return start.astimezone(NEW_YORK) if start.tzinfo else start.replace(tzinfo=NEW_YORK)
