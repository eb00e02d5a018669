"""Delivers what the ledger holds for the operator. Each channel keeps its place, so an outage only delays."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from agency_assets.compliance import wording
from agency_assets.compliance.cards import Cards, shown_key
from agency_assets.compliance.fills import fill_message
from agency_assets.compliance.notices import AI_NOTICE, away_until
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.core.plain_words import readable
from agency_assets.core.records import Card, Entry, EntryOrder, Note, Notice, Posting
from resources.messaging.addresses import AlertAddress
from resources.messaging.telegram import Buttons, Telegram, TelegramError
from resources.runtime import clock
from resources.runtime.secrets import redacted
from resources.storage.audit import AuditRow
from resources.storage.ledger import SqliteLedger

ReadOperations = Callable[[], Operations]
"""Only a card needs it to succeed, so that a faulty operations.yaml stops no alert."""
SECONDS_BETWEEN_MESSAGES = 1.0
_STALE_AFTER = timedelta(days=4)
_LONGEST_TEXT = 1900
"""Telegram takes 4,096 UTF-16 units, and a character may need two."""


class UndeliveredError(Exception):
    pass


class Message(NamedTuple):
    text: str
    buttons: Buttons = ()
    card: Card | None = None


def parts_of(text: str) -> list[str]:
    parts = [""]
    for line in redacted(text).splitlines():
        if len(parts[-1]) + len(line) > _LONGEST_TEXT and parts[-1]:
            parts.append("")
        parts[-1] += f"{line[:_LONGEST_TEXT]}\n"
    return [f"{part}\n{AI_NOTICE}" for part in parts]


class Channel(Protocol):
    name: str

    def deliver(self, message: Message) -> None: ...


class TelegramChannel:
    name = "telegram"

    def __init__(
        self, ledger: SqliteLedger, bot: Telegram, chat_id: int, send_chart: Callable[[EntryOrder, int], None]
    ) -> None:
        self._ledger, self._bot, self._chat_id, self._send_chart = ledger, bot, chat_id, send_chart

    def deliver(self, message: Message) -> None:
        *first, last = parts_of(message.text)
        card, key = message.card, f"card/{message.card.id}/message" if message.card else ""
        try:
            if card and card.status != "pending":
                if sent := self._ledger.recall(key):
                    self._bot.edit(self._chat_id, int(sent), last, message.buttons)
                return
            for part in first:
                self._bot.send(self._chat_id, part)
            message_id = self._bot.send(self._chat_id, last, message.buttons)
        except TelegramError as error:
            if card and card.status != "pending" and error.status == 400:
                return  # The operator has deleted that message, or it says this already.
            time.sleep(min(error.retry_after, 60))
            raise UndeliveredError(str(error)) from None
        if card:
            self._ledger.remember(key, str(message_id))
            self._ledger.remember(shown_key(card), clock.now().isoformat())
            if card.order:
                self._send_chart(card.order, message_id)


class AppriseChannel:
    def __init__(self, number: int, address: str) -> None:
        self.name, self._address = f"address {number}", AlertAddress(address)

    def deliver(self, message: Message) -> None:
        if (card := message.card) and card.status != "pending":
            return
        how = f"\nAnswer with: agency approve {card.id}, or agency reject {card.id}" if card else ""
        for part in parts_of(message.text + how):
            if not self._address.send(part):
                raise UndeliveredError(f"alert {self.name} did not take the message")


def deliver_new(
    ledger: SqliteLedger, operations: ReadOperations, channel: Channel, pause: Callable[[float], object] = time.sleep
) -> None:
    key = f"delivered/{channel.name}"
    rows = list(ledger.rows(after=int(ledger.recall(key) or 0)))
    for row in rows:
        if clock.now() - datetime.fromisoformat(row.at) < _STALE_AFTER and (
            message := _message(ledger, operations, row)
        ):
            channel.deliver(message._replace(text=_dry_run_label(operations) + message.text))
            ledger.remember(key, str(row.seq))
            pause(SECONDS_BETWEEN_MESSAGES)
    if rows:
        ledger.remember(key, str(rows[-1].seq))


def _dry_run_label(operations: ReadOperations) -> str:
    try:
        return "DRY RUN · " * operations().is_dry_run
    except (AgencyError, OSError):
        return ""


def _message(ledger: SqliteLedger, operations: ReadOperations, row: AuditRow) -> Message | None:
    match row.kind:
        case "Card":
            return _card_message(ledger, operations, Card.model_validate_json(row.body))
        case "Notice":
            notice = Notice.model_validate_json(row.body)
            return Message("🚨 " * notice.is_alert + notice.text)
        case "Note":
            return Message(wording.one_line(readable(Note.model_validate_json(row.body).text)))
        case "Posting":
            text = fill_message(ledger, Posting.model_validate_json(row.body))
            return Message(text) if text else None
        case "Entry":
            entry = Entry.model_validate_json(row.body)
            if entry.status in ("BLOCKED", "REJECTED", "EXPIRED") and not away_until(ledger, entry.session):
                again = [] if entry.submitted_at else [_again(entry.order.ticker)]
                return Message(f"Not bought. {wording.outcome(entry)}", again)
    return None


def _again(ticker: str) -> tuple[str, str]:
    return "Ask again", f"again:{ticker}"


def _card_message(ledger: SqliteLedger, operations: ReadOperations, card: Card) -> Message | None:
    if card.status == "approved" and card.order and not card.is_open:
        return None  # Its approval has been shown already.
    if card.status != "pending":
        again = [_again(card.ticker)] if card.status == "expired" and card.order else []
        return Message(f"{card.text}\n\n{card.status.upper()}.", again, card)
    if card.expires_at <= clock.now() or Cards(ledger).find(card.id, card.asked_at).status != "pending":
        return None
    footer = f"No answer by {operations().local(card.expires_at)} means no. Card {card.id}."
    return Message(
        f"{card.text}\n\n{footer}", [("Approve", f"approve:{card.id}"), ("Reject", f"reject:{card.id}")], card
    )
