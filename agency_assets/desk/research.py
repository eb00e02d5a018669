"""Research: reports and watchlists, and runs started from the page."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.watchlists import MAX_TICKERS
from agency_assets.desk.cache import policy_of, research_of
from agency_assets.desk.forms import ask_first, is_agreed
from agency_assets.desk.paging import page_of
from agency_assets.desk.request import FIXABLE, CurrentRequest, DeskRequest, explain, parse_session
from agency_assets.pipeline.batches import require_begun
from agency_assets.reporting.pages.research import research_page
from agency_assets.research.reports import stored_report, tickers_and_typos
from agency_assets.research.schedule import why_not_running
from resources.storage.watchlists import read_watchlist, read_watchlists, remove_watchlist, set_watchlist

routes = APIRouter()


def _policy_hash(request: DeskRequest) -> str | None:
    with request.part():
        return Conditions.of(policy_of(request.home), request.home.mode).policy_hash
    return None


@routes.get("/research")
def research(request: CurrentRequest, ticker: str = "", edit: str = "", page: int = 1) -> Response:
    return _page(request, ids.canonical_ticker(ticker), edit, page)


def _page(request: DeskRequest, ticker: str = "", edit: str = "", page: int = 1, refused: str = "") -> Response:
    """`refused` names the form that is shown again as it was filled in."""
    watchlists, reports, schedule_problem, task = {}, [], None, request.desk.research
    with request.part():
        watchlists = read_watchlists(request.home.root)
        if any(one.schedule != "never" for one in watchlists.values()):
            schedule_problem = why_not_running(request.home)
    with request.part():
        reports = research_of(request.home)
    _, session, *tickers = task.arguments or ("", "")
    forms = {"run": {"tickers": ticker}, "list": {}}
    if task.state == "failed" and not ticker:
        forms["run"] = {"tickers": " ".join(tickers), "session": session}
    if edited := watchlists.get(edit):
        forms["list"] = {"name": edit, "tickers": " ".join(edited.tickers), "schedule": edited.schedule}
    if refused:
        forms[refused] = {name: request.field(name) for name in ("name", "tickers", "session", "schedule")}
    return request.page(
        "desk/research.html",
        400 if refused else 200,
        ticker=ticker,
        forms=forms,
        watchlists=watchlists,
        schedule_problem=schedule_problem,
        reports=page_of([one for one in reports if ticker in ("", one.ticker)], page),
        finished=[
            one for one in reports if task.state == "done" and one.ticker in tickers and str(one.session) == session
        ],
        policy_hash=_policy_hash(request),
        has_prices=bool(request.home.lake.files(tables.BARS)),
    )


def _submit(request: DeskRequest, form: str, action: Callable[[], str]) -> Response:
    try:
        done = action()
    except FIXABLE as error:
        request.problems.append(explain(error))
        return _page(request, refused=form)
    return request.act(lambda: done, "/research")


@routes.get("/research/report")
def report(request: CurrentRequest, ticker: str = "", session: str = "") -> Response:
    found = stored_report(request.home, ticker, parse_session(session))
    has_policy_changed = _policy_hash(request) not in (None, found.policy_hash)
    return HTMLResponse(research_page(found, has_policy_changed, **request.frame))


@routes.post("/research/run")
def run(request: CurrentRequest) -> Response:
    def start() -> str:
        tickers, typos = tickers_and_typos([request.field("tickers")])
        if not 0 < len(tickers) <= MAX_TICKERS:
            raise AgencyError(f"Name 1 to {MAX_TICKERS} tickers, such as NVDA AMD.")
        session = require_begun(request.home.lake, parse_session(request.field("session")))
        title = f"Research on {', '.join(tickers)}"
        request.desk.research.start(request.home, title, "research", str(session), *tickers)
        return f"The research has started. You can leave this page meanwhile. {typos}".strip()

    return _submit(request, "run", start)


@routes.post("/research/watchlist")
def save_watchlist(request: CurrentRequest) -> Response:
    def save() -> str:
        name = request.field("name").strip()
        set_watchlist(
            request.home.root, name, ids.listed_tickers([request.field("tickers")]), request.field("schedule")
        )
        return f"Saved the watchlist {name}."

    return _submit(request, "list", save)


@routes.post("/research/watchlist/remove")
def drop_watchlist(request: CurrentRequest) -> Response:
    name = request.field("name")
    if not is_agreed(request):
        tickers = " ".join(read_watchlist(request.home.root, name).tickers)
        words = {"heading": f"Remove {name}?", "warning": f"The list of {tickers} is removed. Its reports stay."}
        path, back = "/research/watchlist/remove", request.url("/research")
        return ask_first(request, path, ["name"], **words, button="Remove", back=back)

    def remove() -> str:
        remove_watchlist(request.home.root, name)
        return f"Removed the watchlist {name}. Its reports stay."

    return request.act(remove, "/research")
