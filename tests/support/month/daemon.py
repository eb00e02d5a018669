"""`agency up` on the simulated clock: each sensor and thread at its own interval, and an operator at Telegram."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import patch

import dagster as dg

from agency_assets.core.calendar import NEW_YORK, as_of, nyse
from agency_assets.core.operations import day_ends
from agency_assets.operations import background_threads, notifications
from agency_assets.operations.health import health
from agency_assets.operations.housekeeping import Housekeeper
from tests.support.daemon import Daemon
from tests.support.month.world import moment

DAGSTERS_LOOP_SECONDS = 5
"""Its daemon evaluates no sensor more often."""
A_RUN_STARTS_IN, READING_A_CARD = 3, timedelta(seconds=20)
_WATCH_SECONDS, _SHORTEST_REST = 60, timedelta(minutes=5)
_LEAD, _CALM_AFTER = timedelta(seconds=2), timedelta(seconds=65)
"""A skip ends just before something happens, so that it comes right after every sensor has looked."""


class TimedDaemon(Daemon):
    def __init__(self, world):
        super().__init__(world)
        home, self._due, self._ended, self._cards = world.home, {}, {}, {}
        self._listen = background_threads.telegram_listener(home, wait_seconds=0)
        channels = range(len(background_threads.channels_of(home)))
        self._notifiers = [background_threads.notifier(number, home) for number in channels]
        self._watch, self._housekeeper = background_threads.watchdog(home), Housekeeper(home)
        self._stirred_at, self.ticks, self.runs = world.now(), 0, 0
        self.instance.get_run_records = partial(self._aged, self.instance.get_run_records)

    def _aged(self, read, *arguments, **options):
        """Dagster stamps runs by the machine's clock, and the sensors judge their age by it."""

        def restamped(record):
            at = datetime.now(UTC) - (self.world.now() - self._ended.get(record.dagster_run.run_id, self.world.now()))
            return record._replace(create_timestamp=at, update_timestamp=at)

        return [restamped(record) for record in read(*arguments, **options)]

    def live_until(self, end, events):
        """`events` are moments with what happens then. It skips ahead only while nothing is under way."""
        world, events = self.world, sorted(events, key=lambda event: event[0])
        watched = sorted({*self._times_of_day(), *world.price_moves, *(at for at, _ in events), end})
        while (now := world.now()) < end:
            self._loop()
            coming = next(at for at in (*watched, end + _CALM_AFTER) if at + _CALM_AFTER > world.now())
            until = now + timedelta(seconds=DAGSTERS_LOOP_SECONDS)
            if self._is_quiet():
                until = max(until, min(coming - _LEAD, self._next_retry(now)))
            while events and (events[0][0] <= until or world.is_asleep):
                at, happen = events.pop(0)
                world.sleep((at - world.now()).total_seconds())
                happen()
            world.sleep((until - world.now()).total_seconds())

    def _times_of_day(self):
        operations, first, last = self.world.home.operations(), self.world.sessions[0], self.world.sessions[-1]
        for day in self.world.sessions:
            yield from (as_of(day), operations.entries_open(day), operations.closing_begins(day), nyse().close_of(day))
            yield from (day_ends(day), moment(day, "20:15"))  # Alpaca lists the day's fees.
        for day in (first + timedelta(days=number) for number in range((last - first).days + 1)):
            if not nyse().is_session(day):
                yield moment(day, "12:00")

    def _is_quiet(self):
        world, now = self.world, self.world.now()
        is_open = nyse().is_open(now)
        is_closing = is_open and now >= world.home.operations().closing_begins(nyse().last_opened(now))
        is_exposed = is_open and not world.alpaca.is_key_revoked and world.alpaca.unprotected
        is_calm = now - self._stirred_at > _CALM_AFTER
        return is_calm and not (is_closing or is_exposed or world.alpaca.is_busy or world.telegram.buttons("Approve"))

    def _next_retry(self, now):
        """A plan waits for a failed sync, so between 08:00 and the close no skip passes over its next try."""
        day = now.astimezone(NEW_YORK).date()
        if (
            nyse().is_session(day)
            and as_of(day) <= now < nyse().close_of(day)
            and not health(self.world.home, "plans").is_good
        ):
            return now + _SHORTEST_REST
        return datetime.max.replace(tzinfo=UTC)

    def _is_due(self, name, seconds):
        if is_due := self._due.get(name, self.world.now()) <= self.world.now():
            # A second early, since a loop's requests make its ticks a little late.
            self._due[name] = self.world.now() + timedelta(seconds=seconds - 1)
        return is_due

    def _loop(self):
        world, heard, requests = self.world, len(self.world.inbox), []
        self._answer_what_was_read()
        with suppress(Exception):  # As the real threads do.
            self._listen()
        for sensor in sorted(self.repository.sensor_defs, key=lambda one: one.name == "alerts"):
            if self._is_due(sensor.name, sensor.minimum_interval_seconds):
                self.ticks += 1
                with suppress(dg.Failure):
                    requests += [(sensor.name, request) for request in self.tick(sensor.name).run_requests]
        if requests:
            world.sleep(A_RUN_STARTS_IN)
        for name, request in requests:
            result = self._launch(name, request)
            self._ended[result.run_id], self.runs = world.now(), self.runs + 1
        self._deliver()
        if self._is_due("watchdog", _WATCH_SECONDS):
            with suppress(Exception):
                self._watch()
            self._housekeeper.do_what_is_due()
        if requests or len(world.inbox) > heard:
            self._stirred_at = world.now()

    def _deliver(self):
        at_once = partial(notifications.deliver_new, pause=lambda _: None)
        for notify in self._notifiers:
            with suppress(Exception), patch.object(background_threads, "deliver_new", at_once):
                notify()

    def _answer_what_was_read(self):
        """One card after the other. An escalation is rejected, since a replay holds on those."""
        now, telegram = self.world.now(), self.world.telegram
        for button in telegram.buttons("Approve")[:1]:
            if self._cards.setdefault(button, now + READING_A_CARD) <= now:
                [text] = telegram.texts(f"Card {button.removeprefix('approve:')}.")
                telegram.press(button.replace("approve", "reject") if text.startswith("ESCALATION") else button)
                del self._cards[button]
