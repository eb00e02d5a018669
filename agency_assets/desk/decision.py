"""Decision: one ticker and session, from the universe to the exit."""

from datetime import date
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from agency_assets.core import ids, tables
from agency_assets.core.records import Card, Mark, Position, Posting
from agency_assets.desk.cache import rows_of
from agency_assets.desk.candles import decision_chart
from agency_assets.desk.history import trades_of
from agency_assets.desk.plan import newest_planned, unplanned
from agency_assets.desk.request import CurrentRequest, parse_session
from agency_assets.execution.account.projections import execution_results, trades
from resources.storage.home import Home

routes = APIRouter()
_ONE_ROW = {
    "snapshot": tables.SNAPSHOT,
    "screen": tables.SCREEN,
    "sentiment": tables.SENTIMENT,
    "cio": tables.DECISION,
    "sized": tables.SIZED_ORDER,
}
_OTHER_TRADES_SHOWN = 12


def _traded(home: Home, ticker: str, session: date) -> dict[str, Any]:
    """From the ledger, since a paper session reaches the lake only after its close."""
    trace, ledger = ids.trace_id(session, ticker), home.ledger
    rows, morning = ledger.rows_of_trace(trace), ledger.last(Mark, before=session)
    positions = [Position.model_validate_json(row.body) for row in rows if row.kind == "Position"]
    postings = [Posting.model_validate_json(row.body) for row in rows if row.kind == "Posting"]
    closed = trades(ledger, [positions[-1].session]) if positions else []
    return {
        "trace": trace,
        "order": next((one for one in execution_results(ledger, [session]) if one.ticker == ticker), None),
        "card": ledger.last_of_trace(Card, trace),
        "position": positions[-1] if positions else None,
        "postings": postings,
        "trade": next((one for one in closed if one.trace_id == trace), None),
        "holding": next((one for one in morning.holdings if one.ticker == ticker), None) if morning else None,
        "chart": decision_chart(home, ticker, session, positions, postings),
    }


@routes.get("/decision")
def decision(request: CurrentRequest, ticker: str = "", session: str = "") -> Response:
    home, day = request.home, parse_session(session)
    if not ticker.strip():
        return RedirectResponse(request.url("/day", session=day), 303)
    [ticker] = ids.checked_tickers([ticker])
    day = day or next(
        (one.entry_session for one in home.ledger.still_open(Position) if one.ticker == ticker), newest_planned(home)
    )
    if not (entries := rows_of(home, tables.UNIVERSE, day, ticker)):
        if not len(home.lake.read(tables.UNIVERSE, [day])):
            raise unplanned(home, day)
        raise HTTPException(
            404,
            f"{ticker} was not a candidate on {day}: it had no review and no recent prices. "
            "Check the spelling, or look it up under Universe.",
        )
    stages = {name: next(iter(rows_of(home, table, day, ticker)), None) for name, table in _ONE_ROW.items()}
    shadow, others = None, []
    with request.part():
        shadow = next(iter(rows_of(home, tables.CIO_SHADOW, day, ticker)), None)
    with request.part():
        others = [one for one in trades_of(home) if one["ticker"] == ticker and one["entry_session"] != day]
    return request.page(
        "desk/decision.html",
        200,
        ticker=ticker,
        session=day,
        entry=entries[0],
        ballots=rows_of(home, tables.DEBATE, day, ticker),
        shadow=shadow,
        others=others[:_OTHER_TRADES_SHOWN],
        **stages,
        **_traded(home, ticker, day),
    )
