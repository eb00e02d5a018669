"""The one place where the time of day is read."""

import time
from datetime import UTC, date, datetime

from agency_assets.core.calendar import NEW_YORK


def now() -> datetime:
    return datetime.now(UTC)


def today() -> date:
    """In New York."""
    return now().astimezone(NEW_YORK).date()


def sleep(seconds: float) -> None:
    time.sleep(seconds)
