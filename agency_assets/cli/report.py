"""What a replay ends with."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core.gates import Mode
from agency_assets.core.performance import Outcome
from agency_assets.reporting.replay import ReplayReport


def show_report(report: ReplayReport, mode: Mode) -> None:
    sessions, councils = report.performance.sessions, ", ".join(report.councils)
    facts.record(**facts.without(report, "performance"))
    facts.record(mode=mode, first_session=sessions[0], last_session=sessions[-1], sessions=len(sessions))
    data = "SYNTHETIC demo market" if mode == "demo" else "imported history"
    heading(
        f"{'Rule council' if councils in ('', 'rules') else f'Model council ({councils})'} on {data}, "
        f"{sessions[0]} to {sessions[-1]} ({len(sessions):,} sessions)"
    )
    _show_result(report)
    heading("From candidates to fills, in ticker-sessions")
    steps = [[step.label, f"{step.passed:,}", _counts(step.refusals)] for step in report.funnel]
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
    facts.record(starting_nav_usd=account.deposits_usd, nav_usd=account.nav_usd)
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
        say(f"{percent(report.win_rate)} of trades made money. Exits: {_counts(report.exits)}.")
