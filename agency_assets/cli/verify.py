"""`agency verify`."""

from agency_assets.cli.terminal import progress, say
from agency_assets.compliance.verify import reproduction_faults
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.faults import Fault
from agency_assets.core.records import Plan
from agency_assets.wiring import batches
from resources.audit import first_break
from resources.home import Home

_FAULTS_SHOWN = 5


def verify_home(home: Home) -> None:
    with home.locked():
        if problem := first_break(home.ledger.rows(), home.ledger.mirror):
            raise AgencyError(f"The audit trail is broken: {problem}. Restore the home from a copy.")
        count, head = home.ledger.head()
        say(f"The audit chain is whole and equals its mirror: {count:,} records, ending in {head[:12]}.")
        first, last = home.ledger.first(Plan), home.ledger.last(Plan)
        if first is None or last is None:
            say("No session has been traded yet, so there is nothing to reproduce.")
            return
        sessions, faults = nyse().between(first.session, last.session), list[Fault]()
        with progress("Rebuilding sessions", len(sessions)) as steps:
            for batch in batches(home, sessions):
                faults += reproduction_faults(batch, home.lake)
                steps.advance(len(batch.sessions))
    if not faults:
        say(f"All {len(sessions):,} sessions from {sessions[0]} to {sessions[-1]} reproduce, and pass every check.")
        return
    for fault in sorted(faults, key=lambda fault: fault.session)[:_FAULTS_SHOWN]:
        say(f"  {fault.session}: {fault.detail}")
    raise AgencyError(
        f"{len({fault.session for fault in faults}):,} of {len(sessions):,} sessions do not reproduce. "
        "A stored table is mended by agency run --session DATE. If raw data or the code has changed, replay again."
    )
