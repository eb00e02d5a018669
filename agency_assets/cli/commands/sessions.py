"""Planning sessions, and looking at them."""

from datetime import date
from typing import Annotated

import typer

from agency_assets.cli.commands.setup import CouncilKind
from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, SessionOption, open_home, parse_day, with_json
from resources.runtime.helper_process import helper_at_hand, preparing
from resources.runtime.memory import loading

app = typer.Typer()


@app.command(epilog=examples("replay --from 2023-01-03 --to 2024-12-31"))
@with_json
def replay(
    first: Annotated[date, typer.Option("--from", parser=parse_day, metavar="DATE", help="First day, as YYYY-MM-DD.")],
    last: Annotated[date, typer.Option("--to", parser=parse_day, metavar="DATE", help="Last day, as YYYY-MM-DD.")],
    council: Annotated[
        CouncilKind | None, typer.Option(help="Who screens and debates. Default: as in models.yaml.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replace the account's history without asking.")] = False,
    home: HomeOption = None,
) -> None:
    """Run the whole chain over history, with a simulated broker."""
    with helper_at_hand((last - first).days * 252 // 366, "agency_assets.replay.analyst"):
        with loading():
            from agency_assets.cli.replay import run_replay

        run_replay(open_home(home), first, last, council and council.value, yes)


@app.command(epilog=examples("run --session 2024-03-04"))
@with_json
def run(
    session: SessionOption = None,
    again: Annotated[bool, typer.Option("--again", help="In a paper home, plan on today's data and policy.")] = False,
    home: HomeOption = None,
) -> None:
    """Materialize one session's plan through Dagster. It sends no order."""
    with preparing("great_expectations"):
        with loading():
            from agency_assets.cli.run import run_session

        run_session(open_home(home), session, again)


@app.command(epilog=examples("status", "status --json"))
@with_json
def status(home: HomeOption = None) -> None:
    """Show the account, the holdings and the newest plan."""
    from agency_assets.cli.status import show_status

    show_status(open_home(home))


@app.command(epilog=examples("why NVDA --session 2024-03-04"))
@with_json
def why(
    ticker: Annotated[str, typer.Argument(metavar="TICKER")], session: SessionOption = None, home: HomeOption = None
) -> None:
    """Explain why a ticker was or was not traded."""
    from agency_assets.cli.why import explain

    explain(open_home(home), ticker, session)
