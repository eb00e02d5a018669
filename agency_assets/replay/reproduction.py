"""Proves that recorded sessions come out the same from today's raw tables and code."""

from collections.abc import Iterator

from agency_assets.core import tables
from agency_assets.core.faults import Fault
from agency_assets.core.hashing import session_hashes
from agency_assets.core.protocols import Lake
from agency_assets.core.records import Plan
from agency_assets.execution.assets import CHAIN, PROJECTIONS
from agency_assets.pipeline.batch import Batch


def reproduction_faults(batch: Batch, lake: Lake) -> Iterator[Fault]:
    plans = {plan.session: plan for plan in batch.ledger.between(Plan, batch.sessions[0], batch.sessions[-1])}.values()
    recorded = {plan.session: plan.content_hashes for plan in plans}
    closed = set(lake.read(tables.HEALTH, batch.sessions)["session"].to_pylist())
    for stage in CHAIN:
        name = stage.table.name
        # What went wrong at a real broker is history, and a session that is not closed is still growing.
        is_live = batch.conditions.mode == "paper" and stage in PROJECTIONS
        batch.build(stage)
        for verdict in batch.judge_unless_judged(stage):
            if not verdict.passed and not is_live:
                yield Fault(verdict.session, f"{name} fails its {verdict.check_name} check: {verdict.detail}")
        rebuilt, stored = (
            batch.hashes(stage.table),
            session_hashes(lake.read(stage.table, batch.sessions), batch.sessions),
        )
        for session, found in rebuilt.items():
            if recorded.get(session, {}).get(name, found) != found:
                yield Fault(session, f"{name} no longer comes out as the ledger recorded it")
            elif stored[session] != found and (session in closed or not is_live):
                yield Fault(session, f"the stored {name} differs from a rebuild")

    sized = batch.rows(tables.SIZED_ORDER)
    shares = dict(zip(sized["trace_id"].to_pylist(), sized["shares"].to_pylist(), strict=True))
    for plan in plans:
        if any(shares.get(idea.trace_id, 0) != idea.shares for idea in plan.ideas):
            yield Fault(plan.session, "sized_order no longer comes out as the ledger recorded it")
