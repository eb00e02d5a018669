"""Options that several commands share. Importing this must stay quick, since --help waits for it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import date
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agency_assets.cli import facts

if TYPE_CHECKING:
    from resources.storage.home import Home


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date. Write it as YYYY-MM-DD, such as 2024-03-04.") from None


BY = "the operator at the command line"
HomeOption = Annotated[
    Path | None, typer.Option("--home", metavar="DIR", help="The home. Default: $AGENCY_HOME, else ./agency-home.")
]
SessionOption = Annotated[
    date | None,
    typer.Option(parser=parse_day, metavar="DATE", help="An NYSE session, as YYYY-MM-DD. Default: the newest."),
]
Tickers = Annotated[list[str], typer.Argument(metavar="TICKER...")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]


def with_json(command: Callable[..., None]) -> Callable[..., None]:
    """Gives --json to a command whose work records its facts."""

    @wraps(command)
    def run(*arguments: Any, as_json: bool = False, **options: Any) -> None:
        with facts.as_json() if as_json else nullcontext():
            command(*arguments, **options)

    option = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonOption)
    run.__signature__ = inspect.Signature([*inspect.signature(command).parameters.values(), option])  # type: ignore[attr-defined]
    return run


def open_home(path: Path | None) -> "Home":
    from resources.storage.home import Home
    from resources.storage.layout import locate

    return Home(locate(path))


@contextmanager
def readable_home(path: Path | None) -> Iterator["Home"]:
    """For a command that only reads, and so works on a read-only home too."""
    from resources.storage.home import Home
    from resources.storage.layout import locate
    from resources.storage.read_only import writable

    with writable(locate(path)) as root, closing(Home(root)) as home:
        yield home
