"""Serves the desk from a thread of `agency up`, so that its login never leaves that process's memory."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from agency_assets.core.errors import AgencyError
from agency_assets.desk.app import build_app
from agency_assets.desk.auth import Auth
from agency_assets.desk.cache import newest_plan, performance_of, standing_of, tax_history_of, trades_of
from agency_assets.desk.request import Desk
from agency_assets.operations.controls import book_of
from agency_assets.reporting.pages import compile_templates
from resources.storage.home import Home

_EVERY_ADDRESS = ("0.0.0.0", "::", "")
_SECONDS_TO_STOP = 3


def _warm_up(root: Path) -> None:
    """Reads the whole histories once, so that no first page has to. If one fails, its page will say why."""
    compile_templates()
    with suppress(Exception), closing((home := Home(root)).ledger):
        for read in (book_of, newest_plan, performance_of, trades_of, standing_of, tax_history_of):
            read(home)


@contextmanager
def serving(home: Home, host: str, port: int, dagit_port: int, *, warm: bool = True) -> Iterator[str]:
    """Gives the address that logs in. The port is open by then, and requests wait for the start-up."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AgencyError(
            f"The desk cannot use port {port} of {host}: {os.strerror(error.errno or 0)}. "
            "It takes the port after Dagit's; pass another with --port."
        ) from None
    name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host.lower()
    desk = Desk(home.root, home.mode, dagit_port, Auth(name))
    # No access log: it would hold the login.
    server = uvicorn.Server(
        uvicorn.Config(
            build_app(desk), lifespan="off", ws="none", access_log=False, log_config=None, proxy_headers=False
        )
    )

    def serve() -> None:
        if warm:
            _warm_up(home.root)
        server.run([listener])

    with listener:
        address = f"http://{name}:{listener.getsockname()[1]}/login?key={desk.auth.login}"
        (thread := threading.Thread(target=serve, name="desk", daemon=True)).start()
        try:
            yield address
        finally:
            server.should_exit = True
            desk.research.stop()
            desk.kpis.stop()
            thread.join(_SECONDS_TO_STOP)
