"""`agency replay`, and the report that it ends with."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from pathlib import Path

import typer

from agency_assets.cli import facts
from agency_assets.cli.models import say_estimated_cost
from agency_assets.cli.terminal import heading, percent, progress, say, show_table, usd
from agency_assets.core.contracts.validation import ExitQuality
from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.core.gates import Mode
from agency_assets.core.performance import Outcome
from agency_assets.core.sales import ExitTotal
from agency_assets.replay.into_home import history_lost_by, replay_into, sessions_to_replay
from agency_assets.reporting.kpis import store_kpis
from agency_assets.reporting.pages.performance import replay_page
from agency_assets.reporting.replay import ReplayReport, replay_report
from resources.runtime.helper_process import begin_or_redo, helper_at_hand
from resources.runtime.interrupts import ended_by_ctrl_c
from resources.runtime.memory import reuse_freed_memory
from resources.storage.audit import MIRROR_FILE, Mirror
from resources.storage.files import write_text
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.layout import LEDGER_FILE
from resources.storage.ledger import SqliteLedger


def run_replay(home: Home, first: date, last: date, council: str | None, yes: bool) -> None:
    sessions = sessions_to_replay(home, first, last)
    policy = home.conditions(council).policy
    home.require_known_names(policy)
    lost = history_lost_by(home, sessions)
    if lost and not yes:
        warning = f"This replay replaces the account's history from {lost[0]} to {lost[1]}."
        if not sys.stdin.isatty():
            raise AgencyError(f"{warning} Pass --yes to agree, or start on the session after it to continue it.")
        typer.confirm(f"{warning} Go on?", abort=True, err=True)
    cost = say_estimated_cost(home, policy, sessions) if policy.models.council == "llm" else 0
    if cost and not yes and sys.stdin.isatty():
        typer.confirm(f"Spend up to {usd(cost)}?", abort=True, err=True)
    replay_and_report(home, sessions, lost is not None, council)


def replay_and_report(home: Home, sessions: Sequence[date], may_replace: bool, council: str | None = None) -> None:
    reuse_freed_memory()
    benchmark = home.policy().data.benchmark
    with helper_at_hand(len(sessions)):
        reports: list[Callable[[], tuple[ReplayReport, str]]] = []

        def begin_report() -> None:
            reports.append(begin_or_redo(_report_of, home.lake.root, home.mode, benchmark))

        with progress("Replaying sessions", len(sessions)) as steps:
            failed = replay_into(home, sessions, steps.advance, may_replace, council, begin_report)
        no_kpis = _store_kpis(home)
        report, page = reports[0]()
    show_report(report, home.mode)
    write_text(path := home.reports_folder / "replay.html", page)
    say(f"\nThe page, with charts: {path}")
    facts.record(failed_checks=failed, page=path)
    if no_kpis:
        say(f"The replay is stored, but kpis is empty. {no_kpis}", "yellow", stderr=True)
    if failed:
        first = failed[0]
        raise CheckFailedError(
            f"{len(failed)} checks failed, first {first.asset} {first.check_name} on {first.session}: {first.detail}. "
            'See: agency sql "from check_verdicts where not passed"'
        )


def _store_kpis(home: Home) -> AgencyError | None:
    try:
        with ended_by_ctrl_c():  # DuckDB reports it as a failed query.
            store_kpis(home)
    except AgencyError as error:
        return error
    return None


def _report_of(lake: Path, mode: Mode, benchmark: str) -> tuple[ReplayReport, str]:
    """With its page. Opening the home would check the whole of a ledger that was only just written."""
    with closing(SqliteLedger(lake.parent / LEDGER_FILE, Mirror(lake.parent / MIRROR_FILE))) as ledger:
        report = replay_report(ParquetLake(lake), ledger, mode, benchmark)
    return report, replay_page(report)


def show_report(report: ReplayReport, mode: Mode) -> None:
    sessions, councils = report.performance.sessions, ", ".join(report.councils)
    facts.record(**facts.without(report, "performance"))
    facts.record(sample="in_sample")
    facts.record(mode=mode, first_session=sessions[0], last_session=sessions[-1], sessions=len(sessions))
    data = "SYNTHETIC demo market" if mode == "demo" else "imported history"
    heading(
        f"{'Rule council' if councils in ('', 'rules') else f'Model council ({councils})'} on {data}, "
        f"{sessions[0]} to {sessions[-1]} ({len(sessions):,} sessions)"
    )
    _show_result(report)
    heading("From candidates to fills, in ticker-sessions")
    steps = [[step.label, f"{step.passed:,}", _counts(step.in_words())] for step in report.funnel]
    show_table(["Stage", "Passed", "Commonest refusals"], steps)
    heading("Not evaluated, and other caveats")
    for caveat in report.caveats:
        say(f"  {caveat}")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _cells(outcome: Outcome) -> list[str]:
    return [percent(outcome.total_return, "+"), percent(outcome.yearly_return, "+"), percent(outcome.max_drawdown)]


def _show_result(report: ReplayReport) -> None:
    account, benchmark = report.performance, report.performance.benchmark
    facts.record(**account.agency.outcome._asdict(), mean_exposure=account.mean_exposure, benchmark=None)
    facts.record(starting_nav_usd=account.deposits_usd, nav_usd=account.nav_usd, beta=account.beta)
    rows = [["Agency", *_cells(account.agency.outcome), f"{report.closed_trades:,}", percent(account.mean_exposure)]]
    if days := len(benchmark.returns):
        label = benchmark.name + ("" if account.benchmark_has_dividends else ", without dividends")
        label += "" if days == len(account.sessions) else f" ({days:,} sessions)"
        facts.record(benchmark={"ticker": benchmark.name, "sessions": days, **benchmark.outcome._asdict()})
        rows.append([label, *_cells(benchmark.outcome), "", percent(1)])
    show_table(["", "Return", "Per year", "Max drawdown", "Closed trades", "Mean exposure"], rows)
    if not days:
        say(f"There are no bars of {benchmark.name} to compare with.")
    start, end, costs = map(usd, (account.deposits_usd, account.nav_usd, report.costs_usd))
    say(f"\nNAV went from {start} to {end}, after {costs} of costs.")
    if report.exits:
        say(f"{percent(report.win_rate)} of trades made money.")
    if report.earnings_refusals:
        say(f"Entries refused because earnings fell within the hold: {report.earnings_refusals:,} ticker-sessions.")
    if report.sales:
        heading("Exits, with trims")
        show_exits(report.sales)


def show_exits(totals: Sequence[ExitTotal | ExitQuality]) -> None:
    rows = [
        [one.exit_reason, f"{one.sales:,}", usd(one.sold_usd), percent(one.share_of_sold), f"{one.trades:,}"]
        for one in totals
    ]
    show_table(["Reason", "Sales", "Sold", "Share", "Trades closed"], rows)
