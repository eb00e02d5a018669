"""The review queue: who needs the operator's word, and why."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Review
from agency_assets.universe.ethics import EthicsScreen


class Waiting(NamedTuple):
    ticker: str
    why: str
    draft: Review | None
    """The review to start from: its own, or that of its former ticker."""
    themes: list[str]
    is_routine: bool
    """Every answer is a clean one, so it can be confirmed together with others."""


def concerns(review: Review) -> list[str]:
    found = [f"{topic}={answer}" for topic, answer in review.answers if answer != "no"]
    return found + [f"theme_is_core={review.theme_is_core}"] * (review.theme_is_core != "yes")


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
        return Waiting(ticker, why, review, review.themes, not concerns(review)) if why else None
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
