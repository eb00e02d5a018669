"""`agency research`."""

from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.run import materialize_session
from agency_assets.cli.terminal import heading, percent, say
from agency_assets.pipeline.batches import require_begun
from agency_assets.research.reports import page_path, reported_and_skipped, stored_report, tickers_and_typos
from resources.storage.home import Home
from resources.storage.watchlists import read_watchlist
from sensors.schedules import RESEARCH_JOB


def run_research(home: Home, tickers: list[str], watchlist: str | None, session: date | None) -> None:
    wanted, typos = tickers_and_typos([*tickers, *(read_watchlist(home.root, watchlist).tickers if watchlist else [])])
    session = require_begun(home.lake, session)
    config = {"ops": {"research_report": {"config": {"tickers": wanted, "skip_unknown": True}}}}
    materialize_session(home, session, RESEARCH_JOB, "Researching", config)
    reported, skipped = reported_and_skipped(home.lake, wanted, session)
    for ticker in reported:
        _summarise(home, ticker, session)
    if skipped := f"{skipped} {typos}".strip():
        say(f"\n{skipped}", "yellow")


def _summarise(home: Home, ticker: str, session: date) -> None:
    report = stored_report(home, ticker, session)
    facts.append("reports", dict(report) | {"page": page_path(home, report)})
    heading(f"{ticker} on {session}: {report.stance or 'no strategy'}, risk {report.risk.level} ({report.label})")
    if report.exclusion:
        say(f"Excluded from trading: {report.exclusion}", "red")
    if test := report.backtest:
        say(f"{report.rule_text}")
        own, held = percent(test.rule.total_return, "+"), percent(test.buy_and_hold.total_return, "+")
        say(f"Backtest since {test.curve[0].day}: {own}, against {held} for buy-and-hold.")
    problems = [f"Degraded, {one.agent}: {problem}" for one in report.sections for problem in one.problems]
    for warning in (*problems, *report.caveats):
        say(warning, "yellow")
    say(f"The report: {page_path(home, report)}")
