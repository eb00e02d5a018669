"""`agency import`, and its report."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from agency_assets.cli.terminal import heading, progress, say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.jobs import FileReport, import_files
from agency_assets.ingest.options import ImportOptions
from resources.home import Home


def import_paths(home: Home, paths: Sequence[Path], options: ImportOptions) -> None:
    if home.mode == "demo":
        raise AgencyError("A demo home holds only synthetic data. First run: agency init --mode replay")
    with progress("Importing") as steps:
        reports = import_files(home, paths, options, datetime.now(UTC), steps.describe)
    read = [(report, report.source) for report in reports if report.source]
    if read:
        show_table(
            ["File", "Kind", "Rows", "Kept", "Already stored", "Set aside"],
            [
                [report.name, source.kind.name]
                + [f"{count:,}" for count in (report.rows_read, source.added, source.already_stored)]
                + [f"{sum(finding.rows for finding in source.sieve.set_aside):,}"]
                for report, source in read
            ],
        )
    for report in reports:
        _explain(report, options)
    if not any(source.added for _, source in read):
        say("Nothing new; the home is unchanged.")


def _explain(report: FileReport, options: ImportOptions) -> None:
    if report.source is None:
        say(f"Skipped {report.name}: {report.skipped_because}.")
        return
    sieve = report.source.sieve
    lines = [
        f"{verb} {finding.rows:,} (first in line {finding.first_line:,}): {finding.reason}"
        for verb, findings in (("set aside", sieve.set_aside), ("kept", sieve.flagged))
        for finding in findings
    ]
    if options.replace and report.source.overruled:
        lines.append(f"replaced {report.source.overruled:,} stored rows that differed")
    if lines or sieve.notes:
        heading(report.name)
    for line in (*sieve.notes, *lines):
        say(f"  {line}")
