"""Questions to the operator. Telegram, the command line and the desk all answer through here."""

from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from agency_assets.compliance.approval import Approval, Signer
from agency_assets.core import ids
from agency_assets.core.errors import AgencyError
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Card, Entry

ASKED_AGAIN = "asked_again"
_REMEMBERED_FOR = timedelta(days=14)
_UNUSABLE_AFTER = timedelta(minutes=65)
"""Longer than any policy lets an approval last."""


class Answer(NamedTuple):
    card: Card
    is_new: bool
    """False if the card had been answered, or had lapsed, before."""


def shown_key(card: Card) -> str:
    """Under which the ledger's stash keeps when the card reached the operator."""
    return f"card/{card.id}/shown"


def approval_of(card: Card) -> Approval:
    return Approval(card.answered_by or "", card.answered_at or card.asked_at, card.signature or "")


class Cards:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def open(self, status: str | None = None) -> list[Card]:
        return [card for card in self._ledger.still_open(Card) if status in (None, card.status)]

    def find(self, card_id: str, now: datetime) -> Card:
        recent = reversed(self._ledger.between(Card, now.date() - _REMEMBERED_FOR, date.max))
        if card := next((card for card in recent if card.id == card_id.strip().lower()), None):
            return card
        raise AgencyError(f"There is no card {card_id[:20]}. See: agency approvals")

    def ask(self, now: datetime, **fields: Any) -> None:
        card = Card(id=ids.digest(f"{fields['trace_id']}/{now.isoformat()}")[:6], asked_at=now, **fields)
        with self._ledger.transaction():
            self._ledger.append(card, now)
            self._hold(card, "awaiting_approval", now)

    def answer(
        self, card_id: str, by: str, signer: Signer | None, now: datetime, rubber_stamp_seconds: float
    ) -> Answer:
        """With a signer it approves; without, it rejects. Only a card's first answer counts."""
        with self._ledger.transaction():
            card = self.find(card_id, now)
            if card.status != "pending":
                return Answer(card, is_new=False)
            if now >= card.expires_at:
                return Answer(self._end(card, "expired", "no_answer", now), is_new=False)
            shown = self._ledger.recall(shown_key(card))
            seconds = (now - (datetime.fromisoformat(shown) if shown else card.asked_at)).total_seconds()
            card = card.model_copy(update={"answered_by": by, "answered_at": now, "seconds_to_answer": seconds})
            if signer is None:
                return Answer(self._end(card, "rejected", "rejected", now), is_new=True)
            signature = signer.sign(card.order, by, now).signature if card.order else None
            approved = {"status": "approved", "is_open": card.order is not None, "signature": signature}
            return Answer(self._save(card, now, is_rubber_stamp=seconds < rubber_stamp_seconds, **approved), True)

    def lapse(self, now: datetime, withdraw_because: str | None = None) -> None:
        """Silence is a hold."""
        for seen in self.open("pending"):
            is_withdrawn = withdraw_because is not None and seen.order is not None
            if now >= seen.expires_at or is_withdrawn:
                with self._ledger.transaction():
                    if (card := self.find(seen.id, seen.asked_at)).status == "pending":
                        reason = withdraw_because if is_withdrawn else None
                        self._end(card, "withdrawn" if reason else "expired", reason or "no_answer", now)
        for seen in self.open("approved"):
            if now - approval_of(seen).issued_at > _UNUSABLE_AFTER:
                self._drop_approval(seen, now)

    def _drop_approval(self, seen: Card, now: datetime) -> None:
        """The order gate would refuse it, but cannot while the broker or the policy is out of reach."""
        with self._ledger.transaction():
            card, entry = self.find(seen.id, seen.asked_at), self._ledger.last_of_trace(Entry, seen.trace_id or "")
            if not card.is_open:
                return
            if card.order and not (entry and entry.submitted_at):
                blocked = Entry.unsent(card.order, "approval_age").model_copy(update={"status": "BLOCKED"})
                self._ledger.append(blocked, now)
            self.mark_used(card, now)

    def mark_used(self, card: Card, now: datetime) -> None:
        self._save(card, now, is_open=False)

    def ask_again(self, ticker: str, session: date, now: datetime) -> None:
        """The next round of pricing then takes that plan up afresh."""
        with self._ledger.transaction():
            entry = self._ledger.last_of_trace(Entry, ids.trace_id(session, ticker))
            if entry is None:
                raise AgencyError(f"No card for {ticker} was missed on {session}. See: agency why {ticker}")
            if entry.submitted_at:
                raise AgencyError(f"{ticker}'s order was already sent, and a plan is sent only once.")
            if any(card.trace_id == entry.trace_id for card in self.open()):
                raise AgencyError(f"{ticker} has an open card. See: agency approvals")
            self._ledger.append(Entry.unsent(entry.order, ASKED_AGAIN), now)

    def _end(self, card: Card, status: str, reason: str, now: datetime) -> Card:
        self._hold(card, reason, now)
        return self._save(card, now, status=status, is_open=False)

    def _hold(self, card: Card, reason: str, now: datetime) -> None:
        earlier = self._ledger.last_of_trace(Entry, card.trace_id or "")
        if card.order and not (earlier and earlier.submitted_at):  # A restored card may be older than its order.
            self._ledger.append(Entry.unsent(card.order, reason), now)

    def _save(self, card: Card, now: datetime, **changes: Any) -> Card:
        card = card.model_copy(update=changes)
        self._ledger.append(card, now)
        return card
