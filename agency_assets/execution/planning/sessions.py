"""Planning a session in a home: pin its inputs, store its stages, and write its plan to the ledger."""

from collections.abc import Iterator, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.compliance.notices import tell
from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import keep_conditions, keep_versions
from agency_assets.core.policy.bundle import RULES_VERSION, Conditions
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Build, Calibration, Entry, Mark, Pin, Plan
from agency_assets.decision import calibration
from agency_assets.decision.assets import ANALYSIS, DECISION, OUTCOME
from agency_assets.decision.strategy import strategy_hash
from agency_assets.execution.assets import SIZED_ORDER
from agency_assets.execution.planning.ethics_flags import record_flags
from agency_assets.execution.planning.sizing import Decision, decisions_by_session, planned_ideas
from agency_assets.llm.assets import require_independent_debaters
from agency_assets.pipeline.batch import Batch, Stage, per_batch, verdict_table
from agency_assets.pipeline.batches import batches, store_stage
from agency_assets.universe.flags import open_flags
from agency_assets.universe.trail import notice_hand_edits
from resources.runtime import clock
from resources.runtime.build_info import current_build, installed_versions
from resources.storage.home import Home

_RESTART = (
    "This release changes the trading rules, so the paper record that a GO needs starts again. "
    "Earlier sessions keep their rows, and open positions keep their stops and last days."
)


def recalibrate(ledger: Ledger, conditions: Conditions, session: date, outcomes: list[pa.Table]) -> None:
    """Fits at most once a month, on the outcomes known before that month."""
    models, month_start = conditions.policy.models, session.replace(day=1)
    if models.council == "rules" or not outcomes:
        return
    if any(curve.model_set == models.model_set for curve in ledger.between(Calibration, month_start, session)):
        return
    known = pa.concat_tables(outcomes).filter(pc.field("session") < month_start)
    if curve := calibration.fit(known, models.model_set, session, models.min_calibration_decisions):
        ledger.append(curve, as_of(session))


def open_sessions(home: Home, sessions: Sequence[date], again: bool = False) -> None:
    """Fixes the data, policy and rules that a paper home's new sessions are planned from. For use under the lock."""
    if home.mode != "paper":
        return
    ledger, planned = home.ledger, set(home.ledger.sessions_with(Plan))
    pins = {pin.session: pin.rules_version == RULES_VERSION for pin in ledger.between(Pin, date.min, date.max)}
    pinned = {session for session, has_these_rules in pins.items() if has_these_rules or session in planned}
    if not (wanted := [session for session in sessions if again or session not in pinned]):
        return
    for session in (session for session in wanted if session in planned and not pins[session]):
        if session in (*ledger.sessions_with(Entry), *ledger.sessions_with(Mark)):
            raise AgencyError(f"{session} was traded under earlier rules, so its plan stays as it is.")
    if traded := planned.intersection(wanted, ledger.sessions_with(Entry)):
        raise AgencyError(
            f"{min(traded)} has begun to trade, so its plan stays as it is. Changes reach the next session."
        )
    require_independent_debaters(conditions := home.conditions())
    home.require_known_names(conditions.policy)
    _label_skipped_sessions(home, pinned, sessions[0])
    # A curve that began before a pinned session would change that session's decisions.
    if sessions[0] >= max(pinned, default=date.min):
        recalibrate(ledger, conditions, sessions[0], [home.lake.everything(tables.OUTCOME)])
    now, last = clock.now(), ledger.last(Plan)
    with ledger.transaction():
        notice_hand_edits(ledger, conditions.policy.candidates)
        keep_conditions(ledger, conditions)
        flagged = tuple(sorted(open_flags(ledger)))
        for session in wanted:
            ledger.append(Pin(session=session, arrived_by=now, flagged=flagged, **conditions.terms), now)
        if last and last.rules_version != RULES_VERSION:
            tell(ledger, now, f"rules/{RULES_VERSION}", _RESTART, is_alert=False)


def _label_skipped_sessions(home: Home, pinned: set[date], before: date) -> None:
    """An outcome belongs to the fifth session after its decision, even if nobody planned on that day."""
    labelled = set(home.lake.everything(tables.OUTCOME)["session"].to_pylist())
    decided = [plan.session for plan in home.ledger.between(Plan, date.min, before) if plan.ideas]
    due = {nyse().shift(session, calibration.HORIZON_SESSIONS) for session in decided} - pinned - labelled
    for session in sorted(session for session in due if session < before):
        [batch] = batches(home, [session])
        store_stage(home.lake, batch, OUTCOME)
        home.lake.writer.write_verdicts(verdict_table(batch.judge(OUTCOME)))


def store_sessions(home: Home, sessions: Sequence[date], stage: Stage) -> Iterator[Batch]:
    with home.locked():
        if not stage.is_projection:
            open_sessions(home, sessions)
        for batch in batches(home, sessions):
            store_stage(home.lake, batch, stage)
            yield batch


@per_batch
def _strategy_id(batch: Batch) -> str:
    return strategy_hash(batch.policy)


@per_batch
def _kept_build(batch: Batch) -> Build:
    """The ledger keeps the versions that its hash stands for."""
    keep_versions(batch.ledger, current_build().dependency_hash, installed_versions())
    return current_build()


def plan_record(
    batch: Batch, session: date, decisions: list[Decision], orders: list[SizedOrder], is_verified: bool
) -> Plan:
    return Plan(
        session=session,
        **batch.conditions.terms,
        strategy_id=_strategy_id(batch),
        pinned_at=batch.conditions.arrived_by,
        build=_kept_build(batch),
        content_hashes={stage.table.name: batch.hashes(stage.table)[session] for stage in ANALYSIS},
        is_verified=is_verified,
        ideas=planned_ideas(decisions, orders),
    )


def record_plans(home: Home, sessions: Sequence[date]) -> None:
    """Writes each plan that has passed its checks to the ledger. Only such a plan leads to cards."""
    with home.locked():
        for batch in (batch for batch in batches(home, sessions) if not batch.keeps(SIZED_ORDER)):
            decisions, sized = decisions_by_session(batch.verified(DECISION)), batch.verified(SIZED_ORDER).to_pylist()
            for session in batch.sessions:
                record_flags(batch, session, clock.now())
                if why := batch.unverified(SIZED_ORDER).get(session):
                    raise AgencyError(f"No plan is recorded for {session}: {why}. Materialize that asset again first.")
                orders = [SizedOrder.model_construct(**row) for row in sized if row["session"] == session]
                plan = plan_record(batch, session, decisions[session], orders, is_verified=True)
                if [plan] != home.ledger.between(Plan, session, session)[-1:]:
                    home.ledger.append(plan, clock.now())
