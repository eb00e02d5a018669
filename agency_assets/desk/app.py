"""The desk's routes behind its guard. Whatever fails becomes a page that says what to do."""

import traceback

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from agency_assets.desk import audit, decision, performance, research, tax, today, universe
from agency_assets.desk.auth import HEADERS
from agency_assets.desk.request import FIXABLE, Desk, DeskRequest, explain
from agency_assets.reporting.pages import render
from resources.runtime.logs import log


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
    for page in (today, decision, performance, universe, research, audit, tax):
        app.include_router(page.routes)

    @app.get("/login")
    def login(key: str = "") -> Response:
        return desk.auth.log_in(key)

    @app.get("/countdown.js")
    def countdown() -> Response:
        return Response(render("desk/countdown.js"), media_type="text/javascript")

    return app
