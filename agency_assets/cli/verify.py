"""`agency verify`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import progress, say
from agency_assets.core.errors import CheckFailedError, DamagedFileError
from agency_assets.core.faults import Fault
from agency_assets.core.records import Pin, Plan
from agency_assets.replay.verify import rebuild_sessions
from resources.storage.copies import require_whole_files
from resources.storage.home import Home

_FAULTS_SHOWN = 5
_PAPER_STAYS = "Otherwise the code has changed since; what was traded stays as the ledger recorded it."


def verify_home(home: Home) -> None:
    with home.locked():
        problem = home.audit_break()
        facts.record(audit_break=problem)
        if problem:
            raise CheckFailedError(f"The audit trail is broken: {problem}. Run agency repair.")
        count, head = home.ledger.head()
        say(f"The audit chain is whole and equals its mirror: {count:,} records, ending in {head[:12]}.")
        try:
            require_whole_files(home.root)
        except DamagedFileError as error:
            facts.record(damage=str(error))
            raise CheckFailedError(str(error)) from error
        say(f"All {len(home.lake.checksums.listed()):,} files of the imports and the lake match their checksums.")
        sessions, faults = sorted({*home.ledger.sessions_with(Plan), *home.ledger.sessions_with(Pin)}), list[Fault]()
        facts.record(audit_records=count, audit_head=head, sessions=len(sessions), faults=[])
        facts.record(sessions_not_recomputed=(kept := 0))
        if not sessions:
            say("No session has been planned or traded yet, so there is nothing to reproduce.")
            return
        with progress("Rebuilding sessions", len(sessions)) as steps:
            for count, found, has_earlier_rules in rebuild_sessions(home, sessions):
                faults, kept = faults + found, kept + count * has_earlier_rules
                steps.advance(count)
    facts.record(faults=faults, sessions_not_recomputed=kept)
    if kept:
        say(f"{kept:,} sessions have earlier rules. They were not recomputed, only compared with their stored hashes.")
    if not faults:
        proof = "pass" if kept else "reproduce, and pass every check"
        say(f"All {len(sessions):,} sessions from {sessions[0]} to {sessions[-1]} {proof}.")
        return
    for fault in sorted(faults, key=lambda fault: fault.session)[:_FAULTS_SHOWN]:
        say(f"  {fault.session}: {fault.detail}")
    raise CheckFailedError(
        f"{len({fault.session for fault in faults}):,} of {len(sessions):,} sessions do not reproduce. "
        "If a stored table differs, agency repair mends it. "
        + (_PAPER_STAYS if home.mode == "paper" else "If raw data or the code has changed, replay again.")
    )
