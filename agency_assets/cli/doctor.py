"""`agency doctor`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import progress, say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.operations.doctor import examine
from resources.runtime import clock
from resources.storage.home import Home


def run_doctor(home: Home) -> None:
    with progress("Checking"):
        findings = list(examine(home, clock.now()))
    facts.record(findings=findings)
    show_table(["Check", "Result", "Found", "Fix"], findings)
    if failures := [finding.topic for finding in findings if finding.level == "FAIL"]:
        raise AgencyError(f"Mend these first: {', '.join(failures)}.")
    say("\nNothing blocks every trade.")
