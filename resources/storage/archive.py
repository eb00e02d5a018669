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

from agency_assets.core.errors import AgencyError, CheckFailedError
from resources.models.call_log_recovery import calls_agree
from resources.storage import database, locks, staging
from resources.storage.audit import MIRROR_FILE, STASH_MIRROR_FILE, Mirror
from resources.storage.checksums import LIST_FILES
from resources.storage.copies import renew_spares, require_whole_files
from resources.storage.files import BACKUP_PREFIX
from resources.storage.kill_switch import KILL_SWITCH_FILE
from resources.storage.layout import (
    CALLS_FILE,
    DAGSTER_FILE,
    FORMAT_VERSION,
    LEDGER_FILE,
    OPERATIONS_FILE,
    PROVIDERS_FILE,
    RESEARCH_FILE,
    SETTINGS_FILE,
    SHADOW_FILE,
    read_settings,
)
from resources.storage.ledger import SqliteLedger
from resources.storage.ledger_check import audit_break
from resources.storage.ledger_recovery import open_ledger
from resources.storage.scratch import scratch_folder
from resources.tools.settings import TOOLS_FILE

MANIFEST = "checksums.json"
_BYTES_LEFT_FOR_TRADING = 100_000_000
_DATABASES = (LEDGER_FILE, CALLS_FILE)
_MIRRORS = (MIRROR_FILE, STASH_MIRROR_FILE)
# Named one by one, so that whatever else lies in the folder, such as a file of keys, stays out.
FILES_AND_FOLDERS = (
    TOOLS_FILE,
    *(SETTINGS_FILE, PROVIDERS_FILE, OPERATIONS_FILE, KILL_SWITCH_FILE, f"{KILL_SWITCH_FILE}.L4"),
    *(RESEARCH_FILE, SHADOW_FILE, *LIST_FILES),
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
    """Without hidden ones, which are locks and unfinished writes, and without backups."""
    found = (path for entry in entries for path in (root / entry, *sorted((root / entry).rglob("*"))))
    return [
        path.relative_to(root).as_posix()
        for path in found
        if path.is_file() and not path.name.startswith((".", BACKUP_PREFIX))
    ]


def write_archive(root: Path, target: Path) -> int:
    """It gets its name only once it has been read back as a restore would. Returns its number of audit records."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with locks.BACKING_UP.held(root), scratch_folder(root) as scratch, scratch_folder(target.parent) as beside:
        _require_room(root, target.parent)
        records = _copy_checked(root, copy := scratch / "copy")
        _compress(copy, unfinished := beside / f"{BACKUP_PREFIX}unfinished")
        shutil.rmtree(copy)
        _unpack_checked(unfinished, scratch / "check", f"{target} did not read back whole", "No backup was made.")
        unfinished.replace(target)
    return records


def _require_room(root: Path, folder: Path) -> None:
    """A backup that filled the disk would stop the ledger, and with it every exit."""
    names = _files_in(root, *FILES_AND_FOLDERS, *_DATABASES, *_MIRRORS)
    copies = 2 if root.stat().st_dev == folder.stat().st_dev else 1
    needed = copies * sum((root / name).stat().st_size for name in names) + _BYTES_LEFT_FOR_TRADING
    if (free := shutil.disk_usage(root).free) < needed:
        raise AgencyError(
            f"A backup needs {needed / 1e6:,.0f} MB on the home's disk, which has {free / 1e6:,.0f} MB. Free some."
        )


def _copy_checked(root: Path, copy: Path) -> int:
    # The lock is held only for linking and copying; compressing comes after.
    with locks.WRITING.held(root), closing(open_ledger(root)) as live:
        staging.settle(root, live)
        require_whole_files(root, "No backup was made. ")
        copy_home(root, copy, _link_or_copy)
    if not calls_agree(copy):
        raise AgencyError(f"{CALLS_FILE} and lake/llm_calls disagree. No backup was made. Run agency repair.")
    with closing(SqliteLedger(copy / LEDGER_FILE, Mirror(copy / MIRROR_FILE))) as ledger:
        with suppress(AgencyError):  # The check below names the damage.
            ledger.update_mirror()
        if problem := audit_break(copy):
            raise CheckFailedError(f"The audit trail is broken: {problem}. No backup was made. Run agency repair.")
        return ledger.head()[0]


def _compress(copy: Path, target: Path) -> None:
    names = _files_in(copy, *FILES_AND_FOLDERS, *_DATABASES, *_MIRRORS)
    target.touch(mode=0o600)
    with target.open("wb") as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            for name in names:
                method = zipfile.ZIP_STORED if name.endswith(_COMPRESSED_ALREADY) else zipfile.ZIP_DEFLATED
                archive.write(copy / name, name, method, compresslevel=1)
            archive.writestr(MANIFEST, json.dumps({name: _checksum(copy / name) for name in names}, indent=0))
        file.flush()
        os.fsync(file.fileno())


def copy_home(
    root: Path, copy: Path, copy_file: Callable[[Path, Path], object], databases: Sequence[str] = _DATABASES
) -> None:
    """For use under the home's lock."""
    for name in _files_in(root, *FILES_AND_FOLDERS):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        copy_file(root / name, copy / name)
    # The mirrors go first, so their copies can only lag the ledger's. Writing them afresh would hide a cut-off ledger.
    with locks.MIRRORING.held(root):
        for name in _files_in(root, *_MIRRORS):
            shutil.copyfile(root / name, copy / name)
    for name in (name for name in databases if (root / name).exists()):
        try:
            with database.snapshot(root / name) as live, closing(sqlite3.connect(copy / name)) as kept:
                live.backup(kept)
        except database.DamagedDatabaseError as damage:
            raise AgencyError(f"{name} is {damage}. No backup was made. Run agency repair.") from damage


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
    with scratch_folder(nearest) as scratch:
        folder = scratch / "home"
        _unpack_checked(
            source, folder, f"{source} is damaged, or is no backup", "Nothing was restored. Use another backup."
        )
        if read_settings(folder).format_version == FORMAT_VERSION:  # An upgrade makes them for the others.
            renew_spares(folder)
        yield folder
        root.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(root)


def _unpack_checked(source: Path, folder: Path, finding: str, outcome: str) -> None:
    try:
        _extract(source, folder)
        if problem := audit_break(folder):
            raise ValueError(problem)
    except (*_UNREADABLE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _FROM_A_BAD_ENTRY:
            raise
        raise AgencyError(f"{finding}: {error}. {outcome}") from error
    read_settings(folder)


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
    is_known = any(PurePosixPath(name).is_relative_to(one) for one in (*FILES_AND_FOLDERS, *_DATABASES, *_MIRRORS))
    return is_known and ".." not in PureWindowsPath(name).parts  # Which splits at both kinds of slash.
