"""The account's whole history: its growth beside the benchmark and momentum, and its closed trades."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.contracts.account import CashFlow, Trade
from agency_assets.core.contracts.validation import BacktestReport
from agency_assets.core.gates import Mode
from agency_assets.core.performance import SESSIONS_PER_YEAR, Outcome, beta, growth_curve, outcome_of
from agency_assets.core.sales import ExitTotal, exit_totals, sales_in
from resources.storage.lake import ParquetLake
from resources.storage.queries import Views

_CLOSES = """
    select session, nav_usd, exposure_pct_nav, coalesce(deposits, 0) as deposits from position_health
    left join (select session, sum(amount_usd) as deposits from cash_flows where kind = 'deposit' group by 1)
    using (session) order by session
"""
# With dividends, of shares bought at the first open.
_BENCHMARK = """
    with days as (
        select date, open, close, lag(close) over (order by date) as before from bars
        where ticker = $1 and date between $2 and $3
    )
    select (close + coalesce(amount, 0)) * coalesce(ratio, 1) / coalesce(before, open) - 1 as change, date, amount
    from days
    left join (from dividends where ticker = $1 and date > $2) using (date)
    left join (from splits where ticker = $1 and date > $2) using (date)
    order by date
"""


class Line(NamedTuple):
    name: str
    returns: Array
    """Of each day that it has."""
    growth: Array
    """What one dollar became, on each of the account's sessions; NaN where that is unknown."""

    @property
    def outcome(self) -> Outcome:
        """Over its own days. Less than a year is not annualised."""
        return outcome_of(self.returns, SESSIONS_PER_YEAR)

    @property
    def by_session(self) -> Array:
        """Its return in each of the account's sessions; NaN where that is unknown."""
        return np.asarray(self.growth / np.append(1, self.growth[:-1]) - 1)

    @property
    def total_return(self) -> float | None:
        known = self.growth[~np.isnan(self.growth)]
        return float(known[-1] - 1) if len(known) else None


class AccountPerformance(NamedTuple):
    sessions: list[date]
    deposits_usd: float
    nav_usd: float
    mean_exposure: float
    agency: Line
    benchmark: Line
    benchmark_has_dividends: bool
    momentum: Line

    @property
    def beta(self) -> float | None:
        return beta(self.agency.returns, self.benchmark.by_session)

    @property
    def lines(self) -> list[Line]:
        return [line for line in (self.agency, self.benchmark, self.momentum) if line.total_return is not None]


def account_performance(
    views: Views, mode: Mode, benchmark: str, validation: BacktestReport | None = None
) -> AccountPerformance | None:
    """None before the first close. Momentum is the validation's."""
    if not (closes := views.rows(_CLOSES)):
        return None
    sessions = [close["session"] for close in closes]
    navs, deposits = (np.array([close[name] for close in closes]) for name in ("nav_usd", "deposits"))
    paid_in = np.insert(navs[:-1], 0, 0) + deposits
    own = np.divide(navs, paid_in, out=np.ones(len(navs)), where=paid_in > 0) - 1
    bars = views.rows(_BENCHMARK, benchmark, sessions[0], sessions[-1])
    market = {bar["date"]: bar["change"] for bar in bars}
    momentum = {day.session: day.momentum for day in validation.days} if validation else {}
    if mode == "paper":  # It may have held other things when it was opened, so it counts from its first close.
        own[0] = 0
        for returns in (market, momentum):
            if sessions[0] in returns:
                returns[sessions[0]] = 0
    agency = Line("Agency", own, growth_curve(own))
    return AccountPerformance(
        sessions=sessions,
        deposits_usd=deposits.sum(),
        nav_usd=navs[-1],
        mean_exposure=float(np.mean([close["exposure_pct_nav"] for close in closes])),
        agency=agency,
        benchmark=_beside(agency, sessions, benchmark, market),
        benchmark_has_dividends=any(bar["amount"] for bar in bars),
        momentum=_beside(agency, sessions, "Plain momentum", momentum),
    )


def _beside(agency: Line, sessions: Sequence[date], name: str, returns: Mapping[date, float]) -> Line:
    """A line that begins later sets out from the account's value at that time."""
    days = sorted(day for day in returns if sessions[0] <= day <= sessions[-1])
    daily = np.array([returns[day] for day in days])
    start = [1.0, *agency.growth][sum(session < days[0] for session in sessions) if days else 0]
    values = dict(zip(days, start * growth_curve(daily), strict=True))
    return Line(name, daily, np.array([values.get(session, np.nan) for session in sessions]))


def closed_trades(lake: ParquetLake) -> list[Trade]:
    """The newest first."""
    return Views(lake).typed(Trade, "from trades order by exit_session desc, ticker")


def exits_of(lake: ParquetLake, trades: Sequence[Trade]) -> list[ExitTotal]:
    sold = Views(lake).typed(CashFlow, "from cash_flows where kind in ('sell', 'delisting')")
    return exit_totals(sales_in(sold), trades)


def win_rate(trades: Sequence[Trade]) -> float | None:
    return sum(trade.pnl_usd > 0 for trade in trades) / len(trades) if trades else None
