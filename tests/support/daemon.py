"""What `agency up` does, a round at a time: the real sensors, jobs and threads, with no process of their own."""

import json
from contextlib import suppress
from datetime import date
from functools import partial
from unittest.mock import patch

import dagster as dg

from agency_assets.compliance.cards import Cards
from agency_assets.core.records import Notice, Position
from agency_assets.definitions import build_definitions
from agency_assets.execution.day.paper import perform
from agency_assets.operations import background_threads, controls, notifications
from resources.messaging.telegram import TelegramError
from tests.support.loopback import Loopback


class Daemon:
    def __init__(self, world):
        self.world, self.instance = world, dg.DagsterInstance.ephemeral()
        self.definitions = build_definitions(world.root)
        self.repository = self.definitions.get_repository_def()

    def tick(self, name):
        context = dg.build_sensor_context(instance=self.instance, repository_def=self.repository)
        return self.repository.get_sensor_def(name).evaluate_tick(context)

    def due(self):
        return {sensor.name for sensor in self.repository.sensor_defs if self.tick(sensor.name).run_requests}

    def run(self, name):
        [request] = self.tick(name).run_requests
        return self._launch(name, request)

    def _launch(self, name, request):
        job = self.repository.get_job(request.job_name or self.repository.get_sensor_def(name).job_name)
        tags = request.tags | {"dagster/sensor_name": name}
        return job.execute_in_process(
            instance=self.instance, tags=tags, partition_key=request.partition_key, raise_on_error=False
        )

    def round(self, launches=lambda _: True):
        """The listener, every sensor with its run, and the notifiers. Returns what each tick said."""
        home, said = self.world.home, {}
        with suppress(TelegramError):
            background_threads.telegram_listener(home, wait_seconds=0)()
        self._deliver()
        for name in sorted((one.name for one in self.repository.sensor_defs), key=lambda name: name == "alerts"):
            try:
                tick = self.tick(name)
            except dg.Failure as failure:
                said[name] = failure.description
                continue
            said[name] = tick.skip_message
            for request in tick.run_requests if launches(name) else ():
                self._launch(name, request)
        self._deliver()
        return said

    def _deliver(self):
        at_once = partial(notifications.deliver_new, pause=lambda _: None)
        for number in range(len(background_threads.channels_of(self.world.home))):
            with suppress(notifications.UndeliveredError), patch.object(background_threads, "deliver_new", at_once):
                background_threads.notifier(number, self.world.home)()

    def notices(self):
        return self.world.home.ledger.between(Notice, date.min, date.max)

    def alerts(self):
        self.tick("alerts")
        return [one.text for one in self.notices() if one.is_alert]


class Receiver(Loopback):
    def __init__(self):
        self.received = []
        super().__init__()

    def _serve(self, handler):
        self.received.append((handler.path, handler.rfile.read(int(handler.headers.get("Content-Length", 0)))))
        handler.send_response(200)
        handler.send_header("Content-Length", "0")
        handler.end_headers()

    @property
    def messages(self):
        return [json.loads(body)["message"] for _, body in self.received if body]


def approve_first(world):
    perform(world.home, "request_approvals")
    card = Cards(world.home.ledger).open()[0]
    controls.answer(world.home, card.id, "test", approves=True)
    return card


def buy(world):
    approve_first(world)
    perform(world.home, "place_orders")
    [position] = world.home.ledger.still_open(Position)
    return position
