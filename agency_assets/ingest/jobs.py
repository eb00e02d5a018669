"""Imports files into a home: all of them, or none."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa

from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.ingest.assemble import INTERDEPENDENT, Source, assemble, blaming
from agency_assets.ingest.kinds import KINDS, Kind
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.parse import kind_named_by, parse_file
from agency_assets.ingest.sheet import SUFFIXES, require_readable_size
from resources.home import Home
from resources.import_store import ImportStore, StoredImport
from resources.lake import split_into_files
from resources.staging import Staging


@dataclass
class FileReport:
    name: str
    skipped_because: str | None = None
    rows_read: int = 0
    source: Source | None = None


def import_files(
    home: Home, paths: Sequence[Path], options: ImportOptions, now: datetime, on_step: Callable[[str], None]
) -> list[FileReport]:
    store = ImportStore(home.root)
    with home.locked():
        stored = {entry.file_hash: entry for entry in store.entries()}
        reports, fresh, entries = [], dict[str, Source](), dict[str, StoredImport]()
        for path, kind in _files_with_kinds(paths, options):
            report = FileReport(path.name)
            reports.append(report)
            if kind is None:
                report.skipped_because = "not a table named after its kind"
                continue
            on_step(f"Reading {path.name}")
            with blaming(str(path)):
                file_hash = _file_hash(path, kind, options)
                if file_hash in fresh or (file_hash in stored and not _restates(options)):
                    report.skipped_because = "already imported"
                    continue
                parsed = parse_file(path, kind, options, now)
            likely = Basis.ADJUSTED if parsed.has_adjusted_close else None
            source = Source(path.name, kind, parsed.rows, options.basis, likely, parsed.sieve)
            report.rows_read, report.source = parsed.rows_read, source
            if len(parsed.rows):
                fresh[file_hash] = source
                entries[file_hash] = StoredImport(
                    file_hash=file_hash, name=path.name, kind=kind.name, stated_basis=options.basis, likely_basis=likely
                )
        if fresh:
            on_step("Storing")
            earlier = {key: entry for key, entry in stored.items() if key not in entries}
            _store(home, store, fresh, entries | earlier if options.replace else stored | entries)
    return reports


def _restates(options: ImportOptions) -> bool:
    return any((options.replace, options.basis, options.date_order, options.decimal))


def _file_hash(path: Path, kind: Kind, options: ImportOptions) -> str:
    require_readable_size(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(f"{kind.name}/{options.ticker}".encode())
    return digest.hexdigest()


def _files_with_kinds(paths: Sequence[Path], options: ImportOptions) -> list[tuple[Path, Kind | None]]:
    if options.kind and options.kind.lower() not in KINDS:
        raise AgencyError(f"{options.kind!r} is not a kind of file. Use one of {', '.join(KINDS)}.")
    stated = KINDS[options.kind.lower()] if options.kind else None
    naming = f"Name files after their kinds ({', '.join(KINDS)}), or pass --kind."
    found: list[tuple[Path, Kind | None]] = []
    for path in paths:
        if path.is_dir():
            files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith((".", "~")))
            inside = [(file, stated or kind_named_by(file) if _is_table(file) else None) for file in files]
            if not any(kind for _, kind in inside):
                raise AgencyError(f"{path} has no CSV or Parquet file of a known kind. {naming}")
            found += inside
        elif not path.is_file():
            raise AgencyError(f"{path} does not exist. Check the path.")
        elif not _is_table(path):
            raise AgencyError(f"{path} is not a {' or '.join(SUFFIXES)} file. Save it as CSV or Parquet.")
        elif kind := stated or kind_named_by(path):
            found.append((path, kind))
        else:
            raise AgencyError(f"The name of {path} does not say what it holds. {naming}")
    return found


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _store(home: Home, store: ImportStore, fresh: dict[str, Source], entries: dict[str, StoredImport]) -> None:
    affected = {source.kind.name for source in fresh.values()}
    if affected & (linked := {kind.name for kind in INTERDEPENDENT}):
        affected |= linked
    raw = assemble(
        [fresh.get(key) or _reload(store, entry) for key, entry in entries.items() if entry.kind in affected]
    )
    known = {entry.file_hash for entry in store.entries()}
    useful = {key: source for key, source in fresh.items() if source.added or key in known}
    if not useful:
        return
    with home.change() as change:
        kept = [entry for key, entry in entries.items() if key in useful or key not in fresh]
        new_rows = {key: pa.Table.from_pandas(source.rows.reset_index(names="line")) for key, source in useful.items()}
        store.save(change, kept, new_rows)
        for name in affected:
            _replace_table(home, change, KINDS[name].table, raw[name])


def _reload(store: ImportStore, entry: StoredImport) -> Source:
    stated, likely = (Basis(basis) if basis else None for basis in (entry.stated_basis, entry.likely_basis))
    return Source(entry.name, KINDS[entry.kind], store.rows(entry).to_pandas().set_index("line"), stated, likely)


def _replace_table(home: Home, change: Staging, table: Table, rows: pd.DataFrame) -> None:
    typed = pa.table({field.name: pa.array(rows[field.name]).cast(field.type) for field in table.schema})
    change.remove(home.lake.files(table))
    for name, part in split_into_files(table, typed):
        if len(part):
            change.put_table(home.lake.root / table.name / name, part)
