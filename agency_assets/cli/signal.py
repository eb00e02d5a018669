"""`agency signal`."""

from collections.abc import Sequence
from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, progress, say, show_table
from agency_assets.lab.signal_report import HORIZONS, Horizon, Signal, strongest
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from resources.storage.files import write_text
from resources.storage.home import Home

_MOST_DETAILED = 3
_CORRELATIONS = [name for horizon in HORIZONS for name in (f"IC {horizon}", "t")]


def _number(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _return(share: float | None) -> str:
    return "n/a" if share is None else f"{share * 100:+.2f} %"


def _correlations(*horizons: Horizon) -> list[str]:
    return [cell for one in horizons for cell in (_number(one.ic, "+.3f"), _number(one.t_stat, "+.1f"))]


def _corrected(horizon: Horizon) -> str:
    return _number(horizon.corrected_p_value, ".2g")


def _show_in_detail(signal: Signal) -> None:
    heading(signal.expression)
    show_table(
        ["Sessions", "IC", "t", "Corrected p", "Lowest", "2", "3", "4", "Highest", "Turnover"],
        [
            [
                one.sessions,
                *_correlations(one),
                _corrected(one),
                *map(_return, one.quintile_returns),
                percent(one.turnover),
            ]
            for one in signal.horizons
        ],
    )
    for by, groups in signal.groups().items():
        say()
        show_table(
            [by.capitalize(), *_CORRELATIONS, "Spread 20", "Turnover 20"],
            [
                [name, *_correlations(*horizons), _return(horizons[-1].spread), percent(horizons[-1].turnover)]
                for name, horizons in groups
            ],
        )


def show_signals(home: Home, expressions: Sequence[str], first: date | None, last: date | None, is_all: bool) -> None:
    with progress("Studying"):
        report = SignalStudy(Snapshots(home)).run(expressions, first, last, every_feature=is_all)
    page = home.reports_folder / f"signal-{report.name}.html"
    write_text(page, report.page())
    facts.record(**facts.without(report, "name", "sessions", "daily_ics"), page=page)
    say(report.conclusion, "bold")
    say(f"From {report.first_session} to {report.last_session}. IC is the mean rank correlation with the later return.")
    for caveat in report.caveats:
        say(f"  {caveat}", "yellow")
    if len(report.signals) > 1:
        say()
        show_table(
            ["Signal", *_CORRELATIONS, "Corrected p", "Finding"],
            [
                [name, *_correlations(*horizons), _corrected(strongest(horizons)), finding.replace("_", " ")]
                for name, finding, _, horizons, *_ in report.signals
            ],
        )
    for signal in report.signals if len(report.signals) <= _MOST_DETAILED else ():
        if strongest(signal.horizons).ic is not None:
            _show_in_detail(signal)
    say(f"\nWrote {page}")
