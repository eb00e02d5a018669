"""Ends a paper day: the closing mark, and the report of it to the operator."""

from datetime import date, timedelta

from agency_assets.compliance import wording
from agency_assets.compliance.notices import away_until, tell
from agency_assets.core.broker import Broker
from agency_assets.core.records import Entry, Posting
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import closing_mark
from agency_assets.portfolio.session_context import SessionContext


def mark_and_report(book: Book, broker: Broker, context: SessionContext) -> None:
    ledger, session, before = book.ledger, book.session, book.last_mark
    mark = closing_mark(book, broker, context)
    entries = {entry.trace_id: entry for entry in ledger.between(Entry, session, session)}
    postings = ledger.between(Posting, before.session + timedelta(days=1) if before else date.min, session)
    text = wording.daily_report(mark, before, postings, entries.values())
    if until := away_until(ledger, session):
        text = f"Daily digest, while you are away until {until}.\n{text}"
    with ledger.transaction():
        book.save_mark(mark)
        tell(ledger, book.clock.now(), f"report/{session}", text, is_alert=not mark.agrees_with_broker)
