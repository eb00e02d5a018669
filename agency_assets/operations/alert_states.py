"""A day's alerts, each with its time and whether its problem still lasts."""

import re
from datetime import date, datetime
from typing import Literal, NamedTuple

from agency_assets.core.records import Notice
from agency_assets.operations.open_alerts import read_open_alerts
from agency_assets.operations.problems import Health
from resources.storage.home import Home

_ENDED = "ended/"
_FORM_OR_REPEAT = re.compile(r"#.*|/\d{4}-\d\d-\d\dT.*")


class ToldAlert(NamedTuple):
    at: datetime
    text: str
    state: Literal["still open", "ended", "event"]
    """An event is told once, and has no end."""
    ended_at: datetime | None
    """None too if no round has recorded the end yet."""


def _subject(key: str) -> str:
    return _FORM_OR_REPEAT.sub("", key.removeprefix(_ENDED))


def alerts_since(home: Home, day: date, found: Health) -> list[ToldAlert]:
    """The newest first."""
    present = {_subject(problem.key) for problem in found.problems}
    followed = {_subject(key) for key in read_open_alerts(home.root)}
    ends, alerts = dict[str, datetime](), []
    for at, notice in reversed(home.ledger.timed_since(Notice, day)):
        subject = _subject(notice.key)
        if notice.key.startswith(_ENDED):
            ends[subject] = at
        elif notice.is_alert:
            is_unknown = subject in followed and subject.partition("/")[0] in found.unexamined
            is_open = subject not in ends and (subject in present or is_unknown)
            has_ended = subject in ends or subject in followed
            alerts.append(
                ToldAlert(
                    at, notice.text, "still open" if is_open else "ended" if has_ended else "event", ends.get(subject)
                )
            )
    return alerts
