"""What a replay ends with: the account beside the benchmark, the funnel, and what was not evaluated."""

from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.gateway import OWN_BUDGETS
from agency_assets.execution.day.approver import AUTOMATIC_RESUME
from agency_assets.execution.exits.monitor import NO_PRICE
from agency_assets.reporting.summaries import benchmark_days, funnel
from resources.storage.home import Home
from resources.storage.queries import Row, Views

_SESSIONS_PER_YEAR = 252
_NOT_EVALUATED = """
    with filled as (select session, ticker, not_evaluated from execution_result where filled_qty > 0)
    select gate, count(*) as fills from (
        select unnest(not_evaluated) as gate from filled
        union all select unnest(universe_db.not_evaluated) from universe_db join filled using (session, ticker)
    ) group by gate order by fills desc, gate
"""


def show_report(home: Home) -> None:
    views = Views(home, tables.BARS, tables.SPLITS, tables.DIVIDENDS, tables.LLM_CALLS, *tables.CHAIN_TABLES)
    closes = views.rows("select session, nav_usd, exposure_pct_nav, exceptions from position_health order by session")
    first, last = closes[0]["session"], closes[-1]["session"]
    data = "SYNTHETIC demo market" if home.mode == "demo" else "imported history"
    names = [row["council"] for row in views.rows("select distinct council from screen_result order by 1")]
    facts.record(mode=home.mode, councils=names, first_session=first, last_session=last, sessions=len(closes))
    councils = ", ".join(names)
    heading(
        f"{'Rule council' if councils in ('', 'rules') else f'Model council ({councils})'} on {data}, "
        f"{first} to {last} ({len(closes):,} sessions)"
    )
    _show_result(views, closes, home.policy().data.benchmark, first, last)
    _show_funnel(views, first, last)
    _show_caveats(views, closes, home)


class _Performance(NamedTuple):
    total_return: float
    yearly_return: float | None
    max_drawdown: float

    def cells(self) -> list[str]:
        return [percent(self.total_return, "+"), percent(self.yearly_return, "+"), percent(self.max_drawdown)]


def _performance(growth: Array) -> _Performance:
    curve = np.cumprod(np.insert(growth, 0, 1))
    yearly = curve[-1] ** (_SESSIONS_PER_YEAR / len(growth)) - 1 if len(growth) >= _SESSIONS_PER_YEAR else None
    drawdown = (curve / np.maximum.accumulate(curve)).min() - 1
    return _Performance(curve[-1] - 1, yearly, drawdown)


def _show_result(views: Views, closes: list[Row], benchmark: str, first: date, last: date) -> None:
    start = views.row("select sum(amount_usd) as usd from cash_flows where kind = 'deposit'")
    navs = np.array([start["usd"], *(close["nav_usd"] for close in closes)])
    exposure = float(np.mean([close["exposure_pct_nav"] for close in closes]))
    trades = views.row("select count(*) as closed, avg((pnl_usd > 0)::int) as won from trades")
    own = _performance(navs[1:] / navs[:-1])
    facts.record(**own._asdict(), mean_exposure=exposure, closed_trades=trades["closed"], win_rate=trades["won"])
    facts.record(benchmark=None)
    rows = [["Agency", *own.cells(), f"{trades['closed']:,}", percent(exposure)]]
    held = benchmark_days(views, benchmark, first, last)
    if held:
        label = benchmark + ("" if any(day["amount"] for day in held) else ", without dividends")
        label += "" if len(held) == len(closes) else f" ({len(held):,} sessions)"
        passive = _performance(np.array([day["growth"] for day in held]))
        facts.record(benchmark={"ticker": benchmark, "sessions": len(held), **passive._asdict()})
        rows.append([label, *passive.cells(), "", percent(1)])
    show_table(["", "Return", "Per year", "Max drawdown", "Closed trades", "Mean exposure"], rows)
    if not held:
        say(f"There are no bars of {benchmark} to compare with.")
    costs = views.row("select sum(cost_usd) as usd from cash_flows")["usd"]
    say(f"\nNAV went from {usd(navs[0])} to {usd(navs[-1])}, after {usd(costs)} of costs.")
    exits = views.rows("select exit_reason, count(*) as n from trades group by 1 order by n desc, 1")
    facts.record(starting_nav_usd=navs[0], nav_usd=navs[-1], costs_usd=costs or 0)
    facts.record(exits={row["exit_reason"]: row["n"] for row in exits})
    if exits:
        reasons = ", ".join(f"{row['exit_reason']} {row['n']:,}" for row in exits)
        say(f"{percent(trades['won'])} of trades made money. Exits: {reasons}.")


def _show_funnel(views: Views, first: date, last: date) -> None:
    heading("From candidates to fills, in ticker-sessions")
    stages = funnel(views, first, last)
    facts.record(funnel=stages)
    steps = [
        [step.label, f"{step.passed:,}", ", ".join(f"{reason} {count:,}" for reason, count in step.refusals.items())]
        for step in stages
    ]
    show_table(["Stage", "Passed", "Commonest refusals"], steps)


def _caveat(text: str) -> None:
    facts.append("caveats", text)
    say(f"  {text}")


def _show_caveats(views: Views, closes: list[Row], home: Home) -> None:
    heading("Not evaluated, and other caveats")
    gates = {row["gate"]: row["fills"] for row in views.rows(_NOT_EVALUATED)}
    facts.record(fills_not_evaluated=gates)
    if gates:
        _caveat("Fills for which there was no data on: " + ", ".join(f"{gate} {n:,}" for gate, n in gates.items()))
    notes = [note for close in closes for note in close["exceptions"]]
    if unpriced := sum(f"{NO_PRICE}, sold" in note for note in notes):
        _caveat(f"Holdings that had no bar on their last day, and were sold at the price before: {unpriced}")
    if resumes := notes.count(AUTOMATIC_RESUME):
        _caveat(f"Drawdown halts that the automatic operator ended, as a person might not have: {resumes}")
    if halted := views.row("select count(distinct session) as n from cio_decision where reason = 'kill_switch'")["n"]:
        _caveat(f"Sessions in which the kill switch stopped all buying: {halted:,}")
    if remembered := views.row("select count(distinct session) as n from cio_decision where is_contaminated")["n"]:
        _caveat(f"CONTAMINATED: {remembered:,} sessions may lie within the models' training, and so prove nothing.")
    council_calls = f"from llm_calls where purpose not in {OWN_BUDGETS} and session between ? and ?"
    during = council_calls, closes[0]["session"], closes[-1]["session"]
    if (calls := views.row(f"select count(*) as n, sum(cost_usd) as usd {during[0]}", *during[1:]))["n"]:
        problems = views.rows(
            f"select problem, count(*) as n {during[0]} and problem is not null group by 1 order by n desc limit 3",
            *during[1:],
        )
        failed = "".join(f"; {row['problem']} {row['n']:,}" for row in problems)
        _caveat(f"Model calls for these sessions, not in the return: {calls['n']:,} for {usd(calls['usd'])}{failed}")
    _caveat("Every order was approved automatically; escalations went unanswered, and so were holds.")
    if home.mode == "demo":
        _caveat("All tickers and prices are invented, so the result says nothing about real markets.")
    else:
        _caveat("Survivorship-biased: today's tickers, reviews and industry codes are applied to every session.")
