"""`agency research` and `agency watchlist`."""

import os
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from agency_assets.cli.options import HomeOption, SessionOption, Tickers, open_home
from agency_assets.core.errors import AgencyError

if TYPE_CHECKING:
    from resources.home import Home

app = typer.Typer()
watchlist_app = typer.Typer(help="List, set and remove the watchlists for research.")
app.add_typer(watchlist_app, name="watchlist")


@app.command()
def research(
    tickers: Annotated[list[str] | None, typer.Argument(metavar="[TICKER...]")] = None,
    session: SessionOption = None,
    watchlist: Annotated[str | None, typer.Option(metavar="NAME", help="Research this watchlist.")] = None,
    home: HomeOption = None,
) -> None:
    """Write a checked research report on each ticker. It sends no order."""
    from agency_assets.cli.run import materialize_session
    from agency_assets.core.ids import checked_tickers
    from agency_assets.research.jobs.reports import session_to_research
    from resources.watchlists import read_watchlist
    from sensors.schedules import RESEARCH_JOB

    if not tickers and not watchlist:
        raise AgencyError("Name some tickers, or a watchlist with --watchlist NAME.")
    opened = open_home(home)
    wanted = checked_tickers([*(tickers or []), *(read_watchlist(opened, watchlist).tickers if watchlist else [])])
    session = session_to_research(opened, session)
    config = {"ops": {"research_report": {"config": {"tickers": wanted}}}}
    materialize_session(opened, session, RESEARCH_JOB, "Researching", config)
    for ticker in wanted:
        _summarise(opened, ticker, session)


def _summarise(home: "Home", ticker: str, session: date) -> None:
    from agency_assets.cli.terminal import heading, percent, say
    from agency_assets.research.jobs.reports import page_path, stored_report

    report = stored_report(home, ticker, session)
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


@watchlist_app.callback(invoke_without_command=True)
def watchlist(context: typer.Context, home: HomeOption = None) -> None:
    if context.invoked_subcommand is None:
        list_(home)
    elif home:
        os.environ["AGENCY_HOME"] = str(home)


@watchlist_app.command("list")
def list_(home: HomeOption = None) -> None:
    """Show the watchlists."""
    from agency_assets.cli.terminal import say, show_table
    from resources.watchlists import read_watchlists

    if rows := [[name, one.schedule, " ".join(one.tickers)] for name, one in read_watchlists(open_home(home)).items()]:
        show_table(["Watchlist", "Schedule", "Tickers"], rows)
    else:
        say("There is no watchlist. Make one: agency watchlist set NAME TICKER...")


@watchlist_app.command("set")
def set_(
    name: str,
    tickers: Tickers,
    schedule: Annotated[str | None, typer.Option(help="daily, weekly or never. A new list has never.")] = None,
    home: HomeOption = None,
) -> None:
    """Make a watchlist, or replace its tickers."""
    from resources.watchlists import set_watchlist

    set_watchlist(open_home(home), name, tickers, schedule)
    list_(home)


@watchlist_app.command()
def remove(name: str, home: HomeOption = None) -> None:
    """Remove a watchlist. Its reports stay."""
    from resources.watchlists import remove_watchlist

    remove_watchlist(open_home(home), name)
    list_(home)
