"""Other copies of a home's files: its spare folder, the copy made before an upgrade, and its backups."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agency_assets.core.errors import DamagedFileError
from resources.storage.checksums import REMEDY, SPARE_FOLDER, Checksums, checksum, checksum_of, has_spare
from resources.storage.damage import Repair, set_aside
from resources.storage.files import replacing, scratch_beside
from resources.storage.layout import EARLIER_FORMATS
from resources.storage.spare_settings import damaged_settings

_FILES_NAMED = 5


def copies_of(root: Path, name: str, backups: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    """Each with the place where it was found. They may be older, or damaged too."""
    for folder in (root / SPARE_FOLDER, *sorted((root / EARLIER_FORMATS).glob("format-*"), reverse=True)):
        with suppress(OSError):
            yield f"its copy in {folder.relative_to(root)}/", (folder / name).read_bytes()
    yield from copies_in_backups(name, backups)


def copies_in_backups(name: str, backups: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    for backup in backups:
        with suppress(OSError, KeyError, EOFError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(backup) as archive:
            yield f"the backup {backup.name}", archive.read(name)


def put_back(root: Path, name: str, content: bytes) -> None:
    """The file that is there now is kept aside."""
    with scratch_beside(root / name) as scratch:
        with replacing(scratch) as unfinished:
            unfinished.write_bytes(content)
        keep_aside(root, name)
        Checksums(root).move_in({name: scratch})


def keep_aside(root: Path, name: str) -> None:
    """It stays on the list, so that it reads as damaged until something takes its place."""
    if (root / name).exists():
        set_aside(root, root / name)


def forget(root: Path, name: str) -> None:
    keep_aside(root, name)
    Checksums(root).move_in({name: None})


def restore_from_copies(root: Path, damage: dict[str, str], backups: Sequence[Path] = ()) -> list[Repair]:
    """Mends the files for which a copy has the listed checksum, and moves out those that are not on the list."""
    listed, repairs = Checksums(root).listed(), []
    for name, what in damage.items():
        if name not in listed:
            keep_aside(root, name)
            repairs.append(Repair(name, what, True, "Agency did not write it, so it was moved out."))
        elif found := next((one for one in copies_of(root, name, backups) if checksum(one[1]) in listed[name]), None):
            put_back(root, name, found[1])
            repairs.append(Repair(name, what, True, f"Restored from {found[0]}."))
    return repairs


def renew_spares(root: Path) -> list[str]:
    """Returns the files whose spare copy was missing or damaged, and has been written again."""
    checksums, renewed = Checksums(root), []
    for name, expected in checksums.listed().items():
        is_due = has_spare(name) and checksum_of(root / SPARE_FOLDER / name) not in expected
        if is_due and checksum_of(root / name) in expected:
            keep_aside(root, f"{SPARE_FOLDER}/{name}")
            checksums.keep_spare(name, root / name)
            renewed.append(name)
    return renewed


def require_whole_files(root: Path, consequence: str = "") -> None:
    """Reads every file of the lake and the imports."""
    if damage := damaged_settings(root) | Checksums(root).damage():
        named = [f"{name} is {what}" for name, what in damage.items()][:_FILES_NAMED]
        more = f", and {len(damage) - len(named):,} more files are damaged" * (len(damage) > len(named))
        raise DamagedFileError(f"{', '.join(named)}{more}. {consequence}{REMEDY}")
