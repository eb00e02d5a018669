"""Mends the imports, and the raw tables that are derived from them."""

from collections.abc import Iterator

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.errors import DamagedFileError
from agency_assets.ingest.kinds import KINDS
from agency_assets.ingest.source_store import Sources, raw_rows
from resources.runtime import clock
from resources.storage import import_store
from resources.storage.copies import keep_aside, restore_from_copies
from resources.storage.damage import Repair
from resources.storage.home import Home
from resources.storage.lake import split_into_files

RAW_DATA = (f"{import_store.FOLDER}/", *(f"lake/{table.name}/" for table in tables.RAW_TABLES))
"""How the paths of those files begin."""


def mend_raw_data(home: Home) -> None:
    """What cannot be mended is left for the read that needs it to refuse."""
    if not home.lake.checksums.damage(RAW_DATA):
        return
    with home.locked():
        repairs = restore_from_copies(home.root, home.lake.checksums.damage(RAW_DATA), home.backups())
        if damage := home.lake.checksums.damage(RAW_DATA):
            repairs += derive_raw_files(home, damage, accept_loss=False)
    home.note_repairs(repairs)


def derive_raw_files(home: Home, damage: dict[str, str], accept_loss: bool) -> Iterator[Repair]:
    """Writes the damaged files again, and any that the imports give but the home lacks. For use under the lock."""
    try:
        sources = Sources(home.root, home.lake, home.mode)
        sources.derive({entry.kind for entry in sources.stored.values()}, clock.now())
    except DamagedFileError:
        if import_store.INDEX not in home.lake.checksums.listed():
            yield Repair(import_store.INDEX, "missing", False, "Without it, the imports cannot be read.")
        return
    listed, arrived_at = home.lake.checksums.listed(), clock.now() if home.mode == "paper" else None
    for table in (KINDS[kind].table for kind in sources.raw):
        for file, rows in split_into_files(table, raw_rows(table, sources.raw[table.name])):
            name = f"lake/{table.name}/{file}"
            if not (what := damage.get(name, "missing" if len(rows) and name not in listed else None)):
                continue
            if arrived_at and not accept_loss:
                # A later arrival would hide these rows from every session that was planned on them.
                yield Repair(name, what, False, "The imports hold its rows, but the times when they arrived are lost.")
                continue
            stamps = pa.repeat(pa.scalar(arrived_at, table.schema.field("arrived_at").type), len(rows))
            keep_aside(home.root, name)
            home.lake.put({f"{table.name}/{file}": rows.append_column("arrived_at", stamps).select(table.schema.names)})
            late = " Its rows count as arriving now, so earlier sessions no longer reproduce." * bool(arrived_at)
            yield Repair(name, what, True, f"Rebuilt from the imports.{late}")
