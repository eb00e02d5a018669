"""Problems of the recurring work: a round that fails, or that has not succeeded lately."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.execution.account.book import Book, unprotected
from agency_assets.operations.account_problems import trades_in_real_time
from agency_assets.operations.problems import AREAS, Area, Problem, listed, sentence
from resources.runtime import clock, heartbeat, outcomes
from resources.runtime.outcomes import Outcome
from resources.storage.home import Home

NOT_RUNNING = "agency up is not running, so nothing is asked, sent or watched."
STOPPED = "silent/all"
EXITS, ALERTS, CHANNEL = "exits", "alerts", "channel."
LISTENER = f"{CHANNEL}listener"
_SILENCE, _A_BLIP = timedelta(seconds=heartbeat.STALE_AFTER_SECONDS), timedelta(seconds=30)
_SHORTEST_TICK_SECONDS = 60
"""Dagster may pause that long, however often a sensor asks to run."""


class Round(NamedTuple):
    name: str
    stops: tuple[Area, ...]
    is_vital: bool = True
    """Whether its areas are in doubt until it has succeeded."""


_ROUNDS = {
    EXITS: Round("the position monitor", ("entries", "exits")),
    "request_approvals": Round("pricing the plan", ("entries",)),
    "place_orders": Round("placing approved orders", ("entries",)),
    "follow_fills": Round("following fills", ("entries", "exits"), is_vital=False),
    "close_day": Round("closing the day", ("plans",)),
    "daily_sync": Round("the sensor daily_sync", ("plans",)),
    "daily_plan": Round("the sensor daily_plan", ("plans",)),
    "daily_shadow": Round("the sensor daily_shadow", (), is_vital=False),
    "daily_records": Round("the sensor daily_records", (), is_vital=False),
    "retries": Round("the sensor retries", (), is_vital=False),
    ALERTS: Round("recording alerts", ("messages",)),
}


def _operations(home: Home) -> Operations:
    with suppress(AgencyError):  # Another examination names the file.
        return home.operations()
    return Operations()


def _stops(home: Home, task: str) -> tuple[Area, ...]:
    """The simulator carries out a day's exits when that day is closed."""
    is_simulated = task == "close_day" and not trades_in_real_time(home)
    return (*_ROUNDS[task].stops, "exits") if is_simulated else _ROUNDS[task].stops


def silent_rounds(home: Home) -> Iterator[Problem]:
    if not heartbeat.is_alive(home.root):
        text = f"The position monitor is not ticking. Either it has stopped, or {NOT_RUNNING}"
        advice = "Start agency up, which needs a minute, or read its output. The broker keeps the stops that it has."
        # A machine that has just woken up gets one more look.
        yield Problem(STOPPED, AREAS, text, advice, heartbeat.last_pulse(home.root), _A_BLIP, is_told_directly=True)
        return
    two_ticks = timedelta(seconds=2 * max(_operations(home).monitor_seconds, _SHORTEST_TICK_SECONDS))
    for task, one in _ROUNDS.items():
        last = outcomes.last(home.root, task)
        if one.is_vital and (last is None or last.age(clock.now()) > (two_ticks if task == EXITS else _SILENCE)):
            yield Problem(
                f"silent/{task}#{last.at.isoformat() if last else ''}",
                _stops(home, task),
                f"No round of {one.name} has ended lately, so it is not known to work.",
                "Look at the sensors and runs in Dagit, and check that the disk has room.",
                last.at if last else None,
                patience=_SILENCE - timedelta(minutes=2),
                is_told_directly=task == ALERTS,
            )


def _patience(failures: list[Outcome]) -> timedelta | None:
    """A single failure wakes nobody."""
    return timedelta() if any(one.failures > 1 and one.at - one.since >= _A_BLIP for one in failures) else None


def failing_rounds(home: Home) -> Iterator[Problem]:
    failed = {task: last for task in _ROUNDS if (last := outcomes.last(home.root, task)) and last.cause}
    if at_broker := {task: last for task, last in failed.items() if last.kind != "fault"}:
        yield _broker_problem(home, at_broker)
    for task in (task for task in failed if task not in at_broker):
        last = failed[task]
        yield Problem(
            f"failing/{task}",
            _stops(home, task),
            f"{_ROUNDS[task].name.capitalize()} fails: {sentence(last.cause or '')}",
            "It is tried again at each tick. Mend the cause, or run agency doctor.",
            last.since,
            _patience([last]),
            is_told_directly=task == ALERTS,
        )


def _broker_problem(home: Home, failed: dict[str, Outcome]) -> Problem:
    """One problem, however many rounds it stops. Brokers do their maintenance at night."""
    failures = list(failed.values())
    is_outage = all(one.kind == "outage" for one in failures)
    can_wait = is_outage and not nyse().is_open(clock.now())
    stops = tuple(area for area in AREAS if any(area in _ROUNDS[task].stops for task in failed))
    advice = (
        "It is tried again at each tick. If it lasts, check the network and Alpaca's status page."
        if is_outage
        else "If its key was revoked, make a new one and run agency setup."
    )
    return Problem(
        "failing/broker",
        stops,
        f"The broker cannot be used, which stops {listed(stops)}: {sentence(failures[0].cause or '')}",
        f"{advice} The broker keeps the stops that it has.{unprotected(Book(home.ledger, clock, 0))}",
        min(one.since for one in failures),
        None if can_wait else _patience(failures),
        can_wait,
    )


def failing_housekeeping(home: Home) -> Iterator[Problem]:
    for chore in ("repair", "backup", "pruning"):
        if (last := outcomes.last(home.root, chore)) and last.cause:
            yield Problem(
                f"housekeeping/{chore}", (), sentence(last.cause), "It is tried again every hour.", last.since
            )


def failing_channels(home: Home) -> Iterator[Problem]:
    is_paired = bool(_operations(home).telegram_chat_id and home.secrets.get("telegram_token"))
    addresses = (home.secrets.get("alert_addresses") or "").split()
    tasks = {"Telegram": [f"{CHANNEL}telegram", LISTENER]} if is_paired else {}
    tasks |= {f"Alert address {number}": [f"{CHANNEL}address {number}"] for number in range(1, len(addresses) + 1)}
    for name, own in tasks.items():
        lasts = [outcomes.last(home.root, task) for task in own]
        key = f"channels/{name}"
        if failures := [last for last in lasts if last and last.cause]:
            text = f"{name} fails, so messages wait: {sentence(failures[0].cause or '')}"
            advice = "Use the desk meanwhile. To replace it, run agency setup and restart agency up."
            yield Problem(key, ("messages",), text, advice, min(one.since for one in failures), _patience(failures))
        elif heartbeat.is_alive(home.root) and ((last := lasts[-1]) is None or last.age(clock.now()) > _SILENCE):
            text = f"{name} has not been served lately, so it is not known to work."
            yield Problem(key, ("messages",), text, "Restart agency up.", last.at if last else None, patience=None)
