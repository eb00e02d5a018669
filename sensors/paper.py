"""Everything that runs a paper home unattended."""

from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from agency_assets.operations.alerts import review_alerts
from agency_assets.operations.plan_problems import PLAN_JOB, SYNC_JOB
from agency_assets.operations.round_problems import ALERTS
from agency_assets.operations.ticks import recorded
from resources.storage.home import Home
from sensors import daily
from sensors.common import Look, RunOrReason, paper_sensor
from sensors.failed_runs import record_runs
from sensors.schedules import RESEARCH_JOB, VALIDATION_JOB
from sensors.trading import trading_sensors

_SECONDS_BETWEEN_LOOKS = 30


def look_for_trouble(home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    record_runs(home, instance)
    before, _ = home.ledger.head()
    review_alerts(home)
    return f"New messages for the operator: {sum(row.kind == 'Notice' for row in home.ledger.rows(after=before))}."


def _recorded_look(name: str, look: Look, home: Home, instance: dg.DagsterInstance) -> RunOrReason:
    with recorded(home, name):
        return look(home, instance)


def paper_sensors(root: Path, monitor_seconds: int, jobs: dict[str, Any]) -> list[dg.SensorDefinition]:
    seconds, scheduled = min(monitor_seconds, _SECONDS_BETWEEN_LOOKS), [jobs[VALIDATION_JOB], jobs[RESEARCH_JOB]]
    looks = (
        (
            "daily_sync",
            "Fetches data after each close, and at 08:00 New York time.",
            jobs[SYNC_JOB],
            daily.look_for_sync,
        ),
        ("daily_plan", "Plans each session once its data is in.", jobs[PLAN_JOB], daily.look_for_plan),
        ("daily_shadow", "Asks the war room, after the plan.", jobs[daily.SHADOW_JOB], daily.look_for_shadow),
        ("daily_records", "Brings each closed session into the lake.", jobs[daily.RECORD_JOB], daily.look_for_records),
        ("retries", "Tries a scheduled validation or research run again.", scheduled, daily.look_for_retries),
        (ALERTS, "Opens an alert for each problem of the health, and tells its end.", None, look_for_trouble),
    )
    return [
        *(
            paper_sensor(root, name, text, seconds, job, partial(_recorded_look, name, look))
            for name, text, job, look in looks
        ),
        *trading_sensors(root, monitor_seconds),
    ]
