"""`agency universe`."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from agency_assets import stages
from agency_assets.batch import Batch
from agency_assets.cli import facts
from agency_assets.cli.terminal import say, show_table
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import MAX_REASON_LENGTH, Answers, Candidates, Exclusion, Review
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.reviews import concerns
from agency_assets.universe.size import size_alarm
from agency_assets.wiring import new_batch, plannable_span, require_plannable
from resources import clock
from resources.home import Home
from resources.policy_files import write_section


def current_universe(home: Home, session: date | None) -> tuple[Batch, list[dict[str, Any]]]:
    """Under today's policy, and without storing anything."""
    if session:
        require_plannable(home, session)
    elif home.lake.files(tables.BARS):
        session = plannable_span(home)[1]
    batch = new_batch(home, [session or nyse().on_or_after(clock.today())], home.conditions())
    return batch, batch.build(stages.UNIVERSE).to_pylist()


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


def checked_tickers(given: Sequence[str]) -> list[str]:
    names = [canonical_ticker(name) for text in given for name in text.replace(",", " ").split()]
    for name in names or [""]:
        if not re.fullmatch(TICKER_PATTERN, name):
            raise AgencyError(f"{name!r} is not a ticker. Write it like NVDA or BRK-B.")
    return list(dict.fromkeys(names))


def checked_reason(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
        raise AgencyError(f"Give a --reason of 1 to {MAX_REASON_LENGTH:,} characters.")
    return text.strip()


def checked_themes(given: Sequence[str], policy: Policy) -> list[str]:
    themes = sorted({theme.strip().lower() for text in given for theme in text.split(",")})
    for theme in themes or [""]:
        if theme not in policy.universe.themes:
            raise AgencyError(f"{theme!r} is not a --theme. Use one of {', '.join(policy.universe.themes)}.")
    return themes


def _save(home: Home, candidates: Candidates) -> None:
    write_section(home.policy_folder / "candidates.yaml", candidates)


def save_reviews(home: Home, reviews: dict[str, Review]) -> None:
    with home.locked():
        candidates = home.policy().candidates
        _save(home, Candidates(reviews=candidates.reviews | reviews, exclusions=candidates.exclusions))


def add_reviews(home: Home, given: Sequence[str], themes: Sequence[str], reason: str) -> None:
    tickers = checked_tickers(given)
    with home.locked():
        policy = home.policy()
        before, themes = policy.candidates, checked_themes(themes, policy)
        review = Review(
            themes=themes,
            reason=checked_reason(reason),
            theme_is_core="yes",
            answers=Answers.clean(),
            reviewed_on=clock.today(),
        )
        exclusions = {ticker: why for ticker, why in before.exclusions.items() if ticker not in tickers}
        _save(home, Candidates(reviews=before.reviews | dict.fromkeys(tickers, review), exclusions=exclusions))
    ethics = EthicsScreen(policy, *map(home.lake.everything, (tables.COMPANIES, tables.TICKER_CHANGES)))
    refused = {ticker: objection for ticker in tickers if (objection := ethics.list_or_code(ticker))}
    if accepted := [ticker for ticker in tickers if ticker not in refused]:
        say(f"Recorded your review of {', '.join(accepted)} under {', '.join(themes)}. You answered no to:")
        for field in Answers.model_fields.values():
            say(f"  {field.description}")
    for ticker in accepted:
        if ticker in before.reviews and (doubts := concerns(before.reviews[ticker])):
            say(
                f"This overturns {ticker}'s earlier review: {', '.join(doubts)} ({before.reviews[ticker].reason}).",
                "yellow",
            )
        if ticker in before.exclusions:
            say(f"This lifts your exclusion of {ticker}: {before.exclusions[ticker].reason}", "yellow")
    for ticker, objection in refused.items():
        say(f"{ticker} stays excluded, whatever its review says: {objection.detail}.", "yellow")


def exclude(home: Home, given: Sequence[str], reason: str) -> None:
    tickers, (_, entries) = checked_tickers(given), current_universe(home, None)
    with home.locked():
        candidates = home.policy().candidates
        exclusions = candidates.exclusions | dict.fromkeys(tickers, Exclusion(reason=checked_reason(reason)))
        _save(home, Candidates(reviews=candidates.reviews, exclusions=exclusions))
    say(f"Excluded {', '.join(tickers)}. A holding is sold at the next open that is traded.")
    if strangers := sorted(set(tickers) - {entry["ticker"] for entry in entries}):
        say(f"{', '.join(strangers)} has neither a review nor recent prices. Check the spelling.", "yellow")
