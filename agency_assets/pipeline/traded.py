"""What was traded on stays: a traded session is rewritten only with the same rows."""

from collections import defaultdict
from datetime import date

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.records import Entry, Mark, Plan
from agency_assets.pipeline.batch import Batch, Stage


def traded_plans(batch: Batch) -> dict[date, Plan]:
    """A paper session's plan counts from its first entry or its close, unless the session was pinned anew since."""
    span = batch.sessions[0], batch.sessions[-1]
    plans = {plan.session: plan for plan in batch.ledger.between(Plan, *span)}
    traded = set(batch.sessions)
    if batch.conditions.mode == "paper":
        traded &= {one.session for one in (*batch.ledger.between(Entry, *span), *batch.ledger.between(Mark, *span))}
    pin = batch.conditions.arrived_by
    return {
        day: plan
        for day, plan in plans.items()
        if day in traded and (batch.conditions.has_earlier_rules or plan.pinned_at == pin)
    }


def unlike_traded(batch: Batch, stage: Stage, rows: pa.Table, hashes: dict[date, str]) -> list[date]:
    """The traded sessions for which these are not the rows that were traded on.

    A projection restates the ledger itself, and nothing is traded on a table outside the chain.
    """
    if stage.is_projection or stage.table not in tables.CHAIN_TABLES or not (plans := traded_plans(batch)):
        return []
    name = stage.table.name
    known = batch.built_hashes(stage) | {
        day: plan.content_hashes[name] for day, plan in plans.items() if name in plan.content_hashes
    }
    unlike = {day for day in plans if known.get(day, hashes[day]) != hashes[day]}
    return sorted(unlike | (_unlike_ideas(rows, plans) if stage.table is tables.SIZED_ORDER else set()))


def _unlike_ideas(orders: pa.Table, plans: dict[date, Plan]) -> set[date]:
    sized = defaultdict(set)
    for order in orders.select(["session", "trace_id", "shares", "rejection_reason"]).to_pylist():
        if order["shares"] or order["rejection_reason"]:
            sized[order["session"]].add((order["trace_id"], order["shares"], order["rejection_reason"]))
    return {
        day
        for day, plan in plans.items()
        if sized[day]
        != {
            (one.trace_id, one.shares, one.rejection_reason) for one in plan.ideas if one.shares or one.rejection_reason
        }
    }


def why_it_stays(batch: Batch, stage: Stage) -> str:
    advice = (
        "If the stored rows are damaged, run agency repair, or restore a backup."
        if batch.conditions.mode == "paper"
        else "To trade it on today's data, run agency replay; or import the earlier data again."
    )
    return f"with today's data and code, {stage.table.name} would differ from what was traded on. {advice}"
