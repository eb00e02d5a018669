"""A lake that parses each file of bars once, for a study whose years overlap and that asks again and again."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.schema import Table
from resources.storage.lake import ParquetLake


class LoadedLake(ParquetLake):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._loaded: dict[Path, tuple[list[str] | None, pa.Table]] = {}

    def read_files(self, table: Table, paths: Iterable[Path], columns: list[str] | None = None) -> pa.Table:
        if table is not tables.BARS or columns or not (paths := list(paths)):
            return super().read_files(table, paths, columns)
        listed = self.checksums.settled()
        for path in paths:
            version = listed.get(self.name_of(path))
            if path not in self._loaded or self._loaded[path][0] != version:
                self._loaded[path] = version, super().read_files(table, [path])
        return pa.concat_tables([self._loaded[path][1] for path in paths])
