"""The review queue, and the operator's answers. The command line and the desk both call these."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Answers, Review
from agency_assets.core.records import EthicsFlag
from agency_assets.pipeline.batch import Batch
from agency_assets.universe.assets import ethics_of
from agency_assets.universe.candidates import NO_THEME, checked_reason
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.flags import open_flags
from agency_assets.universe.segments import Segments, newest_segments
from resources.runtime import clock
from resources.storage.lake import ParquetLake

QUESTIONS = {"theme_is_core": Review.model_fields["theme_is_core"], **Answers.model_fields}
ANSWERS = ("yes", "no", "unknown")
Proposals = dict[str, dict[str, dict[str, Any]]]


class Waiting(NamedTuple):
    ticker: str
    why: str
    draft: Review | None
    """The review to start from: its own, or that of its former ticker."""
    themes: list[str]
    is_routine: bool
    """Every answer is a clean one, so it can be confirmed together with others."""
    flag: EthicsFlag | None = None


def review_queue(
    universe: Iterable[Mapping[str, Any]], policy: Policy, ethics: EthicsScreen, today: date
) -> list[Waiting]:
    """What no review could admit is left out. Names that the funds agree on come first among the new."""
    entries = sorted(
        universe, key=lambda entry: (entry["reviewed_by"] is None, not entry["in_etf_consensus_core"], entry["ticker"])
    )
    hopeless = set(policy.candidates.exclusions) | {
        entry["ticker"] for entry in entries if entry["reason"] in ("delisted", "ticker_changed")
    }
    hopeless |= {one["ticker"] for one in entries if one["reason"].startswith("fund_") and not one["reviewed_by"]}
    found = (
        _waiting(entry, policy, ethics, today)
        for entry in entries
        if entry["ticker"] not in hopeless and not ethics.list_or_code(entry["ticker"])
    )
    return [waiting for waiting in found if waiting]


def _waiting(entry: Mapping[str, Any], policy: Policy, ethics: EthicsScreen, today: date) -> Waiting | None:
    ticker, reviews = entry["ticker"], policy.candidates.reviews
    if review := reviews.get(ticker):
        why = _why_again(
            review, entry["next_review"], today + timedelta(days=policy.universe.review_notice_days), today
        )
        return Waiting(ticker, why, review, review.themes, not review.concerns) if why else None
    for former in ethics.former_tickers(ticker):
        if review := reviews.get(former):
            return Waiting(ticker, f"formerly {former}", review, review.themes, False)
    if funds := entry["etf_sources"]:
        themes = sorted({policy.universe.reference_funds[fund].theme for fund in funds})
        agreement = "consensus of" if entry["in_etf_consensus_core"] else "held by"
        return Waiting(ticker, f"new; {agreement} {', '.join(funds)}", None, themes, False)
    return Waiting(ticker, "new; has prices", None, [], False)


def _why_again(review: Review, due: date, notice_until: date, today: date) -> str | None:
    if review.reviewed_by == "model-labelled":
        return "model-labelled; unconfirmed"
    if due > notice_until or any(answer == "yes" for _, answer in review.answers):
        return None
    return f"{'overdue since' if due < today else 'due on'} {due}"


def queue_of(batch: Batch, entries: Sequence[dict[str, Any]], proposals: Proposals) -> list[Waiting]:
    queue = {
        waiting.ticker: waiting for waiting in review_queue(entries, batch.policy, ethics_of(batch), clock.today())
    }
    for ticker, funds in ethics_of(batch).unreviewed_holdings(batch.sessions[-1]).items():
        waiting = queue.get(ticker) or Waiting(ticker, "new", None, [], False)
        queue[ticker] = waiting._replace(why=f"{waiting.why}; in the way of {', '.join(funds)}")
    for ticker in proposals:
        review = batch.policy.candidates.reviews.get(ticker)
        waiting = queue.get(ticker) or Waiting(ticker, "", review, review.themes if review else [], False)
        queue[ticker] = waiting._replace(why=f"{waiting.why}; a model proposes answers".lstrip("; "), is_routine=False)
    for ticker, flag in open_flags(batch.ledger).items():
        review = batch.policy.candidates.reviews.get(ticker)
        waiting = queue.get(ticker) or Waiting(ticker, "", review, review.themes if review else [], False)
        why = f"ethics flag of {flag.raised_on}, which blocks entry; {waiting.why}".rstrip("; ")
        queue[ticker] = waiting._replace(why=why, is_routine=False, flag=flag)
    return sorted(queue.values(), key=lambda waiting: waiting.flag is None)


def open_proposals(lake: ParquetLake, policy: Policy) -> Proposals:
    """By ticker and topic: the newest that the operator has not reviewed since."""
    reviews, found = policy.candidates.reviews, defaultdict[str, dict[str, dict[str, Any]]](dict)
    for one in lake.everything(tables.PROPOSALS).sort_by("proposed_at").to_pylist():
        review, proposed_on = reviews.get(one["ticker"]), one["proposed_at"].astimezone(NEW_YORK).date()
        is_reviewed = (
            review
            and review.reviewed_by == "operator"
            and (
                review.reviewed_on > proposed_on
                or (
                    review.reviewed_on == proposed_on and one["answer"] in ("unknown", answers_of(review)[one["topic"]])
                )
            )
        )
        found[one["ticker"]].pop(one["topic"], None)
        if not is_reviewed:
            found[one["ticker"]][one["topic"]] = one
    return {ticker: topics for ticker, topics in found.items() if topics}


def segments_of(lake: ParquetLake, ticker: str) -> Segments | None:
    segments = lake.everything(tables.SEGMENTS)
    return newest_segments(segments, lake.everything(tables.FUNDAMENTALS), ticker) if len(segments) else None


def answers_of(draft: Review | None) -> dict[str, str]:
    return (
        {"theme_is_core": draft.theme_is_core, **dict(draft.answers)} if draft else dict.fromkeys(QUESTIONS, "unknown")
    )


def themes_of(draft: Review | None, waiting: Waiting | None) -> list[str]:
    """The themes to start from, as the operator would give them."""
    return draft.themes or [NO_THEME] if draft else waiting.themes if waiting else []


def own_review(themes: Sequence[str], reason: str, answers: dict[str, str]) -> Review:
    answers = answers if themes else answers | {"theme_is_core": "no"}
    if wrong := [topic for topic in QUESTIONS if answers.get(topic) not in ANSWERS]:
        raise AgencyError(f"Answer yes, no or unknown to: {QUESTIONS[wrong[0]].description}")
    ethics = {topic: answers[topic] for topic in Answers.model_fields}
    fields = {"themes": themes, "reason": checked_reason(reason), "answers": ethics, "reviewed_on": clock.today()}
    return Review.model_validate(fields | {"theme_is_core": answers["theme_is_core"]})


def routine_reviews(queue: Sequence[Waiting]) -> dict[str, Review]:
    return {waiting.ticker: waiting.draft for waiting in queue if waiting.is_routine and waiting.draft}
