"""`agency approvals`, `approve` and `reject`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, say
from agency_assets.compliance import wording
from agency_assets.compliance.cards import Cards
from agency_assets.compliance.notices import AI_NOTICE
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Entry
from agency_assets.execution.day.paper import require_paper
from agency_assets.operations import controls
from resources.runtime import clock, heartbeat
from resources.storage.home import Home


def show_approvals(home: Home) -> None:
    require_paper(home)
    operations, today = home.operations(), clock.today()
    cards = [card for card in Cards(home.ledger).open("pending") if card.expires_at > clock.now()]
    for card in cards:
        heading(f"Card {card.id}, until {operations.local(card.expires_at)}")
        say(f"{card.text}\n{AI_NOTICE}\nagency approve {card.id}    agency reject {card.id}")
    if not cards:
        say("No card is waiting.")
    entries = {entry.trace_id: entry for entry in home.ledger.between(Entry, today, today)}
    in_hand = {card.trace_id for card in (*cards, *Cards(home.ledger).open("approved"))}
    missed = [entry for entry in entries.values() if not entry.submitted_at and entry.trace_id not in in_hand]
    facts.record(cards=[card.model_dump(exclude={"signature"}) for card in cards], not_bought=missed)
    if missed:
        heading("Not bought today")
        say("\n".join(map(wording.outcome, missed)))
        say("Until entries end, this prices one afresh: agency approvals --again TICKER")
    _warn_if_not_running(home)


def answer(home: Home, card_id: str, by: str, *, approves: bool) -> None:
    counted, text = controls.answer(home, card_id, by, approves=approves)
    if not counted:
        raise AgencyError(f"{text} See: agency approvals")
    say(text)
    _warn_if_not_running(home)


def _warn_if_not_running(home: Home) -> None:
    is_running = heartbeat.is_alive(home.root)
    facts.record(is_running=is_running)
    if not is_running:
        say(controls.NOT_RUNNING, "yellow")
