"""`agency import`, and its report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from agency_assets.cli.terminal import heading, progress, say, show_table
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Plan
from agency_assets.ingest.importer import FileReport, forget_files, import_files, name_of
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.rejected_rows import RowIssue
from agency_assets.ingest.source import Source
from resources.runtime import clock
from resources.storage.home import Home

_COLUMNS = ("File", "Kind", "Layout", "Rows", "Kept", "Already stored", "Set aside")
_FILES_LISTED = 40


def import_paths(home: Home, paths: Sequence[Path], options: ImportOptions) -> None:
    if home.mode == "demo":
        raise AgencyError("A demo home holds only synthetic data. First run: agency init --mode replay")
    with progress("Importing") as steps:
        result = import_files(home, paths, options, clock.now(), steps.describe)
    if len(result.files) > _FILES_LISTED:
        _summarise(result.files)
    else:
        if read := [_cells(report.name, [report]) for report in result.files if report.source]:
            show_table(_COLUMNS, read)
        for report in result.files:
            _explain(report, options)
    for remark in result.joined:
        say(remark)
    _say_what_changed(home, result.changed_tables)


def forget_paths(home: Home, paths: Sequence[Path]) -> None:
    changed = forget_files(home, [name_of(path) for path in paths], clock.now())
    say(f"Took back {', '.join(name_of(path) for path in paths)}.")
    _say_what_changed(home, changed)


def _say_what_changed(home: Home, changed: list[str]) -> None:
    if not changed:
        say("Nothing new; the home is unchanged.")
    elif home.ledger.last(Plan):
        say(
            f"Changed: {', '.join(sorted(changed))}. To see whether that touches sessions already traded: agency verify"
        )


def _cells(name: str, reports: list[FileReport]) -> list[str | None]:
    sources = [report.source for report in reports if report.source]
    counts = (
        sum(report.rows_read for report in reports),
        sum(source.added for source in sources),
        sum(source.already_stored for source in sources),
        sum(finding.rows for source in sources for finding in source.rejected.set_aside),
    )
    return [name, sources[0].kind.name, reports[0].vendor, *(f"{count:,}" for count in counts)]


def _summarise(reports: list[FileReport]) -> None:
    """For many files: a row per kind and layout, and a line per finding."""
    alike, files, rows = defaultdict(list), defaultdict(list), Counter[str]()
    for report in reports:
        if (source := report.source) is None:
            files[f"skipped: {report.skipped_because}"].append(report.name)
            continue
        alike[source.kind.name, report.vendor].append(report)
        for verb, finding in _findings(source):
            files[line := f"{verb}: {finding.reason}"].append(report.name)
            rows[line] += finding.rows
        for note in source.rejected.notes:
            files[note].append(report.name)
    if alike:
        show_table(_COLUMNS, [_cells(_some([one.name for one in group]), group) for group in alike.values()])
    for line, names in files.items():
        say(f"{_some(names)}: {line}" + f" ({rows[line]:,} rows)" * bool(rows[line]))


def _findings(source: Source) -> list[tuple[str, RowIssue]]:
    """Rows are flagged as they are read, and may still be set aside after that."""
    flagged = source.rejected.flagged if source.added or source.already_stored else []
    return [*(("set aside", one) for one in source.rejected.set_aside), *(("flagged", one) for one in flagged)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:2]) + f" and {len(names) - 2:,} more" * (len(names) > 2)


def _explain(report: FileReport, options: ImportOptions) -> None:
    if report.source is None:
        say(f"Skipped {report.name}: {report.skipped_because}.")
        return
    rejected = report.source.rejected
    lines = [
        f"{verb} {finding.rows:,} (first in line {finding.first_line:,}): {finding.reason}"
        + f" ({finding.extent})" * bool(finding.extent)
        for verb, finding in _findings(report.source)
    ]
    if options.replace and report.source.overruled:
        lines.append(f"replaced {report.source.overruled:,} stored rows that differed")
    if lines or rejected.notes:
        heading(report.name)
        say("\n".join(f"  {line}" for line in (*rejected.notes, *lines)))
