"""What a replay ends with: the account beside the benchmark, the funnel, and what was not evaluated."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.gateway import CHECK_PURPOSE, OWN_BUDGETS
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.money import dollars
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import NO_PRICE, EthicsFlag
from agency_assets.core.sales import ExitTotal
from agency_assets.execution.day.approver import AUTOMATIC_RESUME
from agency_assets.reporting.models import usage
from agency_assets.reporting.performance import (
    AccountPerformance,
    account_performance,
    closed_trades,
    exits_of,
    win_rate,
)
from agency_assets.reporting.plan import FunnelStep, funnel
from agency_assets.reporting.price_caveats import price_caveats
from agency_assets.universe.survivorship import Survivorship, survivorship
from resources.storage.lake import ParquetLake
from resources.storage.queries import Views

_NOT_EVALUATED = """
    with filled as (select session, ticker, not_evaluated from execution_result where filled_qty > 0)
    select gate, count(*) as fills from (
        select unnest(not_evaluated) as gate from filled
        union all select unnest(universe_db.not_evaluated) from universe_db join filled using (session, ticker)
    ) group by gate order by fills desc, gate
"""
_HALTED = """
    select count(*) from (
        select session from screen_result where drop_reason = 'kill_switch'
        union select session from cio_decision where reason = 'kill_switch'
    )
"""
_COUNCIL_CALLS = f"purpose not in {(*OWN_BUDGETS, CHECK_PURPOSE)} and session between ? and ?"
_PROBLEMS = f"""
    select problem, count(*) as n from llm_calls where {_COUNCIL_CALLS} and problem is not null
    group by 1 order by n desc limit 3
"""


class ReplayReport(NamedTuple):
    performance: AccountPerformance
    councils: list[str]
    costs_usd: float
    closed_trades: int
    win_rate: float | None
    exits: dict[str, int]
    """Closed trades, by why their last share left."""
    sales: list[ExitTotal]
    funnel: list[FunnelStep]
    fills_not_evaluated: dict[str, int]
    caveats: list[str]
    members: int | None
    members_without_prices: int | None
    earnings_refusals: int
    """Ticker-sessions that were ranked high enough, but would have reported within the hold."""


def replayed_survivorship(lake: ParquetLake, ledger: Ledger, views: Views | None = None) -> Survivorship:
    """By the policies that the sessions were replayed under, whatever the files say now."""
    runs = (views or Views(lake)).rows(
        "select policy_hash, list(distinct session) as sessions from universe_db group by 1"
    )
    return survivorship(lake, [(kept_policy(ledger, run["policy_hash"]), run["sessions"]) for run in runs])


def replay_report(lake: ParquetLake, ledger: Ledger, mode: Mode, benchmark: str) -> ReplayReport:
    views, trades = Views(lake), closed_trades(lake)
    if not (performance := account_performance(views, mode, benchmark)):
        raise AgencyError("Nothing has been traded. First use agency replay.")
    first, last = performance.sessions[0], performance.sessions[-1]
    gates = {row["gate"]: row["fills"] for row in views.rows(_NOT_EVALUATED)}
    bias = replayed_survivorship(lake, ledger, views)
    return ReplayReport(
        performance=performance,
        councils=[row["council"] for row in views.rows("select distinct council from screen_result order by 1")],
        costs_usd=views.value("select sum(cost_usd) from cash_flows") or 0,
        closed_trades=len(trades),
        win_rate=win_rate(trades),
        exits=dict(Counter[str](sorted(trade.exit_reason for trade in trades)).most_common()),
        sales=exits_of(lake, trades),
        funnel=funnel(views, first, last),
        fills_not_evaluated=gates,
        caveats=[*caveats(views, mode, first, last, gates), *_flag_caveats(ledger), *bias.caveats(mode)],
        members=bias.members,
        members_without_prices=bias.members_without_prices,
        earnings_refusals=views.value("select count(*) from screen_result where drop_reason = 'earnings_window'"),
    )


def _flag_caveats(ledger: Ledger) -> Iterator[str]:
    raised = [
        f"{one.ticker} from {one.raised_on}" for one in ledger.between(EthicsFlag, date.min, date.max) if one.is_open
    ]
    if raised:
        yield f"Nobody answers an ethics flag in a replay, so each blocked entry to its end: {', '.join(raised)}"


def caveats(views: Views, mode: Mode, first: date, last: date, gates: dict[str, int]) -> Iterator[str]:
    if gates:
        yield "Fills for which there was no data on: " + ", ".join(f"{gate} {n:,}" for gate, n in gates.items())
    notes = [row["note"] for row in views.rows("select unnest(exceptions) as note from position_health")]
    if unpriced := sum(f"{NO_PRICE}, sold" in note for note in notes):
        yield f"Holdings that had no bar on their last day, and were valued from the close before: {unpriced}"
    yield from price_caveats(views, first, last)
    if resumes := notes.count(AUTOMATIC_RESUME):
        yield f"Drawdown halts that the automatic operator ended, as a person might not have: {resumes}"
    if halted := views.value(_HALTED):
        yield f"Sessions in which the kill switch stopped all buying: {halted:,}"
    if remembered := views.value("select count(distinct session) from cio_decision where is_contaminated"):
        yield f"CONTAMINATED: {remembered:,} sessions may lie within the models' training, and so prove nothing."
    if (used := usage(views, _COUNCIL_CALLS, first, last)).calls:
        failed = "".join(f"; {row['problem']} {row['n']:,}" for row in views.rows(_PROBLEMS, first, last))
        yield f"Model calls for these sessions, not in the return: {used.calls:,} for {dollars(used.usd)}{failed}"
    yield "These figures are in sample. agency validate judges sessions out of sample."
    yield "Every order was approved automatically; escalations went unanswered, and so were holds."
    if mode == "demo":
        yield "All tickers and prices are invented, so the result says nothing about real markets."
