"""`agency universe`."""

from pathlib import Path
from typing import Annotated

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, SessionOption, Tickers, open_home, with_json
from agency_assets.core.errors import AgencyError

app = typer.Typer(no_args_is_help=True, help="Keep the list of candidates.", epilog=examples("universe list"))
Reason = Annotated[str, typer.Option(help="Why, in a sentence.")]
Ticker = Annotated[str, typer.Argument(metavar="TICKER")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="If this sells a position, go ahead without asking.")]


@app.command("list", epilog=examples("universe list --session 2024-03-04"))
@with_json
def universe_list(session: SessionOption = None, home: HomeOption = None) -> None:
    """Show who is in, who is out and why, under today's policy."""
    from agency_assets.cli.universe import list_universe

    list_universe(open_home(home), session)


@app.command("review", epilog=examples("universe review", "universe review BE --answer fossil_fuel=yes"))
def universe_review(
    tickers: Annotated[list[str] | None, typer.Argument(metavar="[TICKER...]")] = None,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="TOPIC=ANSWER", help="yes, no or unknown. May be repeated.")
    ] = None,
    theme: Annotated[list[str] | None, typer.Option(help="A theme of the policy, or none. May be repeated.")] = None,
    reason: Annotated[str | None, typer.Option(help="What the company does, in a sentence.")] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Confirm these tickers' reviews, or all clean ones.")
    ] = False,
    yes: Yes = False,
    home: HomeOption = None,
) -> None:
    """Show the review queue, and confirm, renew or answer reviews."""
    from agency_assets.cli.review import review_all, review_tickers

    if tickers:
        review_tickers(open_home(home), tickers, answer or [], theme or [], reason, confirm, yes)
    elif answer or theme or reason:
        raise AgencyError("Name the tickers that --answer, --theme and --reason are for.")
    else:
        review_all(open_home(home), confirm)


@app.command("add", epilog=examples('universe add NVDA --theme ai --reason "Designs chips for machine learning"'))
def universe_add(
    tickers: Tickers,
    theme: Annotated[list[str], typer.Option(help="A theme of the policy, or none. May be repeated.")],
    reason: Reason,
    home: HomeOption = None,
) -> None:
    """Record your own review. It says that the theme is their core business, and every ethics question is a no."""
    from agency_assets.cli.universe import add_reviews

    add_reviews(open_home(home), tickers, theme, reason)


@app.command("exclude", epilog=examples('universe exclude PLTR --reason "Military contracts"'))
def universe_exclude(tickers: Tickers, reason: Reason, yes: Yes = False, home: HomeOption = None) -> None:
    """Exclude tickers at once. It asks before that sells a position."""
    from agency_assets.cli.universe import exclude

    exclude(open_home(home), tickers, reason, yes)


@app.command("undo", epilog=examples("universe undo NVDA"))
def universe_undo(ticker: Ticker, yes: Yes = False, home: HomeOption = None) -> None:
    """Take back a ticker's last review or exclusion."""
    from agency_assets.cli.universe import undo

    undo(open_home(home), ticker, yes)


@app.command("lift", epilog=examples("universe lift NVDA"))
def universe_lift(ticker: Ticker, home: HomeOption = None) -> None:
    """Lift your own exclusion of a ticker. Its review stays as it is."""
    from agency_assets.cli.universe import lift

    lift(open_home(home), ticker)


@app.command("classify", epilog=examples("universe classify ENPH --filing annual-report.html"))
def universe_classify(
    tickers: Tickers,
    filing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An annual report. Default: EDGAR's newest.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Let a model propose review answers. Each quotes the company's filing."""
    from agency_assets.cli.classify import classify_tickers

    classify_tickers(open_home(home), tickers, filing)
