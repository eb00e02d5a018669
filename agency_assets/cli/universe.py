"""`agency universe`."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from agency_assets import stages
from agency_assets.cli.terminal import say, show_table
from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.core.policy.universe import MAX_REASON_LENGTH, Answers, Candidates, Exclusion, Review
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.wiring import new_batch, plannable_span, require_plannable
from resources.home import Home
from resources.policy_files import write_section


def list_universe(home: Home, session: date | None) -> None:
    has_prices = bool(home.lake.files(tables.BARS))
    if session:
        require_plannable(home, session)
    session = session or (plannable_span(home)[1] if has_prices else nyse().on_or_after(date.today()))
    conditions = home.conditions()
    entries = new_batch(home, [session], conditions).build(stages.UNIVERSE).to_pylist()
    entries.sort(key=lambda entry: (entry["status"], entry["reason"] == "no_review", entry["ticker"]))
    show_table(["Ticker", "Status", "Themes", "Review", "Reason"], map(_cells, entries))
    approved = sum(entry["status"] == "APPROVED" for entry in entries)
    counts = f"{approved} approved and {len(entries) - approved} excluded"
    say(f"\n{counts} for {session}. Policy {conditions.policy_hash[:12]}.")
    if not has_prices:
        say("Nothing is approved without prices. Load some with agency import FOLDER.")


def _cells(entry: dict[str, Any]) -> list[str]:
    reason = f"{entry['reason']}: {entry['detail']}" if entry["status"] == "EXCLUDED" else ""
    return [entry["ticker"], entry["status"], " ".join(entry["themes"]), entry["reviewed_by"], reason]


def _tickers(given: Sequence[str]) -> list[str]:
    names = [canonical_ticker(name) for text in given for name in text.replace(",", " ").split()]
    for name in names or [""]:
        if not re.fullmatch(TICKER_PATTERN, name):
            raise AgencyError(f"{name!r} is not a ticker. Write it like NVDA or BRK-B.")
    return list(dict.fromkeys(names))


def _reason(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
        raise AgencyError(f"Give a --reason of 1 to {MAX_REASON_LENGTH:,} characters.")
    return text.strip()


def _save(home: Home, candidates: Candidates) -> None:
    write_section(home.policy_folder / "candidates.yaml", candidates)


def add_reviews(home: Home, given: Sequence[str], themes: Sequence[str], reason: str) -> None:
    tickers, themes = _tickers(given), sorted({theme.strip().lower() for text in themes for theme in text.split(",")})
    with home.locked():
        policy = home.policy()
        if unknown := [theme for theme in themes if theme not in policy.universe.themes]:
            raise AgencyError(f"{unknown[0]!r} is not a theme. Use one of {', '.join(policy.universe.themes)}.")
        review = Review(
            themes=themes,
            reason=_reason(reason),
            theme_is_core="yes",
            answers=Answers.clean(),
            reviewed_on=date.today(),
        )
        exclusions = {ticker: why for ticker, why in policy.candidates.exclusions.items() if ticker not in tickers}
        reviews = policy.candidates.reviews | dict.fromkeys(tickers, review)
        _save(home, Candidates(reviews=reviews, exclusions=exclusions))
    ethics = EthicsScreen(policy, home.lake.known(tables.COMPANIES, as_of(date.today())))
    refused = {ticker: objection for ticker in tickers if (objection := ethics.list_or_code(ticker))}
    if accepted := [ticker for ticker in tickers if ticker not in refused]:
        say(f"Recorded your review of {', '.join(accepted)} under {', '.join(themes)}. You answered no to:")
        for field in Answers.model_fields.values():
            say(f"  {field.description}")
    for ticker, objection in refused.items():
        say(f"{ticker} stays excluded, whatever its review says: {objection.detail}.", "yellow")


def exclude(home: Home, given: Sequence[str], reason: str) -> None:
    tickers = _tickers(given)
    with home.locked():
        candidates = home.policy().candidates
        exclusions = candidates.exclusions | dict.fromkeys(tickers, Exclusion(reason=_reason(reason)))
        _save(home, Candidates(reviews=candidates.reviews, exclusions=exclusions))
    say(f"Excluded {', '.join(tickers)}. A holding is sold at the next open that is traded.")
