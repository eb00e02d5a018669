"""`agency sync`."""

from collections import Counter

import typer

from agency_assets.cli.terminal import progress, say, show_table
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.jobs.harvest import Outcome
from agency_assets.ingest.jobs.sync import STEPS, Step, sync
from agency_assets.universe.jobs.candidates import current_universe
from agency_assets.universe.size import size_alarm
from resources import clock
from resources.home import Home

DEGRADED_EXIT_CODE = 3


def run_sync(home: Home) -> None:
    with progress("Syncing") as steps:
        result = sync(home, clock.now(), steps.describe)
    rows = [
        [
            step.dataset,
            step.provider,
            *(_cells(step, result.outcomes[step]) if step in result.outcomes else ["off", "", result.skipped[step]]),
        ]
        for step in STEPS
    ]
    show_table(["Dataset", "Provider", "Status", "Rows", "Note"], rows)
    if any(step.provider == "finnhub" for step in result.skipped):
        say("Without a calendar, earnings dates are estimated from last year's filings, with a wide margin.")
    for remark in result.remarks:
        say(remark)
    say(f"\nSynced through {result.session}: {'DEGRADED' if result.is_degraded else 'PASS'}.", "bold")
    if home.lake.files(tables.BARS):
        _show_universe(home)
    elif not result.is_degraded:
        raise AgencyError("There are still no prices. Set ALPACA_API_KEY and ALPACA_SECRET_KEY, or use agency import.")
    if result.is_degraded:
        say(
            "What did arrive is stored. Run agency sync again to fetch the rest, or agency doctor to see why it failed."
        )
        raise typer.Exit(DEGRADED_EXIT_CODE)


def _cells(step: Step, outcome: Outcome) -> list[str]:
    if not outcome.problem:
        return ["ok", f"{outcome.rows:,}", ""]
    affected = (
        f"holds {len(outcome.affected)} tickers" if step.holds_tickers else " ".join(sorted(outcome.affected)[:9])
    )
    return ["FAILED", f"{outcome.rows:,}", f"{outcome.problem}; {affected}".rstrip("; ")]


def _show_universe(home: Home) -> None:
    batch, entries = current_universe(home, None)
    refusals = Counter(entry["reason"] for entry in entries if entry["status"] == "EXCLUDED")
    approved = len(entries) - refusals.total()
    commonest = ", ".join(f"{reason} {count}" for reason, count in refusals.most_common(4))
    say(f"Universe for {batch.sessions[0]}: {approved} approved, {refusals.total()} excluded ({commonest}).")
    if alarm := size_alarm(approved, batch.policy.universe):
        say(alarm, "yellow")
