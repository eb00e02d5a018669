"""The two homes, each saved twice: as it is, and as it was one step earlier."""

import gc
import os
import shutil
import socket
from contextlib import ExitStack, contextmanager, redirect_stdout
from datetime import UTC, date, datetime, timedelta
from io import StringIO
from unittest.mock import patch

from agency_assets.cli.demo import make_demo_home
from agency_assets.cli.main import app
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.records import Position
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.decision.shadow_cio.war_room import store_shadow_sessions
from agency_assets.execution.assets import CHAIN, PROJECTIONS
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.sessions import store_sessions
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations.repair import mending_first
from agency_assets.pipeline.batches import check_stage
from resources.runtime import clock
from resources.runtime.secrets import FOLDERS_VARIABLE
from resources.storage.home import Home
from resources.storage.layout import SETTINGS_FILE
from tests.support.daemon import buy
from tests.support.homes import load, plan_without_dagster, replay
from tests.support.loopback import loopback_only
from tests.support.paper_world import TUESDAY, WEDNESDAY, PaperWorld

FIRST, MIDDLE, LAST = date(2024, 2, 12), date(2024, 3, 8), date(2024, 3, 20)


class StillWorld(PaperWorld):
    """Its clock moves only when it is told to, so that two runs stamp their rows alike."""

    def now(self):
        return self._now

    def sleep(self, seconds):
        self._now += timedelta(seconds=seconds)

    def set_time(self, day, new_york_time):
        self._now = datetime.fromisoformat(f"{day} {new_york_time}").replace(tzinfo=NEW_YORK).astimezone(UTC)
        self.providers.session = nyse().last_closed(self._now)


class SavedHome:
    def __init__(self, folder):
        self.root, self.earlier, self.saved = folder / "home", folder / "earlier", folder / "saved"

    def save(self, target):
        gc.collect()  # Closes the databases.
        shutil.copytree(self.root, target)

    def reset(self):
        gc.collect()
        shutil.rmtree(self.root)
        shutil.copytree(self.saved, self.root)

    def materialize(self, stages=CHAIN):
        home = Home(self.root)
        for stage in stages:
            list(mending_first(store_sessions)(home, [self.session], stage))
            check_stage(home, [self.session], stage)

    def import_a_file(self):
        (path := self.root.with_name("more-vix.csv")).write_text("date,vix\n2012-01-04,22.2\n")
        import_files(Home(self.root), [path], ImportOptions(), clock.now(), lambda _: None)


class ReplayHome(SavedHome):
    mode, session, writes = "replay", LAST, ("import_a_file", "replay_on", "materialize", "nothing")
    orders = 0

    def __init__(self, folder):
        super().__init__(folder)
        make_demo_home(self.root)
        settings = self.root / SETTINGS_FILE
        settings.write_text(settings.read_text().replace("mode: demo", "mode: replay"))
        replay(Home(self.root), FIRST, MIDDLE)
        self.save(self.earlier)
        load(Home(self.root), "old-vix.csv", "date,vix\n2012-01-03,23.4\n")
        load(Home(self.root), "bars.csv", "ticker,date,open,high,low,close,volume\nZZ,2024-03-15,9,9,9,9,900\n")
        replay(Home(self.root), nyse().shift(MIDDLE, 1), LAST)
        self.save(self.saved)

    def replay_on(self):
        replay(Home(self.root), nyse().shift(LAST, 1), nyse().shift(LAST, 2))

    def trade(self):
        """A replay home does nothing by itself."""


class PaperHome(SavedHome):
    mode, session, writes = "paper", WEDNESDAY, ("import_a_file", "sync", "materialize", "nothing")

    def __init__(self, folder, world):
        super().__init__(folder)
        self.world = world
        app([str(one) for one in world.init_arguments], standalone_mode=False)
        world.connect()
        self._plan(TUESDAY)
        self.save(self.earlier)
        world.set_time(TUESDAY, "10:00")
        buy(world)
        world.set_time(TUESDAY, "16:20")
        perform(world.home, "close_day")
        self.session = TUESDAY
        self.materialize(PROJECTIONS)
        self.session = WEDNESDAY
        self._plan(WEDNESDAY)
        world.set_time(WEDNESDAY, "09:40")
        self.trade()
        assert world.home.ledger.still_open(Position)
        del world.home
        self.save(self.saved)

    def _plan(self, session):
        self.world.set_time(session, "08:01")
        sync(self.world.home, self.world.now(), lambda _: None)
        plan_without_dagster(self.world.home, session)
        for stage in LEAVES:
            list(store_shadow_sessions(self.world.home, [session], stage))

    def reset(self):
        super().reset()
        self.world.set_time(WEDNESDAY, "09:45")
        self.world.alpaca._recent.clear()

    @property
    def orders(self):
        return len(self.world.alpaca.writes)

    def import_a_file(self):
        self.world.set_time(WEDNESDAY, "09:50")
        super().import_a_file()

    def sync(self):
        self.world.set_time(WEDNESDAY, "09:50")
        sync(Home(self.root), self.world.now(), lambda _: None)

    def trade(self):
        for step in ("follow_fills", "manage_exits", "place_orders"):
            perform(Home(self.root), step)


@contextmanager
def saved_home(mode, folder):
    with ExitStack() as stack, redirect_stdout(StringIO()):
        stack.enter_context(patch.dict(os.environ, {FOLDERS_VARIABLE: str(folder / "secrets")}))
        stack.enter_context(patch.object(socket, "getaddrinfo", loopback_only))
        if mode == "replay":
            yield ReplayHome(folder)
            return
        world = stack.enter_context(StillWorld(folder))
        stack.enter_context(patch.multiple(clock, now=world.now, sleep=world.sleep))
        yield PaperHome(folder, world)
