"""One request: its home, its form, and the frame around the page that answers it."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.operations import Level
from agency_assets.desk.advice import for_the_desk
from agency_assets.desk.auth import CONTENT_POLICY, Auth, host_name
from agency_assets.desk.background_tasks import BackgroundTask
from agency_assets.ingest.demo_lessons import crash_note
from agency_assets.lab.questions import Kind, Question
from agency_assets.reporting.pages import render
from resources.runtime.secrets import redacted
from resources.storage.home import Home
from resources.storage.kill_switch import KillSwitch

BY = "the operator at the desk"
FIXABLE = (AgencyError, sqlite3.Error, OSError)


class Said(NamedTuple):
    """An action's outcome waits here for the next page, so that no link can put words on one."""

    id: str
    text: str
    is_problem: bool


@dataclass(frozen=True)
class Desk:
    root: Path
    mode: Mode
    dagit_port: int
    auth: Auth
    research: BackgroundTask = field(default_factory=BackgroundTask)
    kpis: BackgroundTask = field(default_factory=BackgroundTask)
    validation: BackgroundTask = field(default_factory=BackgroundTask)
    lab: BackgroundTask = field(default_factory=BackgroundTask)
    questions: dict[Kind, Question] = field(default_factory=dict)
    """What was last typed into each of the lab's forms."""
    said: deque[Said] = field(default_factory=lambda: deque(maxlen=20))


def explain(error: Exception) -> str:
    if isinstance(error, sqlite3.Error):
        return f"The home's ledger cannot be used: {error}. Check the disk, or restore the file."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Run agency doctor."
    return for_the_desk(redacted(str(error)))


def parse_session(text: str) -> date | None:
    try:
        return nyse().require_session(date.fromisoformat(text.strip())) if text.strip() else None
    except ValueError:
        raise AgencyError(f"{text[:20]!r} is not a date. Write it as YYYY-MM-DD, such as 2024-03-04.") from None


class DeskRequest:
    content_policy = CONTENT_POLICY
    reworded = staticmethod(for_the_desk)

    def __init__(self, http_request: Request) -> None:
        self._http_request = http_request
        self.desk: Desk = http_request.app.state.desk
        self.base: str = getattr(http_request.state, "base", "")
        self.token = self.desk.auth.form_token if self.base else ""
        self.section: str = http_request.scope["path"].split("/")[1]
        self.problems: list[str] = []

    @cached_property
    def home(self) -> Home:
        """Its own, since threads must not share a ledger's transaction."""
        return Home(self.desk.root)

    def close(self) -> None:
        if "home" in vars(self):
            self.home.close()

    @cached_property
    def dry_run_notice(self) -> str | None:
        try:
            return self.home.operations().dry_run_notice if self.desk.mode == "paper" else None
        except FIXABLE:  # The frame is on every page, also on one that names a damaged file.
            return None

    @property
    def level(self) -> Level:
        return KillSwitch(self.desk.root).level()

    @cached_property
    def said(self) -> Said | None:
        """It is shown once. After Back or a reload it may no longer be true."""
        wanted = self._http_request.query_params.get("said")
        if found := next((one for one in [*self.desk.said] if one.id == wanted), None):
            with suppress(ValueError):  # Another tab has just shown it.
                self.desk.said.remove(found)
        return found

    @contextmanager
    def part(self) -> Iterator[None]:
        """A part that fails leaves the rest of its page standing, and says why."""
        try:
            yield
        except FIXABLE as error:
            if (problem := explain(error)) not in self.problems:
                self.problems.append(problem)

    def url(self, path: str, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return self.base + path + f"?{given}" * bool(given)

    def dagit(self, asset: str = "", session: date | None = None) -> str:
        partition = f"?view=partitions&partition={session}" if session else ""
        return f"http://{host_name(self._http_request)}:{self.desk.dagit_port}/assets/{asset}".rstrip("/") + partition

    def crash_note(self, first: date | None, last: date | None) -> str:
        return crash_note(first, last) if self.desk.mode == "demo" else ""

    def fields(self, name: str) -> list[str]:
        return [str(value) for value in self._http_request.state.form.getlist(name)]

    def field(self, name: str) -> str:
        return next(iter(self.fields(name)), "")

    @property
    def frame(self) -> dict[str, object]:
        return {"request": self, "layout": "desk/frame.html"}

    def page(self, template: str, /, status: int = 200, **values: object) -> Response:
        return HTMLResponse(render(template, **self.frame, **values), status)

    def act(self, action: Callable[[], str], then: str) -> Response:
        """Redirects, so that reloading the page repeats nothing."""
        try:
            said = Said(token_hex(4), for_the_desk(redacted(action())), is_problem=False)
        except FIXABLE as error:
            said = Said(token_hex(4), explain(error), is_problem=True)
        self.desk.said.append(said)
        return RedirectResponse(self.url(then, said=said.id), 303)


def _open_request(http_request: Request) -> Iterator[DeskRequest]:
    with closing(DeskRequest(http_request)) as request:
        yield request


CurrentRequest = Annotated[DeskRequest, Depends(_open_request)]


def download(name: str, csv: str) -> Response:
    return Response(csv, media_type="text/csv", headers={"Content-Disposition": f'attachment; filename="{name}"'})
