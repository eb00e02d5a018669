"""Mends the imports, and the raw tables that are derived from them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.errors import DamagedFileError
from agency_assets.core.schema import Table
from agency_assets.ingest.source_store import Sources
from resources.runtime import clock
from resources.storage import import_store
from resources.storage.copies import copies_of, forget, keep_aside, put_back, restore_from_copies
from resources.storage.damage import Repair
from resources.storage.first_checksums import UNKNOWN
from resources.storage.home import Home
from resources.storage.lake import parse_rows, split_into_files

RAW_DATA = (f"{import_store.FOLDER}/", *(f"lake/{table.name}/" for table in tables.RAW_TABLES))
"""How the paths of those files begin."""


def mend_raw_data(home: Home) -> None:
    """What cannot be mended is left for the read that needs it to refuse."""
    if not home.lake.checksums.damage(RAW_DATA):
        return
    with home.locked():
        repairs = restore_from_copies(home.root, home.lake.checksums.damage(RAW_DATA), home.backups())
        if damage := home.lake.checksums.damage(RAW_DATA):
            repairs += derive_raw_files(home, damage, home.backups(), accept_loss=False)
    home.note_repairs(repairs)


def derive_raw_files(
    home: Home, damage: dict[str, str], backups: Sequence[Path], accept_loss: bool
) -> Iterator[Repair]:
    """Writes the damaged files again, and any that the imports give but the home lacks. For use under the lock."""
    try:
        sources = Sources(home.root, home.lake, home.mode)
        sources.derive({entry.kind for entry in sources.stored.values()}, clock.now())
    except DamagedFileError:  # That file is what is reported.
        return
    listed = home.lake.checksums.listed()
    for table, whole in sources.raw_tables.items():
        folder = f"lake/{table.name}/"
        derived = {folder + file: rows for file, rows in split_into_files(table, whole) if len(rows)}
        for name, rows in derived.items():
            if what := damage.get(name, None if name in listed else "missing"):
                yield Repair(name, what, *_write_again(home, table, name, rows, backups, accept_loss))
        for name in damage.keys() - derived.keys():
            if name.startswith(folder) and listed.get(name) == [UNKNOWN] and not (home.root / name).exists():
                forget(home.root, name)  # All that was imported for it had been set aside, so it never existed.


def _write_again(
    home: Home, table: Table, name: str, rows: pa.Table, backups: Sequence[Path], accept_loss: bool
) -> tuple[bool, str]:
    """Only a copy has the times when a paper home's rows arrived. Later ones would hide them from planned sessions."""
    is_paper, path = home.mode == "paper" and table is not tables.SUSPECT_BARS, home.root / name
    for place, content in copies_of(home.root, name, backups) if is_paper else ():
        with suppress(DamagedFileError, ValueError, IndexError, pa.ArrowException):
            if table.conform(parse_rows(content, path)).drop_columns("arrived_at").equals(rows):
                put_back(home.root, name, content)
                return True, f"Restored from {place}, which has the rows of the imports."
    if is_paper and not accept_loss:
        return False, "The imports hold its rows, but the times when they arrived are lost."
    stamp = pa.scalar(clock.now() if is_paper else None, table.schema.field("arrived_at").type)
    keep_aside(home.root, name)
    stamped = rows.append_column("arrived_at", pa.repeat(stamp, len(rows))).select(table.schema.names)
    home.lake.put({name.removeprefix("lake/"): stamped})
    late = " Its rows count as arriving now, so earlier sessions no longer reproduce." * is_paper
    return True, f"Rebuilt from the imports.{late}"
