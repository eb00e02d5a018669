"""Tables that can be computed again, kept so that a later process reads only the columns that it needs.

Each is a zip file with a member for each column, since zip checks every member's name and CRC as it is read. A file
that is damaged, or that another process has just removed, is a miss.
"""

import time
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from resources.storage.files import scratch_beside

FOLDER = "cache"
MOST_BYTES = 2 << 30
_ABANDONED_SECONDS = 3600
_UNREADABLE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, pa.ArrowException)


class ColumnCache:
    def __init__(self, home: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder, self._most_bytes = home / FOLDER, most_bytes

    def read(self, key: str, names: Sequence[str]) -> dict[str, pa.ChunkedArray] | None:
        path = self._folder / f"{key}.zip"
        try:
            with zipfile.ZipFile(path) as file:
                found = {name: pa.ipc.open_stream(file.read(f"{key}/{name}")).read_all()[name] for name in names}
        except _UNREADABLE:
            return None
        with suppress(OSError):
            path.touch()
        return found

    def write(self, key: str, rows: pa.Table) -> None:
        """On a full or read-only disk it keeps nothing."""
        path = self._folder / f"{key}.zip"
        with suppress(OSError):
            self._make_room(rows.nbytes)
            with scratch_beside(path) as scratch:
                with zipfile.ZipFile(scratch, "w") as file:
                    for name in rows.column_names:
                        file.writestr(f"{key}/{name}", _serialised(rows.select([name])))
                scratch.replace(path)

    def _make_room(self, needed: int) -> None:
        """Those that were used longest ago go first."""
        files = [(path.stat(), path) for path in self._folder.glob("*")]
        for found, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
            needed += found.st_size
            is_abandoned = path.suffix == ".tmp" and found.st_mtime < time.time() - _ABANDONED_SECONDS
            if needed > self._most_bytes or is_abandoned:
                path.unlink(missing_ok=True)


def _serialised(rows: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return memoryview(sink.getvalue())
