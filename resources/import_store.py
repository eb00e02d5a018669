"""Imported files as they were read, before any split is undone. The raw tables are derived from them."""

from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Model
from resources.lake import read_file
from resources.staging import Staging


class StoredImport(Model):
    file_hash: str
    name: str
    kind: str
    stated_basis: str | None
    likely_basis: str | None


class ImportStore:
    def __init__(self, home: Path) -> None:
        self._folder = home / "imports"
        self._index = self._folder / "index.json"

    def entries(self) -> list[StoredImport]:
        """In order of precedence."""
        try:
            return TypeAdapter(list[StoredImport]).validate_json(self._index.read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError as error:
            raise AgencyError(f"{self._index} is damaged. Restore it from a copy of the home.") from error

    def rows(self, entry: StoredImport) -> pa.Table:
        return read_file(self._folder / f"{entry.file_hash}.parquet")

    def save(self, change: Staging, entries: list[StoredImport], new_rows: dict[str, pa.Table]) -> None:
        for file_hash, rows in new_rows.items():
            change.put_table(self._folder / f"{file_hash}.parquet", rows)
        change.put_text(self._index, TypeAdapter(list[StoredImport]).dump_json(entries, indent=1).decode())
