"""Serves the desk from a thread of `agency up`, so that its login never leaves that process's memory.

Its routes stand behind the login, and whatever fails becomes a page that says what to do.
"""

import os
import socket
import threading
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from agency_assets.core.errors import AgencyError
from agency_assets.desk import audit, decision, lab, performance, research, tax, today, universe
from agency_assets.desk.auth import HEADERS, Auth
from agency_assets.desk.cache import (
    READ_AT_START,
)
from agency_assets.desk.request import FIXABLE, Desk, DeskRequest, explain
from agency_assets.operations.controls import book_of
from agency_assets.reporting.pages import compile_templates, render
from resources.runtime.logs import log
from resources.storage.home import Home

_EVERY_ADDRESS = ("0.0.0.0", "::", "")
_SECONDS_TO_STOP = 3


def _problem(http_request: Request, error: Exception) -> Response:
    request = DeskRequest(http_request)
    if isinstance(error, HTTPException):
        is_lost = error.detail in ("Not Found", "Method Not Allowed")
        status, problem = error.status_code, "There is no such page. Choose one above." if is_lost else error.detail
    elif isinstance(error, RequestValidationError):
        status, problem = 400, f"The address's {error.errors()[0]['loc'][-1]} should be a whole number. Correct it."
    elif isinstance(error, FIXABLE):
        status, problem = 400, explain(error)
    else:
        log(request.desk.root, "desk_failed", "error", reason="".join(traceback.format_exception(error)))
        status, problem = 500, "This page failed. The home's logs folder has the cause; agency verify checks its files."
    heading = "Nothing to show" if http_request.method == "GET" and status != 403 else "That did not work"
    response = request.page("desk/problem.html", status, heading=heading, problem=problem)
    response.headers.update(HEADERS)
    return response


def build_app(desk: Desk) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(desk.auth.check_action)])
    app.state.desk = desk
    app.middleware("http")(desk.auth.admit)
    for kind in (HTTPException, RequestValidationError, *FIXABLE, Exception):
        app.add_exception_handler(kind, _problem)
    for page in (today, decision, lab, performance, universe, research, audit, tax):
        app.include_router(page.routes)

    @app.get("/login")
    def login(key: str = "") -> Response:
        return desk.auth.log_in(key)

    @app.get("/countdown.js")
    def countdown() -> Response:
        return Response(render("desk/countdown.js"), media_type="text/javascript")

    return app


def _warm_up(root: Path) -> None:
    """Reads the whole histories once, so that no first page has to. If one fails, its page will say why."""
    compile_templates()
    with suppress(Exception), closing((home := Home(root)).ledger):
        for read in (book_of, *READ_AT_START):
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
            desk.validation.stop()
            desk.lab.stop()
            thread.join(_SECONDS_TO_STOP)
