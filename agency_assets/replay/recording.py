"""Trades a home's sessions, and then records their plans and tables.

A plan names the hashes of tables that are built after the trading, so it is written to a place that was left for it.
"""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, by_year
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.protocols import LakeWriter
from agency_assets.decision.assets import ANALYSIS, DECISION, DELIBERATION, FEATURES, OUTCOME
from agency_assets.decision.shadow_cio.assets import Evidence, evidence_or_failure
from agency_assets.decision.shadow_cio.war_room import WarRoom
from agency_assets.execution.assets import PROJECTIONS, SIZED_ORDER
from agency_assets.execution.planning.ethics_flags import record_flags
from agency_assets.execution.planning.sessions import plan_record, recalibrate
from agency_assets.execution.planning.sizing import Decision, decisions_by_session
from agency_assets.llm.assets import council_of, drops_of, library_of
from agency_assets.pipeline.batch import Batch, CheckResult, verdict_table
from agency_assets.pipeline.batches import new_batch
from agency_assets.portfolio.assets import PORTFOLIO, context_of, facts_of, states_of
from agency_assets.portfolio.buyable import Drops
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.replay.analyst import Analysis, Mornings, store
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.replay.sessions import Choose, PlayedDay, SimulatedAccount
from agency_assets.universe.assets import prices_of
from resources.runtime.helper_process import Begin
from resources.storage.home import Home


class _TradedYear(NamedTuple):
    prepared: PreparedYear
    days: list[PlayedDay]
    mornings: Mornings


class Replay:
    def __init__(
        self, home: Home, account: SimulatedAccount, writer: LakeWriter, room: WarRoom, on_session: Callable[[], None]
    ) -> None:
        self._home, self._account, self._writer, self._room, self._on_session = home, account, writer, room, on_session
        self.failed: list[CheckResult] = []
        """The chain's verdicts that failed. Such a session buys nothing, and its exits go on."""

    def with_rules(self, sessions: Sequence[date], conditions: Conditions, begin: Begin) -> None:
        """While one year is traded, the `Analyst` behind `begin` finishes the year before and prepares the next."""
        years = iter(by_year(sessions))
        wait = begin(None, next(years))
        traded: _TradedYear | None = None
        analysed: _TradedYear | None = None
        while True:
            analysis, prepared = wait()
            if prepared or traded:
                wait = begin(traded and traded.mornings, next(years, None))
            if analysed:
                self._record_year(analysed, analysis, conditions)
            if not (prepared or traded):
                return
            analysed, traded = traded, prepared and self._trade_year(prepared, conditions)

    def _trade_year(self, year: PreparedYear, conditions: Conditions) -> _TradedYear:
        days = [self._play(year.context(session, conditions), year.choose) for session in year.sessions]
        accounts = tables.PORTFOLIO.from_rows([day.state for day in days])
        return _TradedYear(year, days, Mornings(accounts, {day.state.session: day.drops for day in days}))

    def _record_year(self, year: _TradedYear, analysis: Analysis, conditions: Conditions) -> None:
        batch, facts = new_batch(self._home, year.prepared.sessions, conditions), year.prepared.facts
        states = {day.state.session: day.state for day in year.days}
        batch.shared |= {facts_of: facts, prices_of: facts.prices, states_of: states}
        batch.raw_rows.sums |= analysis.raw_sums
        rows = {DECISION: analysis.decisions, PORTFOLIO: year.mornings.accounts}
        for stage in ANALYSIS:
            batch.take_over(stage, list(analysis.verdicts[stage.table.name]), rows.get(stage))
        self._record(batch, year.days, analysis.evidence)

    def with_models(self, sessions: Sequence[date], conditions: Conditions, outcomes: list[pa.Table]) -> None:
        """A month at a time, since each month's calibration needs the outcomes before it."""
        for _, run in groupby(sessions, key=lambda session: (session.year, session.month)):
            batch = new_batch(self._home, list(run), conditions)
            recalibrate(self._home.ledger, conditions, batch.sessions[0], outcomes)
            for stage in FEATURES:
                store(batch, stage, self._writer)
            for once_a_month in (council_of, library_of, facts_of):
                once_a_month(batch)
            parts = [batch.part(session) for session in batch.sessions]
            days = [self._play(context_of(batch, part.sessions[0]), partial(self._ask_models, part)) for part in parts]
            for stage in DELIBERATION:
                rows = [part.rows(stage.table).cast(stage.table.schema) for part in parts]
                store(batch, stage, self._writer, pa.concat_tables(rows))
            self._record(batch, days, evidence_or_failure(batch))
            outcomes.append(batch.rows(tables.OUTCOME))

    def _ask_models(self, batch: Batch, state: PortfolioState, context: SessionContext) -> tuple[Drops, list[Decision]]:
        session = context.session
        for stage in DELIBERATION:
            batch.build(stage, tables.PORTFOLIO.from_rows([state]) if stage is PORTFOLIO else None)
            batch.judge(stage)
        self._account.flag(record_flags(batch, session, as_of(session)))
        return drops_of(batch).get(session, []), decisions_by_session(batch.verified(DECISION))[session]

    def _play(self, context: SessionContext, choose: Choose) -> PlayedDay:
        self._home.ledger.leave_place()
        day = self._account.play(context, choose)
        self._on_session()
        return day

    def _record(self, batch: Batch, days: list[PlayedDay], evidence: Evidence | str) -> None:
        decisions, unverified = decisions_by_session(batch.verified(DECISION)), batch.unverified(DECISION)
        for session, day in zip(batch.sessions, days, strict=True):
            buys = [(one["ticker"], one["shortlist_rank"]) for one in decisions[session] if one["action"] == "buy"]
            if buys != [(order.ticker, order.shortlist_rank) for order in day.orders]:
                why = unverified.get(session, "cio_decision has other buys than those that were sized")
                raise AgencyError(f"The replay was stopped at {session}, because {why}. Nothing was changed.")
            is_verified = day.is_within_caps and session not in unverified
            plan = plan_record(batch, session, decisions[session], day.orders, is_verified)
            self._home.ledger.fill_place(plan, as_of(session))
        orders = tables.SIZED_ORDER.from_rows([order for day in days for order in day.orders])
        store(batch, SIZED_ORDER, self._writer, orders)
        for stage in (*PROJECTIONS, OUTCOME):
            store(batch, stage, self._writer)
        self.failed += [verdict for of_table in batch.verdicts.values() for verdict in of_table if not verdict.passed]
        self._room.replay(batch, evidence, self._writer)
        self._writer.write_verdicts(verdict_table([one for of_table in batch.verdicts.values() for one in of_table]))
