"""Runs the chain over history: a year's analysis at once, then its sessions one by one."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.protocols import LakeWriter
from agency_assets.decision.assets import ANALYSIS, DECISION, OUTCOME
from agency_assets.execution.assets import PROJECTIONS, SIZED_ORDER
from agency_assets.execution.checks import cap_faults
from agency_assets.execution.planning.plan import Decision, decisions_by_session
from agency_assets.execution.planning.sessions import plan_record
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from agency_assets.portfolio.assets import PORTFOLIO, context_of, facts_of
from agency_assets.portfolio.session_context import FactBook
from agency_assets.replay.account import SimulatedAccount
from agency_assets.universe.assets import prices_of


class Analysis(NamedTuple):
    """What trading needs of the analysis stages; small enough to pass between processes."""

    decisions: pa.Table
    facts: FactBook
    verdicts: dict[str, list[CheckResult]]


def _store(batch: Batch, stage: Stage, writer: LakeWriter, made: pa.Table | None = None) -> None:
    writer.write(stage.table, batch.sessions, batch.build(stage, made))
    batch.judge(stage)


def analyse(batch: Batch, writer: LakeWriter) -> Analysis:
    for stage in ANALYSIS:
        _store(batch, stage, writer)
    return Analysis(batch.rows(tables.DECISION), facts_of(batch), batch.verdicts)


class Replay:
    def __init__(self, account: SimulatedAccount, writer: LakeWriter, on_session: Callable[[], None]) -> None:
        self._account, self._writer, self._on_session = account, writer, on_session

    def trade(self, batch: Batch, analysis: Analysis, add_leaves: Callable[[], None]) -> list[CheckResult]:
        """Returns the chain's verdicts that failed. Such a session buys nothing, and its exits go on."""
        batch.shared |= {facts_of: analysis.facts, prices_of: analysis.facts.prices}
        for stage in ANALYSIS:
            rows = analysis.decisions if stage is DECISION else None
            batch.take_over(stage, list(analysis.verdicts[stage.table.name]), rows)
        decisions = decisions_by_session(batch.verified(DECISION))
        orders = [order for session in batch.sessions for order in self._session(batch, session, decisions[session])]
        _store(batch, PORTFOLIO, self._writer)
        _store(batch, SIZED_ORDER, self._writer, tables.SIZED_ORDER.from_rows(orders))
        for stage in (*PROJECTIONS, OUTCOME):
            _store(batch, stage, self._writer)
        failed = [verdict for of_table in batch.verdicts.values() for verdict in of_table if not verdict.passed]
        add_leaves()
        self._writer.write_verdicts(verdict_table([one for of_table in batch.verdicts.values() for one in of_table]))
        return failed

    def _session(self, batch: Batch, session: date, decisions: list[Decision]) -> list[SizedOrder]:
        context = context_of(batch, session)
        state, orders = self._account.plan(decisions, context)
        is_verified = session not in batch.unverified(DECISION) and not any(
            cap_faults(orders, state, batch.policy.risk)
        )
        batch.ledger.append(plan_record(batch, session, decisions, orders, is_verified), as_of(session))
        self._account.trade(orders, context, is_verified)
        self._on_session()
        return orders
