import shutil
import signal
import socket
import sys
from itertools import chain
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from agency_assets.cli.demo import make_demo_home
from agency_assets.cli.exit_codes import ExitCode
from agency_assets.cli.main import app, main
from agency_assets.cli.run import materialize_session
from agency_assets.core.policy.bundle import Policy
from agency_assets.ingest.demo_market import FIRST_SESSION, LAST_SESSION
from agency_assets.ingest.sync.steps import sync
from resources.models.pace import pace_of
from resources.models.proposal import FAMILIES
from resources.runtime import clock
from resources.runtime.secrets import FOLDERS_VARIABLE, VARIABLES
from resources.storage.home import Home
from tests.support.fake_models import FakeModels
from tests.support.homes import replay
from tests.support.loopback import loopback_only
from tests.support.paper_world import TUESDAY, PaperWorld
from tests.support.quick_dagster import reuse_engines_and_migrations

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """No test cuts the power."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda _: None)
        yield


@pytest.fixture(autouse=True, scope="session")
def _quick_dagster():
    with pytest.MonkeyPatch.context() as patch:
        reuse_engines_and_migrations(patch)
        yield


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_is_heard():
    """A shell's background job ignores it, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("AGENCY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv(FOLDERS_VARIABLE, str(tmp_path / "secrets"))
    for variable in ("LIVE_TRADING_ENABLED", "ALPACA_PAPER_TRADE", *chain(*VARIABLES.values())):
        monkeypatch.delenv(variable, raising=False)
    for variable in chain(*(family.key_variables for family in FAMILIES)):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture(autouse=True)
def _no_file_of_views(request, monkeypatch):
    """Writing agency.duckdb is most of the time that a new home takes, and these folders' tests never open it."""
    rules = "compliance decision execution features ingest llm pipeline reporting research universe validation"
    if request.path.parent.name in rules.split():
        monkeypatch.setattr("resources.storage.views.write_database", lambda path, _: path.touch() or True)


@pytest.fixture
def agency(monkeypatch, capsys):
    """Runs the command in this process. An exception that would be a traceback fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["agency", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        outcome = Outcome(ending.value.code or 0, *capsys.readouterr())
        assert outcome.code != ExitCode.CRASH, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """Read-only: the demo market, imported but not traded."""
    return make_demo_home(tmp_path_factory.mktemp("demo-data") / "home")


@pytest.fixture(scope="session")
def demo_history(tmp_path_factory, demo_data):
    """Read-only: the whole demo, traded."""
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("demo-history") / "home"))
    assert replay(home, FIRST_SESSION, LAST_SESSION) == []
    return home


@pytest.fixture
def empty_home(tmp_path):
    return Home.create(tmp_path / "home", "replay", Policy())


@pytest.fixture
def untraded_home(demo_data, tmp_path):
    return Home(shutil.copytree(demo_data.root, tmp_path / "home"))


@pytest.fixture
def traded_home(demo_history, tmp_path):
    return Home(shutil.copytree(demo_history.root, tmp_path / "home"))


@pytest.fixture
def paper(tmp_path, monkeypatch):
    """The outside services of a paper home that is yet to be made, with the product on their clock."""
    with PaperWorld(tmp_path) as world:
        monkeypatch.setattr(clock, "now", world.now)
        monkeypatch.setattr(clock, "sleep", world.sleep)
        yield world


@pytest.fixture(scope="session")
def planned_paper_folder(tmp_path_factory):
    """Read-only: a paper home and its keys, synced and planned for TUESDAY."""
    with PaperWorld(tmp_path_factory.mktemp("paper")) as world, pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "now", world.now)
        patch.setattr(clock, "sleep", world.sleep)
        patch.setenv(FOLDERS_VARIABLE, str(world.folder / "secrets"))
        app([str(one) for one in world.init_arguments], standalone_mode=False)
        home = world.connect()
        world.set_time(TUESDAY, "08:01")
        sync(home, world.now(), lambda _: None)
        materialize_session(home, TUESDAY)
    return world.folder


@pytest.fixture
def planned(planned_paper_folder, paper):
    """That home at 10:00."""
    for name in ("home", "secrets"):
        shutil.copytree(planned_paper_folder / name, paper.folder / name)
    paper.connect()
    paper.set_time(TUESDAY, "10:00")
    return paper


@pytest.fixture
def models():
    with FakeModels() as server:
        yield server
    pace_of.cache_clear()  # The next server may get the same port.


def pytest_collection_modifyitems(items):
    """The files that mostly wait for other processes go first, so that no core idles at the end."""
    first = ("test_daemon.py", "test_supervision.py", "test_dagit.py", "test_later_releases.py", "test_dagster.py")
    items.sort(key=lambda item: item.path.name not in first)
