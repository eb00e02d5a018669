"""Where each planned buy and each card stands now, by the ledger and today's policy."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime

from agency_assets.compliance.card_states import State, card_state, entry_state
from agency_assets.compliance.cards import ASKED_AGAIN
from agency_assets.core import ids, tables
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Card, Entry, Posting
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.flags import open_flags
from resources.storage.home import Home
from resources.storage.ledger import SqliteLedger

ETHICS_TABLES = tables.COMPANIES, tables.TICKER_CHANGES, tables.HOLDINGS
PLANNED = State("planned", "A buy is planned, and has not been sent.")
_LAST_THE_SESSION = ("earnings_window", "reentry_cooldown", "daily_loss_halt", "universe_membership", "no_split")


def ethics_screen(home: Home, policy: Policy) -> EthicsScreen:
    companies, changes, holdings = map(home.lake.everything, ETHICS_TABLES)
    return EthicsScreen(policy, companies, changes, holdings, home.mode)


def blocked_tickers(ledger: SqliteLedger, ethics: EthicsScreen, tickers: Iterable[str], day: date) -> dict[str, State]:
    """Those that the order gate would refuse on ethics, whatever the plan says."""
    flagged, found = open_flags(ledger), {}
    for ticker in tickers:
        if objection := ethics.objection(ticker, day):
            why = f"it is now excluded ({objection.detail.rstrip('.')})"
        elif ticker in flagged:
            why = "an ethics flag waits for your answer"
        else:
            continue
        found[ticker] = State("blocked", f"It will not be bought: {why}.")
    return found


def may_ask_again(ledger: SqliteLedger, entry: Entry, ethics: EthicsScreen) -> bool:
    """Not if this unsent buy would be refused at any price."""
    if entry.block_reason in (ASKED_AGAIN, *_LAST_THE_SESSION):
        return False
    return not blocked_tickers(ledger, ethics, [entry.order.ticker], entry.order.session)


def card_states(ledger: SqliteLedger, trace: str, now: datetime) -> dict[str, State]:
    """By card id, the oldest first. What follows a card in its trace belongs to it, until the next is asked for."""
    cards, entries, sales, newest = dict[str, Card](), dict[str, Entry](), defaultdict(list), ""
    for row in ledger.rows_of_trace(trace):
        if row.kind == "Card":
            card = Card.model_validate_json(row.body)
            newest = newest if card.id in cards else card.id
            cards[card.id] = card
        elif row.kind == "Entry":
            entry = Entry.model_validate_json(row.body)
            newest = "" if entry.block_reason == ASKED_AGAIN else newest
            entries[newest] = entry
        elif row.kind == "Posting" and newest:
            posting, asked = Posting.model_validate_json(row.body), cards[newest]
            if posting.kind == "sell" and (posting.session, posting.exit_reason) == (asked.session, asked.exit_reason):
                sales[newest].append(posting)
    return {
        name: card_state(card, now, entries.get(name) if card.order else None, sales[name])
        for name, card in cards.items()
    }


def buy_state(ledger: SqliteLedger, entry: Entry, now: datetime) -> State:
    """Until the order is sent, its card knows more than the entry does."""
    card = ledger.last_of_trace(Card, entry.order.trace_id) if entry.block_reason == "awaiting_approval" else None
    return card_state(card, now, entry) if card else entry_state(entry)


def buy_states(
    ledger: SqliteLedger, session: date, planned: Iterable[str], now: datetime, ethics: EthicsScreen | None
) -> dict[str, State]:
    """Of that session's planned tickers, and of any other that has an entry. `ethics` is None in a replay."""
    states = dict.fromkeys(planned, PLANNED)
    for ticker in {one.order.ticker for one in ledger.between(Entry, session, session)}:
        if entry := ledger.last_of_trace(Entry, ids.trace_id(session, ticker)):
            states[ticker] = buy_state(ledger, entry, now)
    if ethics and session >= now.astimezone(NEW_YORK).date():
        unsent = [
            name for name, one in states.items() if one.label in ("planned", "waiting", "approved", "asked again")
        ]
        states |= blocked_tickers(ledger, ethics, unsent, session)
    return states
