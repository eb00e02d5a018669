"""`agency validate` and `agency compare`."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.replay import show_exits
from agency_assets.cli.run import materialize_session
from agency_assets.cli.terminal import heading, percent, progress, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo, Performance, Sample
from agency_assets.replay.trial_identity import run_on
from agency_assets.reporting.pages.validation import what_was_judged
from agency_assets.validation import compare
from agency_assets.validation.go_no_go import page_path, stored_report
from agency_assets.validation.measures import cost_rates, performance
from resources.runtime import clock
from resources.storage.home import Home
from sensors.schedules import VALIDATION_JOB

_MEASURES = ["Return", "Per year", "Sharpe", "Max drawdown", "Exposure"]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.4g}"


def _words(sample: Sample | None) -> str:
    return (sample or "").replace("_", " ")


def _measures(one: Performance) -> list[str]:
    sharpe = "n/a" if one.sharpe is None else f"{one.sharpe:.2f}"
    returns = percent(one.total_return, "+"), percent(one.yearly_return, "+")
    return [*returns, sharpe, percent(one.max_drawdown), percent(one.mean_exposure)]


@contextmanager
def _timed() -> Iterator[None]:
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


@_timed()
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
        rows = [[one.name, *_measures(one), percent(one.yearly_edge, "+")] for one in report.systems]
        show_table(["System", *_MEASURES, "Edge a year"], rows)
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
    if found.paper_since:
        say(f"\nPaper profit since {found.paper_since}, after model costs: {usd(found.profit_after_model_costs_usd)}.")
        if found.earliest_decision_date:
            say(f"The next review date is {found.earliest_decision_date}.")
    else:
        say(
            f"\nA GO needs a paper record. Begun now, it would have its first review on {found.earliest_decision_date}."
        )
    say(f"The report: {page_path(home, report.session)}")


@_timed()
def show_comparison(home: Home, changes: list[str]) -> None:
    variants = compare.variants_of(home.policy(), changes)
    with progress("Replaying variants", len(variants)) as steps:
        results = compare.run_variants(home.lake, variants, steps.advance)
    sessions = [day.session for day in results[compare.BASELINE].days]
    facts.record(first_session=sessions[0], last_session=sessions[-1])
    rows, caveats = [], defaultdict[str, list[str]](list)
    bias_of = compare.survivorship_of(home.lake, variants, sessions)
    for name, trial in results.items():
        measured = performance(name, name, run_on(trial, sessions), cost_rates(variants[name]).expected)
        bias = bias_of[name]
        counts = {"members": bias.members, "members_without_prices": bias.members_without_prices}
        own = bias.caveats(home.mode)
        facts.append(
            "variants",
            dict(measured)
            | counts
            | {"trades": trial.trades, "run_id": trial.run_id, "caveats": own, "sample": "in_sample"},
        )
        for caveat in own:
            caveats[caveat].append(name)
        rows.append([name, *_measures(measured), f"{trial.trades:,}", trial.run_id])
    heading(f"The real replay of each variant, {sessions[0]} to {sessions[-1]}, in sample, after costs")
    show_table(["Variant", *_MEASURES, "Trades", "Run"], rows)
    for caveat, names in caveats.items():
        say(f"  {caveat}" if len(names) == len(results) else f"  For {', '.join(names)}: {caveat}", "yellow")
    say(
        "\nThe policy files and the account are unchanged. Each run is kept in the view trials, with its daily returns."
    )
    say("Each that decides differently is a trial, and adopting one uses up the test data: see agency validate.")
