"""Everything that runs a paper home unattended."""

from pathlib import Path
from typing import Any

import dagster as dg

from sensors import daily
from sensors.alerts import look_for_trouble
from sensors.common import paper_sensor
from sensors.trading import trading_sensors

_SECONDS_BETWEEN_LOOKS = 30


def paper_sensors(root: Path, monitor_seconds: int, jobs: dict[str, Any]) -> list[dg.SensorDefinition]:
    seconds = min(monitor_seconds, _SECONDS_BETWEEN_LOOKS)
    looks = (
        (
            "daily_sync",
            "Fetches data after each close, and at 08:00 New York time.",
            daily.SYNC_JOB,
            daily.look_for_sync,
        ),
        ("daily_plan", "Plans each session once its data is in.", daily.PLAN_JOB, daily.look_for_plan),
        ("daily_shadow", "Asks the war room, after the plan.", daily.SHADOW_JOB, daily.look_for_shadow),
        ("daily_records", "Brings each closed session into the lake.", daily.RECORD_JOB, daily.look_for_records),
        (
            "alerts",
            "Failed checks and runs, a missing plan, the budget and the kill switch.",
            "",
            look_for_trouble,
        ),
    )
    return [
        *(paper_sensor(root, name, text, seconds, jobs.get(job), look) for name, text, job, look in looks),
        *trading_sensors(root, monitor_seconds),
    ]
