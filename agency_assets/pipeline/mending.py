"""Writes a damaged month of a stage again, with exactly the rows that its stored verdicts vouch for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Pin, Plan
from agency_assets.core.schema import Table
from agency_assets.pipeline.batch import BUILT_FROM, Batch, CheckResult, Stage, verdict_table
from agency_assets.pipeline.batches import new_batch, store_stage
from agency_assets.pipeline.traded import unlike_traded
from resources.storage.copies import copies_of, keep_aside
from resources.storage.damage import Repair
from resources.storage.home import Home
from resources.storage.lake import parse_rows

Build = Callable[[Batch], pa.Table]


def file_of(table: Table, session: date) -> str:
    return f"lake/{table.name}/{session:%Y-%m}.parquet"


def checked_hashes(verdicts: pa.Table, table: Table) -> dict[str, dict[date, str]]:
    """By file, the content hash that each session had when it was stored."""
    own = verdicts.filter((pc.field("asset") == table.name) & (pc.field("check_name") == BUILT_FROM))
    hashes = sorted(zip(own["session"].to_pylist(), own["content_hash"].to_pylist(), strict=True))
    return {name: dict(run) for name, run in groupby(hashes, key=lambda pair: file_of(table, pair[0]))}


def stored_batches(home: Home, sessions: Sequence[date]) -> Iterator[Batch]:
    """They ask no model."""
    for conditions, run in home.conditions_of(sessions) if sessions else ():
        yield new_batch(home, run, replace(conditions, is_traded=True))


def unlike_their_verdicts(home: Home, table: Table, expected: dict[str, dict[date, str]]) -> Iterator[str]:
    """Finds what checksums cannot: files that were changed or lost before they had one."""
    for name, hashes in expected.items():
        if any(
            batch.hashes(table) != {day: hashes[day] for day in batch.sessions}
            for batch in stored_batches(home, [*hashes])
        ):
            yield name


def _candidates(
    home: Home, batch: Batch, stage: Stage, build: Build, name: str, copies: Sequence[bytes]
) -> Iterator[pa.Table]:
    if not batch.keeps(stage):
        batch.trust_inputs(stage)
        with suppress(AgencyError):
            yield build(batch).cast(stage.table.schema)
    yield stage.table.schema.empty_table()
    for content in copies:
        with suppress(AgencyError, ValueError, IndexError, pa.ArrowException):
            yield stage.table.conform(parse_rows(content, home.root / name))


def _recovered(
    home: Home, stage: Stage, build: Build, name: str, expected: dict[date, str], backups: Sequence[Path]
) -> dict[date, pa.Table]:
    """Each session's rows, from a rebuild, from what is left of the file, or from a copy of any age."""
    copies = [path.read_bytes() for path in [home.root / name] if path.is_file()]
    copies += [content for _, content in copies_of(home.root, name, backups)]
    found = dict[date, pa.Table]()
    for batch in stored_batches(home, sorted(expected)):
        for rows in _candidates(home, batch, stage, build, name, copies):
            for session, own in batch.hashes_of(stage.table, rows).items():
                if own == expected[session]:
                    found.setdefault(session, rows.filter(pc.field("session") == session))
            if found.keys() >= set(batch.sessions):
                break
    return found


def _spanning(sessions: Sequence[date]) -> str:
    return str(sessions[0]) if len(sessions) == 1 else f"{len(sessions)} sessions from {sessions[0]} to {sessions[-1]}"


def mend_month(
    home: Home,
    stage: Stage,
    build: Build,
    name: str,
    what: str,
    expected: dict[date, str],
    backups: Sequence[Path],
    accept_loss: bool,
) -> Repair:
    """For use under the home's lock. The stage's inputs are mended first."""
    table, found = stage.table, _recovered(home, stage, build, name, expected, backups)
    traded = set(home.ledger.sessions_with(Plan))
    others = sorted(expected.keys() - found.keys())
    if (lost := [day for day in others if day in traded and not stage.is_projection]) and not accept_loss:
        return Repair(name, what, False, f"Neither a rebuild nor a copy gives the traded rows of {_spanning(lost)}.")
    keep_aside(home.root, name)
    rows = pa.concat_tables([table.schema.empty_table(), *(found[day] for day in sorted(found))])
    home.lake.put({name.removeprefix("lake/"): rows})
    if not others:
        return Repair(name, what, True, "Rebuilt with the same rows.")
    _drop_verdicts(home, table, others)
    make_again(home, stage, build, anew := [day for day in others if day not in lost])
    parts = [f"the rows of {_spanning(days)} {fate}" for days, fate in ((lost, "are lost"), (anew, "are new")) if days]
    return Repair(name, what, True, f"Rebuilt, but {' and '.join(parts)}.")


def _drop_verdicts(home: Home, table: Table, sessions: Sequence[date]) -> None:
    name = file_of(tables.VERDICTS, sessions[0])
    stored = home.lake.read_files(tables.VERDICTS, [home.root / name])
    is_dropped = (pc.field("asset") == table.name) & pc.field("session").isin(sessions)
    home.lake.put({name.removeprefix("lake/"): stored.filter(~is_dropped)})


def make_again(home: Home, stage: Stage, build: Build, sessions: Sequence[date]) -> None:
    """As materializing them would, with their checks."""
    for batch in (batch for batch in stored_batches(home, sessions) if not batch.keeps(stage)):
        store_stage(home.lake, batch, stage, build(batch))
        home.lake.writer.write_verdicts(verdict_table(batch.judge(stage)))


def mend_verdicts(home: Home, builds: Mapping[Stage, Build]) -> Iterator[Repair]:
    """For months whose verdicts have no copy: their sessions are built and checked again, without being stored."""
    checksums, sessions = (
        home.lake.checksums,
        sorted({*home.ledger.sessions_with(Plan), *home.ledger.sessions_with(Pin)}),
    )
    planned = {file_of(tables.VERDICTS, session) for session in home.ledger.sessions_with(Plan)}
    unlisted = dict.fromkeys(planned - checksums.listed().keys(), "missing")
    damage = unlisted | checksums.damage(f"lake/{tables.VERDICTS.name}/")
    for name, run in groupby(sessions, key=partial(file_of, tables.VERDICTS)):
        if what := damage.get(name):
            with suppress(AgencyError):
                verdicts = [one for batch in stored_batches(home, [*run]) for one in _judged_again(batch, builds)]
                keep_aside(home.root, name)
                home.lake.put({name.removeprefix("lake/"): verdict_table(sorted(verdicts))})
                yield Repair(name, what, True, "Its sessions were built and checked again.")


def _judged_again(batch: Batch, builds: Mapping[Stage, Build]) -> Iterator[CheckResult]:
    for stage, build in builds.items():
        if batch.keeps(stage):
            raise AgencyError("sessions of earlier rules cannot be built again")
        rows = batch.build(stage, build(batch))
        batch.judge(stage)
        if unlike_traded(batch, stage, rows, batch.hashes(stage.table)):
            raise AgencyError("the sessions no longer come out as they were traded")
        yield from batch.verdicts[stage.table.name]
