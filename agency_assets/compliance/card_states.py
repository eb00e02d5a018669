"""What became of a card, and of the buy or sale that it asked about. Every surface says it in these words."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from agency_assets.compliance.cards import ASKED_AGAIN
from agency_assets.core.money import dollars
from agency_assets.core.plain_words import as_sentence, block_in_words, in_words
from agency_assets.core.records import Card, Entry, Posting

_STATUS_OF_REASON = {
    "awaiting_approval": "pending",
    "no_answer": "expired",
    "rejected": "rejected",
    "kill_switch": "withdrawn",
    "away": "withdrawn",
}


class State(NamedTuple):
    label: str
    """A word or two, for a badge."""
    text: str


def status_at(card: Card, now: datetime) -> str:
    """A card has expired once its time is up, even before a round has recorded that."""
    return "expired" if card.status == "pending" and now >= card.expires_at else card.status


def card_state(card: Card, now: datetime, entry: Entry | None = None, sales: Sequence[Posting] = ()) -> State:
    """`entry` and `sales` are what followed from this card."""
    status = status_at(card, now)
    if status != "approved":
        return _unapproved(status, "bought" if card.order else "sold", entry.block_reason if entry else None)
    if sales:
        shares = -sum(one.qty for one in sales)
        return State(status, f"Approved. Sold {shares} at {dollars(sum(one.amount_usd for one in sales) / shares)}.")
    if entry and entry.status != "HOLD":
        return State(status, f"Approved. {entry_state(entry).text}")
    return State(status, f"Approved. {'The order has not been sent yet' if card.order else 'Nothing is sold yet'}.")


def entry_state(entry: Entry) -> State:
    """By the entry alone, as in a replay, which has no cards."""
    reason = entry.block_reason
    if entry.filled_qty:
        part = f" of {entry.order.qty}" * (entry.filled_qty < entry.order.qty)
        price = f" at {dollars(entry.avg_fill_price)}" if entry.avg_fill_price else ""
        return State("bought", f"Bought {entry.filled_qty}{part}{price}.")
    if entry.is_open:
        return State("sent", as_sentence(in_words("UNKNOWN" if entry.status == "UNKNOWN" else "SUBMITTED")))
    if reason == ASKED_AGAIN:
        return State("asked again", as_sentence(in_words(reason)))
    if entry.status == "HOLD" and reason in _STATUS_OF_REASON:
        return _unapproved(_STATUS_OF_REASON[reason], "bought", reason)
    if entry.status == "EXPIRED" and not reason:
        return State("not filled", f"Not bought: {in_words(entry.status)}.")
    why = block_in_words(reason, entry.block_detail) or in_words(entry.status)
    return State("refused", f"Not bought: {why.rstrip('.')}.")


def _unapproved(status: str, verb: str, reason: str | None) -> State:
    if status == "pending":
        return State("waiting", as_sentence(in_words("awaiting_approval")))
    why = {"expired": "no_answer", "rejected": "rejected"}.get(status, reason)
    return State(status, f"Not {verb}: {in_words(why) if why else 'the card was withdrawn'}.")
