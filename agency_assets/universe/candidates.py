"""The universe as it stands, and changes to the candidates. The command line and the desk both call these."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import MAX_REASON_LENGTH, Candidates, Exclusion, Review
from agency_assets.pipeline.batch import Batch
from agency_assets.pipeline.batches import new_batch, plannable_span, require_plannable
from agency_assets.universe.assets import UNIVERSE
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.policy_files import write_section


def current_universe(home: Home, session: date | None) -> tuple[Batch, list[dict[str, Any]]]:
    """Under today's policy, and without storing anything."""
    if session:
        require_plannable(home.lake, session)
    elif home.lake.files(tables.BARS):
        session = plannable_span(home.lake)[1]
    batch = new_batch(home, [session or nyse().on_or_after(clock.today())], home.conditions())
    return batch, batch.build(UNIVERSE).to_pylist()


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


def save_candidates(home: Home, candidates: Candidates) -> None:
    write_section(home.policy_folder / "candidates.yaml", candidates)


def save_reviews(home: Home, reviews: dict[str, Review]) -> None:
    with home.locked():
        candidates = home.policy().candidates
        save_candidates(home, Candidates(reviews=candidates.reviews | reviews, exclusions=candidates.exclusions))


def exclude_tickers(home: Home, given: Sequence[str], reason: str) -> list[str]:
    """What was done, and then any warning."""
    tickers, (_, entries) = checked_tickers(given), current_universe(home, None)
    with home.locked():
        candidates = home.policy().candidates
        exclusions = candidates.exclusions | dict.fromkeys(tickers, Exclusion(reason=checked_reason(reason)))
        save_candidates(home, Candidates(reviews=candidates.reviews, exclusions=exclusions))
    said = [f"Excluded {', '.join(tickers)}. A holding is sold at the next open that is traded."]
    if strangers := sorted(set(tickers) - {entry["ticker"] for entry in entries}):
        said.append(f"{', '.join(strangers)} has neither a review nor recent prices. Check the spelling.")
    return said


def confirm_together(home: Home, routine: dict[str, Review]) -> str:
    mine = {"reviewed_by": "operator", "reviewed_on": clock.today(), "confirmed_in_bulk": True}
    save_reviews(home, {ticker: review.model_copy(update=mine) for ticker, review in routine.items()})
    return f"Confirmed {len(routine)} reviews."
