"""`agency doctor`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import progress, say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.operations.doctor import diagnoses_of, examine
from agency_assets.operations.health import health
from resources.runtime import clock
from resources.storage.home import Home


def run_doctor(home: Home) -> None:
    with progress("Checking"):
        found = health(home)
        findings = [*diagnoses_of(found), *examine(home, clock.now())]
    facts.record(findings=findings, health=found.as_facts())
    show_table(["Check", "Result", "Found", "Fix"], findings)
    if failures := dict.fromkeys(finding.topic for finding in findings if finding.level == "FAIL"):
        raise AgencyError(f"Mend these first: {', '.join(failures)}.")
    say(
        "\nNothing blocks every trade."
        if found.is_good
        else f"\nNothing in the set-up blocks every trade. {found.headline}"
    )
