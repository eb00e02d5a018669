"""Whether plans, entries, exits and messages work now. Every surface shows this one answer.

It asks no outside service. It reads the home, and what ticks, jobs and threads have recorded of their last rounds.
"""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress

from agency_assets.compliance.wording import one_line
from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.operations import account_problems, plan_problems, round_problems
from agency_assets.operations.open_alerts import read_open_alerts
from agency_assets.operations.problems import AREAS, Area, Health, Problem, sentence
from resources.runtime import clock, heartbeat
from resources.runtime.secrets import redacted
from resources.storage.home import Home

Examination = tuple[Callable[[Home], Iterable[Problem]], tuple[Area, ...]]
"""With the areas that it vouches for."""
_IN_EVERY_HOME: dict[str, Examination] = {
    "switch": (account_problems.kill_switch, ("plans", "entries", "exits")),
    "checks": (plan_problems.failed_checks, ("plans",)),
}
_IN_PAPER: dict[str, Examination] = {
    "silent": (round_problems.silent_rounds, AREAS),
    "settings": (plan_problems.damaged_settings, ("plans", "entries")),
    "failing": (round_problems.failing_rounds, AREAS),
    "channels": (round_problems.failing_channels, ("messages",)),
    "housekeeping": (round_problems.failing_housekeeping, ()),
    "holdings": (account_problems.holdings, ("entries", "exits")),
    "buying": (account_problems.buying, ("entries",)),
    **_IN_EVERY_HOME,
    "plan": (plan_problems.missing_plan, ("plans", "entries")),
    "runs": (plan_problems.failed_runs, ("plans",)),
    "fetches": (plan_problems.failed_fetches, ("plans",)),
    "models": (plan_problems.models, ("plans",)),
    "snapshot": (plan_problems.unreadable_snapshot, ("plans",)),
}


def health(home: Home, only: Area | None = None) -> Health:
    """It never raises: what cannot be examined is a problem. With `only`, it reads just what that area needs."""
    is_paper, problems, unexamined = home.mode == "paper", dict[str, Problem](), set[str]()
    for name, (examine, areas) in (_IN_PAPER if is_paper else _IN_EVERY_HOME).items():
        found = list[Problem]()
        try:
            found += examine(home) if only in (None, *areas) else ()
        except Exception as error:
            found.append(_unreadable(name, areas, error))
            unexamined.add(name)
        for problem in (one for one in found if only in (None, *one.stops)):
            # One damaged file can end several rounds and examinations.
            first = next((one for text, one in problems.items() if problem.text.endswith(text)), problem)
            problems[first.text] = first._replace(stops=tuple(dict.fromkeys(first.stops + problem.stops)))
    if any(one.key == round_problems.STOPPED for one in problems.values()):
        unexamined.add("silent")
    now, zone, seen = clock.now(), "UTC", read_open_alerts(home.root)
    with suppress(AgencyError, OSError):
        zone = home.operations().time_zone
    dated = [
        one._replace(
            text=redacted(one.text).replace(one_line(f"{home.root}/"), ""),
            since=one.since or (seen[one.key].seen_at if one.key in seen else now),
        )
        for one in problems.values()
    ]
    return Health(now, ((only,) if only else AREAS) if is_paper else (), dated, zone, frozenset(unexamined))


def _unreadable(name: str, areas: tuple[Area, ...], error: Exception) -> Problem:
    key = f"{name}/unreadable"
    if isinstance(error, sqlite3.Error):
        text = f"A database of the home cannot be used: {sentence(str(error))}"
        return Problem(key, areas, text, "Check the disk, or restore a backup.", is_told_directly=True)
    if isinstance(error, DamagedFileError):
        return Problem(key, areas, sentence(str(error)), "While agency up runs, a paper home tries that by itself.")
    if isinstance(error, AgencyError | OSError):
        return Problem(key, areas, sentence(str(error)), "Mend that file; agency doctor checks it.")
    return Problem(key, areas, f"The {name} cannot be examined: {sentence(repr(error))}", "Run agency verify.")


def write_heartbeat(home: Home, found: Health) -> None:
    heartbeat.write(home.root, f"As of {found.local(found.at)}. " + "\n".join(found.lines()), beats=found.beats)
