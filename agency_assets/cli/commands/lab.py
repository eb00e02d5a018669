"""The lab: testing an idea on the home's history."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home, parse_day, with_json

app = typer.Typer()

FromOption = Annotated[
    date | None, typer.Option("--from", parser=parse_day, metavar="DATE", help="The first session, as YYYY-MM-DD.")
]
ToOption = Annotated[
    date | None, typer.Option("--to", parser=parse_day, metavar="DATE", help="The last session, as YYYY-MM-DD.")
]


# Without ignore_unknown_options, an expression that begins with a minus would be taken for an option.
@app.command(
    epilog=examples("signal momentum_12_1 -return_5d", "signal --all --from 2020-01-02"),
    context_settings={"ignore_unknown_options": True},
)
@with_json
def signal(
    expressions: Annotated[list[str] | None, typer.Argument(metavar="EXPRESSION...")] = None,
    first: FromOption = None,
    last: ToOption = None,
    is_all: Annotated[bool, typer.Option("--all", help="Rank every built-in, own and imported feature.")] = False,
    home: HomeOption = None,
) -> None:
    """Test whether an expression predicts returns. Every look is kept on record."""
    if unknown := [one for one in expressions or () if one.startswith("--")]:
        raise typer.BadParameter(f"There is no option {unknown[0]}. The options are --from, --to, --all and --json.")
    from agency_assets.cli.signal import show_signals

    show_signals(open_home(home), expressions or [], first, last, is_all)


@app.command(epilog=examples("compare max_hold_trading_days=5,10", "compare rank_by=momentum_12_1 --from 2024-01-02"))
@with_json
def compare(
    changes: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE[,VALUE]]...")] = None,
    strategy: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A strategy file. Repeatable.")] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Try every combination of the values.")] = False,
    first: FromOption = None,
    last: ToOption = None,
    home: HomeOption = None,
) -> None:
    """Replay the history under other settings or strategies, beside the policy as it is. Nothing is overwritten."""
    from agency_assets.cli.compare import show_comparison

    show_comparison(open_home(home), changes or [], strategy or [], first, last, grid)


@app.command(epilog=examples("attribution", "attribution --from 2022-01-03 --to 2022-12-30"))
@with_json
def attribution(first: FromOption = None, last: ToOption = None, home: HomeOption = None) -> None:
    """Explain where the money went: from the benchmark's profit to the account's, and the price of each rule."""
    from agency_assets.cli.attribution import show_attribution

    show_attribution(open_home(home), first, last)
