"""Changes many files of a home, and its ledger, all or nothing.

New files gather in a staging folder while a ledger transaction is open. That transaction names
the folder, so its commit decides: before it, the folder is rubbish; after it, whoever opens the
home next finishes moving the files in.
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

import pyarrow as pa

from agency_assets.core.errors import AgencyError
from resources.storage.checksums import Checksums
from resources.storage.files import write_text
from resources.storage.lake import write_file
from resources.storage.ledger import SqliteLedger

FOLDER = ".staging"
_COMMITTED = "committed_staging"
_OBSOLETE = "obsolete.json"
_MAX_WAITING_FILES = 48


class Staging:
    def __init__(self, home: Path, folder: Path) -> None:
        self._home, self.folder, self._pool = home, folder, ThreadPoolExecutor(2)
        self._writes: list[Future[None]] = []
        self._obsolete: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._pool.shutdown(cancel_futures=failure is not None)
        if failure is None:
            self._wait()

    def _wait(self) -> None:
        for write in self._writes:
            write.result()

    def _twin(self, path: Path) -> Path:
        return self.folder / "files" / path.relative_to(self._home)

    def put_table(self, path: Path, rows: pa.Table) -> None:
        """Written in the background; the limit on waiting files bounds the memory that they hold."""
        self._writes.append(self._pool.submit(write_file, self._twin(path), rows))
        if len(self._writes) > _MAX_WAITING_FILES:
            self._writes.pop(0).result()

    def put_tables(self, folder: Path, files: Mapping[str, pa.Table]) -> None:
        for name, rows in files.items():
            self.put_table(folder / name, rows)

    def put_text(self, path: Path, text: str) -> None:
        write_text(self._twin(path), text)

    def remove(self, paths: Iterable[Path]) -> None:
        """Unless this change also puts them."""
        self._obsolete += [str(path.relative_to(self._home)) for path in paths]

    def seal(self) -> None:
        self._wait()
        gone = [name for name in self._obsolete if not self._twin(self._home / name).exists()]
        write_text(self.folder / _OBSOLETE, json.dumps(gone))


@contextmanager
def staged_change(home: Path, ledger: SqliteLedger) -> Iterator[Staging]:
    """The caller holds the home's lock."""
    settle(home, ledger)
    try:
        with ledger.transaction(mirror=False), Staging(home, home / FOLDER / uuid4().hex) as staging:
            yield staging
            staging.seal()
            ledger.remember(_COMMITTED, staging.folder.name)
    finally:
        settle(home, ledger)


def settle(home: Path, ledger: SqliteLedger) -> None:
    """Finishes a committed change and discards any other. Safe to interrupt and repeat."""
    if not (home / FOLDER).exists():
        return
    folder = home / FOLDER / (ledger.recall(_COMMITTED) or "none")
    obsolete = json.loads((folder / _OBSOLETE).read_text()) if (folder / _OBSOLETE).exists() else []
    staged = {path.relative_to(folder / "files").as_posix(): path for path in (folder / "files").rglob("*")}
    Checksums(home).move_in(dict.fromkeys(obsolete) | {name: path for name, path in staged.items() if path.is_file()})
    (folder / _OBSOLETE).unlink(missing_ok=True)
    if folder.exists():
        with suppress(AgencyError):  # The change stands all the same, and the next record meets the damage.
            ledger.update_mirror()
    # The helper of a killed replay may still be writing its last files; the next call removes them.
    shutil.rmtree(home / FOLDER, ignore_errors=True)
