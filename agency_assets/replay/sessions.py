"""Runs the chain over history: a year's analysis at once, then its sessions one by one."""

import secrets
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from agency_assets.compliance.approval import AutomaticApprover, Signer
from agency_assets.core import tables
from agency_assets.core.broker import Simulation
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import LakeWriter, Ledger
from agency_assets.decision.assets import ANALYSIS, DECISION, OUTCOME
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import closing_mark
from agency_assets.execution.assets import PROJECTIONS, SIZED_ORDER
from agency_assets.execution.checks import cap_faults
from agency_assets.execution.day.trader import Trader
from agency_assets.execution.planning.plan import Decision, decisions_by_session, plan_orders
from agency_assets.execution.planning.sessions import plan_record
from agency_assets.pipeline.batch import Batch, CheckResult, Stage, verdict_table
from agency_assets.portfolio.assets import PORTFOLIO, context_of, facts_of
from agency_assets.portfolio.session_context import FactBook, SessionContext
from agency_assets.portfolio.state import portfolio_state
from agency_assets.universe.assets import prices_of

AUTOMATIC_RESUME = "the automatic operator resumed trading after a drawdown halt"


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


class SimulatedDay:
    """The order and exit code at the simulated broker, with an operator who approves everything."""

    def __init__(
        self, ledger: Ledger, simulation: Simulation, policy: Policy, kill_switch: Callable[[], Level]
    ) -> None:
        self.book, self._simulation = Book(ledger, simulation, policy.risk.reentry_cooldown_sessions), simulation
        signer = Signer(secrets.token_bytes(32))
        self._trader = Trader(self.book, simulation, simulation, signer, simulation.account().id, kill_switch)
        self._approver = AutomaticApprover(signer, simulation)

    def trade(self, orders: list[SizedOrder], context: SessionContext, is_verified: bool) -> None:
        book, monitor = self.book, self._trader.monitor
        self._simulation.open_session(context.session)
        monitor.review(context, is_close=False)
        for order in (order for order in orders if order.action == "buy"):
            self._trader.entries.enter(order, context, is_verified, self._approver)
            self._trader.fills.settle()
        self._simulation.run_to_close()
        monitor.review(context, is_close=True)
        latched_on = book.risk.latched_on
        if latched_on and nyse().shift(latched_on, context.policy.simulation.auto_resume_sessions) <= context.session:
            book.resume(self._simulation.nav_usd(), AUTOMATIC_RESUME)
        book.save_mark(closing_mark(book, self._simulation, context))


class Replay:
    def __init__(self, day: SimulatedDay, writer: LakeWriter, on_session: Callable[[], None]) -> None:
        self._day, self._writer, self._on_session = day, writer, on_session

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
        book, context = self._day.book, context_of(batch, session)
        state = portfolio_state(session, book.last_mark, batch.policy)
        orders = plan_orders(decisions, state, context)
        is_verified = session not in batch.unverified(DECISION) and not any(
            cap_faults(orders, state, batch.policy.risk)
        )
        plan = plan_record(batch, session, decisions, orders, is_verified)
        book.ledger.append(plan, as_of(session))
        self._day.trade(orders, context, is_verified)
        self._on_session()
        return orders
