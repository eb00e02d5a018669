"""`agency up`: keeps Dagster and the desk running, and in a paper home the threads that talk to the operator."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from agency_assets.cli.terminal import say
from agency_assets.core.errors import AgencyError
from resources.runtime import heartbeat, systemd
from resources.runtime.logs import log
from resources.storage import locks
from resources.storage.home import Home

_SECONDS_BEFORE_A_RESTART, _SECONDS_TO_STOP = 10, 20


def run_up(home: Home, host: str, port: int) -> None:
    stopping, started = threading.Event(), time.monotonic()
    with locks.SERVING.held(home.root), home.secrets.environment_without_secrets() as environment, ExitStack() as desk:
        require_free(port)
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, lambda *_: stopping.set())
        say(f"The desk, with its login: {desk.enter_context(_desk(home, host, port))}", "bold")
        say(f"Dagit is starting at http://127.0.0.1:{port}. Stop it with Ctrl-C.")
        if home.mode == "paper":
            _start_paper_threads(home, stopping)
        while not stopping.is_set():
            with _dagster(home, host, port, environment) as dagster:
                while dagster.poll() is None and not stopping.wait(0.5):
                    is_starting = time.monotonic() - started < heartbeat.STALE_AFTER_SECONDS
                    if home.mode != "paper" or is_starting or heartbeat.is_alive(home.root):
                        systemd.notify("READY=1\nWATCHDOG=1")
            if not stopping.is_set():
                if home.mode != "paper":
                    raise AgencyError("Dagster has stopped. Its reason is above.")
                log(home.root, "dagster_stopped", "error", exit_code=dagster.returncode)
                say("Dagster has stopped, and is started again.", "red")
                stopping.wait(_SECONDS_BEFORE_A_RESTART)


def require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise AgencyError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Pass another with --port."
        ) from None


def _desk(home: Home, host: str, dagit_port: int) -> AbstractContextManager[str]:
    from agency_assets.desk.server import serving

    return serving(home, host, dagit_port + 1, dagit_port)


def _start_paper_threads(home: Home, stopping: threading.Event) -> None:
    from agency_assets.operations.background_threads import start_threads
    from agency_assets.operations.notifications import bot_of

    start_threads(home, stopping)
    where = "Telegram" if bot_of(home) else "the desk and agency approvals, as no Telegram bot is paired"
    say(f"Trading on the {home.operations().broker} broker. Cards go to {where}.")


@contextmanager
def _dagster(home: Home, host: str, port: int, environment: dict[str, str]) -> Iterator["subprocess.Popen[bytes]"]:
    from resources.runtime.dagster_home import fail_abandoned_runs

    fail_abandoned_runs(home)
    options = ["--module-name", "agency_assets.definitions", "--host", host, "--port", str(port)]
    process = subprocess.Popen(
        [sys.executable, "-W", "ignore", "-m", "dagster", "dev", *options, "--log-level", "warning"],
        cwd=home.dagster_folder,
        env=environment | {"AGENCY_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster_folder)},
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
        # A daemon that outlived its parent would run beside the next one.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
