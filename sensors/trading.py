"""Sensors that start the steps of the trading day: cards, orders, fills, exits and the close."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from agency_assets.execution.day.trading_day import Step
from agency_assets.operations import ticks
from agency_assets.operations.health import health, write_heartbeat
from agency_assets.operations.jobs import DESCRIPTIONS, step_job
from resources.storage.home import Home
from sensors.common import RunOrReason, paper_sensor, runs_of, why_wait

_LONGEST_RUN_SECONDS, _REST_AFTER_FAILURE_SECONDS = 120, 15


class Trigger(NamedTuple):
    name: str
    step: Step
    seconds: int
    when_idle: str


def triggers(monitor_seconds: int) -> list[Trigger]:
    return [
        Trigger(
            "approval_requests", "request_approvals", min(monitor_seconds, 15), "No card is due to be sent or ended."
        ),
        Trigger("approved_orders", "place_orders", 1, "No approved card can be placed."),
        Trigger("fill_timeouts", "follow_fills", 5, "No open order needs a change."),
        Trigger("position_monitor", "manage_exits", monitor_seconds, "The monitor has nothing to book or sell."),
        Trigger("pre_close_and_weekend_check", "closing_exits", monitor_seconds, "No closing exit or ratchet is due."),
        Trigger("end_of_day", "close_day", monitor_seconds, "No session is ready to be closed."),
    ]


def look(trigger: Trigger, home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    try:
        if not ticks.look(home, trigger.step):
            return trigger.when_idle
    finally:
        if trigger.step == "manage_exits":
            write_heartbeat(home, health(home))
    runs = runs_of(instance, trigger.step)
    rest = _REST_AFTER_FAILURE_SECONDS if runs and runs[0].dagster_run.is_failure else 0
    return why_wait(runs, _LONGEST_RUN_SECONDS, rest) or dg.RunRequest()


def trading_sensors(root: Path, monitor_seconds: int) -> list[dg.SensorDefinition]:
    return [
        paper_sensor(root, one.name, DESCRIPTIONS[one.step], one.seconds, step_job(one.step), partial(look, one))
        for one in triggers(monitor_seconds)
    ]
