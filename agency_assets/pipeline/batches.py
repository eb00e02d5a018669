"""Connects the chain's rules to a home."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.gateway import Gateway
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.models import DEBATERS, ModelPolicy
from agency_assets.core.records import Plan
from agency_assets.core.schema import Table
from agency_assets.llm.council import Council
from agency_assets.llm.model_council import ModelCouncil
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.pipeline.batch import Batch, Stage, verdict_table
from agency_assets.replay import chain
from resources.runtime.prepared import call_prepared
from resources.storage.home import Home
from resources.storage.lake import ParquetLake


def new_gateway(
    home: Home, models: ModelPolicy, stored_only: str | None = None, pinned_at: datetime | None = None
) -> Gateway:
    from resources.models.gateway import LiteLlmGateway

    return LiteLlmGateway(
        models, home.call_log, lambda: home.call_log.publish(home.lake), home.kill_switch.trip, stored_only, pinned_at
    )


def require_independent_debaters(conditions: Conditions) -> None:
    models = conditions.policy.models
    if (
        conditions.mode == "paper"
        and models.council == "llm"
        and models.debate_families < len(DEBATERS)
        and not models.allow_single_family
    ):
        raise AgencyError(
            "The debate's seats are not of three model families. "
            "Seat three, or set allow_single_family: true in policy/models.yaml."
        )


def why_stored_only(conditions: Conditions) -> str | None:
    return "the kill switch is set" if conditions.is_halted else "no reply is stored" if conditions.is_traded else None


def new_batch(home: Home, sessions: Sequence[date], conditions: Conditions) -> Batch:
    def seat(models: ModelPolicy, purpose_prefix: str) -> Council:
        if models.council == "rules":
            return RuleCouncil()
        require_independent_debaters(conditions)
        gateway = new_gateway(home, models, why_stored_only(conditions), conditions.arrived_by)
        return ModelCouncil(gateway, models, purpose_prefix)

    return Batch(
        sessions,
        conditions,
        ParquetLake(home.lake.root, conditions.arrived_by),
        home.ledger,
        seat,
        chain.CHAIN,
        call_prepared,
    )


def batches(home: Home, sessions: Sequence[date]) -> Iterator[Batch]:
    """Each session under the policy of its day, or under today's if it was never traded."""
    return (new_batch(home, run, conditions) for conditions, run in home.conditions_of(sessions))


def plannable_span(home: Home) -> tuple[date, date]:
    first, last = home.bar_span()
    return first, nyse().shift(last, 1)


def require_plannable(home: Home, session: date) -> date:
    first, last = plannable_span(home)
    if not first <= nyse().require_session(session) <= last:
        raise AgencyError(f"There are no prices for {session}. Use a session from {first} to {last}, or import more.")
    return session


def require_inputs(table: Table, refusals: dict[date, str]) -> None:
    if refusals:
        first = min(refusals)
        raise AgencyError(f"No {table.name} for {first}: {refusals[first]}. Materialize that asset again first.")


def store_stage(home: Home, batch: Batch, stage: Stage) -> None:
    """A refused session is written too, empty, so that no earlier order stays behind."""
    rows = batch.build(stage)
    home.writer.write(stage.table, batch.sessions, rows)
    home.writer.write_verdicts(verdict_table(batch.verdicts[stage.table]))
    if stage is chain.UNIVERSE and (planned_at := batch.conditions.arrived_by):
        stamped = rows.append_column("planned_at", pa.repeat(planned_at, len(rows))).cast(tables.ARCHIVE.schema)
        for session in batch.sessions:
            own = stamped.filter(pc.field("session") == session)
            home.lake.archive(tables.ARCHIVE, f"{session}-{planned_at:%Y%m%dT%H%M%S%f}", own)


def differs_from_ledger(home: Home, batch: Batch, table: Table) -> list[date]:
    """The traded sessions whose rows are no longer those that were traded on."""
    if home.mode == "paper":
        return []
    hashes = batch.hashes(table)
    plans = [
        plan for plan in home.ledger.between(Plan, batch.sessions[0], batch.sessions[-1]) if plan.session in hashes
    ]
    return [
        plan.session
        for plan in plans
        if plan.content_hashes.get(table.name, hashes[plan.session]) != hashes[plan.session]
    ]
