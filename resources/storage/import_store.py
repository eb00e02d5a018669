"""Sources as they were read, before any split is undone. The raw tables are derived from them."""

from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from agency_assets.core.errors import DamagedFileError
from agency_assets.core.schema import Model
from resources.storage.checksums import REMEDY, Checksums
from resources.storage.copies import forget, put_back
from resources.storage.damage import Repair
from resources.storage.lake import parse_rows
from resources.storage.staging import Staging

FOLDER = "imports"
INDEX, SYNC_PROGRESS = f"{FOLDER}/index.json", f"{FOLDER}/sync-progress.json"


class StoredSource(Model):
    id: str
    name: str
    kind: str
    rank: int
    stated_basis: str | None
    likely_basis: str | None
    is_net_of_dividends: bool
    family: str | None
    restated_through: date | None
    stated_through: date | None = None
    stated_net: bool | None = None
    quirk: str | None = None
    batch: str | None = None
    imported_on: date | None = None
    reported: tuple[str, ...] = ()
    """What the user has been told of its adjustments."""

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.id}.parquet"


class ImportStore:
    def __init__(self, home: Path) -> None:
        self._folder, self._checksums = home / FOLDER, Checksums(home)
        self._index, self._progress = home / INDEX, home / SYNC_PROGRESS

    def entries(self) -> list[StoredSource]:
        if (index := self._checksums.read(INDEX)) is not None:
            return TypeAdapter(list[StoredSource]).validate_json(index)
        if any(name.endswith(".parquet") for name in self._checksums.names_in(FOLDER)):
            raise DamagedFileError(f"{self._index} is missing. {REMEDY}")
        return []

    def rows(self, entry: StoredSource) -> pa.Table:
        return parse_rows(self._checksums.read(entry.file) or b"", self._folder.parent / entry.file)

    def save(self, change: Staging, entries: list[StoredSource], new_rows: dict[str, pa.Table]) -> None:
        for source_id, rows in new_rows.items():
            change.put_table(self._folder / f"{source_id}.parquet", rows)
        kept = {INDEX, SYNC_PROGRESS, *(entry.file for entry in entries)}
        change.remove(self._folder.parent / name for name in self._checksums.names_in(FOLDER) if name not in kept)
        if entries != self.entries():
            change.put_text(self._index, _index_of(entries))

    def sync_progress(self) -> dict[str, str]:
        """How far each dataset and ticker has been fetched."""
        return TypeAdapter(dict[str, str]).validate_json(self._checksums.read(SYNC_PROGRESS) or "{}")

    def save_sync_progress(self, change: Staging, progress: dict[str, str]) -> None:
        change.put_text(self._progress, TypeAdapter(dict[str, str]).dump_json(dict(sorted(progress.items()))).decode())


def give_up_imports(root: Path, damage: Mapping[str, str]) -> Iterator[Repair]:
    """Takes lost sources out of the index. Without the index, none of them can be read."""
    checksums = Checksums(root)
    stored = checksums.names_in(FOLDER)
    has_index = INDEX in stored and INDEX not in damage
    if not (lost := dict(damage) if has_index else dict.fromkeys(stored, "without its index") | dict(damage)):
        return
    entries = ImportStore(root).entries() if has_index else []
    put_back(root, INDEX, _index_of([entry for entry in entries if entry.file not in lost]).encode())
    names = {entry.file: entry.name for entry in entries}
    # Or the next sync would fetch only what is newer than the lost rows.
    for name in (lost.keys() | {SYNC_PROGRESS}) - {INDEX}:
        forget(root, name)
    for name, what in lost.items():
        advice = f"Import {names.get(name, 'your files')} again, or sync: the next import drops the rows that it gave."
        yield Repair(name, what, True, f"Given up as lost. {advice}")


def _index_of(entries: list[StoredSource]) -> str:
    return TypeAdapter(list[StoredSource]).dump_json(entries, indent=1).decode()
