"""The checksum of each file in a home's lake and imports, so that a missing or changed one is noticed.

The list is kept twice, and each change overwrites the older one. A change is announced before its
files move and confirmed after, so a reader needs no lock, and a crash leaves either version acceptable.
"""

import json
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.errors import DamagedFileError
from resources.storage import locks
from resources.storage.files import scratch_beside, write_text

LIST_FILES = ("checksums-1.json", "checksums-2.json")
SPARE_FOLDER = "spare"
"""Holds a second copy of each file that cannot simply be computed again."""
SCHEMA_FILE = "_schema.parquet"
"""An empty file in each table's folder, so that a view over an empty table still has its columns."""
REMEDY = "Run agency repair."
ABSENT = ""

_FOLDERS = ("lake/", "imports/")
_COMPUTED = tuple(
    f"lake/{table.name}/"
    for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES, tables.TAX, tables.KPIS, *tables.ATTRIBUTION_TABLES)
)

Listed = Mapping[str, list[str]]
"""Each file's checksum, by its path within the home. While it is being replaced, it has two."""


class _Version(NamedTuple):
    number: int
    files: Listed


def checksum(content: bytes) -> str:
    """It guards against accidents, not forgery, and costs less than reading the file."""
    return f"{len(content)}-{zlib.crc32(content):08x}"


def checksum_of(path: Path) -> str:
    try:
        return checksum(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ABSENT


@lru_cache(maxsize=1 << 16)
def _checksum_of_version(path: Path, *_version: int) -> str:
    return checksum_of(path)


def _remembered_checksum_of(path: Path) -> str:
    found = path.stat() if path.is_file() else None
    return _checksum_of_version(path, found.st_ino, found.st_size, found.st_ctime_ns) if found else ABSENT


def is_covered(name: str) -> bool:
    """Hidden files are unfinished writes."""
    file = name.rpartition("/")[2]
    return (
        name.startswith(_FOLDERS) and file.endswith((".parquet", ".json")) and not file.startswith((".", SCHEMA_FILE))
    )


def has_spare(name: str) -> bool:
    return not name.startswith(_COMPUTED)


def describe_damage(found: str, expected: list[str]) -> str:
    if found == ABSENT:
        return "missing"
    sizes = [int(one.partition("-")[0]) for one in (found, *expected) if one]
    return "unexpected" if len(sizes) == 1 else "truncated" if sizes[0] < min(sizes[1:]) else "altered"


@lru_cache(maxsize=8)
def _parsed(content: bytes) -> _Version | None:
    with suppress(ValueError, KeyError, TypeError):
        stored = json.loads(content)
        version = _Version(stored["version"], stored["files"])
        if stored["checksum"] == checksum(json.dumps(version).encode()):
            return version
    return None


class Checksums:
    def __init__(self, root: Path) -> None:
        self.root = root

    def _copy(self, name: str) -> _Version | None:
        try:
            return _parsed((self.root / name).read_bytes())
        except FileNotFoundError:
            return None

    def _newest(self) -> _Version:
        if not (readable := [version for version in map(self._copy, LIST_FILES) if version]):
            raise DamagedFileError(f"{self.root / LIST_FILES[0]} and its copy are missing or damaged. {REMEDY}")
        return max(readable, key=lambda version: version.number)

    def _store(self, version: _Version) -> None:
        stored = {"version": version.number, "checksum": checksum(json.dumps(version).encode()), "files": version.files}
        write_text(self.root / LIST_FILES[version.number % 2], json.dumps(stored))

    def listed(self) -> Listed:
        return self._newest().files

    def settled(self) -> Listed:
        """The list between two changes, so that it shows no half of one."""
        listed = self.listed()
        if all(len(expected) == 1 for expected in listed.values()):
            return listed
        with locks.LISTING.held(self.root):
            return self.listed()

    def names_in(self, folder: str, listed: Listed | None = None) -> list[str]:
        """Without those of its subfolders."""
        start = f"{folder}/"
        return sorted(
            name
            for name, expected in (self.listed() if listed is None else listed).items()
            if name.startswith(start)
            and "/" not in name[len(start) :]
            and (ABSENT not in expected or (self.root / name).exists())
        )

    def read(self, name: str, listed: Listed | None = None) -> bytes | None:
        """The file as it was written, or None if the home has no such file. `listed` spares reading the list."""
        while True:
            listed = self.listed() if listed is None else listed
            if (expected := listed.get(name)) is None:
                return None
            content = None
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                content = (self.root / name).read_bytes()
            if (found := ABSENT if content is None else checksum(content)) in expected:
                return content
            if (listed := self.listed()).get(name) == expected:  # Otherwise it was replaced meanwhile.
                raise DamagedFileError(f"{self.root / name} is {describe_damage(found, expected)}. {REMEDY}")

    def on_disk(self) -> list[str]:
        paths = (path for folder in _FOLDERS for path in (self.root / folder).rglob("*"))
        names = (path.relative_to(self.root).as_posix() for path in paths if path.is_file())
        return sorted(filter(is_covered, names))

    def damage(self, within: str | tuple[str, ...] = "", *, is_quick: bool = False) -> dict[str, str]:
        """What is wrong with each file whose path begins so. A quick look reads each version of a file only once."""
        look = _remembered_checksum_of if is_quick else checksum_of

        def among(names: Iterable[str]) -> dict[str, str]:
            listed = self.listed()
            found = {name: (look(self.root / name), listed.get(name, [ABSENT])) for name in names}
            return {name: describe_damage(*pair) for name, pair in found.items() if pair[0] not in pair[1]}

        if not (
            suspects := among(name for name in sorted({*self.listed(), *self.on_disk()}) if name.startswith(within))
        ):
            return {}
        with locks.LISTING.held(self.root):  # They may only have been replaced meanwhile.
            return among(suspects)

    def damaged_lists(self) -> dict[str, str]:
        with locks.LISTING.held(self.root):
            copies = {name: self._copy(name) for name in LIST_FILES}
        newest = max((version.number for version in copies.values() if version), default=0)
        return {
            name: "outdated" if version else "altered" if (self.root / name).exists() else "missing"
            for name, version in copies.items()
            if not version or version.number < newest - 1
        }

    def move_in(self, incoming: Mapping[str, Path | None]) -> None:
        """Moves each of these files to its name. A name without a file is removed."""
        fresh = {name: checksum_of(path) if path else ABSENT for name, path in incoming.items() if is_covered(name)}
        with self._announced(fresh) if fresh else nullcontext():
            for name in filter(has_spare, fresh):
                self.keep_spare(name, incoming[name])
            for name, path in incoming.items():
                if path is None:
                    (self.root / name).unlink(missing_ok=True)
                else:
                    (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                    path.replace(self.root / name)

    @contextmanager
    def _announced(self, fresh: Mapping[str, str]) -> Iterator[None]:
        with locks.LISTING.held(self.root):
            number, before = self._newest()
            listed = {name: self._after_a_crash(name, expected) for name, expected in before.items()}
            either = {name: sorted({*listed.get(name, [ABSENT]), found}) for name, found in fresh.items()}
            self._store(_Version(number + 1, listed | either))
            yield
            listed |= {name: [found] for name, found in fresh.items()}
            self._store(_Version(number + 2, {name: one for name, one in listed.items() if one != [ABSENT]}))

    def _after_a_crash(self, name: str, expected: list[str]) -> list[str]:
        return [found] if len(expected) > 1 and (found := checksum_of(self.root / name)) in expected else expected

    def keep_spare(self, name: str, source: Path | None) -> None:
        if source is None:
            (self.root / SPARE_FOLDER / name).unlink(missing_ok=True)
            return
        # Not flushed: its original is, and a repair renews a spare that a power cut has spoilt.
        with scratch_beside(spare := self.root / SPARE_FOLDER / name) as scratch:
            shutil.copyfile(source, scratch)
            scratch.replace(spare)

    def begin(self, files: Listed) -> None:
        """Writes both lists anew."""
        with locks.LISTING.held(self.root):
            last = max((version.number for version in map(self._copy, LIST_FILES) if version), default=0)
            for number in (last + 1, last + 2):
                self._store(_Version(number, files))
