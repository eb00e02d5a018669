"""The universe as it stands, and changes to the candidates. The command line and the desk both call these."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import listed_tickers
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.universe import MAX_REASON_LENGTH, Candidates, Exclusion, Review
from agency_assets.core.records import CandidateChange
from agency_assets.pipeline.batch import Batch
from agency_assets.pipeline.batches import new_batch, plannable_span, require_plannable
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.flags import close_flags, reopen_flags
from agency_assets.universe.forced_sales import ethics_under, refuse_sales
from agency_assets.universe.trail import change_to_undo, changes_of, notice_hand_edits, record_changes
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.policy_files import write_section

NO_THEME = "none"


def current_universe(home: Home, session: date | None) -> tuple[Batch, list[dict[str, Any]]]:
    """Under today's policy, and without storing anything."""
    if session:
        require_plannable(home.lake, session)
    elif home.lake.files(tables.BARS):
        session = plannable_span(home.lake)[1]
    # An exclusion must work even while the home refuses to plan under this policy.
    conditions = Conditions.of(home.policy(), home.mode, home.is_halted())
    batch = new_batch(home, [session or nyse().on_or_after(clock.today())], conditions)
    return batch, batch.build(UNIVERSE).to_pylist()


def checked_reason(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
        raise AgencyError(f"Give a reason of 1 to {MAX_REASON_LENGTH:,} characters.")
    return text.strip()


def checked_themes(given: Sequence[str], policy: Policy) -> list[str]:
    themes = sorted({theme.strip().lower() for text in given for theme in text.split(",")})
    if not (unknown := [theme for theme in themes or [""] if theme not in policy.universe.themes]):
        return themes
    if unknown != [NO_THEME]:
        wrong = next(theme for theme in unknown if theme != NO_THEME)
        raise AgencyError(f"{wrong!r} is not a theme. Use one of {', '.join(policy.universe.themes)}, or {NO_THEME}.")
    if themes != unknown:
        raise AgencyError(f"Give either themes or {NO_THEME}, not both.")
    return []


def themes_in_question(policy: Policy, ticker: str) -> list[str]:
    """Those of its review, or else any."""
    review = policy.candidates.reviews.get(ticker)
    return (review.themes if review else []) or policy.universe.themes


def save_reviews(
    home: Home, reviews: dict[str, Review], by: str, lifts_exclusions: bool = False, may_sell: bool = False
) -> None:
    answered = [ticker for ticker, review in reviews.items() if not review.confirmed_in_bulk]
    _save(home, reviews, dict.fromkeys(reviews) if lifts_exclusions else {}, by, may_sell, answered=answered)


def _save(
    home: Home,
    reviews: Mapping[str, Review | None],
    exclusions: Mapping[str, Exclusion | None],
    by: str,
    may_sell: bool,
    *,
    answered: Collection[str] = (),
    taken_back: CandidateChange | None = None,
    is_undo: bool = False,
) -> None:
    """None removes a review or an exclusion. `answered` are the tickers whose ethics flags this closes."""
    with home.locked():
        before = (policy := home.policy()).candidates
        changed = Candidates(
            reviews={ticker: one for ticker, one in {**before.reviews, **reviews}.items() if one},
            exclusions={ticker: one for ticker, one in {**before.exclusions, **exclusions}.items() if one},
        )
        if not may_sell:
            refuse_sales(home, policy, changed)
        write_section(home.policy_folder / "candidates.yaml", changed)
        # The file comes first, since an exclusion must work when the ledger does not.
        try:
            with home.ledger.transaction():
                if home.mode == "paper":
                    notice_hand_edits(home.ledger, before)
                record_changes(home.ledger, before, changed, by, is_undo)
                close_flags(home.ledger, answered, by, clock.now())
                if taken_back:
                    reopen_flags(home.ledger, taken_back.ticker, taken_back.at, clock.now())
        except (AgencyError, OSError, sqlite3.Error) as error:
            raise AgencyError(
                f"The change is saved and counts, but may be missing from the audit trail: {error}"
            ) from error


def exclude_tickers(home: Home, given: Sequence[str], reason: str, by: str, may_sell: bool = False) -> list[str]:
    """What was done, and then any warning."""
    tickers, (_, entries) = listed_tickers(given), current_universe(home, None)
    _save(home, {}, dict.fromkeys(tickers, Exclusion(reason=checked_reason(reason))), by, may_sell, answered=tickers)
    said = [f"Excluded {', '.join(tickers)}. Any position is sold at the next open that is traded."]
    if strangers := sorted(set(tickers) - {entry["ticker"] for entry in entries}):
        said.append(f"{', '.join(strangers)} has neither a review nor recent prices. Check the spelling.")
    return said


def undo_change(home: Home, ticker: str, by: str, may_sell: bool = False, changes_seen: int | None = None) -> str:
    """Puts back what stood before the ticker's newest change. `changes_seen` keeps a second press from undoing two."""
    with home.locked():
        changes = changes_of(home.ledger, ticker)
        if changes_seen not in (None, len(changes)):
            raise AgencyError(f"{ticker} has changed since that page was shown, so nothing was undone. Look again.")
        if not (change := change_to_undo(changes, home.policy().candidates)) or not change.earlier:
            raise AgencyError(f"{ticker} has no recorded change to undo. Review it again, or lift its exclusion.")
        review, exclusion = change.earlier
        _save(home, {ticker: review}, {ticker: exclusion}, by, may_sell, taken_back=change, is_undo=True)
    return f"Undid the last change of {ticker} ({change.text}).{_list_or_code(home, ticker)}"


def lift_exclusion(home: Home, ticker: str, by: str) -> str:
    with home.locked():
        if not (exclusion := home.policy().candidates.exclusions.get(ticker)):
            raise AgencyError(
                f"You have not excluded {ticker}, so there is nothing to lift.{_list_or_code(home, ticker)}"
            )
        made = next((one for one in changes_of(home.ledger, ticker) if one.exclusion == exclusion), None)
        _save(home, {}, {ticker: None}, by, may_sell=False, taken_back=made)
    return f"Lifted your exclusion of {ticker}.{_list_or_code(home, ticker)}"


def _list_or_code(home: Home, ticker: str) -> str:
    objection = ethics_under(home, home.policy()).list_or_code(ticker)
    return f" It stays excluded, whatever its review says: {objection.detail}." if objection else ""


def confirm_together(home: Home, routine: dict[str, Review], by: str) -> str:
    mine = {"reviewed_by": "operator", "reviewed_on": clock.today(), "confirmed_in_bulk": True}
    save_reviews(home, {ticker: review.model_copy(update=mine) for ticker, review in routine.items()}, by)
    return f"Confirmed {len(routine)} reviews."
