"""Writes a month's damaged files again, with exactly the rows that its stored verdicts vouch for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Pin, Plan
from agency_assets.core.schema import Table
from agency_assets.pipeline.batch import BUILT_FROM, Batch, CheckResult, Stage, verdict_table
from agency_assets.pipeline.batches import new_batch, store_stage
from agency_assets.pipeline.traded import traded_plans, unlike_traded
from resources.storage.copies import copies_of, keep_aside
from resources.storage.damage import Repair, missing_or_altered
from resources.storage.home import Home
from resources.storage.lake import parse_rows

Builds = Mapping[Stage, Callable[[Batch], pa.Table]]
"""Each stage comes after its inputs."""


def mend_stages(
    home: Home, builds: Builds, backups: Sequence[Path], accept_loss: bool, is_thorough: bool
) -> Iterator[Repair]:
    """The oldest month first, since outcomes read earlier ones. For use under the home's lock."""
    folders = tuple(f"lake/{table.name}/" for table in (tables.VERDICTS, *(stage.table for stage in builds)))
    damage = home.lake.checksums.damage(folders)
    planned = {f"{session:%Y-%m}" for session in home.ledger.sessions_with(Plan)}
    judged = {path.stem for path in home.lake.files(tables.VERDICTS)}
    damage |= {_file(tables.VERDICTS, month): "missing" for month in planned - judged}
    for month in sorted({Path(name).stem for name in damage} | (judged if is_thorough else set())):
        with suppress(AgencyError):  # Such as a lost policy. The month's damaged files are then named as lost.
            yield from _Month(home, month, builds, backups, accept_loss).mend(damage)


def _file(table: Table, month: str) -> str:
    return f"lake/{table.name}/{month}.parquet"


def _spanning(sessions: Sequence[date]) -> str:
    return str(sessions[0]) if len(sessions) == 1 else f"{len(sessions)} sessions from {sessions[0]} to {sessions[-1]}"


@dataclass
class _Month:
    home: Home
    month: str
    builds: Builds
    backups: Sequence[Path]
    accept_loss: bool

    def mend(self, damage: Mapping[str, str]) -> Iterator[Repair]:
        if what := damage.get(name := _file(tables.VERDICTS, self.month)):
            try:
                self._put(tables.VERDICTS, verdict_table(sorted(self._judged_again())))
            except AgencyError as error:
                if self.accept_loss:
                    self._put(tables.VERDICTS, tables.VERDICTS.schema.empty_table())
                loss = " Its sessions now count as unchecked." * self.accept_loss
                yield Repair(name, what, self.accept_loss, f"It has no whole copy, and {error}{loss}")
                return
            yield Repair(name, what, True, "Its sessions were built and checked again.")
        origins = self._verdicts().filter(pc.field("check_name") == BUILT_FROM).to_pylist()
        batches = [*self._batches(sorted({one["session"] for one in origins}))]
        for stage in self.builds:
            if _file(tables.VERDICTS, self.month) in damage and stage.table not in tables.CHAIN_TABLES:
                yield from self._make_leaf_anew(stage, damage, [day for one in batches for day in one.sessions])
                continue
            expected = {one["session"]: one["content_hash"] for one in origins if one["asset"] == stage.table.name}
            name = _file(stage.table, self.month)
            if what := damage.get(name) or self._older_damage(stage.table, batches, expected):
                if not expected and not self.accept_loss:
                    yield Repair(name, what, False, "No verdict says which rows it had.")
                    continue
                try:
                    yield self._mend_file(stage, what, expected)
                except AgencyError as error:
                    yield Repair(name, what, False, f"It cannot be rebuilt yet: {error}")

    def _make_leaf_anew(self, stage: Stage, damage: Mapping[str, str], sessions: Sequence[date]) -> Iterator[Repair]:
        """Nothing was traded on it, and it reads its own earlier rows, so it cannot be checked before it is stored."""
        if what := damage.get(name := _file(stage.table, self.month)):
            self._put(stage.table, stage.table.schema.empty_table())
        self._materialize(stage, sessions)
        if what:
            yield Repair(name, what, True, "Built again.")

    def _older_damage(self, table: Table, batches: Sequence[Batch], expected: dict[date, str]) -> str | None:
        """Checksums miss a file that was changed or lost before it had one."""
        if all(expected.get(day, own) == own for batch in batches for day, own in batch.hashes(table).items()):
            return None
        return missing_or_altered(self.home.root / _file(table, self.month))

    def _batches(self, sessions: Sequence[date]) -> Iterator[Batch]:
        """They ask no model."""
        for conditions, run in self.home.conditions_of(sessions) if sessions else ():
            yield new_batch(self.home, run, replace(conditions, is_traded=True))

    def _verdicts(self) -> pa.Table:
        return self.home.lake.read_files(tables.VERDICTS, [self.home.root / _file(tables.VERDICTS, self.month)])

    def _put(self, table: Table, rows: pa.Table) -> None:
        keep_aside(self.home.root, name := _file(table, self.month))
        self.home.lake.put({name.removeprefix("lake/"): rows})

    def _judged_again(self) -> Iterator[CheckResult]:
        recorded = {*self.home.ledger.sessions_with(Plan), *self.home.ledger.sessions_with(Pin)}
        for batch in self._batches(sorted(day for day in recorded if f"{day:%Y-%m}" == self.month)):
            batch.ignore_stored_verdicts()
            for stage in (stage for stage in self.builds if stage.table in tables.CHAIN_TABLES):
                if batch.keeps(stage):
                    raise AgencyError("sessions of earlier rules cannot be built again.")
                rows = batch.build(stage)
                batch.judge(stage)
                if unlike_traded(batch, stage, rows, batch.hashes(stage.table)):
                    raise AgencyError("its sessions no longer come out as they were traded.")
                yield from batch.verdicts[stage.table.name]

    def _candidates(self, batch: Batch, stage: Stage) -> Iterator[pa.Table]:
        """A rebuild, no rows at all, what is left of the file, and its copies of any age."""
        if not batch.keeps(stage):
            batch.trust_inputs(stage)
            with suppress(AgencyError):
                yield self.builds[stage](batch).cast(stage.table.schema)
        yield stage.table.schema.empty_table()
        path = self.home.root / (name := _file(stage.table, self.month))
        copies = (content for _, content in copies_of(self.home.root, name, self.backups))
        for content in chain([path.read_bytes()] if path.is_file() else [], copies):
            with suppress(AgencyError, ValueError, IndexError, pa.ArrowException):
                yield stage.table.conform(parse_rows(content, path))

    def _mend_file(self, stage: Stage, what: str, expected: dict[date, str]) -> Repair:
        table, name = stage.table, _file(stage.table, self.month)
        found, traded = dict[date, pa.Table](), set[date]()
        for batch in self._batches(sorted(expected)):
            traded.update(() if stage.is_projection else traded_plans(batch))
            for rows in self._candidates(batch, stage):
                for session, own in batch.hashes_of(table, rows).items():
                    if own == expected[session]:
                        found.setdefault(session, rows.filter(pc.field("session") == session))
                if found.keys() >= set(batch.sessions):
                    break
        others = sorted(expected.keys() - found.keys())
        if (lost := [day for day in others if day in traded]) and not self.accept_loss:
            return Repair(
                name, what, False, f"Neither a rebuild nor a copy gives the traded rows of {_spanning(lost)}."
            )
        self._put(table, pa.concat_tables([table.schema.empty_table(), *(found[day] for day in sorted(found))]))
        if not others:
            return Repair(name, what, True, "Rebuilt with the same rows." if expected else "Given up as lost.")
        self._drop_verdicts(table, others)
        self._materialize(stage, anew := [day for day in others if day not in lost])
        fates = ((lost, "are lost"), (anew, "were made anew where their inputs allow it"))
        parts = (f"the rows of {_spanning(days)} {fate}" for days, fate in fates if days)
        return Repair(name, what, True, f"Rebuilt, but {', and '.join(parts)}.")

    def _drop_verdicts(self, table: Table, sessions: Sequence[date]) -> None:
        is_dropped = (pc.field("asset") == table.name) & pc.field("session").isin(sessions)
        self.home.lake.put({f"{tables.VERDICTS.name}/{self.month}.parquet": self._verdicts().filter(~is_dropped)})

    def _materialize(self, stage: Stage, sessions: Sequence[date]) -> None:
        for batch in (batch for batch in self._batches(sessions) if not batch.keeps(stage)):
            left = store_stage(self.home.lake, batch, stage, self.builds[stage](batch))
            self.home.lake.writer.write_verdicts(
                verdict_table([one for one in batch.judge(stage) if one.session not in left])
            )
