"""Lets a home be read that cannot be written. Locks, SQLite and an upgrade all write, so they get a copy."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agency_assets.core.errors import BusyError
from resources.storage import locks, staging
from resources.storage.archive import FILES_AND_FOLDERS
from resources.storage.audit import MIRROR_FILE, STASH_MIRROR_FILE, stamp
from resources.storage.checksums import SPARE_FOLDER
from resources.storage.layout import CALLS_FILE, LEDGER_FILE, read_settings
from resources.storage.scratch import scratch_folder

_DATABASES = [f"{name}{suffix}" for name in (LEDGER_FILE, CALLS_FILE) for suffix in ("", "-wal")]
_LEDGERS = (STASH_MIRROR_FILE, MIRROR_FILE, *_DATABASES)


@contextmanager
def writable(root: Path) -> Iterator[Path]:
    """The home itself if it can be written, and otherwise a copy in the system's temporary folder."""
    read_settings(root)
    if all(os.access(path, os.W_OK) for path in (root, root / LEDGER_FILE, root / locks.WRITING.file) if path.exists()):
        yield root
        return
    with scratch_folder(Path(tempfile.gettempdir())) as scratch:
        _copy(root, scratch / root.name)
        yield scratch / root.name


def _copy(root: Path, copy: Path) -> None:
    """Another user, or another mount of the folder, may still be writing to it."""
    busy = BusyError("Another process is writing to this read-only home. Try again when it ends.")
    with ExitStack() as stack:
        with suppress(FileNotFoundError, PermissionError):
            try:
                fcntl.flock(stack.enter_context((root / locks.WRITING.file).open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
        for entry in (root / name for name in (*FILES_AND_FOLDERS, SPARE_FOLDER, staging.FOLDER)):
            for path in (path for path in (entry, *entry.rglob("*")) if path.is_file()):
                (target := copy / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        before = [stamp(root / name) for name in _LEDGERS]
        for name in (name for name in _LEDGERS if (root / name).exists()):
            shutil.copyfile(root / name, copy / name)
        if before != [stamp(root / name) for name in _LEDGERS]:
            raise busy
