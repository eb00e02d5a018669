"""The operator's controls on the command line."""

import sys
from datetime import date
from typing import Annotated

import typer

from agency_assets.cli import facts
from agency_assets.cli.help import examples
from agency_assets.cli.options import BY, HomeOption, open_home, parse_day, with_json
from agency_assets.core.errors import AgencyError

app = typer.Typer()
CardId = Annotated[str, typer.Argument(metavar="ID", help="As agency approvals shows it.")]
Why = Annotated[str, typer.Option(help="For the record.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Confirm without being asked.")]


def _say(text: str) -> None:
    from agency_assets.cli.terminal import say

    say(text)


@app.command(epilog=examples("approvals", "approvals --again NVDA"))
@with_json
def approvals(
    again: Annotated[str | None, typer.Option(metavar="TICKER", help="Ask for a missed card again, repriced.")] = None,
    home: HomeOption = None,
) -> None:
    """Show the cards that wait for an answer, and those missed today."""
    from agency_assets.cli.approvals import show_approvals
    from agency_assets.operations import controls

    if again:
        _say(text := controls.ask_again(open_home(home), again))
        facts.record(asked_again=text)
    else:
        show_approvals(open_home(home))


@app.command(epilog=examples("approve 3f9a1c"))
def approve(card: CardId, home: HomeOption = None) -> None:
    """Approve a card. Its order then goes through the order gate to the broker."""
    from agency_assets.cli.approvals import answer

    answer(open_home(home), card, BY, approves=True)


@app.command(epilog=examples("reject 3f9a1c"))
def reject(card: CardId, home: HomeOption = None) -> None:
    """Reject a card."""
    from agency_assets.cli.approvals import answer

    answer(open_home(home), card, BY, approves=False)


@app.command(epilog=examples('halt --reason "The prices look wrong"', "halt --soft"))
def halt(
    soft: Annotated[bool, typer.Option("--soft", help="Stop only new entries.")] = False,
    reason: Why = "",
    home: HomeOption = None,
) -> None:
    """Stop analysis and entries, and cancel unfilled entries. Stops and exits go on."""
    from agency_assets.core.operations import Level
    from agency_assets.operations import controls
    from resources.storage.layout import locate

    _say(controls.stop(locate(home), Level.NO_ENTRIES if soft else Level.HALTED, BY, reason))


@app.command(epilog=examples('freeze --reason "A key has leaked"'))
def freeze(reason: Why = "", home: HomeOption = None) -> None:
    """Send nothing more to the broker, not even an exit. Its stops stay in place."""
    from agency_assets.core.operations import Level
    from agency_assets.operations import controls
    from resources.storage.layout import locate

    _say(controls.stop(locate(home), Level.FROZEN, BY, reason))


@app.command(epilog=examples("resume"))
def resume(home: HomeOption = None) -> None:
    """Lift the kill switch and a drawdown halt, and accept the broker's figures where they differ."""
    from agency_assets.operations import controls

    _say(controls.resume(open_home(home), BY))


@app.command(epilog=examples("sell NVDA", "sell NVDA --yes"))
def sell(
    ticker: Annotated[str, typer.Argument(metavar="TICKER", help="An open position, as agency status lists them.")],
    yes: Yes = False,
    home: HomeOption = None,
) -> None:
    """Sell one position at the market. Trading goes on."""
    from agency_assets.operations import controls

    position = controls.position_to_sell(opened := open_home(home), ticker)
    shares = f"{position.qty} {position.ticker}"
    if not yes and not (sys.stdin.isatty() and typer.confirm(f"Sell {shares} {controls.when_sold(opened)}?")):
        raise AgencyError(f"Nothing was sold. To sell {shares}, confirm it, or pass --yes.")
    _say(controls.sell(opened, ticker, BY, position.trace_id))


@app.command(epilog=examples("flatten --yes"))
def flatten(yes: Yes = False, home: HomeOption = None) -> None:
    """Sell every position of the agency at the market, and halt."""
    from agency_assets.execution.day.paper import require_paper
    from agency_assets.operations import controls

    require_paper(opened := open_home(home))
    held = ", ".join(f"{one.qty} {one.ticker}" for one in controls.book_of(opened).positions.values()) or "no position"
    if not yes and not (sys.stdin.isatty() and typer.confirm(f"Sell {held} at the market, and halt?")):
        raise AgencyError(f"Nothing was sold. To sell {held}, confirm it, or pass --yes.")
    _say(controls.flatten(opened, BY))


@app.command(epilog=examples("away --until 2027-08-20", "away --back"))
def away(
    until: Annotated[date | None, typer.Option(parser=parse_day, metavar="DATE", help="Your last day away.")] = None,
    back: Annotated[bool, typer.Option("--back", help="End the absence now.")] = False,
    home: HomeOption = None,
) -> None:
    """Stop cards for a while. Analysis and exits go on, and a digest comes each day."""
    from agency_assets.operations import controls

    if back == (until is not None):
        raise AgencyError("Give either --until DATE or --back.")
    _say(controls.go_away(open_home(home), until, BY))
