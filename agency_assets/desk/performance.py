"""Performance: is it working?"""

from io import StringIO
from math import ceil
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from agency_assets.core import tables
from agency_assets.core.contracts.account import Trade
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo
from agency_assets.core.spreadsheet import write_csv
from agency_assets.desk.cache import cached, newest_row, policy_of, rows_of
from agency_assets.desk.history import Growth, as_returns, growth_of, total_return, trades_of
from agency_assets.desk.plan import next_step_without_a_plan
from agency_assets.desk.request import CurrentRequest, download
from agency_assets.reporting.pages.charts import line_chart, monthly_table
from agency_assets.reporting.pages.validation import drawdown, validation_values
from resources.storage.home import Home
from resources.storage.queries import Row, Views

routes = APIRouter()
TRADES_PER_PAGE = 25


def _curves(growth: Growth) -> dict[str, Any]:
    sessions, own = growth.sessions, [value or 0 for value in growth.agency.values]
    falls = [line._replace(values=drawdown(line.values)) for line in growth.lines]
    daily = [now / before - 1 if before else None for before, now in zip([1, *own], own, strict=False)]
    return {
        "first": sessions[0],
        "last": sessions[-1],
        "returns": [(line.name, total_return(line)) for line in growth.lines],
        "has_benchmark": any(growth.benchmark.values),
        "benchmark": growth.benchmark.name,
        "momentum_span": [day for day, value in zip(sessions, growth.momentum.values, strict=True) if value],
        "worst_fall": min(value or 0 for value in falls[0].values),
        "equity": line_chart("Return after costs", sessions, [*map(as_returns, growth.lines)], unit="percent"),
        "drawdown": line_chart("Fall from the highest value so far", sessions, falls[:2], unit="percent", area=True),
        "months": monthly_table("The agency's return, in per cent", sessions, daily),
    }


def _spend_by_model(home: Home) -> list[Row]:
    query = "select model, count(*) as calls, sum(cost_usd) as usd from llm_calls group by 1 order by usd desc, 1"
    return Views(home, tables.LLM_CALLS).rows(query)


def _spend(home: Home) -> dict[str, Any]:
    models = policy_of(home).models
    by_model = cached(home, _spend_by_model, tables.LLM_CALLS)
    return {"models": models, "by_model": by_model, "now": home.call_log.spend() if by_model or models.seats else None}


@routes.get("/performance")
def performance(request: CurrentRequest, page: int = 1) -> Response:
    home, curves, spend, hint = request.home, None, None, None
    with request.part():
        if growth := growth_of(home):
            curves = _curves(growth)
        elif home.mode == "paper":
            hint = "The record begins at the first close at which agency up is running."
        else:
            hint = next_step_without_a_plan(home)
    with request.part():
        spend = _spend(home)
    trades = trades_of(home)
    pages = max(ceil(len(trades) / TRADES_PER_PAGE), 1)
    page = min(max(page, 1), pages)
    return request.page(
        "desk/performance.html",
        curves=curves,
        hint=hint,
        spend=spend,
        verdict=newest_row(home, tables.GO_NO_GO),
        trades=trades[(page - 1) * TRADES_PER_PAGE : page * TRADES_PER_PAGE],
        closed=len(trades),
        won=sum(trade["pnl_usd"] > 0 for trade in trades),
        page=page,
        pages=pages,
        kpis=home.lake.everything(tables.KPIS).to_pylist(),
    )


@routes.get("/performance/trades.csv")
def trades_csv(request: CurrentRequest) -> Response:
    columns, text = [*Trade.model_fields], StringIO()
    flat = (trade | {"trim_reasons": " ".join(trade["trim_reasons"])} for trade in trades_of(request.home))
    write_csv(text, [columns, *(map(trade.get, columns) for trade in flat)])
    return download("trades.csv", text.getvalue())


@routes.get("/performance/validation")
def validation(request: CurrentRequest) -> Response:
    verdict = newest_row(request.home, tables.GO_NO_GO)
    if not verdict or not (reports := rows_of(request.home, tables.BACKTEST, verdict["session"])):
        raise HTTPException(404, "This home has not been validated. Run agency validate; it takes a few minutes.")
    values = validation_values(BacktestReport.model_validate(reports[0]), GoNoGo.model_validate(verdict))
    return request.page("desk/validation.html", 200, **values)


@routes.post("/performance/kpis")
def refresh_kpis(request: CurrentRequest) -> Response:
    def start() -> str:
        request.desk.kpis.start(request.home, "Measuring the key figures", "kpis")
        return "The key figures are being measured in the background."

    return request.act(start, "/performance")
