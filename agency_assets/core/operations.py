"""How a paper home is run. None of this changes what it would buy or sell."""

from datetime import date, datetime, time, timedelta
from enum import IntEnum
from functools import cache
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator

from agency_assets.core.calendar import NEW_YORK, as_of, nyse
from agency_assets.core.policy.setting import added_setting, setting
from agency_assets.core.schema import Model

_BARS_SERVED_AFTER = timedelta(minutes=20)
LATEST_ENTRY = time(15)
_ENTRY_BEFORE_THE_CLOSE = timedelta(hours=1)
DRY_RUN = (
    "Dry run: buys are approved automatically on the simulated broker, and never count toward a GO. "
    "Each day is traded after its close, once its prices have arrived."
)
DRY_RUN_REFUSED = (
    "operations.yaml asks for a dry run, which is refused at Alpaca. Each buy still needs your approval, "
    "and exits go on. Switch the dry run off in that file."
)


class Level(IntEnum):
    """The kill switch. Each level includes those below it, but that a freeze sells nothing either."""

    RUNNING = 0
    NO_ENTRIES = 1
    HALTED = 2
    FLATTENING = 3
    FROZEN = 4

    @property
    def meaning(self) -> str:
        return (
            "running",
            "no new entries; it does not stop analysis or exits",
            "halted: no analysis and no entries; it does not stop exits",
            "flattening: every position is sold, and nothing is bought",
            "frozen: nothing is sent to the broker, whose stops stay in place",
        )[self]


@cache  # Listing the zones walks a folder tree, and each tick reads these settings.
def _known_zone(name: str) -> str:
    if name == "UTC":
        return name
    if found := next((zone for zone in available_timezones() if zone.casefold() == name.strip().casefold()), None):
        return found
    raise ValueError("It should be a time zone such as Europe/Vienna")


def _within_the_session(moment: time) -> time:
    if moment.tzinfo or not time(9, 30) <= moment <= LATEST_ENTRY:
        raise ValueError("It should lie between 09:30 and 15:00, New York time")
    return moment


class Operations(Model):
    """How `agency up` runs this paper home. `agency setup` writes it; you may edit it too. Keys are never here."""

    broker: Literal["alpaca", "simulated"] = setting(
        "simulated", "Alpaca's paper account, or the simulator on each day's real bars. Fixed once it has an account."
    )
    time_zone: Annotated[str, AfterValidator(_known_zone)] = setting("UTC", "Yours, for the times in messages.")
    entry_time: Annotated[time, AfterValidator(_within_the_session)] = setting(
        time(10),
        "New York time. Plans are priced from here on, once the opening's wide spreads have closed. "
        "When the market closes early, it is an hour before the close at the latest.",
    )
    closing_minutes: int = setting(
        30, "This long before the close, entries end and the closing exits begin.", ge=5, le=55
    )
    fill_timeout_minutes: int = setting(
        10, "An unfilled entry is repriced once after this, and cancelled after as long again.", ge=1, le=60
    )
    monitor_seconds: int = setting(60, "How often holdings are checked against fresh quotes.", ge=5, le=120)
    max_quote_age_seconds: int = setting(300, "An older last trade prices no order.", ge=10, le=900)
    rubber_stamp_seconds: float = setting(5, "A quicker approval is logged as rubber-stamping.", within=(0, 600), ge=0)
    telegram_chat_id: int = setting(0, "The one chat whose answers count; 0 for none.")
    telegram_user_id: int = setting(0, "The one person whose answers count.")
    backups_kept: int = added_setting(7, "How many nightly backups are kept; 0 makes none.", ge=0, le=1000)
    backup_folder: str = added_setting(
        "backups", "Where they go: a folder in the home, or a full path. Another disk is safer.", min_length=1
    )
    dry_run: bool = added_setting(
        False, "Approve each buy automatically. Only on the simulated broker; such sessions never count toward a GO."
    )
    simulator_waits: bool = added_setting(
        False, "On the simulated broker, send cards at entry_time, and not straight after the 08:00 plan."
    )

    @property
    def is_dry_run(self) -> bool:
        return self.dry_run and self.broker == "simulated"

    @property
    def dry_run_notice(self) -> str | None:
        """The setting is refused, and not the file: exits and alerts need the rest of it."""
        return DRY_RUN if self.is_dry_run else DRY_RUN_REFUSED if self.dry_run else None

    def local(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.time_zone)):%a %H:%M %Z}"

    def entries_open(self, session: date) -> datetime:
        """The simulator has no quotes to wait for, so its cards can follow the plan."""
        if self.broker == "simulated" and not self.simulator_waits:
            return as_of(session)
        latest = nyse().close_of(session) - _ENTRY_BEFORE_THE_CLOSE
        return min(datetime.combine(session, self.entry_time, NEW_YORK), latest)

    def closing_begins(self, session: date) -> datetime:
        return nyse().close_of(session) - timedelta(minutes=self.closing_minutes)


def day_ends(session: date) -> datetime:
    """When the session's bars are served, and its books are closed."""
    return nyse().close_of(session) + _BARS_SERVED_AFTER
