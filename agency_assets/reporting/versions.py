"""Which packages the ledger's plans were made with."""

from collections import defaultdict
from datetime import date

from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import kept_versions
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Plan


def sessions_by_dependency_hash(ledger: Ledger) -> dict[str, list[date]]:
    found = defaultdict(list)
    for plan in ledger.between(Plan, date.min, date.max):
        found[plan.build.dependency_hash].append(plan.session)
    return found


def versions_behind(ledger: Ledger, beginning: str) -> tuple[str, dict[str, str]]:
    """The whole hash, and each package's version."""
    matches = [one for one in sessions_by_dependency_hash(ledger) if one.startswith(beginning.strip().lower())]
    if len(matches) != 1:
        how_many = "Several dependency hashes here begin" if matches else "No dependency hash here begins"
        raise AgencyError(f"{how_many} with {beginning[:40]!r}. To list them, run: agency versions")
    if not (versions := kept_versions(ledger, matches[0])):
        raise AgencyError(f"The release that recorded {matches[0]} kept no list of its packages.")
    return matches[0], versions
