"""Performance: is it working?"""

from io import StringIO

from fastapi import APIRouter, HTTPException, Response

from agency_assets.core import tables
from agency_assets.core.contracts.account import Trade
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo
from agency_assets.core.spreadsheet import write_csv
from agency_assets.desk.cache import (
    judged_policy_of,
    performance_of,
    policy_hash_of,
    policy_of,
    sales_of,
    survivorship_of,
    trades_of,
    usage_of,
)
from agency_assets.desk.paging import page_of
from agency_assets.desk.request import CurrentRequest, DeskRequest, download
from agency_assets.reporting.pages.performance import account_charts
from agency_assets.reporting.pages.validation import validation_values
from agency_assets.reporting.performance import win_rate
from agency_assets.reporting.plan import next_step_without_a_plan
from agency_assets.reporting.policy_changes import is_replay_outdated
from resources.storage.queries import Views, newest_row

routes = APIRouter()


def _is_verdict_outdated(request: DeskRequest) -> bool:
    with request.part():
        return judged_policy_of(request.home) not in (None, policy_hash_of(request.home))
    return False


@routes.get("/performance")
def performance(request: CurrentRequest, page: int = 1) -> Response:
    home, account, spend, hint, is_outdated = request.home, None, None, None, False
    with request.part():
        if not (account := performance_of(home)):
            first_close = "The record begins at the first close at which Agency is running."
            hint = first_close if home.mode == "paper" else next_step_without_a_plan(home.lake, home.mode)
    with request.part():
        models, by_model = policy_of(home).models, usage_of(home)
        spend = {"models": models, "by_model": by_model, "now": (by_model or models.seats) and home.call_log.spend()}
        is_outdated = is_replay_outdated(home, policy_hash_of(home))
    trades = trades_of(home)
    return request.page(
        "desk/performance.html",
        account=account,
        curves=account and account_charts(account),
        hint=hint,
        caveats=survivorship_of(home) if account else [],
        spend=spend,
        verdict=newest_row(home.lake, GoNoGo),
        trades=page_of(trades, page),
        is_verdict_outdated=_is_verdict_outdated(request),
        is_replay_outdated=is_outdated,
        win_rate=win_rate(trades),
        exits=sales_of(home),
        is_replayed=home.mode != "paper",
        kpis=home.lake.everything(tables.KPIS).to_pylist(),
    )


@routes.get("/performance/trades.csv")
def trades_csv(request: CurrentRequest) -> Response:
    columns, text = [*Trade.model_fields], StringIO()
    flat = (dict(trade) | {"trim_reasons": " ".join(trade.trim_reasons)} for trade in trades_of(request.home))
    write_csv(text, [columns, *(map(trade.get, columns) for trade in flat)])
    return download("trades.csv", text.getvalue())


@routes.get("/performance/validation")
def validation(request: CurrentRequest) -> Response:
    verdict = newest_row(lake := request.home.lake, GoNoGo)
    if not verdict or not (report := Views(lake, verdict.session).first(BacktestReport, verdict.session)):
        raise HTTPException(404, "This home has not been validated. Press Validate on the Performance page.")
    values = validation_values(report, verdict)
    return request.page("desk/validation.html", 200, is_outdated=_is_verdict_outdated(request), **values)


@routes.post("/performance/validation")
def validate(request: CurrentRequest) -> Response:
    def start() -> str:
        request.desk.validation.start(request.home, "The validation", "validate")
        return "The validation has started. It can take a few minutes, and you can leave this page meanwhile."

    return request.act(start, "/performance")


@routes.post("/performance/kpis")
def refresh_kpis(request: CurrentRequest) -> Response:
    def start() -> str:
        request.desk.kpis.start(request.home, "Measuring the key figures", "kpis")
        return "The key figures are being measured in the background."

    return request.act(start, "/performance")
