"""Gives checksums to a home that has none: one of format 1, or one that has lost both lists."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from agency_assets.core import tables
from agency_assets.core.errors import DamagedFileError
from resources.storage.checksums import SPARE_FOLDER, Checksums, checksum, has_spare
from resources.storage.copies import copies_in_backups, forget, put_back
from resources.storage.damage import Repair
from resources.storage.import_store import FOLDER, INDEX, SYNC_PROGRESS, StoredSource
from resources.storage.lake import WHOLE_FILE, parse_rows

UNKNOWN = "0-unknown"
"""Listed for a file that was damaged before it had a checksum. No content has it."""


def mend_lists(root: Path) -> list[Repair]:
    checksums = Checksums(root)
    damage, outcome = checksums.damaged_lists(), "Written again from the other list."
    try:
        if damage:
            checksums.begin(checksums.listed())
    except DamagedFileError:
        list_as_found(root)
        outcome = "With both lists gone, each source that can be read was taken as whole, unless its spare differs."
    return [Repair(name, what, True, outcome) for name, what in damage.items()]


def list_as_found(root: Path) -> None:
    """A file is taken to be whole if it can be read, and no readable spare says otherwise."""
    names, listed = {*Checksums(root).on_disk(), *Checksums(root / SPARE_FOLDER).on_disk()}, {}
    for name in sorted(names):
        found = {checksum(content) for content in _readable_versions(root, name)}
        listed[name] = [found.pop() if len(found) == 1 else UNKNOWN]
    Checksums(root).begin({name: [UNKNOWN] for name in _promised_by_imports(root, names)} | listed)


def _is_readable(content: bytes, name: str) -> bool:
    with suppress(ValueError, DamagedFileError):
        json.loads(content) if name.endswith(".json") else parse_rows(content, Path(name))
        return True
    return False


def _readable_versions(root: Path, name: str) -> list[bytes]:
    contents = (path.read_bytes() for path in (root / name, root / SPARE_FOLDER / name) if path.is_file())
    return [content for content in contents if _is_readable(content, name)]


def _entries_in(index: bytes) -> list[StoredSource]:
    with suppress(ValueError):
        return TypeAdapter(list[StoredSource]).validate_json(index)
    return []


def _sources_among(names: Iterable[str]) -> set[str]:
    return {name for name in names if name.startswith(f"{FOLDER}/") and name.endswith(".parquet")}


def _promised_by_imports(root: Path, names: set[str]) -> Iterator[str]:
    """The files that a home with these imports must have."""
    yield from [INDEX] * bool(_sources_among(names))
    month_columns = {table.name: table.month_column for table in tables.RAW_TABLES}
    for entry in (entry for index in _readable_versions(root, INDEX) for entry in _entries_in(index)):
        yield entry.file
        for content in _readable_versions(root, entry.file)[:1]:
            if column := month_columns[entry.kind]:
                months = np.unique(parse_rows(content, root, [column])[column].to_numpy().astype("datetime64[M]"))
                yield from (f"lake/{entry.kind}/{month}.parquet" for month in months)
            else:
                yield f"lake/{entry.kind}/{WHOLE_FILE}"


def restore_without_checksums(root: Path, backups: Sequence[Path]) -> Iterator[Repair]:
    """A backup's copy is then the best there is. Not for raw tables, which the imports can vouch for."""
    checksums, raw = Checksums(root), tuple(f"lake/{table.name}/" for table in (*tables.RAW_TABLES, tables.VERDICTS))
    unknown = tuple(name for name, expected in checksums.listed().items() if expected == [UNKNOWN] and has_spare(name))
    for name, what in checksums.damage(unknown).items() if unknown else ():
        for place, content in () if name.startswith(raw) else copies_in_backups(name, backups):
            sources = {entry.file for entry in _entries_in(content)} if name == INDEX else None
            if _is_readable(content, name) and sources in (None, _sources_among(checksums.listed())):
                put_back(root, name, content)
                if name.startswith(f"{FOLDER}/"):  # The next sync then fetches whatever that copy lacks.
                    forget(root, SYNC_PROGRESS)
                yield Repair(name, what, True, f"It had no checksum, so it was taken from {place} unchecked.")
                break
