"""`agency validate`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.replay import show_exits
from agency_assets.cli.run import materialize_session
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo, Performance, Sample
from agency_assets.reporting import weekly
from agency_assets.reporting.pages.validation import what_was_judged
from agency_assets.validation.go_no_go import page_path, stored_report
from resources.runtime import clock
from resources.storage.home import Home
from sensors.schedules import VALIDATION_JOB

MEASURES = ["Return", "Per year", "Sharpe", "Max drawdown", "Exposure"]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.4g}"


def _words(sample: Sample | None) -> str:
    return (sample or "").replace("_", " ")


def measures(one: Performance) -> list[str]:
    sharpe = "n/a" if one.sharpe is None else f"{one.sharpe:.2f}"
    returns = percent(one.total_return, "+"), percent(one.yearly_return, "+")
    return [*returns, sharpe, percent(one.max_drawdown), percent(one.mean_exposure)]


@contextmanager
def timed() -> Iterator[None]:
    """Processor time includes the workers on this machine."""
    began = os.times()
    yield
    *processor, wall = (now - then for now, then in zip(os.times(), began, strict=True))
    say(f"It took {wall:,.1f} s, and {sum(processor):,.1f} s of processor time.")


def run_validation(home: Home) -> tuple[BacktestReport, GoNoGo]:
    session: date = nyse().on_or_before(min(home.lake.bar_span()[1], clock.today()))
    materialize_session(home, session, VALIDATION_JOB, "Validating through")
    return stored_report(home, session), GoNoGo.model_validate(
        home.lake.read(tables.GO_NO_GO, [session]).to_pylist()[0]
    )


@timed()
def show_validation(home: Home) -> None:
    report, found = run_validation(home)
    facts.record(go_no_go=found, backtest_report=report, page=page_path(home, report.session))
    say(f"{found.verdict}, for {report.subject}", "bold")
    say(found.summary)
    for caveat in (caveat for caveat in report.caveats if caveat not in found.summary):
        say(f"  {caveat}", "yellow")
    if judged := what_was_judged(report):
        heading("What was judged")
        for sentence in judged:
            say(sentence)
    if report.systems:
        heading(f"{report.first_session} to {report.session}, at the policy's costs")
        rows = [[one.name, *measures(one), percent(one.yearly_edge, "+")] for one in report.systems]
        show_table(["System", *MEASURES, "Edge a year"], rows)
        say()
        for one in report.systems:
            say(f"{one.name}: {one.description} ({_words(one.sample)})")
    if report.exit_quality:
        heading(f"C's exits, with trims ({_words(report.sample_of('exit_quality'))})")
        show_exits(report.exit_quality)
    heading("Gates")
    gates = [
        [one.name, one.outcome, _number(one.value), f"{one.comparison} {_number(one.limit)}", _words(one.sample)]
        for one in found.gate_checks
    ]
    show_table(["Gate", "Outcome", "Value", "Limit", "Sample"], gates)
    for gate in found.gate_checks:
        if gate.outcome == "not_evaluated" and gate.value is not None:
            say(f"{gate.meaning}.")
    if lines := [*weekly.paper_lines(found), *weekly.replay_lines(found)]:
        heading("Paper against replay")
        say("\n".join(lines))
    if lines := weekly.needed_lines(found):
        say("\n".join(["", *lines]))
    if found.paper_since:
        say(f"\nPaper profit since {found.paper_since}, after model costs: {usd(found.profit_after_model_costs_usd)}.")
    else:
        say("\nA GO needs a paper record, and none has begun.")
    say(f"The report: {page_path(home, report.session)}")
