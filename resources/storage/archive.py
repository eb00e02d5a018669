"""A home as one zip file, with a list of checksums."""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory

from agency_assets.core.errors import AgencyError
from resources.storage import locks, staging
from resources.storage.audit import first_break
from resources.storage.files import replacing
from resources.storage.kill_switch import KILL_SWITCH_FILE
from resources.storage.layout import (
    DAGSTER_FILE,
    LEDGER_FILE,
    MIRROR_FILE,
    OPERATIONS_FILE,
    PROVIDERS_FILE,
    RESEARCH_FILE,
    SETTINGS_FILE,
    SHADOW_FILE,
    open_ledger,
    read_settings,
)
from resources.tools.settings import TOOLS_FILE

MANIFEST = "checksums.json"
_DATABASES = (LEDGER_FILE, "llm.sqlite")
# Named one by one, so that whatever else lies in the folder, such as a file of keys, stays out.
_FILES_AND_FOLDERS = (
    TOOLS_FILE,
    *(SETTINGS_FILE, PROVIDERS_FILE, OPERATIONS_FILE, KILL_SWITCH_FILE, f"{KILL_SWITCH_FILE}.L4"),
    *(RESEARCH_FILE, SHADOW_FILE),
    *("policy", "lake", "imports", "replies", "reports", DAGSTER_FILE),
)
_COMPRESSED_ALREADY = (".parquet", ".gz")
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, sqlite3.DatabaseError)
_FROM_A_BAD_ENTRY = (None, errno.EINVAL, errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)
"""Other errors of the system, such as a full disk, are not the archive's fault."""


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files_in(root: Path, *entries: str) -> list[str]:
    """Without hidden ones, which are locks and unfinished writes."""
    found = (path for entry in entries for path in (root / entry, *sorted((root / entry).rglob("*"))))
    return [path.relative_to(root).as_posix() for path in found if path.is_file() and not path.name.startswith(".")]


def write_archive(root: Path, target: Path) -> int:
    """Returns the number of audit records in it."""
    with TemporaryDirectory(prefix=".backup-", dir=root) as scratch:
        # The lock is held only for linking and copying; compressing comes after.
        with locks.WRITING.held(root), closing(open_ledger(root)) as live:
            staging.settle(root, live)
            copy_home(root, copy := Path(scratch), _link_or_copy)
        with closing(open_ledger(copy)) as ledger:
            ledger.update_mirror()
            if problem := first_break(ledger.rows(), ledger.mirror):
                raise AgencyError(f"The audit trail is broken: {problem}. No backup was made. Run agency verify.")
            records, _ = ledger.head()
        names = _files_in(copy, *_FILES_AND_FOLDERS, *_DATABASES, MIRROR_FILE)
        with replacing(target) as unfinished:
            unfinished.touch(mode=0o600)
            with zipfile.ZipFile(unfinished, "w", strict_timestamps=False) as archive:
                for name in names:
                    method = zipfile.ZIP_STORED if name.endswith(_COMPRESSED_ALREADY) else zipfile.ZIP_DEFLATED
                    archive.write(copy / name, name, method, compresslevel=1)
                archive.writestr(MANIFEST, json.dumps({name: _checksum(copy / name) for name in names}, indent=0))
    return records


def copy_home(
    root: Path, copy: Path, copy_file: Callable[[Path, Path], object], databases: Sequence[str] = _DATABASES
) -> None:
    """For use under the home's lock."""
    for name in _files_in(root, *_FILES_AND_FOLDERS):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        copy_file(root / name, copy / name)
    # The mirror goes first, so its copy can only lag the ledger's. Writing it afresh would hide a cut-off ledger.
    if (root / MIRROR_FILE).exists():
        with locks.MIRRORING.held(root):
            shutil.copyfile(root / MIRROR_FILE, copy / MIRROR_FILE)
    for name in (name for name in databases if (root / name).exists()):
        with closing(sqlite3.connect(root / name)) as live, closing(sqlite3.connect(copy / name)) as kept:
            live.backup(kept)


def _link_or_copy(source: Path, target: Path) -> None:
    """Parquet files are replaced and never edited, so a hard link is as good as a copy."""
    if source.suffix == ".parquet":
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copyfile(source, target)


@contextmanager
def unpacked(source: Path, root: Path) -> Iterator[Path]:
    """Yields the verified home in a scratch folder, which becomes `root` if the block succeeds."""
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise AgencyError(f"{root} is not empty, and a restore overwrites nothing. Name a new folder with --home.")
    if not source.is_file():
        raise AgencyError(f"There is no file {source}. Name an archive that agency backup wrote.")
    nearest = next(parent for parent in root.parents if parent.exists())
    with TemporaryDirectory(prefix=".restore-", dir=nearest) as scratch:
        folder = Path(scratch) / "home"
        try:
            _extract(source, folder)
            with closing(open_ledger(folder)) as ledger:
                if problem := first_break(ledger.rows(), ledger.mirror):
                    raise ValueError(problem)
        except (*_UNREADABLE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _FROM_A_BAD_ENTRY:
                raise
            raise AgencyError(
                f"{source} is damaged, or is no backup: {error}. Nothing was restored. Use another backup."
            ) from error
        read_settings(folder)
        yield folder
        root.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(root)


def _extract(source: Path, folder: Path) -> None:
    with zipfile.ZipFile(source) as archive:
        checksums = json.loads(archive.read(MANIFEST))
        if not isinstance(checksums, dict) or sorted(archive.namelist()) != sorted([*checksums, MANIFEST]):
            raise ValueError("its files are not those that it lists")
        if missing := {SETTINGS_FILE, LEDGER_FILE, MIRROR_FILE} - checksums.keys():
            raise ValueError(f"it lacks {min(missing)}")
        if strange := [name for name in checksums if not _belongs_in_a_home(name)]:
            raise ValueError(f"{strange[0]!r} is no path within a home")
        for name, checksum in checksums.items():
            if _checksum(Path(archive.extract(name, folder))) != checksum:
                raise ValueError(f"{name} does not match its checksum")


def _belongs_in_a_home(name: str) -> bool:
    is_known = any(PurePosixPath(name).is_relative_to(one) for one in (*_FILES_AND_FOLDERS, *_DATABASES, MIRROR_FILE))
    return is_known and ".." not in PureWindowsPath(name).parts  # Which splits at both kinds of slash.
