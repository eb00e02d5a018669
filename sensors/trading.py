"""Sensors that start the steps of the trading day: cards, orders, fills, exits and the close."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from agency_assets.compliance.cards import Cards
from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.operations import Level
from agency_assets.core.records import Entry, Position
from agency_assets.execution.day.paper import is_due
from agency_assets.execution.day.trading_day import Step
from agency_assets.execution.jobs import DESCRIPTIONS, step_job
from resources.runtime import heartbeat
from resources.storage.home import Home
from sensors.common import RunOrReason, paper_sensor, runs_of, why_wait

_LONGEST_RUN_SECONDS, _REST_AFTER_FAILURE_SECONDS = 120, 15


class Trigger(NamedTuple):
    name: str
    step: Step
    seconds: int
    has_work: Callable[[Home, Step], bool] = is_due


def _has_approved_cards(home: Home, _: Step) -> bool:
    """The operator is waiting, so this skips the dry run."""
    return home.kill_switch.level() < Level.FROZEN and bool(Cards(home.ledger).open("approved"))


def _has_orders_to_follow(home: Home, step: Step) -> bool:
    is_selling = any(position.pending_exit for position in home.ledger.still_open(Position))
    return (is_selling or bool(home.ledger.still_open(Entry))) and is_due(home, step)


def _monitor(home: Home, step: Step) -> bool:
    """The heartbeat says that this round works. A silent broker has an alert of its own."""
    try:
        found = is_due(home, step)
    except BrokerUnavailableError:
        heartbeat.beat(home.root)
        raise
    heartbeat.beat(home.root)
    return found


def triggers(monitor_seconds: int) -> list[Trigger]:
    return [
        Trigger("approval_requests", "request_approvals", min(monitor_seconds, 15)),
        Trigger("approved_orders", "place_orders", 1, _has_approved_cards),
        Trigger("fill_timeouts", "follow_fills", min(monitor_seconds, 10), _has_orders_to_follow),
        Trigger("position_monitor", "manage_exits", monitor_seconds, _monitor),
        Trigger("pre_close_and_weekend_check", "closing_exits", monitor_seconds),
        Trigger("end_of_day", "close_day", monitor_seconds),
    ]


def look(trigger: Trigger, home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    if not trigger.has_work(home, trigger.step):
        return "Nothing is due."
    runs = runs_of(instance, trigger.step)
    rest = _REST_AFTER_FAILURE_SECONDS if runs and runs[0].dagster_run.is_failure else 0
    return why_wait(runs, _LONGEST_RUN_SECONDS, rest) or dg.RunRequest()


def trading_sensors(root: Path, monitor_seconds: int) -> list[dg.SensorDefinition]:
    return [
        paper_sensor(root, one.name, DESCRIPTIONS[one.step], one.seconds, step_job(one.step), partial(look, one))
        for one in triggers(monitor_seconds)
    ]
