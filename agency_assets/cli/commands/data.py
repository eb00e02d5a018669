"""Getting data in and out."""

import dataclasses
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home, parse_day, with_json
from agency_assets.ingest.options import Basis, DateOrder, DecimalMark, ImportOptions

app = typer.Typer()


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def _mapped(pairs: list[str]) -> dict[str, str]:
    columns = dict[str, str]()
    for pair in pairs:
        name, _, heading = (part.strip() for part in pair.partition("="))
        if not name or not heading:
            raise typer.BadParameter(f"Write --column {pair!r} as NAME=HEADING, such as close=Last.")
        if name.lower() in columns or heading in columns.values():
            raise typer.BadParameter(f"--column {pair!r} repeats a name or a heading. Give each only once.")
        columns[name.lower()] = heading
    return columns


@app.command("import", epilog=examples("import ~/market-data", "import prices.csv --ticker NVDA --basis adjusted"))
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders of files.")],
    kind: Annotated[str | None, typer.Option(help="What the files hold, if neither name nor columns say.")] = None,
    ticker: Annotated[str | None, typer.Option(help="The ticker of a file without a ticker column.")] = None,
    fund: Annotated[str | None, typer.Option(help="The fund of a holdings file that does not name it.")] = None,
    as_of: Annotated[
        date | None, typer.Option(parser=parse_day, metavar="DATE", help="The day of such a file, or of a filing.")
    ] = None,
    index: Annotated[str | None, typer.Option(help="The index whose members the files list.")] = None,
    basis: Annotated[Basis | None, typer.Option(help="Whether prices are adjusted for splits.")] = None,
    adjusted_through: Annotated[
        date | None,
        typer.Option(parser=parse_day, metavar="DATE", help="The day up to which prices are adjusted."),
    ] = None,
    net_of_dividends: Annotated[
        bool | None,
        typer.Option("--net-of-dividends/--not-net-of-dividends", help="Whether prices are adjusted for dividends."),
    ] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 03/04/2024.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME=HEADING", help="Read that column from this heading. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the files would be read; store nothing.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Let these files win over stored rows.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Take earlier imports of these files back.")] = False,
    home: HomeOption = None,
) -> None:
    """Load price, holdings and SEC files, and plain tables, as CSV, XLSX or Parquet."""
    from agency_assets.cli.importing import forget_paths, import_paths

    if forget and dry_run:
        raise typer.BadParameter("--dry-run shows how files are read, so it does not go with --forget.")
    if forget:
        forget_paths(open_home(home), paths)
    else:
        options = ImportOptions(
            kind,
            ticker,
            fund,
            as_of,
            basis,
            date_order,
            decimal,
            replace,
            adjusted_through,
            net_of_dividends,
            index=index,
        )
        import_paths(
            open_home(home), paths, dataclasses.replace(options, columns=_mapped(column or []), dry_run=dry_run)
        )


@app.command(epilog=examples("sync"))
@with_json
def sync(home: HomeOption = None) -> None:
    """Fetch what is new from the configured providers. Exits with 3 if one of them failed."""
    from agency_assets.cli.sync import run_sync

    run_sync(open_home(home))


@app.command(epilog=examples('sql "show tables"', 'sql "from trades" --format csv'))
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    format_: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
    home: HomeOption = None,
) -> None:
    """Query the views, in DuckDB's SQL."""
    from agency_assets.cli.sql import run_query

    run_query(open_home(home), query, format_.value)


@app.command(epilog=examples("mcp --home ~/agency-paper"))
def mcp(home: HomeOption = None) -> None:
    """Serve the home's views and its lab to your own assistant, over MCP on stdio."""
    from agency_assets.cli.mcp_server import serve
    from resources.storage.layout import locate

    serve(locate(home))
