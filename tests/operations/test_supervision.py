"""`agency up` with Dagster's real webserver and daemon."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests

from agency_assets.operations.supervision import DAEMON, WEBSERVER
from resources.runtime import heartbeat
from resources.storage import locks
from tests.support.paper_world import AGENCY, free_port, wait_for

_LOCATIONS = """{ workspaceOrError { ... on Workspace {
    locationEntries { name locationOrLoadError { __typename } }
} } }"""


def child(up, name):
    with suppress(psutil.NoSuchProcess):
        return next((one for one in psutil.Process(up.pid).children() if name in " ".join(one.cmdline())), None)


def family(process):
    return [process, *process.children(recursive=True)]


def have_ended(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


def locations(port):
    with suppress(requests.ConnectionError):
        reply = requests.post(f"http://127.0.0.1:{port}/graphql", json={"query": _LOCATIONS}, timeout=60).json()
        entries = reply["data"]["workspaceOrError"]["locationEntries"]
        return {one["name"]: one["locationOrLoadError"]["__typename"] for one in entries}


def beats_again(root):
    (root / heartbeat.PULSE_FILE).unlink(missing_ok=True)
    return wait_for("the monitor", lambda: heartbeat.is_alive(root))


@contextmanager
def running(folder, port, environment=None):
    command = [AGENCY, "up", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as up:
        try:
            yield up
        finally:
            up.terminate()


def test_a_paper_home_restarts_each_process_by_itself_and_leaves_nothing_running(planned):
    root, port = planned.connect(monitor_seconds=5).root, free_port()
    with running(planned.folder, port, planned.environment) as up:
        wait_for("Dagit", lambda: locations(port))
        daemon, webserver = child(up, DAEMON), family(child(up, WEBSERVER))
        webserver[0].kill()
        wait_for("the webserver's code server to end", lambda: have_ended(webserver), 5)
        assert beats_again(root)
        wait_for("Dagit again", lambda: locations(port))
        assert child(up, DAEMON) == daemon

        new_webserver, daemons = child(up, WEBSERVER), family(daemon)
        daemon.kill()
        wait_for("the daemon's code server to end", lambda: have_ended(daemons), 5)
        assert beats_again(root)
        assert child(up, WEBSERVER) == new_webserver

        everything = family(psutil.Process(up.pid))
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
        wait_for("the end", lambda: have_ended(everything), 5)


@pytest.mark.usefixtures("empty_home")
def test_another_home_loads_beside_a_users_own_resources_and_ends_with_either_process(tmp_path):
    (tmp_path / "resources.py").write_text("raise SystemExit('The module of the user was imported.')")
    with running(tmp_path, port := free_port()) as up:
        assert wait_for("Dagit", lambda: locations(port)) == {"agency_assets.definitions": "RepositoryLocation"}
        everything = family(psutil.Process(up.pid))
        child(up, DAEMON).kill()
        assert up.wait(60) == 1
        wait_for("the end", lambda: have_ended(everything), 5)
        assert "dagster-daemon has stopped" in up.stderr.read()


def test_nothing_outlives_a_killed_agency_up_and_a_restart_takes_the_same_port(planned):
    root, port = planned.connect(monitor_seconds=5).root, free_port()
    with running(planned.folder, port, planned.environment) as up:
        wait_for("Dagit", lambda: locations(port))
        assert beats_again(root)
        everything = family(psutil.Process(up.pid))
        assert len(everything) >= 7  # Two watchers, the daemon, the webserver and a code server for each.
        up.kill()
        with running(planned.folder, port, planned.environment) as again:
            wait_for("the end", lambda: have_ended(everything), 5)
            wait_for("Dagit again", lambda: locations(port))
            assert beats_again(root)
            second = subprocess.run([AGENCY, "up"], env=planned.environment, capture_output=True, text=True)
            assert "already running for this home" in second.stderr
            assert again.poll() is None


_PARENT = """
import sys, time
from pathlib import Path
from resources.runtime.process_group import ProcessGroup
from resources.storage import locks
with locks.DAGSTER.shared_with_children(Path(sys.argv[1])) as lock:
    group = ProcessGroup(["sh", "-c", "trap '' TERM; sleep 60 & echo started; wait"], [lock])
    time.sleep(60)
"""


def test_a_home_is_refused_until_the_children_of_a_killed_parent_are_gone(agency, empty_home, monkeypatch):
    monkeypatch.setattr(locks.DAGSTER, "wait_seconds", 0.2)
    with subprocess.Popen([sys.executable, "-c", _PARENT, empty_home.root], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        everything = family(psutil.Process(parent.pid))
        # A second writer keeps the watcher's pipe open, as if the watcher were slow.
        with Path(f"/proc/{os.getpgid(everything[-1].pid)}/fd/0").open("wb"):
            parent.kill()
            parent.wait()
            refusal = agency("up", "--port", free_port()).err
        assert "earlier agency up still run this home" in refusal
        assert "--port" not in refusal
        wait_for("the end", lambda: have_ended(everything), 5)
    with locks.DAGSTER.shared_with_children(empty_home.root):
        assert len(everything) == 4


_DESK = """
import sys, time
from pathlib import Path
from agency_assets.desk.background_tasks import BackgroundTask
from resources.storage.home import Home
BackgroundTask().start(Home(Path(sys.argv[1])), "Key figures", "kpis")
print("started", flush=True)
time.sleep(60)
"""


def test_a_background_task_dies_with_the_desk(empty_home):
    (empty_home.policy_folder / "risk.yaml").unlink()
    os.mkfifo(empty_home.policy_folder / "risk.yaml")  # Reading it would keep the task waiting for ever.
    with subprocess.Popen([sys.executable, "-c", _DESK, empty_home.root], stdout=subprocess.PIPE) as desk:
        assert desk.stdout.readline() == b"started\n"
        task = child(desk, "desk.worker")
        desk.kill()
        wait_for("the task's end", lambda: have_ended([task]), 3)
