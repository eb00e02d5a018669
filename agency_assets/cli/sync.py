"""`agency sync`."""

from collections import Counter
from typing import NamedTuple

from agency_assets.cli import facts
from agency_assets.cli.exit_codes import DegradedError
from agency_assets.cli.terminal import progress, say, show_table
from agency_assets.compliance.tax_report import refresh_tax_report
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.sync.steps import STEPS, Step, SyncResult, sync
from agency_assets.universe.candidates import current_universe
from agency_assets.universe.checks import size_alarm
from resources.runtime import clock
from resources.storage.home import Home


def run_sync(home: Home) -> None:
    with progress("Syncing") as steps:
        result = sync(home, clock.now(), steps.describe)
    refresh_tax_report(home)
    datasets = [_dataset(step, result) for step in STEPS]
    facts.record(session=result.session, is_degraded=result.is_degraded, datasets=datasets, remarks=result.remarks)
    show_table(["Dataset", "Provider", "Status", "Rows", "Note"], map(_cells, STEPS, datasets))
    if any(step.provider == "finnhub" for step in result.skipped):
        say("Without a calendar, earnings dates are estimated from each company's past releases, with a margin.")
    for remark in result.remarks:
        say(remark)
    say(f"\nSynced through {result.session}: {'DEGRADED' if result.is_degraded else 'PASS'}.", "bold")
    if home.lake.files(tables.BARS):
        _show_universe(home)
    elif not result.is_degraded:
        raise AgencyError("There are still no prices. Set ALPACA_API_KEY and ALPACA_SECRET_KEY, or use agency import.")
    if result.is_degraded:
        raise DegradedError(
            "A provider failed. What did arrive is stored. "
            "Run agency sync again to fetch the rest, or agency doctor to see why it failed."
        )


class _Dataset(NamedTuple):
    dataset: str
    provider: str
    status: str
    rows: int | None
    reason: str | None
    affected: list[str]


def _dataset(step: Step, result: SyncResult) -> _Dataset:
    if (outcome := result.outcomes.get(step)) is None:
        return _Dataset(step.dataset, step.provider, "off", None, result.skipped[step], [])
    status = "FAILED" if outcome.problem else "ok"
    return _Dataset(step.dataset, step.provider, status, outcome.rows, outcome.problem, sorted(outcome.affected))


def _cells(step: Step, one: _Dataset) -> list[str | None]:
    note = one.reason
    if one.status == "FAILED":
        affected = (
            f"blocks {len(one.affected)} ticker{'s' * (len(one.affected) != 1)}"
            if step.blocks_tickers
            else " ".join(one.affected[:9])
        )
        note = f"{note}; {affected}".rstrip("; ")
    return [one.dataset, one.provider, one.status, "" if one.rows is None else f"{one.rows:,}", note]


def _show_universe(home: Home) -> None:
    batch, entries = current_universe(home, None)
    refusals = Counter(entry["reason"] for entry in entries if entry["status"] == "EXCLUDED")
    approved = len(entries) - refusals.total()
    facts.record(universe={"session": batch.sessions[0], "approved": approved, "excluded": refusals})
    commonest = ", ".join(f"{reason} {count}" for reason, count in refusals.most_common(4))
    say(f"Universe for {batch.sessions[0]}: {approved} approved, {refusals.total()} excluded ({commonest}).")
    if alarm := size_alarm(approved, batch.policy.universe):
        say(alarm, "yellow")
