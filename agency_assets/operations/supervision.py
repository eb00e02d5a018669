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

from agency_assets.core.errors import AgencyError
from agency_assets.operations.background_threads import start_threads
from resources.runtime import heartbeat
from resources.runtime.dagster_home import fail_abandoned_runs
from resources.runtime.logs import log
from resources.storage import locks
from resources.storage.home import Home
from resources.storage.layout import TEMPLATES

DAEMON, WEBSERVER = "dagster-daemon", "dagster-webserver"
_SECONDS_BEFORE_A_RESTART, _SECONDS_TO_STOP = 10, 20
# The daemon replaces its code server every minute, so any warning of a code server would repeat as often.
_SHARED_OPTIONS = ("--workspace", str(TEMPLATES / "workspace.yaml"), "--code-server-log-level", "error")


@contextmanager
def claiming(home: Home, port: int) -> Iterator[threading.Event]:
    """Refuses a home or a port that is in use. The event is set once this process is asked to stop."""
    with locks.SERVING.held(home.root):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise AgencyError(f"Port {port} cannot be used: {reason}. Pass another with --port.") from None
        stopping = threading.Event()
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, lambda *_: stopping.set())
        yield stopping


def supervise(home: Home, host: str, port: int, stopping: threading.Event, on_restart: Callable[[str], None]) -> None:
    """In a paper home each process is restarted by itself, so that a dead webserver stops no exit."""
    options = {
        DAEMON: ["run", "--log-level", "warning"],
        WEBSERVER: ["--host", host, "--port", str(port), "--dagster-log-level", "warning"],
    }
    running, started = dict[str, subprocess.Popen[bytes]](), time.monotonic()
    due = dict.fromkeys(options, started)
    start_threads(home, stopping)
    with home.secrets.environment_without_secrets() as environment, ExitStack() as stack:
        stack.callback(lambda: _stop(*running.values()))
        while not stopping.is_set():
            for name in options:
                if name not in running and time.monotonic() >= due[name]:
                    running[name] = _start(home, name, options[name], environment)
                elif name in running and (exit_code := running[name].poll()) is not None:
                    _stop(running.pop(name))
                    if home.mode != "paper":
                        raise AgencyError(f"{name} has stopped. Its reason is above.")
                    log(home.root, "dagster_stopped", "error", process=name, exit_code=exit_code)
                    on_restart(name)
                    due[name] = time.monotonic() + _SECONDS_BEFORE_A_RESTART
            is_starting = time.monotonic() - started < heartbeat.STALE_AFTER_SECONDS
            if home.mode != "paper" or is_starting or heartbeat.is_alive(home.root):
                heartbeat.notify_systemd("READY=1\nWATCHDOG=1")
            stopping.wait(0.5)


def _start(home: Home, name: str, options: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    if name == DAEMON:  # The sensors' runs were its children.
        fail_abandoned_runs(home)
    # A service's PATH rarely has the virtual environment on it.
    script = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name) or name
    folders = {"AGENCY_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster_folder)}
    return subprocess.Popen(
        [sys.executable, script, *options, *_SHARED_OPTIONS],
        cwd=home.dagster_folder,  # Dagster imports from its working folder, where a user may have a resources.py.
        env={"PYTHONWARNINGS": "ignore"} | environment | folders,
        start_new_session=True,
    )


def _stop(*processes: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(deadline - time.monotonic())
        # A code server or a run that outlived its parent would work beside the next one.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
