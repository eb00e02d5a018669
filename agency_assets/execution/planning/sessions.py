"""Keeps decisions, their outcomes and the calibration in step, whether a command or Dagit plans a session."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.records import Calibration, Pin, Plan
from agency_assets.decision import calibration
from agency_assets.execution.planning.plan import decisions_by_session
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from agency_assets.pipeline.batches import batches, require_independent_debaters, store_stage
from agency_assets.replay import chain
from resources.runtime import clock
from resources.runtime.build_info import current_build
from resources.storage.home import Home


def recalibrate(home: Home, conditions: Conditions, session: date, outcomes: list[pa.Table]) -> None:
    """Fits at most once a month, on the outcomes known before that month."""
    models, month_start = conditions.policy.models, session.replace(day=1)
    if models.council == "rules" or not outcomes:
        return
    if any(curve.model_set == models.model_set for curve in home.ledger.between(Calibration, month_start, session)):
        return
    known = pa.concat_tables(outcomes).filter(pc.field("session") < month_start)
    if curve := calibration.fit(known, models.model_set, session, models.min_calibration_decisions):
        home.ledger.append(curve, as_of(session))


def open_sessions(home: Home, sessions: Sequence[date], again: bool = False) -> None:
    """Pins a paper home's new sessions. For use under the lock."""
    if home.mode != "paper":
        return
    pinned = {pin.session for pin in home.ledger.between(Pin, date.min, date.max)}
    if wanted := [session for session in sessions if again or session not in pinned]:
        require_independent_debaters(conditions := home.conditions())
        _label_skipped_sessions(home, pinned, sessions[0])
        # A curve that began before a pinned session would change that session's decisions.
        if sessions[0] >= max(pinned, default=date.min):
            recalibrate(home, conditions, sessions[0], [home.lake.everything(tables.OUTCOME)])
        home.pin(wanted, conditions)


def _label_skipped_sessions(home: Home, pinned: set[date], before: date) -> None:
    """An outcome belongs to the fifth session after its decision, even if nobody planned on that day."""
    labelled = set(home.lake.everything(tables.OUTCOME)["session"].to_pylist())
    decided = [plan.session for plan in home.ledger.between(Plan, date.min, before) if plan.ideas]
    due = {nyse().shift(session, calibration.HORIZON_SESSIONS) for session in decided} - pinned - labelled
    for session in sorted(session for session in due if session < before):
        [batch] = batches(home, [session])
        store_stage(home, batch, chain.OUTCOME)
        home.writer.write_verdicts(verdict_table(batch.judge(chain.OUTCOME)))


def check_stage(home: Home, sessions: Sequence[date], stage: Stage) -> list[CheckResult]:
    """Stores the verdicts, and after the chain's last check a paper home's plans. For use under the lock."""
    verdicts = [verdict for batch in batches(home, sessions) for verdict in batch.judge(stage)]
    home.writer.write_verdicts(verdict_table(verdicts))
    if stage is chain.SIZED_ORDER and home.mode == "paper":
        # New batches, since those that judged have not read the verdicts just stored, and would verify no plan.
        for batch in batches(home, sessions):
            _record_plans(home, batch)
    return verdicts


def _record_plans(home: Home, batch: Batch) -> None:
    """Keeps a paper home's checked plans in the ledger, from which their outcomes are labelled."""
    decisions, sized = decisions_by_session(batch.verified(tables.DECISION)), batch.verified(tables.SIZED_ORDER)
    for session in batch.sessions:
        if session not in batch.unverified(tables.SIZED_ORDER):
            orders = [SizedOrder.model_construct(**row) for row in sized.to_pylist() if row["session"] == session]
            plan = chain.plan_record(batch, session, decisions[session], orders, True, current_build())
            if [plan] != home.ledger.between(Plan, session, session)[-1:]:
                home.ledger.append(plan, clock.now())
