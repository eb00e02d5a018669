"""Research: reports and watchlists, and runs started from the page."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.watchlists import MAX_TICKERS
from agency_assets.desk.cache import kept
from agency_assets.desk.request import Visiting, parse_session
from agency_assets.reporting.pages.research import research_page
from agency_assets.research.reports import session_to_research, stored_report
from resources.storage.home import Home
from resources.storage.queries import Row, Views
from resources.storage.watchlists import read_watchlists, remove_watchlist, set_watchlist

routes = APIRouter()
_REPORTS_SHOWN = 200


def _reports(home: Home) -> list[Row]:
    if not home.lake.files(tables.RESEARCH):
        return []
    return Views(home, tables.RESEARCH).rows(
        "select session, ticker, company, stance, status, label, exclusion, risk.level as risk "
        "from research_report order by session desc, ticker"
    )


def _tickers(text: str) -> list[str]:
    if not 0 < len(tickers := ids.checked_tickers(text.replace(",", " ").split())) <= MAX_TICKERS:
        raise AgencyError(f"Name 1 to {MAX_TICKERS} tickers, such as NVDA AMD.")
    return tickers


@routes.get("/research")
def research(visit: Visiting, ticker: str = "") -> Response:
    watchlists, reports, wanted = {}, [], ids.canonical_ticker(ticker)
    with visit.part():
        watchlists = read_watchlists(visit.home)
    with visit.part():
        reports = [one for one in kept(visit.home, _reports, tables.RESEARCH) if wanted in ("", one["ticker"])]
    return visit.page(
        "desk/research.html",
        ticker=wanted,
        watchlists=watchlists,
        reports=reports[:_REPORTS_SHOWN],
        stored=len(reports),
        has_prices=bool(visit.home.lake.files(tables.BARS)),
    )


@routes.get("/research/report")
def report(visit: Visiting, ticker: str = "", session: str = "") -> Response:
    found = stored_report(visit.home, ticker, parse_session(session))
    return HTMLResponse(research_page(found, **visit.frame))


@routes.post("/research/run")
def run(visit: Visiting) -> Response:
    def start() -> str:
        tickers = _tickers(visit.field("tickers"))
        session = session_to_research(visit.home, parse_session(visit.field("session")))
        errand = "watchlist" if visit.field("name") else "research"
        visit.desk.research.start(visit.home, f"Research on {', '.join(tickers)}", errand, str(session), *tickers)
        return "The research has started. You can leave this page meanwhile."

    return visit.act(start, "/research")


@routes.post("/research/watchlist")
def save_watchlist(visit: Visiting) -> Response:
    def save() -> str:
        name = visit.field("name").strip()
        set_watchlist(visit.home, name, _tickers(visit.field("tickers")), visit.field("schedule"))
        return f"Saved the watchlist {name}."

    return visit.act(save, "/research")


@routes.post("/research/watchlist/remove")
def drop_watchlist(visit: Visiting) -> Response:
    def remove() -> str:
        remove_watchlist(visit.home, visit.field("name"))
        return f"Removed the watchlist {visit.field('name')}. Its reports stay."

    return visit.act(remove, "/research")
