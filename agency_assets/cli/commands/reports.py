"""Reports on the strategy, the models and the tax."""

from typing import Annotated

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home, with_json

app = typer.Typer()


@app.command(epilog=examples("validate"))
@with_json
def validate(home: HomeOption = None) -> None:
    """Test whether the strategy has an edge over plain momentum, and write the report."""
    from agency_assets.cli.validate import show_validation

    show_validation(open_home(home))


@app.command(epilog=examples("compare max_hold_trading_days=5,10"))
@with_json
def compare(
    changes: Annotated[list[str], typer.Argument(metavar="SETTING=VALUE[,VALUE]...")], home: HomeOption = None
) -> None:
    """Replay the history with one setting changed, beside the policy as it is. Nothing is overwritten."""
    from agency_assets.cli.validate import show_comparison

    show_comparison(open_home(home), changes)


@app.command(epilog=examples("shadow --rebuild 60"))
@with_json
def shadow(
    rebuild: Annotated[int, typer.Option(min=1, metavar="N", help="Build the newest N sessions again.")] = 20,
    home: HomeOption = None,
) -> None:
    """Show how the shadow CIO compares with the real one, and whether it is ready to leave shadow."""
    from agency_assets.cli.shadow import show_shadow

    show_shadow(open_home(home), rebuild)


@app.command(epilog=examples("models", "models --promote newer"))
@with_json
def models(
    promote: Annotated[str | None, typer.Option(metavar="NAME", help="Seat this successor, by its short name.")] = None,
    home: HomeOption = None,
) -> None:
    """Show the models' pins, spend, successors and calibration."""
    from agency_assets.cli import models as command

    if promote:
        command.promote(open_home(home), promote)
    else:
        command.show_models(open_home(home))


@app.command(epilog=examples("tax 2024"))
@with_json
def tax(year: Annotated[int, typer.Argument(metavar="YEAR")], home: HomeOption = None) -> None:
    """Write a year's Austrian tax worksheet, as a page and a CSV."""
    from agency_assets.cli.tax import write_worksheet

    write_worksheet(open_home(home), year)
