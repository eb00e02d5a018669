"""Proves that recorded sessions come out the same from today's raw tables and code, a long history on two cores."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.faults import Fault
from agency_assets.core.records import Plan
from agency_assets.execution.assets import CHAIN
from agency_assets.pipeline.batch import Batch, Stage
from agency_assets.pipeline.batches import new_batch
from resources.runtime.helper_process import running_ahead
from resources.storage.home import Home


class Rebuilt(NamedTuple):
    sessions: int
    faults: list[Fault]
    has_earlier_rules: bool
    """Then they were only compared with their stored hashes."""


def _rebuild(root: Path, sessions: Sequence[date]) -> Iterator[Rebuilt]:
    home = Home(root, recover=False)
    for conditions, run in home.conditions_of(sessions) if sessions else ():
        batch = new_batch(home, run, replace(conditions, is_traded=True))  # So that no model is asked.
        yield Rebuilt(len(run), list(reproduction_faults(batch)), conditions.has_earlier_rules)


def rebuild_sessions(home: Home, sessions: Sequence[date]) -> Iterator[Rebuilt]:
    """For use under the home's lock."""
    odd, even = ([session for session in sessions if session.year % 2 == rest] for rest in (1, 0))
    with running_ahead(len(sessions), _rebuild, home.root, odd) as others:
        yield from _rebuild(home.root, even)
        yield from others


def reproduction_faults(batch: Batch) -> Iterator[Fault]:
    plans = {plan.session: plan for plan in batch.ledger.between(Plan, batch.sessions[0], batch.sessions[-1])}
    for stage in CHAIN:
        name, is_kept = stage.table.name, batch.keeps(stage)
        faults = dict(reversed(list(_kept_faults(batch, stage, plans) if is_kept else _rebuild_faults(batch, stage))))
        for session, found in batch.hashes(stage.table).items():
            if session in plans and plans[session].content_hashes.get(name, found) != found:
                faults[session] = f"{name} no longer {'is' if is_kept else 'comes out'} as the ledger recorded it"
        yield from (Fault(*fault) for fault in faults.items())
    sized = batch.rows(tables.SIZED_ORDER)
    shares = dict(zip(sized["trace_id"].to_pylist(), sized["shares"].to_pylist(), strict=True))
    for plan in plans.values():
        if any(shares.get(idea.trace_id, 0) != idea.shares for idea in plan.ideas):
            yield Fault(plan.session, "sized_order no longer comes out as the ledger recorded it")


def _kept_faults(batch: Batch, stage: Stage, planned: Collection[date]) -> Iterator[Fault]:
    name, verdicts = stage.table.name, batch.kept_verdicts(stage)
    yield from (Fault(one.session, f"{name}: {one.detail}") for one in verdicts if not one.passed)
    for session in sorted(set(batch.sessions).intersection(planned) - {one.session for one in verdicts}):
        yield Fault(session, f"{name} has no stored hash")


def _rebuild_faults(batch: Batch, stage: Stage) -> Iterator[Fault]:
    name, sessions = stage.table.name, batch.sessions
    # What went wrong at a real broker is history, and a session that is not closed is still growing.
    is_live = batch.conditions.mode == "paper" and stage.is_projection
    settled = set(batch.lake.read(tables.HEALTH, sessions)["session"].to_pylist() if is_live else sessions)
    batch.build(stage)
    for verdict in batch.judge_unless_judged(stage):
        if not verdict.passed and not is_live:
            yield Fault(verdict.session, f"{name} fails its {verdict.check_name} check: {verdict.detail}")
    stored = batch.hashes_of(stage.table, batch.lake.read(stage.table, sessions))
    for session, found in batch.hashes(stage.table).items():
        if stored[session] != found and session in settled:
            yield Fault(session, f"the stored {name} differs from a rebuild")
