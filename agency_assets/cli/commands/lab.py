"""The lab: testing an idea on the home's history."""

from datetime import date
from typing import Annotated

import typer

from agency_assets.cli.options import parse_day

app = typer.Typer()

FromOption = Annotated[
    date | None, typer.Option("--from", parser=parse_day, metavar="DATE", help="The first session, as YYYY-MM-DD.")
]
ToOption = Annotated[
    date | None, typer.Option("--to", parser=parse_day, metavar="DATE", help="The last session, as YYYY-MM-DD.")
]
