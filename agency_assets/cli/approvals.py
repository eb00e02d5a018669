"""`agency approvals`, `approve` and `reject`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, say
from agency_assets.compliance import wording
from agency_assets.compliance.notices import AI_NOTICE
from agency_assets.core.errors import AgencyError
from agency_assets.execution.day.paper import require_paper
from agency_assets.operations import controls
from agency_assets.operations.health import health
from agency_assets.operations.round_problems import NOT_RUNNING
from agency_assets.reporting.account import inbox
from agency_assets.reporting.buys import buy_state
from resources.runtime import clock, heartbeat
from resources.storage.home import Home


def show_approvals(home: Home) -> None:
    require_paper(home)
    operations, waiting = home.operations(), inbox(home.ledger, clock.now())
    cards, missed = waiting.cards, waiting.missed
    for card in cards:
        heading(f"Card {card.id}, until {operations.local(card.expires_at)}")
        say(f"{card.text}\n{AI_NOTICE}\nagency approve {card.id}    agency reject {card.id}")
    if not cards:
        say("No card is waiting.")
    facts.record(cards=[card.model_dump(exclude={"signature"}) for card in cards], not_bought=missed)
    if missed:
        heading("Not bought today")
        for entry in missed:
            why = buy_state(home.ledger, entry, clock.now()).text.removeprefix("Not bought: ")
            say(wording.one_line(f"{entry.order.ticker}: {why}"))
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
        say(NOT_RUNNING, "yellow")
    elif not (found := health(home, "entries")).is_good:
        say("\n".join(map(found.describe, found.problems)), "yellow")
