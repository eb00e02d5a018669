"""Whether the watchlists' schedule can run."""

import sqlite3

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.watchlists import SCHEDULE
from agency_assets.pipeline.batches import plannable_span
from resources.runtime import clock, heartbeat
from resources.runtime.schedule_switch import is_switched_on
from resources.storage.home import Home


def why_not_running(home: Home) -> str | None:
    try:
        switch = is_switched_on(home.dagster_folder, SCHEDULE)
    except sqlite3.Error:
        return "Dagster's record of its schedules cannot be read."
    if switch is None and home.mode != "paper":
        return "Schedules are off outside a paper home, unless you switch them on in Dagit."
    if switch is False:
        return "The research schedule is switched off in Dagit."
    if home.is_halted():
        return "The agency is halted. Schedules run again when you resume."
    if home.mode == "paper" and not heartbeat.is_alive(home.root):
        return "The agency's background jobs are not running."
    if not home.lake.files(tables.BARS) or plannable_span(home.lake)[1] < nyse().on_or_before(clock.today()):
        return "A scheduled run needs the last session's prices, and this home does not have them."
    return None
