"""Reviews and exclusions in the audit trail: who changed which, and when."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.policy.universe import Candidates, Exclusion, Review
from agency_assets.core.records import CandidateChange, Pin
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


def record_changes(ledger: SqliteLedger, before: Candidates, after: Candidates, by: str) -> None:
    _record(ledger, _standings(before), _standings(after), by)


def notice_hand_edits(ledger: SqliteLedger, found: Candidates) -> None:
    """Records whatever neither the trail nor the last pinned session knows."""
    # Before the first pin, only the reviews that came with the home need no explaining.
    given = Candidates(reviews={ticker: one for ticker, one in found.reviews.items() if one.reviewed_by != "operator"})
    if pin := ledger.last(Pin):
        with suppress(AgencyError):  # A lost policy is its own session's fault, and must not stop the next.
            given = kept_policy(ledger, pin.policy_hash).candidates
    recorded = {one.ticker: (one.review, one.exclusion) for one in ledger.between(CandidateChange, date.min, date.max)}
    _record(ledger, _standings(given) | recorded, _standings(found), BY_HAND)


def _record(ledger: SqliteLedger, before: dict[str, _Standing], after: dict[str, _Standing], by: str) -> None:
    now, today = clock.now(), clock.today()
    with ledger.transaction():
        for ticker in sorted({*before, *after}):
            review, exclusion = new = after.get(ticker, _UNLISTED)
            if text := "; ".join(_in_words(before.get(ticker, _UNLISTED), new)):
                change = CandidateChange(
                    session=today, ticker=ticker, by=by, at=now, text=text, review=review, exclusion=exclusion
                )
                ledger.append(change, now)


def _in_words(before: _Standing, after: _Standing) -> Iterator[str]:
    review, exclusion = after
    if review and review != before[0]:
        verb = "confirmed with others" if review.confirmed_in_bulk else "reviewed"
        yield f"{verb} under {review.theme_words}, {', '.join(review.concerns) or 'all answers clean'}"
    elif review != before[0]:
        yield "review removed"
    if exclusion != before[1]:
        yield f"excluded: {exclusion.reason}" if exclusion else "exclusion lifted"
