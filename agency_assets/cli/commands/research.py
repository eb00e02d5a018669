"""`agency research` and `agency watchlist`."""

import os
import sys
from typing import Annotated

import typer

from agency_assets.cli import facts
from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, JsonOption, SessionOption, Tickers, open_home, with_json
from agency_assets.core.errors import AgencyError

app = typer.Typer()
Name = Annotated[str, typer.Argument(metavar="NAME")]
watchlist_app = typer.Typer(help="List, set and remove the watchlists for research.", epilog=examples("watchlist"))
app.add_typer(watchlist_app, name="watchlist")


@app.command(epilog=examples("research NVDA ENPH --session 2024-03-04", "research --watchlist chips"))
@with_json
def research(
    tickers: Annotated[list[str] | None, typer.Argument(metavar="[TICKER...]")] = None,
    session: SessionOption = None,
    watchlist: Annotated[str | None, typer.Option(metavar="NAME", help="Research this watchlist.")] = None,
    home: HomeOption = None,
) -> None:
    """Write a checked research report on each ticker. It sends no order."""
    from agency_assets.cli.research import run_research

    if not tickers and not watchlist:
        raise AgencyError("Name some tickers, or a watchlist with --watchlist NAME.")
    run_research(open_home(home), tickers or [], watchlist, session)


@watchlist_app.callback(invoke_without_command=True)
def watchlist(context: typer.Context, home: HomeOption = None, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        list_(home, as_json=as_json)
    elif as_json:
        raise typer.BadParameter(f"Put --json after {context.invoked_subcommand}.")
    elif home:
        os.environ["AGENCY_HOME"] = str(home)


@watchlist_app.command("list", epilog=examples("watchlist list"))
@with_json
def list_(home: HomeOption = None) -> None:
    """Show the watchlists."""
    from agency_assets.cli.terminal import say, show_table
    from resources.storage.watchlists import read_watchlists

    facts.record(watchlists=(watchlists := read_watchlists((opened := open_home(home)).root)))
    if rows := [[name, one.schedule, " ".join(one.tickers)] for name, one in watchlists.items()]:
        show_table(["Watchlist", "Schedule", "Tickers"], rows)
        if any(one.schedule != "never" for one in watchlists.values()):
            from agency_assets.research.schedule import why_not_running

            facts.record(schedule_problem=(problem := why_not_running(opened)))
            if problem:
                say(f"No schedule can run now. {problem}", "yellow")
    else:
        say("There is no watchlist. Make one: agency watchlist set NAME TICKER...")


@watchlist_app.command("set", epilog=examples("watchlist set chips NVDA AMD --schedule weekly"))
@with_json
def set_(
    name: Name,
    tickers: Tickers,
    schedule: Annotated[str | None, typer.Option(help="daily, weekly or never. A new list has never.")] = None,
    home: HomeOption = None,
) -> None:
    """Make a watchlist, or replace its tickers."""
    from resources.storage.watchlists import set_watchlist

    set_watchlist(open_home(home).root, name, tickers, schedule)
    list_(home)


@watchlist_app.command(epilog=examples("watchlist remove chips"))
@with_json
def remove(name: Name, home: HomeOption = None) -> None:
    """Remove a watchlist. Its reports stay."""
    from resources.storage.watchlists import read_watchlist, remove_watchlist

    tickers = read_watchlist(root := open_home(home).root, name).tickers
    if sys.stdin.isatty():
        typer.confirm(f"Remove {name} ({' '.join(tickers)})?", abort=True, err=True)
    remove_watchlist(root, name)
    list_(home)
