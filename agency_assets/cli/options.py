"""Options that several commands share. Importing this must stay quick, since --help waits for it."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from resources.home import Home


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2024-03-04.") from None


HomeOption = Annotated[
    Path | None, typer.Option("--home", metavar="DIR", help="The home. Default: $AGENCY_HOME, else ./agency-home.")
]
SessionOption = Annotated[
    date | None,
    typer.Option(parser=parse_day, metavar="DATE", help="An NYSE session, as YYYY-MM-DD. Default: the newest."),
]
Tickers = Annotated[list[str], typer.Argument(metavar="TICKER...")]


def open_home(path: Path | None) -> "Home":
    from resources.home import Home, locate

    return Home(locate(path))
