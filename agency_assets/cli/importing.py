"""`agency import`, and its report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from agency_assets.cli.terminal import heading, progress, say, show_table
from agency_assets.compliance.tax_report import refresh_tax_report
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Plan
from agency_assets.ingest.importer import FileReport, forget_files, import_files, name_of
from agency_assets.ingest.kinds import BARS
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.rejected_rows import RowIssue
from agency_assets.ingest.source import Source
from resources.runtime import clock
from resources.storage.home import Home

_COLUMNS = ("File", "Kind", "Layout", "Rows", "Kept", "Already stored", "Set aside")
_FILES_LISTED, _TICKERS_LISTED = 40, 10


def import_paths(home: Home, paths: Sequence[Path], options: ImportOptions) -> None:
    if home.mode == "demo":
        raise AgencyError("A demo home holds only synthetic data. First run: agency init --mode replay")
    with progress("Reading" if options.dry_run else "Importing") as steps:
        result = import_files(home, paths, options, clock.now(), steps.describe)
    refresh_tax_report(home, result.changed_tables)
    if len(result.files) > _FILES_LISTED:
        _summarise(result.files, options.dry_run)
    else:
        if read := [_cells(report.name, [report]) for report in result.files if report.source]:
            show_table(_COLUMNS, read)
        for report in result.files:
            _explain(report, options)
    for remark in result.joined:
        say(remark)
    if result.refusal:
        raise AgencyError(f"The import would stop. {result.refusal}")
    if options.dry_run:
        say("\nThis was a dry run: nothing was stored.")
    else:
        _say_what_changed(home, result.changed_tables)


def forget_paths(home: Home, paths: Sequence[Path]) -> None:
    changed = forget_files(home, [name_of(path) for path in paths], clock.now())
    refresh_tax_report(home, changed)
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


def _summarise(reports: list[FileReport], is_dry_run: bool) -> None:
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
        for note in (*(_how_it_is_read(report) if is_dry_run else ()), *source.rejected.notes):
            files[note].append(report.name)
    if alike:
        show_table(_COLUMNS, [_cells(_some([one.name for one in group]), group) for group in alike.values()])
    for line, names in files.items():
        say(f"{_some(names)}: {line}" + f" ({rows[line]:,} rows)" * bool(rows[line]))


def _findings(source: Source) -> list[tuple[str, RowIssue]]:
    """Rows are flagged as they are read, and may still be set aside after that."""
    flagged = source.rejected.flagged if source.added or source.already_stored else []
    return [*(("set aside", one) for one in source.rejected.set_aside), *(("flagged", one) for one in flagged)]


def _some(names: list[str], most: int = 2) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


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
    reading = [*_how_it_is_read(report), *_extent(report.source)] if options.dry_run else []
    if lines := [*reading, *rejected.notes, *lines]:
        heading(report.name)
        say("\n".join(f"  {line}" for line in lines))


def _how_it_is_read(report: FileReport) -> list[str]:
    origins = ", ".join(f"{name} from {origin}" for name, origin in report.origins.items())
    lines = [f"columns: {origins}"] if origins else []
    if (source := report.source) and source.kind is BARS:
        basis = {Basis.ADJUSTED: "adjusted for splits", Basis.AS_TRADED: "as traded", None: "not shown by its values"}
        lines.append(f"basis: {basis[source.basis]}")
    return lines


def _extent(source: Source) -> list[str]:
    rows, lines = source.rows, []
    for column in ("fund", "ticker"):
        if column in rows and (names := sorted(rows[column].dropna().unique())):
            lines.append(f"{column}{'s' * (len(names) > 1)}: {_some(names, _TICKERS_LISTED)}")
    dated = [one.name for one in source.kind.columns if one.type in ("date", "moment") and one.name in rows]
    if dated and len(days := rows[dated[0]].dropna()):
        span = dict.fromkeys(f"{day:%Y-%m-%d}" for day in (days.min(), days.max()))
        lines.append(f"{dated[0]}: {' to '.join(span)}")
    return lines
