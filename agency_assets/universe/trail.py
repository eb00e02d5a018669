"""Reviews and exclusions in the audit trail: who changed which, and when."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.policy.universe import Candidates, Exclusion, Review
from agency_assets.core.records import CandidateChange, Pin
from agency_assets.universe.wording import concerns_in_words
from resources.runtime import clock
from resources.storage.ledger import SqliteLedger

BY_HAND = "a hand edit of candidates.yaml"
_Standing = tuple[Review | None, Exclusion | None]
_UNLISTED: _Standing = None, None


def _standings(candidates: Candidates) -> dict[str, _Standing]:
    reviews, exclusions = candidates.reviews, candidates.exclusions
    return {ticker: (reviews.get(ticker), exclusions.get(ticker)) for ticker in {*reviews, *exclusions}}


def changes_of(ledger: SqliteLedger, ticker: str) -> list[CandidateChange]:
    return [change for change in ledger.between(CandidateChange, date.min, date.max) if change.ticker == ticker]


def change_to_undo(changes: Sequence[CandidateChange], candidates: Candidates) -> CandidateChange | None:
    """Of one ticker's changes, the newest that still stands. Each undo goes one further back."""
    standing: list[CandidateChange] = []
    for change in changes:
        standing = standing[:-1] if change.is_undo else [*standing, change]
    if not standing or (last := standing[-1]).earlier is None:
        return None
    return last if _standings(candidates).get(last.ticker, _UNLISTED) == (last.review, last.exclusion) else None


def record_changes(ledger: SqliteLedger, before: Candidates, after: Candidates, by: str, is_undo: bool = False) -> None:
    _record(ledger, _standings(before), _standings(after), by, is_undo)


def notice_hand_edits(ledger: SqliteLedger, found: Candidates) -> None:
    """Records whatever neither the trail nor the last pinned session knows."""
    # Before the first pin, only the reviews that came with the home need no explaining.
    given = Candidates(reviews={ticker: one for ticker, one in found.reviews.items() if one.reviewed_by != "operator"})
    if pin := ledger.last(Pin):
        with suppress(AgencyError):  # A lost policy is its own session's fault, and must not stop the next.
            given = kept_policy(ledger, pin.policy_hash).candidates
    recorded = {one.ticker: (one.review, one.exclusion) for one in ledger.between(CandidateChange, date.min, date.max)}
    _record(ledger, _standings(given) | recorded, _standings(found), BY_HAND)


def _record(
    ledger: SqliteLedger, before: dict[str, _Standing], after: dict[str, _Standing], by: str, is_undo: bool = False
) -> None:
    now, today = clock.now(), clock.today()
    with ledger.transaction():
        for ticker in sorted({*before, *after}):
            review, exclusion = new = after.get(ticker, _UNLISTED)
            if text := "; ".join(_in_words(earlier := before.get(ticker, _UNLISTED), new)):
                text = f"undid a change, and so: {text}" if is_undo else text
                change = CandidateChange(
                    session=today,
                    ticker=ticker,
                    by=by,
                    at=now,
                    text=text,
                    review=review,
                    exclusion=exclusion,
                    earlier=earlier,
                    is_undo=is_undo,
                )
                ledger.append(change, now)


def _in_words(before: _Standing, after: _Standing) -> Iterator[str]:
    review, exclusion = after
    if review and review != before[0]:
        verb = "confirmed with others" if review.confirmed_in_bulk else "reviewed"
        yield f"{verb} under {review.theme_words}, {concerns_in_words(review) or 'all answers clean'}"
    elif review != before[0]:
        yield "review removed"
    if exclusion != before[1]:
        yield f"excluded: {exclusion.reason}" if exclusion else "exclusion lifted"
