"""`agency universe`."""

import sys
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import Any, TypeVar

import typer

from agency_assets.cli import facts
from agency_assets.cli.options import BY
from agency_assets.cli.terminal import say, show_table
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import checked_tickers, listed_tickers
from agency_assets.core.policy.universe import Answers
from agency_assets.universe.candidates import (
    checked_themes,
    current_universe,
    exclude_tickers,
    lift_exclusion,
    save_reviews,
    undo_change,
)
from agency_assets.universe.checks import size_alarm
from agency_assets.universe.forced_sales import WouldSellError, ethics_under
from agency_assets.universe.reviewing import own_review
from resources.runtime import clock
from resources.storage.home import Home

T = TypeVar("T")


def asking_before_a_sale(save: Callable[[bool], T], yes: bool) -> T:
    """`save` is told whether it may sell a position."""
    try:
        return save(False)
    except WouldSellError as warning:
        say(str(warning), "yellow")
        if not yes and not (sys.stdin.isatty() and typer.confirm("Save it, and sell?")):
            raise AgencyError("Nothing was saved or sold. To go ahead, confirm it, or pass --yes.") from None
    return save(True)


def list_universe(home: Home, session: date | None) -> None:
    batch, entries = current_universe(home, session)
    entries.sort(key=lambda entry: (entry["status"], entry["reason"] == "no_review", entry["ticker"]))
    show_table(["Ticker", "Status", "Themes", "Review", "Reason"], map(_cells, entries))
    approved = sum(entry["status"] == "APPROVED" for entry in entries)
    facts.record(session=batch.sessions[0], policy_hash=batch.conditions.policy_hash)
    facts.record(approved=approved, candidates=entries)
    counts = f"{approved} approved and {len(entries) - approved} excluded"
    say(f"\n{counts} for {batch.sessions[0]}. Policy {batch.conditions.policy_hash[:12]}.")
    if not home.lake.files(tables.BARS):
        say("Nothing is approved without prices. Load some with agency import FOLDER, or agency sync.")
    elif alarm := size_alarm(approved, batch.policy.universe):
        say(alarm, "yellow")


def _cells(entry: dict[str, Any]) -> list[str]:
    reason = f"{entry['reason']}: {entry['detail']}" if entry["status"] == "EXCLUDED" else ""
    return [entry["ticker"], entry["status"], " ".join(entry["themes"]), entry["reviewed_by"], reason]


def add_reviews(home: Home, given: Sequence[str], themes: Sequence[str], reason: str) -> None:
    tickers, policy = listed_tickers(given), home.policy()
    before, themes = policy.candidates, checked_themes(themes, policy)
    review = own_review(themes, reason, {"theme_is_core": "yes", **dict(Answers.clean())})
    save_reviews(home, dict.fromkeys(tickers, review), BY, lifts_exclusions=True)
    ethics = ethics_under(home, home.policy())
    refused = {ticker: objection for ticker in tickers if (objection := ethics.list_or_code(ticker))}
    if accepted := [ticker for ticker in tickers if ticker not in refused]:
        say(f"Recorded your review of {', '.join(accepted)} under {review.theme_words}. You answered no to:")
        for field in Answers.model_fields.values():
            say(f"  {field.description}")
        if not themes:
            say("Without a theme, a company counts as clean and is never bought itself.")
    for ticker in accepted:
        if ticker in ethics.funds and (found := ethics.objection(ticker, nyse().on_or_after(clock.today()))):
            say(f"{ticker} is not admitted today, as it is {found.detail}.", "yellow")
        if ticker in before.reviews and (doubts := before.reviews[ticker].concerns):
            say(
                f"This overturns {ticker}'s earlier review: {', '.join(doubts)} ({before.reviews[ticker].reason}).",
                "yellow",
            )
        if ticker in before.exclusions:
            say(f"This lifts your exclusion of {ticker}: {before.exclusions[ticker].reason}", "yellow")
    for ticker, objection in refused.items():
        say(f"{ticker} stays excluded, whatever its review says: {objection.detail}.", "yellow")


def undo(home: Home, ticker: str, yes: bool) -> None:
    say(asking_before_a_sale(partial(undo_change, home, checked_tickers([ticker])[0], BY), yes))


def lift(home: Home, ticker: str) -> None:
    say(lift_exclusion(home, checked_tickers([ticker])[0], BY))


def exclude(home: Home, given: Sequence[str], reason: str, yes: bool) -> None:
    done, *warnings = asking_before_a_sale(partial(exclude_tickers, home, given, reason, BY), yes)
    say(done)
    for warning in warnings:
        say(warning, "yellow")
