"""What goes wrong in June 2024, and the words by which the operator would know of its start and its end."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from agency_assets.core import tables
from tests.support.month.world import moment

TOLD_WITHIN = timedelta(minutes=15)


class Incident(NamedTuple):
    name: str
    begins: datetime
    begin: Callable
    alert: str
    ends: datetime
    end: Callable
    relief: str
    """Like `alert`, a regular expression."""
    shows_from: datetime | None = None
    """When Agency can first know, if not at once."""
    shows_until: datetime | None = None

    def untold(self, inbox):
        """Which of its start and its end no message told in time."""

        def is_told(pattern, first, last):
            return any(first <= one.at <= last + TOLD_WITHIN and re.search(pattern, one.text) for one in inbox)

        told = {
            "start": is_told(f"^🚨.*({self.alert})", self.begins, self.shows_from or self.begins),
            "end": is_told(self.relief, self.ends, self.shows_until or self.ends),
        }
        return [part for part, was_told in told.items() if not was_told]


def _revoke_key(world):
    world.alpaca.is_key_revoked, world.providers.faults = True, {"/v2/": 401, "/v1": 401}


def _mend_services(world):
    world.alpaca.is_key_revoked, world.providers.faults, world.telegram.faults = False, {}, {}


def _lose_a_stop(world):
    world.alpaca.end_group(world.alpaca.stops(min(world.alpaca.positions))[0])


def _reject_an_order(world):
    world.alpaca.fail("POST /v2/orders", 403, body='{"code": 40310000, "message": "account is restricted"}')


def _revoke_token(world):
    methods = "getUpdates", "sendMessage", "editMessageText", "answerCallbackQuery"
    world.telegram.faults = {method: [401] * 10_000 for method in methods}


def _fail_the_bars(world):
    world.providers.faults = {"/v2/stocks/bars": 503}


def _fall_asleep(world):
    world.is_asleep = True


def _wake(world):
    world.is_asleep = False


def _damage_the_snapshot(world):
    path = max(world.home.lake.files(tables.SNAPSHOT))
    path.write_bytes(path.read_bytes()[:1000])


def _nothing(_):
    """It ends by what Agency does."""


def _at(day, new_york_time):
    return moment(f"2024-06-{day:02d}", new_york_time)


# fmt: off
INCIDENTS = (
    Incident(
        "Alpaca's key revoked",
        _at(7, "15:10"), _revoke_key, "broker cannot be used",
        _at(10, "08:50"), _mend_services, "Ended.*broker cannot be used",
    ),
    Incident(
        "a stop gone at the broker",
        _at(11, "12:00"), _lose_a_stop, "have no stop at the broker",
        _at(11, "12:00"), _nothing, "Ended.*have no stop|^Sold.*had no stop for it",
    ),
    Incident(
        "a rejected order",
        _at(17, "09:59"), _reject_an_order, "broker rejected",
        _at(17, "09:59"), _nothing, "Ended.*broker rejected",
        shows_until=_at(18, "08:00"),
    ),
    Incident(
        "Telegram's token revoked",
        _at(18, "09:45"), _revoke_token, "Telegram fails",
        _at(18, "14:00"), _mend_services, "Ended.*Telegram fails",
    ),
    Incident(
        "a failed fetch",
        _at(20, "16:10"), _fail_the_bars, "Fetching bars failed",
        _at(21, "07:50"), _mend_services, "Ended.*Fetching bars failed",
        shows_from=_at(20, "16:20"), shows_until=_at(21, "08:00"),
    ),
    Incident(
        "the machine asleep through a close",
        _at(25, "15:10"), _fall_asleep, "closing exits of 2024-06-25 did not run",
        _at(26, "07:00"), _wake, "Ended.*closing exits of 2024-06-25",
        shows_from=_at(26, "07:00"), shows_until=_at(26, "09:30"),
    ),
    Incident(
        "a damaged snapshot",
        _at(27, "12:00"), _damage_the_snapshot, "feature_snapshot.*was truncated",
        _at(27, "12:00"), _nothing, "Damage was found and mended",
    ),
)
# fmt: on
