"""The report to the operator that ends a paper day."""

from datetime import date, datetime, timedelta

from agency_assets.compliance import wording
from agency_assets.compliance.notices import away_until, tell
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Entry, Mark, Posting


def report_day(ledger: Ledger, mark: Mark, before: Mark | None, now: datetime) -> None:
    session = mark.session
    entries = {entry.trace_id: entry for entry in ledger.between(Entry, session, session)}
    postings = ledger.between(Posting, before.session + timedelta(days=1) if before else date.min, session)
    text = wording.daily_report(mark, before, postings, entries.values())
    if until := away_until(ledger, session):
        text = f"Daily digest, while you are away until {until}.\n{text}"
    tell(ledger, now, f"report/{session}", text, is_alert=not mark.agrees_with_broker)
