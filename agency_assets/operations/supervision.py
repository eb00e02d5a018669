"""Keeps Dagster's daemon and webserver running, and in a paper home the threads that talk to the operator."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from agency_assets.core.errors import AgencyError
from agency_assets.operations.background_threads import start_threads
from agency_assets.operations.housekeeping import start_housekeeping
from resources.runtime import heartbeat
from resources.runtime.dagster_home import fail_abandoned_runs
from resources.runtime.logs import log
from resources.runtime.process_group import ProcessGroup
from resources.storage import locks
from resources.storage.home import Home
from resources.storage.layout import TEMPLATES

DAEMON, WEBSERVER = "dagster-daemon", "dagster-webserver"
_SECONDS_BEFORE_A_RESTART, _SECONDS_TO_STOP = 10, 20
# The daemon replaces its code server every minute, so any warning of a code server would repeat as often.
_SHARED_OPTIONS = ("--workspace", str(TEMPLATES / "workspace.yaml"), "--code-server-log-level", "error")


class Claim(NamedTuple):
    stopping: threading.Event
    """Set once this process is asked to stop."""
    dagster_lock: int


@contextmanager
def claiming(home: Home, port: int) -> Iterator[Claim]:
    """Refuses a home that is in use, and only then a port: the children of a killed `agency up` hold both."""
    with locks.SERVING.held(home.root), locks.DAGSTER.shared_with_children(home.root) as dagster_lock:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise AgencyError(f"Port {port} cannot be used: {reason}. Pass another with --port.") from None
        stopping = threading.Event()
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, lambda *_: stopping.set())
        yield Claim(stopping, dagster_lock)


def supervise(home: Home, host: str, port: int, claim: Claim, on_restart: Callable[[str], None]) -> None:
    """In a paper home each process is restarted by itself, so that a dead webserver stops no exit."""
    options = {
        DAEMON: ["run", "--log-level", "warning"],
        WEBSERVER: ["--host", host, "--port", str(port), "--dagster-log-level", "warning"],
    }
    running, started, stopping = dict[str, ProcessGroup](), time.monotonic(), claim.stopping
    due = dict.fromkeys(options, started)
    start_threads(home, stopping)
    start_housekeeping(home, stopping)
    with home.secrets.environment_without_secrets() as environment, ExitStack() as stack:
        stack.callback(lambda: _stop(*running.values()))
        while not stopping.is_set():
            for name in options:
                if name not in running and time.monotonic() >= due[name]:
                    running[name] = _start(home, name, options[name], environment, claim.dagster_lock)
                elif name in running and running[name].has_ended():
                    _stop(ended := running.pop(name))
                    if home.mode != "paper":
                        raise AgencyError(f"{name} has stopped. Its reason is above.")
                    log(home.root, "dagster_stopped", "error", process=name, exit_code=ended.child.returncode)
                    on_restart(name)
                    due[name] = time.monotonic() + _SECONDS_BEFORE_A_RESTART
            is_starting = time.monotonic() - started < heartbeat.STALE_AFTER_SECONDS
            if home.mode != "paper" or is_starting or heartbeat.is_alive(home.root):
                heartbeat.notify_systemd("READY=1\nWATCHDOG=1")
            stopping.wait(0.5)


def _start(home: Home, name: str, options: list[str], environment: dict[str, str], lock: int) -> ProcessGroup:
    if name == DAEMON:  # The sensors' runs were its children.
        fail_abandoned_runs(home)
    # A service's PATH rarely has the virtual environment on it.
    script = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name) or name
    folders = {"AGENCY_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster_folder)}
    return ProcessGroup(
        [sys.executable, script, *options, *_SHARED_OPTIONS],
        [lock],
        cwd=home.dagster_folder,  # Dagster imports from its working folder, where a user may have a resources.py.
        env={"PYTHONWARNINGS": "ignore"} | environment | folders,
    )


def _stop(*groups: ProcessGroup) -> None:
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for group in groups:
        group.child.terminate()
    for group in groups:
        with suppress(subprocess.TimeoutExpired):
            group.child.wait(deadline - time.monotonic())
        group.kill()  # A code server or a run that outlived its parent would work beside the next one.
