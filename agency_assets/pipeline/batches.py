"""Opens batches on a home, and stores what they build."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import without_sessions
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.gateway import Gateway
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.records import Plan
from agency_assets.core.schema import Model, Table
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from agency_assets.pipeline.checking import Findings, beside_damage, examine
from agency_assets.pipeline.traded import unlike_traded, why_it_stays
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
    identify = partial(_identity_of_files, lake.root, conditions.arrived_by)
    return Batch(sessions, conditions, lake, home.ledger, gateway, identify)


def _identity_of_files(root: Path, arrived_by: datetime | None, table: Table) -> Hashable:
    """Writing to a file changes its ctime, whatever is done to its other times."""
    found = []
    for path in sorted((root / table.name).rglob("*.parquet")):
        with suppress(OSError):  # An import has just removed it.
            status = path.stat()
            found.append((path.name, status.st_ino, status.st_size, status.st_ctime_ns))
    return root / table.name, arrived_by, hash(tuple(found))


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


def store_stage(lake: ParquetLake, batch: Batch, stage: Stage, made: pa.Table | None = None) -> dict[date, str]:
    """Returns the sessions whose rows and verdicts it left as they were, and why. For use under the home's lock.

    An earlier order may so stay behind, but its verdicts no longer fit its inputs, and the order gate goes by those.
    """
    left = batch.left[stage] = _refused(batch, stage)
    if len(left) == len(batch.sessions):
        return left
    batch.built_hashes(stage)  # Verdicts that cannot be read must stop this before any row is replaced.
    rows = batch.build(stage, made)
    for session in unlike_traded(batch, stage, rows, batch.hashes(stage.table)):
        left.setdefault(session, why_it_stays(batch, stage))
    if sessions := [session for session in batch.sessions if session not in left]:
        rows = without_sessions(rows, left)
        lake.writer.write(stage.table, sessions, rows)
        origins = [one for one in batch.verdicts[stage.table.name] if one.session not in left]
        lake.writer.write_verdicts(verdict_table(origins))
        if stage.archive and (planned_at := batch.conditions.arrived_by):
            _archive(lake, stage.archive, sessions, rows, planned_at)
    if left:
        batch.forget(stage)
        batch.reread_verdicts()
    return left


def _refused(batch: Batch, stage: Stage) -> dict[date, str]:
    if batch.keeps(stage):
        return dict.fromkeys(batch.sessions, "it was traded under earlier rules, and keeps its rows.")
    return {day: f"{why}. Materialize that asset again first." for day, why in batch.refusals(stage).items()}


def _archive(lake: ParquetLake, table: Table, sessions: Sequence[date], rows: pa.Table, planned_at: datetime) -> None:
    stamped = rows.append_column("planned_at", pa.repeat(planned_at, len(rows))).cast(table.schema)
    for session in sessions:
        lake.archive(table, f"{session}-{planned_at:%Y%m%dT%H%M%S%f}", stamped.filter(pc.field("session") == session))


def check_stage(home: Home, sessions: Sequence[date], stage: Stage) -> list[CheckResult]:
    """Every check's result for every session, `up_to_date` included. A damaged file fails its own month alone."""
    results = list[CheckResult]()
    for year in by_year(sessions):
        with home.locked():
            found = [one for batch in batches(home, year) for one in _findings(home, batch, stage)]
            home.lake.writer.write_verdicts(verdict_table([verdict for one in found for verdict in one.to_store]))
        results += (result for one in found for result in one.results)
    return results


def _findings(home: Home, batch: Batch, stage: Stage) -> list[Findings]:
    batch.call_library = call_prepared
    try:
        return [examine(batch, stage)]
    except AgencyError as damage:
        months = [list(run) for _, run in groupby(batch.sessions, key=lambda session: session.month)]
        if len(months) == 1:
            return [beside_damage(batch, stage, damage)]
    return [one for month in months for one in _findings(home, new_batch(home, month, batch.conditions), stage)]


def stored_sessions(home: Home, table: Table) -> list[date]:
    """Those that the table, its verdicts or the ledger know of, so that losing one of them hides no session."""
    found = set(home.ledger.sessions_with(Plan) if table in tables.CHAIN_TABLES else ())
    for month in {path.stem for one in (table, tables.VERDICTS) for path in home.lake.files(one)}:
        sessions, is_damaged = _sessions_of_month(month), False
        for one in (table, tables.VERDICTS) if sessions else ():
            try:
                rows = home.lake.read(one, sessions)
            except AgencyError:
                is_damaged = True
            else:
                own = rows if one is table else rows.filter(pc.field("asset") == table.name)
                found.update(pc.unique(own["session"]).to_pylist())
        if is_damaged and found.isdisjoint(sessions):
            found.update(sessions)
    return sorted(found)


def _sessions_of_month(month: str) -> list[date]:
    """None for a stray file, which is not named after a month."""
    with suppress(ValueError):
        first = date.fromisoformat(f"{month}-01")
        return [day for day in nyse().between(first, first + timedelta(days=30)) if day.month == first.month]
    return []
