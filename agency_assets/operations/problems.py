"""The health, and the words in which every surface shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, Self, get_args
from zoneinfo import ZoneInfo

from agency_assets.compliance.wording import one_line

Area = Literal["plans", "entries", "exits", "messages"]
AREAS: tuple[Area, ...] = get_args(Area)


class Problem(NamedTuple):
    key: str
    """The same while it lasts. It begins with the name of its examination; what follows a # is only its form."""
    stops: tuple[Area, ...]
    text: str
    advice: str
    since: datetime | None = None
    """If the problem does not tell, the health fills in when it was first seen."""
    patience: timedelta | None = timedelta()
    """How long it must have been seen before it alerts. With None it does not alert as it is now."""
    can_wait: bool = False
    """Nothing is lost by it before the market opens, so the outside monitor need not wake anyone."""
    is_told: bool = False
    """Whatever found it has sent the alert."""
    is_told_directly: bool = False
    """It keeps the sensors from writing alerts to the ledger."""


def sentence(text: str) -> str:
    """From someone else's words."""
    return f"{one_line(text).rstrip('.')}."


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


@dataclass(frozen=True)
class Health:
    at: datetime
    areas: tuple[Area, ...]
    """Those that were examined. A home that does not trade has none."""
    problems: list[Problem]
    time_zone: str = "UTC"
    unexamined: frozenset[str] = frozenset()
    """The examinations that could not finish, so that their problems may not have ended."""

    @property
    def is_good(self) -> bool:
        return not self.problems

    @property
    def beats(self) -> bool:
        return all(problem.can_wait for problem in self.problems)

    def works(self, area: Area) -> bool:
        return area in self.areas and not any(area in problem.stops for problem in self.problems)

    def without(self, key: str) -> Self:
        return replace(self, problems=[problem for problem in self.problems if problem.key != key])

    def local(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.time_zone)):%a %d %b %H:%M %Z}"

    @property
    def headline(self) -> str:
        working = [area for area in self.areas if self.works(area)]
        if self.is_good:
            return f"Healthy: {listed(working)} work." if working else "No check has failed."
        stopped = [area for area in self.areas if area not in working]
        parts = [f"Needs you: {len(self.problems)} problem{'s' * (len(self.problems) > 1)}."]
        parts += [f"Not working: {listed(stopped)}."] if stopped else []
        parts += [f"Working: {listed(working)}."] if working else []
        return " ".join(parts)

    def dated(self, problem: Problem) -> str:
        return f"{problem.text} Since {self.local(problem.since or self.at)}."

    def describe(self, problem: Problem) -> str:
        return f"{self.dated(problem)} {problem.advice}"

    def lines(self) -> list[str]:
        return [self.headline, *(f"- {self.describe(problem)}" for problem in self.problems)]

    def as_facts(self) -> dict[str, object]:
        shown = "key", "stops", "text", "since", "advice"
        return {
            "is_good": self.is_good,
            "works": {area: self.works(area) for area in self.areas},
            "problems": [{name: getattr(problem, name) for name in shown} for problem in self.problems],
        }
