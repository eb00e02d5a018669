"""The account's whole history: its growth beside the benchmark and momentum, and its closed trades."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.desk.cache import cached, newest_row, policy_of
from agency_assets.reporting.pages.charts import Series
from agency_assets.reporting.summaries import benchmark_days
from resources.storage.home import Home
from resources.storage.queries import Row, Views

_SOURCES = tables.HEALTH, tables.CASH_FLOWS, tables.BARS, tables.SPLITS, tables.DIVIDENDS
_CLOSES = """
    select session, nav_usd, coalesce(deposits, 0) as deposits from position_health
    left join (select session, sum(amount_usd) as deposits from cash_flows where kind = 'deposit' group by 1)
    using (session) order by session
"""


class Growth(NamedTuple):
    """What one dollar became."""

    sessions: list[date]
    agency: Series
    benchmark: Series
    momentum: Series

    @property
    def lines(self) -> list[Series]:
        return [line for line in (self.agency, self.benchmark, self.momentum) if any(line.values)]


def total_return(line: Series) -> float | None:
    return next((value - 1 for value in reversed(line.values) if value is not None), None)


def as_returns(line: Series) -> Series:
    return line._replace(values=[None if value is None else value - 1 for value in line.values])


def growth_of(home: Home) -> Growth | None:
    return cached(home, _growth, *_SOURCES, tables.BACKTEST)


def _growth(home: Home) -> Growth | None:
    views = Views(home, *_SOURCES)
    if not (closes := views.rows(_CLOSES)):
        return None
    sessions, ticker = [close["session"] for close in closes], policy_of(home).data.benchmark
    # A paper account may have held other things when it was opened, so it counts from its first close.
    is_paper, own = home.mode == "paper", list[float]()
    before = closes[0]["nav_usd"] - closes[0]["deposits"] if is_paper else 0
    for close in closes:
        paid_in, before = before + close["deposits"], close["nav_usd"]
        own.append((own[-1] if own else 1) * (close["nav_usd"] / paid_in if paid_in > 0 else 1))
    market = {day["date"]: day["growth"] for day in benchmark_days(views, ticker, sessions[0], sessions[-1])}
    report = newest_row(home, tables.BACKTEST)
    momentum = {day["session"]: 1 + day["momentum"] for day in report["days"]} if report else {}
    for factors in (market, momentum):
        if is_paper and sessions[0] in factors:
            factors[sessions[0]] = 1
    return Growth(
        sessions,
        Series("Agency", own, "accent"),
        Series(ticker, _beside(own, sessions, market), "muted"),
        Series("Plain momentum", _beside(own, sessions, momentum), "third"),
    )


def _beside(own: Sequence[float], sessions: Sequence[date], factors: Mapping[date, float]) -> list[float | None]:
    """A line that begins later sets out from the account's value at that time."""
    days = sorted(day for day in factors if day >= sessions[0])
    if not days or days[0] > sessions[-1]:
        return [None] * len(sessions)
    value, values = [1.0, *own][sum(session < days[0] for session in sessions)], {}
    for day in days:
        values[day] = value = value * factors[day]
    return [values.get(session) for session in sessions]


def trades_of(home: Home) -> list[Row]:
    """The newest first."""
    return cached(home, _trades, tables.TRADES)


def _trades(home: Home) -> list[Row]:
    return Views(home, tables.TRADES).rows("from trades order by exit_session desc, ticker")
