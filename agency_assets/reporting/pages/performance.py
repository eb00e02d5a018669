"""An account's charts, which the desk and a replay's page share."""

from typing import Any

from markupsafe import Markup

from agency_assets.core.performance import ROLLING_SESSIONS, rolling_sharpe
from agency_assets.reporting.pages import render
from agency_assets.reporting.pages.charts import Colour, Series, as_drawdown, line_chart, monthly_table
from agency_assets.reporting.performance import AccountPerformance
from agency_assets.reporting.replay import ReplayReport


def _series(account: AccountPerformance, less: float = 0) -> list[Series]:
    colours: dict[str, Colour] = {account.agency.name: "accent", account.momentum.name: "third"}
    return [Series(one.name, (one.growth - less).tolist(), colours.get(one.name, "muted")) for one in account.lines]


def return_chart(title: str, account: AccountPerformance) -> Markup:
    return line_chart(title, account.sessions, _series(account, less=1), unit="percent")


def account_charts(account: AccountPerformance) -> dict[str, Any]:
    sessions, falls = account.sessions, [*map(as_drawdown, _series(account)[:2])]
    sharpes = [
        one._replace(values=rolling_sharpe(line.by_session).tolist())
        for one, line in zip(_series(account)[:2], account.lines, strict=False)
    ]
    return {
        "momentum_span": [day for day, value in zip(sessions, account.momentum.growth, strict=True) if value > 0],
        "equity": return_chart("Return after costs", account),
        "drawdown": line_chart("Fall from the highest value so far", sessions, falls, unit="percent", area=True),
        "sharpe": line_chart(f"Sharpe ratio of the last {ROLLING_SESSIONS} sessions", sessions, sharpes),
        "months": monthly_table("The agency's return, in per cent", sessions, account.agency.returns.tolist()),
    }


def replay_page(report: ReplayReport) -> str:
    return render("replay.html", report=report, account=report.performance, curves=account_charts(report.performance))
