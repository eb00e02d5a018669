"""Keeps sources in a home, and derives its raw tables from them."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.gates import Mode
from agency_assets.core.schema import Table
from agency_assets.core.suspect_bars import judge_bars
from agency_assets.core.suspect_wording import new_suspects
from agency_assets.ingest.assemble import INTERDEPENDENT, assemble
from agency_assets.ingest.kinds import KINDS
from agency_assets.ingest.options import Basis, Quirk
from agency_assets.ingest.source import Source
from resources.storage.import_store import ImportStore, StoredSource
from resources.storage.lake import ParquetLake
from resources.storage.raw_writer import replace_raw_table
from resources.storage.staging import Staging

FILE_RANK = 100
"""Lower ranks win a conflict: files imported with --replace, then providers, then other files, oldest first."""


class Sources:
    """For use under the home's lock."""

    def __init__(self, root: Path, lake: ParquetLake, mode: Mode) -> None:
        self._store, self._lake, self._keeps_arrivals = ImportStore(root), lake, mode == "paper"
        self.stored = {entry.id: entry for entry in self._store.entries()}
        self._entries, self._loaded, self._fresh = dict(self.stored), dict[str, Source](), set[str]()
        self.raw: dict[str, pd.DataFrame] = {}

    @property
    def top_rank(self) -> int:
        return min([0, *(entry.rank for entry in self.stored.values())]) - 1

    def get(self, source_id: str) -> Source:
        if source_id not in self._loaded:
            entry = self._entries[source_id]
            self._loaded[source_id] = Source(
                entry.name,
                KINDS[entry.kind],
                self._store.rows(entry).to_pandas().set_index("line").rename_axis(None),
                Basis(entry.stated_basis) if entry.stated_basis else None,
                Basis(entry.likely_basis) if entry.likely_basis else None,
                entry.is_net_of_dividends,
                entry.family,
                entry.restated_through,
                stated_through=entry.stated_through,
                stated_net=entry.stated_net,
                quirk=Quirk(entry.quirk) if entry.quirk else None,
                imported_on=entry.imported_on,
                batch=entry.batch,
            )
        return self._loaded[source_id]

    def put(self, source_id: str, source: Source, rank: int) -> None:
        if (earlier := self.stored.get(source_id)) and source.imported_on:
            _keep_answers(earlier, source)
            source.batch = earlier.batch if rank == earlier.rank else source.batch
        self._loaded[source_id], self._entries[source_id] = source, _entry(source_id, source, rank)
        self._fresh.add(source_id)

    def drop(self, source_id: str) -> None:
        del self._entries[source_id]
        self._fresh.discard(source_id)

    def derive(self, kind_names: Iterable[str], now: datetime) -> list[Source]:
        """Returns the sources that took part, each with what was set aside of it."""
        affected = set(kind_names)
        if affected & (linked := {kind.name for kind in INTERDEPENDENT}):
            affected |= linked
        ranked = sorted(self._entries.values(), key=lambda entry: entry.rank)
        sources = [self.get(entry.id) for entry in ranked if entry.kind in affected]
        raw = assemble(sources, now.date())
        for entry in ranked:
            if entry.kind in affected:
                _tell(self.get(entry.id), entry, is_fresh=entry.id in self._fresh)
        self.raw = {name: raw[name] for name in affected}
        return sources

    def save(self, change: Staging, now: datetime) -> list[str]:
        """Returns the names of the tables that changed."""
        entries = [
            _entry(key, self._loaded[key], one.rank) if key in self._loaded else one
            for key, one in self._entries.items()
        ]
        rows = {key: _as_arrow(self._loaded[key].rows) for key in self._fresh}
        self._store.save(change, entries, rows)
        derived, arrived_at = self.raw_tables, now if self._keeps_arrivals else None
        return [
            table.name
            for table, rows in derived.items()
            if replace_raw_table(self._lake, change, table, rows, arrived_at)
        ]

    def new_suspects(self) -> list[str]:
        """Names those that the home does not know yet, so ask before saving."""
        suspects = self.raw_tables.get(tables.SUSPECT_BARS)
        return [] if suspects is None else new_suspects(self._lake.everything(tables.SUSPECT_BARS), suspects)

    @cached_property
    def raw_tables(self) -> dict[Table, pa.Table]:
        """Those that were derived, with the verdicts on their bars."""
        derived = {KINDS[name].table: raw_rows(KINDS[name].table, frame) for name, frame in self.raw.items()}
        if tables.BARS in derived:
            judged = (derived[table] for table in (tables.BARS, tables.SPLITS, tables.DIVIDENDS))
            derived[tables.SUSPECT_BARS] = judge_bars(*judged)
        return derived

    def write_raw(self, change: Staging, table: Table, rows: pd.DataFrame, now: datetime) -> bool:
        return replace_raw_table(
            self._lake, change, table, raw_rows(table, rows), now if self._keeps_arrivals else None
        )


def _keep_answers(earlier: StoredSource, source: Source) -> None:
    """A file may get one question now and another later, and the second answer must not undo the first."""
    source.imported_on = earlier.imported_on or source.imported_on
    if source.stated_basis is not Basis.AS_TRADED:
        source.stated_through = source.stated_through or earlier.stated_through
        source.stated_net = earlier.stated_net if source.stated_net is None else source.stated_net
    source.stated_basis = source.stated_basis or (Basis(earlier.stated_basis) if earlier.stated_basis else None)


def _tell(source: Source, entry: StoredSource, *, is_fresh: bool) -> None:
    source.new_questions = [question for question in source.questions if question not in entry.reported]
    if is_fresh:
        source.rejected.notes += source.findings
    else:
        source.joined += [f"{source.name}: {found}." for found in source.findings if found not in entry.reported]
    source.joined += [f"{source.name} is used unchanged, but {question}" for question in source.questions]


def raw_rows(table: Table, rows: pd.DataFrame) -> pa.Table:
    """In the table's types, without `arrived_at`."""
    given = (one for one in table.schema if one.name in rows and one.name != "arrived_at")
    columns = {one.name: pa.array(rows[one.name]).cast(one.type) for one in given}
    return table.conform(pa.table(columns)).drop_columns("arrived_at")


def _as_arrow(rows: pd.DataFrame) -> pa.Table:
    return pa.table({"line": rows.index.to_numpy()} | {name: pa.array(column) for name, column in rows.items()})


def _entry(source_id: str, source: Source, rank: int) -> StoredSource:
    kept = StoredSource.model_fields.keys() - {"id", "kind", "rank", "reported"}
    return StoredSource(
        id=source_id,
        kind=source.kind.name,
        rank=rank,
        reported=(*source.findings, *source.questions),
        **{name: getattr(source, name) for name in kept},
    )
