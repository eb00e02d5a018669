"""Research: reports and watchlists, and runs started from the page."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.watchlists import MAX_TICKERS
from agency_assets.desk.cache import research_of
from agency_assets.desk.request import CurrentRequest, parse_session
from agency_assets.pipeline.batches import require_begun
from agency_assets.reporting.pages.research import research_page
from agency_assets.research.reports import stored_report
from resources.storage.watchlists import read_watchlists, remove_watchlist, set_watchlist

routes = APIRouter()
_REPORTS_SHOWN = 200


def _tickers(text: str) -> list[str]:
    if not 0 < len(tickers := ids.checked_tickers(text.replace(",", " ").split())) <= MAX_TICKERS:
        raise AgencyError(f"Name 1 to {MAX_TICKERS} tickers, such as NVDA AMD.")
    return tickers


@routes.get("/research")
def research(request: CurrentRequest, ticker: str = "") -> Response:
    watchlists, reports, wanted = {}, [], ids.canonical_ticker(ticker)
    with request.part():
        watchlists = read_watchlists(request.home.root)
    with request.part():
        reports = [one for one in research_of(request.home) if wanted in ("", one.ticker)]
    return request.page(
        "desk/research.html",
        ticker=wanted,
        watchlists=watchlists,
        reports=reports[:_REPORTS_SHOWN],
        stored=len(reports),
        has_prices=bool(request.home.lake.files(tables.BARS)),
    )


@routes.get("/research/report")
def report(request: CurrentRequest, ticker: str = "", session: str = "") -> Response:
    found = stored_report(request.home, ticker, parse_session(session))
    return HTMLResponse(research_page(found, **request.frame))


@routes.post("/research/run")
def run(request: CurrentRequest) -> Response:
    def start() -> str:
        tickers = _tickers(request.field("tickers"))
        session = require_begun(request.home.lake, parse_session(request.field("session")))
        task = "watchlist" if request.field("name") else "research"
        request.desk.research.start(request.home, f"Research on {', '.join(tickers)}", task, str(session), *tickers)
        return "The research has started. You can leave this page meanwhile."

    return request.act(start, "/research")


@routes.post("/research/watchlist")
def save_watchlist(request: CurrentRequest) -> Response:
    def save() -> str:
        name = request.field("name").strip()
        set_watchlist(request.home.root, name, _tickers(request.field("tickers")), request.field("schedule"))
        return f"Saved the watchlist {name}."

    return request.act(save, "/research")


@routes.post("/research/watchlist/remove")
def drop_watchlist(request: CurrentRequest) -> Response:
    def remove() -> str:
        remove_watchlist(request.home.root, request.field("name"))
        return f"Removed the watchlist {request.field('name')}. Its reports stay."

    return request.act(remove, "/research")
