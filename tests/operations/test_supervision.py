"""`agency up` with Dagster's real webserver and daemon."""

import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
import requests

from agency_assets.operations.supervision import DAEMON, WEBSERVER
from resources.runtime import heartbeat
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
