"""Runs the chain over history: a year's analysis at once, then its sessions one by one."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple, cast

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.broker import Simulation
from agency_assets.core.calendar import as_of
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake, LakeWriter, Ledger
from agency_assets.decision.assets import ANALYSIS, DECISION, OUTCOME
from agency_assets.execution.account.book import Book
from agency_assets.execution.assets import PROJECTIONS, SIZED_ORDER, cap_faults
from agency_assets.execution.day.approver import AutomaticApprover
from agency_assets.execution.day.trading_day import TradingDay
from agency_assets.execution.planning.ethics_flags import record_flags
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sessions import plan_record
from agency_assets.execution.planning.sizing import Decision, decisions_by_session, plan_orders
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from agency_assets.portfolio.assets import PORTFOLIO, context_of, facts_of, portfolio_state
from agency_assets.portfolio.session_context import FactBook, SessionContext
from agency_assets.universe.assets import prices_of
from resources.brokers.factory import simulator


class SimulatedAccount:
    """It is also the day's plans and kill switch: the session in hand, and a level that only stops entries."""

    def __init__(
        self,
        lake: Lake,
        ledger: Ledger,
        policy: Policy,
        last_session: date,
        kill_switch: Callable[[], Level] = lambda: Level.RUNNING,
    ) -> None:
        connection = simulator(lake, ledger, policy.simulation, last_session)
        self.simulation, self._kill_switch = cast(Simulation, connection.simulation), kill_switch
        self._book = Book(ledger, connection.clock, policy.risk.reentry_cooldown_sessions)
        self._day = TradingDay(self._book, connection, AutomaticApprover(connection.clock), self, self)

    def plan(self, decisions: list[Decision], context: SessionContext) -> tuple[PortfolioState, list[SizedOrder]]:
        state = portfolio_state(context.session, self._book.last_mark, context.policy, self._book.flagged)
        return state, plan_orders(decisions, state, context)

    def flag(self, tickers: set[str]) -> None:
        self._book.flagged |= tickers

    def trade(self, orders: list[SizedOrder], context: SessionContext, is_verified: bool = True) -> None:
        self._context = context
        self._proposals = [Proposal(order, is_verified=is_verified) for order in orders if order.action == "buy"]
        self._day.play(self.simulation, context.session)

    def context(self, _session: date) -> SessionContext:
        return self._context

    def proposals(self, _session: date) -> list[Proposal]:
        return self._proposals

    def closes(self, _session: date) -> dict[str, float]:
        """A replay misses no session."""
        return {}

    def level(self) -> Level:
        return min(self._kill_switch(), Level.HALTED)

    def trip(self, cause: str, _level: Level) -> None:
        raise AgencyError(f"The replay was stopped, because {cause}. Nothing was changed.")


class Analysis(NamedTuple):
    """What trading needs of the analysis stages; small enough to pass between processes."""

    decisions: pa.Table
    facts: FactBook
    verdicts: dict[str, list[CheckResult]]
    raw_sums: dict[str, Array]


def _store(batch: Batch, stage: Stage, writer: LakeWriter, made: pa.Table | None = None) -> None:
    writer.write(stage.table, batch.sessions, batch.build(stage, made))
    batch.judge(stage)


def analyse(batch: Batch, writer: LakeWriter) -> Analysis:
    for stage in ANALYSIS:
        _store(batch, stage, writer)
    return Analysis(batch.rows(tables.DECISION), facts_of(batch), batch.verdicts, batch.raw_rows.sums)


class Replay:
    def __init__(self, account: SimulatedAccount, writer: LakeWriter, on_session: Callable[[], None]) -> None:
        self._account, self._writer, self._on_session = account, writer, on_session

    def trade(self, batch: Batch, analysis: Analysis, add_leaves: Callable[[], None]) -> list[CheckResult]:
        """Returns the chain's verdicts that failed. Such a session buys nothing, and its exits go on."""
        batch.shared |= {facts_of: analysis.facts, prices_of: analysis.facts.prices}
        batch.raw_rows.sums |= analysis.raw_sums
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
        self._account.flag(record_flags(batch, session, as_of(session)))
        self._account.trade(orders, context, is_verified)
        self._on_session()
        return orders
