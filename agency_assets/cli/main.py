"""The commands and their options. Each one's work is in a module of its own."""

import gc
import io
import os
import sqlite3
import sys
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agency_assets.cli import control_commands, research, setup_commands
from agency_assets.cli.options import HomeOption, SessionOption, Tickers, open_home, parse_day
from agency_assets.cli.setup_commands import CouncilKind
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.options import Basis, DateOrder, DecimalMark, ImportOptions

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
universe_app = typer.Typer(no_args_is_help=True, help="Keep the list of candidates.")
app.add_typer(setup_commands.app)
app.add_typer(control_commands.app)
app.add_typer(research.app)
app.add_typer(universe_app, name="universe")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Reason = Annotated[str, typer.Option(help="Why, in a sentence.")]


@app.callback()
def agency(home: HomeOption = None) -> None:
    """An ethical, long-only paper-trading agency for US stocks. Start with: agency demo"""
    if home:
        os.environ["AGENCY_HOME"] = str(home)


@app.command()
def demo(home: HomeOption = None) -> None:
    """Build a home on a synthetic market, and run the whole graph on it."""
    from agency_assets.cli.demo import run_demo

    run_demo(home)


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders of files.")],
    kind: Annotated[str | None, typer.Option(help="What the files hold, if neither name nor columns say.")] = None,
    ticker: Annotated[str | None, typer.Option(help="The ticker of a file without a ticker column.")] = None,
    fund: Annotated[str | None, typer.Option(help="The fund of a holdings file that does not name it.")] = None,
    as_of: Annotated[
        date | None, typer.Option(parser=parse_day, metavar="DATE", help="The day of such a file.")
    ] = None,
    basis: Annotated[Basis | None, typer.Option(help="Whether prices are adjusted for splits.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 03/04/2024.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let these files win over stored rows.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Take earlier imports of these files back.")] = False,
    home: HomeOption = None,
) -> None:
    """Load price, holdings and SEC files, and plain tables, as CSV, XLSX or Parquet."""
    from agency_assets.cli.importing import forget_paths, import_paths

    if forget:
        forget_paths(open_home(home), paths)
    else:
        import_paths(
            open_home(home), paths, ImportOptions(kind, ticker, fund, as_of, basis, date_order, decimal, replace)
        )


@app.command()
def sync(home: HomeOption = None) -> None:
    """Fetch what is new from the configured providers. Exits with 3 if one of them failed."""
    from agency_assets.cli.sync import run_sync

    run_sync(open_home(home))


@app.command()
def doctor(home: HomeOption = None) -> None:
    """Check keys, policy, clock, disk, data and providers, and rehearse the gates."""
    from agency_assets.cli.doctor import run_doctor

    run_doctor(open_home(home))


@universe_app.command("review")
def universe_review(
    tickers: Annotated[list[str] | None, typer.Argument(metavar="[TICKER...]")] = None,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="TOPIC=ANSWER", help="yes, no or unknown. May be repeated.")
    ] = None,
    theme: Annotated[list[str] | None, typer.Option(help="A theme of the policy. May be repeated.")] = None,
    reason: Annotated[str | None, typer.Option(help="What the company does, in a sentence.")] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Confirm these tickers' reviews, or all clean ones.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Show the review queue, and confirm, renew or answer reviews."""
    from agency_assets.cli.review import review_all, review_tickers

    if tickers:
        review_tickers(open_home(home), tickers, answer or [], theme or [], reason, confirm)
    elif answer or theme or reason:
        raise AgencyError("Name the tickers that --answer, --theme and --reason are for.")
    else:
        review_all(open_home(home), confirm)


@app.command()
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


@universe_app.command("classify")
def universe_classify(
    tickers: Tickers,
    filing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An annual report. Default: EDGAR's newest.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Let a model propose review answers, with quotations from a filing."""
    from agency_assets.cli.classify import classify_tickers

    classify_tickers(open_home(home), tickers, filing)


@universe_app.command("list")
def universe_list(session: SessionOption = None, home: HomeOption = None) -> None:
    """Show who is in, who is out and why, under today's policy."""
    from agency_assets.cli.universe import list_universe

    list_universe(open_home(home), session)


@universe_app.command("add")
def universe_add(
    tickers: Tickers,
    theme: Annotated[list[str], typer.Option(help="A theme of the policy. May be repeated.")],
    reason: Reason,
    home: HomeOption = None,
) -> None:
    """Record your review: the theme is their core business, and every ethics question is a no."""
    from agency_assets.cli.universe import add_reviews

    add_reviews(open_home(home), tickers, theme, reason)


@universe_app.command("exclude")
def universe_exclude(tickers: Tickers, reason: Reason, home: HomeOption = None) -> None:
    """Exclude tickers at once. A holding in one of them is sold."""
    from agency_assets.cli.universe import exclude

    exclude(open_home(home), tickers, reason)


@app.command()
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
    from agency_assets.cli.replay import run_replay

    run_replay(open_home(home), first, last, council and council.value, yes)


@app.command()
def run(
    session: SessionOption = None,
    again: Annotated[bool, typer.Option("--again", help="In a paper home, plan on today's data and policy.")] = False,
    home: HomeOption = None,
) -> None:
    """Materialize one session's plan through Dagster. It sends no order."""
    from agency_assets.cli.run import run_session

    run_session(open_home(home), session, again)


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65534, help="Dagit's. The desk takes the next.")] = 3000,
    host: Annotated[str, typer.Option(help="Only for a container: Dagit has no login.")] = "127.0.0.1",
    home: HomeOption = None,
) -> None:
    """Start the desk, Dagit and Dagster's daemon on loopback. A paper home then trades, and sends its cards."""
    from agency_assets.cli.up import run_up

    run_up(open_home(home), host, port)


@app.command()
def sql(
    query: str,
    format_: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
    home: HomeOption = None,
) -> None:
    """Query the views. To list them: agency sql "show tables" """
    from agency_assets.cli.sql import run_query

    run_query(open_home(home), query, format_.value)


@app.command()
def status(home: HomeOption = None) -> None:
    """Show the account, the holdings and the newest plan."""
    from agency_assets.cli.status import show_status

    show_status(open_home(home))


@app.command()
def why(ticker: str, session: SessionOption = None, home: HomeOption = None) -> None:
    """Explain why a ticker was or was not traded."""
    from agency_assets.cli.why import explain

    explain(open_home(home), ticker, session)


@app.command()
def mcp(home: HomeOption = None) -> None:
    """Serve read-only tools to your own assistant, over MCP on stdio."""
    from agency_assets.cli.mcp_server import serve
    from resources.home import locate

    serve(locate(home))


@app.command()
def validate(home: HomeOption = None) -> None:
    """Test whether the strategy has an edge over plain momentum, and write the report."""
    from agency_assets.cli.validate import show_validation

    show_validation(open_home(home))


@app.command()
def compare(
    changes: Annotated[list[str], typer.Argument(metavar="SETTING=VALUE[,VALUE]...")], home: HomeOption = None
) -> None:
    """Replay the history with one setting changed, beside the policy as it is. Nothing is overwritten."""
    from agency_assets.cli.validate import show_comparison

    show_comparison(open_home(home), changes)


@app.command()
def shadow(
    rebuild: Annotated[int, typer.Option(min=1, metavar="N", help="Build the newest N sessions again.")] = 20,
    home: HomeOption = None,
) -> None:
    """Show how the shadow CIO compares with the real one, and whether it is ready to leave shadow."""
    from agency_assets.cli.shadow import show_shadow

    show_shadow(open_home(home), rebuild)


@app.command()
def verify(home: HomeOption = None) -> None:
    """Prove that the audit chain is whole and that past sessions reproduce."""
    from agency_assets.cli.verify import verify_home

    verify_home(open_home(home))


@app.command()
def tax(year: int, home: HomeOption = None) -> None:
    """Write a year's Austrian tax worksheet, as a page and a CSV."""
    from agency_assets.cli.tax import write_worksheet

    write_worksheet(open_home(home), year)


@app.command()
def backup(file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None, home: HomeOption = None) -> None:
    """Save the home as one archive, without its keys. `agency up` may keep running."""
    from agency_assets.cli.backup import back_up

    back_up(open_home(home), file)


@app.command()
def restore(file: Path, home: HomeOption = None) -> None:
    """Verify a backup, and unpack it into a new folder. A paper home comes back halted."""
    from agency_assets.cli import backup as command

    command.restore(file, home)


def main() -> None:
    from agency_assets.cli.terminal import say

    # Libraries and a year of rows are millions of long-lived objects; the default would scan them all the time.
    gc.set_threshold(200_000, 20, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except AgencyError as error:
        problem = str(error)
    except sqlite3.DatabaseError as error:
        problem = f"The home's ledger.sqlite cannot be used: {error}. Check the disk, or restore the file."
    except OSError as error:
        problem = f"{error.filename or 'A file'} cannot be used: {error.strerror or error}."
    else:
        return
    finally:
        gc.freeze()  # Spares the interpreter a last collection, which can take a second.
    say(f"Error: {problem}", "red", stderr=True)
    sys.exit(1)
