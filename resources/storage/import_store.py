"""Sources as they were read, before any split is undone. The raw tables are derived from them."""

from datetime import date
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Model
from resources.storage.lake import read_file
from resources.storage.staging import Staging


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


class ImportStore:
    def __init__(self, home: Path) -> None:
        self._folder = home / "imports"
        self._index, self._progress = self._folder / "index.json", self._folder / "sync-progress.json"

    def entries(self) -> list[StoredSource]:
        return TypeAdapter(list[StoredSource]).validate_python(self._read(self._index) or [])

    def _read(self, path: Path) -> object:
        try:
            return TypeAdapter(list[StoredSource] | dict[str, str]).validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise AgencyError(f"{path} is damaged. Restore it from a copy of the home.") from error

    def rows(self, entry: StoredSource) -> pa.Table:
        return read_file(self._folder / f"{entry.id}.parquet", f"Import {entry.name} again with --replace.")

    def save(self, change: Staging, entries: list[StoredSource], new_rows: dict[str, pa.Table]) -> None:
        for source_id, rows in new_rows.items():
            change.put_table(self._folder / f"{source_id}.parquet", rows)
        kept = {entry.id for entry in entries}
        change.remove(path for path in self._folder.glob("*.parquet") if path.stem not in kept)
        if entries != self.entries():
            change.put_text(self._index, TypeAdapter(list[StoredSource]).dump_json(entries, indent=1).decode())

    def sync_progress(self) -> dict[str, str]:
        """How far each dataset and ticker has been fetched."""
        return TypeAdapter(dict[str, str]).validate_python(self._read(self._progress) or {})

    def save_sync_progress(self, change: Staging, progress: dict[str, str]) -> None:
        change.put_text(self._progress, TypeAdapter(dict[str, str]).dump_json(dict(sorted(progress.items()))).decode())
