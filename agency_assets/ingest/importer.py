"""Imports files into a home: all of them, or none."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.kinds import KINDS, SPLITS
from agency_assets.ingest.layouts import places_of
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.rebuild import mend_raw_data
from agency_assets.ingest.recognise import InputFile, UnknownFileError, parse_file
from agency_assets.ingest.source import Source, blaming
from agency_assets.ingest.source_store import FILE_RANK, Sources
from agency_assets.ingest.table_reader import require_readable_size
from resources.storage.home import Home

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".json", ".html", ".htm")
"""What is read of a folder. A file that is named itself is read whatever its ending."""


@dataclass
class FileReport:
    name: str
    skipped_because: str | None = None
    vendor: str | None = None
    rows_read: int = 0
    source: Source | None = None
    origins: dict[str, str] = field(default_factory=dict)


@dataclass
class ImportResult:
    files: list[FileReport] = field(default_factory=list)
    changed_tables: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    refusal: str | None = None
    """Why the import would stop, in a dry run that has read every file."""


def name_of(path: Path) -> str:
    """Bytes of a name that are not UTF-8 could not be stored, so they are spelt out, as in caf\\xe9.csv."""
    return os.fsencode(path.name).decode(errors="backslashreplace")


def import_files(
    home: Home, paths: Sequence[Path], options: ImportOptions, now: datetime, on_step: Callable[[str], None]
) -> ImportResult:
    if options.kind and options.kind.lower() not in KINDS:
        raise AgencyError(f"{options.kind!r} is not a kind of file. Use one of {', '.join(KINDS)}.")
    if options.index and not options.kind and not any(path.is_dir() for path in paths):
        options = replace(options, kind="memberships")
    _require_known_columns(options)
    files = list(_files_in(paths))
    with home.locked():
        if not options.dry_run:
            mend_raw_data(home)
        reading = _Reading(home, replace(options, kind=options.kind and options.kind.lower()), now)
        family = ids.digest(" ".join(name_of(path) for path, _ in files))[:12]
        for path, is_in_folder in files:
            on_step(name_of(path))
            reading.read(path, is_in_folder, f"{family}/{name_of(path.parent)}" if len(files) > 1 else None)
        if not reading.kinds and not any(report.source for report in reading.reports):
            raise AgencyError(f"No file there is of a known kind. Pass --kind with one of {', '.join(KINDS)}.")
        reading.refuse_unused_columns()
        derived = reading.sources.derive(reading.kinds, now)
        joined = [remark for source in derived for remark in source.joined]
        result = ImportResult(reading.reports, joined=joined + reading.sources.new_suspects())
        try:
            reading.refuse_new_doubts(derived)
            reading.drop_what_adds_nothing()
        except AgencyError as error:
            if not options.dry_run:
                raise
            result.refusal = str(error)
        if not options.dry_run:
            with home.change() as change:
                result.changed_tables = reading.sources.save(change, now)
        return result


def _require_known_columns(options: ImportOptions) -> None:
    kinds = [KINDS[options.kind.lower()]] if options.kind else list(KINDS.values())
    names = list(dict.fromkeys(column.name for kind in kinds for column in kind.columns))
    if unknown := options.columns.keys() - names:
        raise AgencyError(f"--column: no column is named {min(unknown)!r}. Use one of {', '.join(names)}.")


def forget_files(home: Home, names: Sequence[str], now: datetime) -> list[str]:
    """Takes imports back, by file name. Returns the tables that changed."""
    with home.locked():
        mend_raw_data(home)
        sources = Sources(home.root, home.lake, home.mode)
        files = [entry for entry in sources.stored.values() if not 0 < entry.rank < FILE_RANK]
        if unknown := set(names) - {entry.name for entry in files}:
            raise AgencyError(f"No file named {min(unknown)} was imported. Each table's source column has the names.")
        forgotten = [entry for entry in files if entry.name in names]
        for entry in forgotten:
            sources.drop(entry.id)
        for source in sources.derive((entry.kind for entry in forgotten), now):
            for question in source.new_questions:
                raise AgencyError(
                    f"Nothing was taken back, since {source.name} would be left in doubt: {question} "
                    "Or take that file back too."
                )
        with home.change() as change:
            return sources.save(change, now)


def _files_in(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if path.is_dir():
            inside = sorted(file for file in path.rglob("*") if file.is_file())
            visible = [
                file for file in inside if not any(part.startswith((".", "~")) for part in file.relative_to(path).parts)
            ]
            yield from (
                (file, True) for file in visible if not any((folder / "home.yaml").exists() for folder in file.parents)
            )
        elif path.is_file():
            yield path, False
        else:
            raise AgencyError(f"{path} does not exist. Check the path.")


class _Reading:
    def __init__(self, home: Home, options: ImportOptions, now: datetime) -> None:
        self.sources = Sources(home.root, home.lake, home.mode)
        self.reports, self.kinds = list[FileReport](), set[str]()
        self._options, self._now, self._fresh = options, now, dict[str, Source]()
        self._batch = ids.digest(" ".join([now.isoformat(), *self.sources.stored]))[:12]
        self._unused_columns = dict(options.columns)
        companies = home.lake.everything(tables.COMPANIES).select(["cik", "ticker"]).to_pylist()
        self._tickers_by_cik = {company["cik"]: company["ticker"] for company in companies}

    def read(self, path: Path, is_in_folder: bool, family: str | None) -> None:
        try:
            with blaming(str(path)):
                if is_in_folder and path.suffix.lower() not in SUFFIXES:
                    raise UnknownFileError("not a table")
                require_readable_size(path.stat().st_size)
                self._read(InputFile(name_of(path), path.read_bytes()), family)
        except UnknownFileError as error:
            if not is_in_folder:
                raise
            self.reports.append(
                FileReport(name_of(path), str(error.__cause__).partition(" Its headings")[0].rstrip("."))
            )

    def _read(self, file: InputFile, family: str | None) -> None:
        options, stored = self._options, self.sources.stored
        # The name can give the ticker, so the same bytes under another name are another source.
        said = f"{file.name}/{options.kind}/{options.ticker}/{options.fund}/{options.as_of}{options.index or ''}"
        digest = hashlib.sha256(file.content + said.encode(errors="replace")).hexdigest()[:32]
        known = [name for name in KINDS if f"{digest}-{name}" in stored or f"{digest}-{name}" in self._fresh]
        self.kinds.update(known)
        rereads = options.replace, options.states_adjustment, options.date_order, options.decimal, options.columns
        if known and not any(rereads) and not options.dry_run:
            self.reports.append(FileReport(file.name, "already imported"))
            return
        for parsed in parse_file(file, options, self._now, self._tickers_by_cik):
            layout, source_id = parsed.layout, f"{digest}-{parsed.kind.name}"
            source = Source.of_file(file.name, parsed, options, family, self._now.date())
            source.batch = self._batch
            self.reports.append(FileReport(file.name, None, layout.vendor, parsed.rows_read, source, parsed.origins))
            for name, heading in options.columns.items():
                if name in parsed.origins and places_of(heading, parsed.headings):
                    self._unused_columns.pop(name, None)
            if len(parsed.rows):
                rank = (
                    self.sources.top_rank
                    if options.replace
                    else stored[source_id].rank
                    if source_id in stored
                    else FILE_RANK
                )
                self.sources.put(source_id, source, rank)
                self._fresh[source_id] = source
                self.kinds.add(parsed.kind.name)

    def refuse_unused_columns(self) -> None:
        """A slip in the option must not pass, since the file would then be read by its usual headings."""
        for name, heading in self._unused_columns.items():
            raise AgencyError(
                f"--column {name}={heading} fits no file: none has both that heading and a use for {name}. "
                "To see how the files are read, pass --dry-run without it."
            )

    def refuse_new_doubts(self, sources: Sequence[Source]) -> None:
        """A doubt that a sync has left about another file must not block this import."""
        fresh = set(self._fresh.values())
        parts = [part for source in fresh for part in (source, *source.actions)]
        newly_split = {ticker for part in parts if part.kind is SPLITS for ticker in part.rows["ticker"]}
        for source in sources:
            if source.basis_doubt and (source in fresh or source.doubted_tickers & newly_split):
                raise AgencyError(f"{source.name}: {source.basis_doubt}")
            if source.new_questions:
                raise AgencyError(f"{source.name}: {source.new_questions[0]}")

    def drop_what_adds_nothing(self) -> None:
        for source_id, source in self._fresh.items():
            if source.disputed_code:
                raise AgencyError(
                    f"{source.name}: {source.disputed_code}, and an exclusion may hang on it. "
                    "Correct the file, or pass --replace to let it win."
                )
            # What lost a conflict comes into force when the winner is taken back.
            is_needed = source.is_witness or any(part.added or part.outvoted for part in (source, *source.actions))
            if not is_needed and source_id not in self.sources.stored:
                self.sources.drop(source_id)
