"""The trading day as a replay has it: the simulator as broker and clock, and the automatic approver."""

from collections.abc import Callable
from datetime import date
from typing import cast

from agency_assets.core.broker import Simulation
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake, Ledger
from agency_assets.execution.account.book import Book
from agency_assets.execution.day.approver import AutomaticApprover
from agency_assets.execution.day.trading_day import TradingDay
from agency_assets.execution.planning.plan import Decision, plan_orders
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.portfolio.state import portfolio_state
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
        state = portfolio_state(context.session, self._book.last_mark, context.policy)
        return state, plan_orders(decisions, state, context)

    def trade(self, orders: list[SizedOrder], context: SessionContext, is_verified: bool = True) -> None:
        self._context = context
        self._proposals = [Proposal(order, is_verified=is_verified) for order in orders if order.action == "buy"]
        self._day.play(self.simulation, context.session)

    def context(self, _session: date) -> SessionContext:
        return self._context

    def proposals(self, _session: date) -> list[Proposal]:
        return self._proposals

    def level(self) -> Level:
        return min(self._kill_switch(), Level.HALTED)

    def trip(self, cause: str, _level: Level) -> None:
        raise AgencyError(f"The replay was stopped, because {cause}. Nothing was changed.")
