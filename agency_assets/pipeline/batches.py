"""Opens batches on a home, and stores what they build."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.gateway import Gateway
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.records import Plan
from agency_assets.core.schema import Model, Table
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from resources.models.call_log import CallLog
from resources.models.gateway import LiteLlmGateway
from resources.runtime import clock
from resources.runtime.helper_process import call_prepared
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

_BUDGETS = {"daily_budget_usd", "monthly_budget_usd"}


def new_gateway(
    home: Home, models: ModelPolicy, stored_only: str | None = None, pinned_at: datetime | None = None
) -> Gateway:
    return LiteLlmGateway(
        models, home.call_log, lambda: home.call_log.publish(home.lake), home.kill_switch.trip, stored_only, pinned_at
    )


def own_budget_gateway(
    conditions: Conditions, budgets: Model, log: CallLog, on_overspend: Callable[[str], None] = lambda _: None
) -> Gateway:
    """Overspending here never stops trading. The caller publishes the calls with its rows, under the lock."""
    models = conditions.policy.models.model_copy(update=budgets.model_dump(include=_BUDGETS))
    return LiteLlmGateway(models, log, lambda: None, on_overspend, why_stored_only(conditions), conditions.arrived_by)


def why_stored_only(conditions: Conditions) -> str | None:
    return "the kill switch is set" if conditions.is_halted else "no reply is stored" if conditions.is_traded else None


def new_batch(home: Home, sessions: Sequence[date], conditions: Conditions) -> Batch:
    gateway = partial(new_gateway, home, stored_only=why_stored_only(conditions), pinned_at=conditions.arrived_by)
    lake = ParquetLake(home.lake.root, conditions.arrived_by)
    return Batch(sessions, conditions, lake, home.ledger, gateway, call_prepared)


def batches(home: Home, sessions: Sequence[date]) -> Iterator[Batch]:
    """Each session under the policy of its day, or under today's if it was never traded."""
    return (new_batch(home, run, conditions) for conditions, run in home.conditions_of(sessions))


def plannable_span(lake: ParquetLake) -> tuple[date, date]:
    first, last = lake.bar_span()
    return first, nyse().shift(last, 1)


def newest_begun(lake: ParquetLake) -> date:
    return min(plannable_span(lake)[1], nyse().on_or_before(clock.today()))


def require_begun(lake: ParquetLake, session: date | None) -> date:
    """Without a session, the newest."""
    newest = newest_begun(lake)
    if require_plannable(lake, session or newest) > newest:
        raise AgencyError(f"{session} has not begun in New York. Wait for that day, or use the session {newest}.")
    return session or newest


def require_plannable(lake: ParquetLake, session: date) -> date:
    first, last = plannable_span(lake)
    if not first <= nyse().require_session(session) <= last:
        raise AgencyError(f"There are no prices for {session}. Use a session from {first} to {last}, or import more.")
    return session


def store_stage(lake: ParquetLake, batch: Batch, stage: Stage, made: pa.Table | None = None) -> None:
    """A refused session is written too, empty, so that no earlier order stays behind. For use under the home's lock."""
    if batch.keeps(stage):
        return
    rows = batch.build(stage, made)
    lake.writer.write(stage.table, batch.sessions, rows)
    lake.writer.write_verdicts(verdict_table(batch.verdicts[stage.table.name]))
    if stage.archive and (planned_at := batch.conditions.arrived_by):
        stamped = rows.append_column("planned_at", pa.repeat(planned_at, len(rows))).cast(stage.archive.schema)
        for session in batch.sessions:
            own = stamped.filter(pc.field("session") == session)
            lake.archive(stage.archive, f"{session}-{planned_at:%Y%m%dT%H%M%S%f}", own)


def check_stage(home: Home, sessions: Sequence[date], stage: Stage) -> list[CheckResult]:
    kept, fresh = list[CheckResult](), list[CheckResult]()
    with home.locked():
        for batch in batches(home, sessions):
            if batch.keeps(stage):
                kept += batch.kept_verdicts(stage)
            else:
                fresh += batch.judge(stage)
        home.lake.writer.write_verdicts(verdict_table(fresh))
    return kept + fresh


def differs_from_ledger(batch: Batch, table: Table) -> list[date]:
    """The traded sessions whose rows are no longer those that were traded on."""
    if batch.conditions.mode == "paper":
        return []
    hashes = batch.hashes(table)
    return [
        plan.session
        for plan in batch.ledger.between(Plan, batch.sessions[0], batch.sessions[-1])
        if plan.session in hashes and plan.content_hashes.get(table.name) not in (None, hashes[plan.session])
    ]
