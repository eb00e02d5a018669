"""The day loop: a simulated account plans and trades one session after another. It builds no table."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple, cast

from agency_assets.core.broker import Simulation
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.protocols import Lake, Ledger
from agency_assets.execution.account.book import Book
from agency_assets.execution.assets import cap_faults
from agency_assets.execution.day.approver import AutomaticApprover
from agency_assets.execution.day.trading_day import TradingDay
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sizing import Decision, plan_orders
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.buyable import Drops
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.replay.account_history import AccountHistory, account_history
from agency_assets.replay.prepared_year import PreparedYear
from resources.brokers.factory import simulator
from resources.brokers.historical_bars import HistoricalBars
from resources.storage.memory_ledger import scratch_ledger

Choose = Callable[[PortfolioState, SessionContext], tuple[Drops, list[Decision]]]


class PlayedDay(NamedTuple):
    state: PortfolioState
    drops: Drops
    orders: list[SizedOrder]
    is_within_caps: bool


class SimulatedAccount:
    """It is also the day's plans and kill switch: the session in hand, and a level that only stops entries."""

    def __init__(
        self,
        lake: Lake,
        ledger: Ledger,
        policy: Policy,
        last_session: date,
        kill_switch: Callable[[], Level] = lambda: Level.RUNNING,
        bars: HistoricalBars | None = None,
    ) -> None:
        connection = simulator(lake, ledger, policy.simulation, last_session, bars)
        self.simulation, self._kill_switch = cast(Simulation, connection.simulation), kill_switch
        self._book = Book(ledger, connection.clock, policy.risk.reentry_cooldown_sessions)
        self._day = TradingDay(self._book, connection, AutomaticApprover(connection.clock), self, self)

    def play(self, context: SessionContext, choose: Choose) -> PlayedDay:
        """Orders that break a cap are refused, and the exits go on."""
        state = portfolio_state(context.session, self._book.last_mark, context.policy, self._book.flagged)
        drops, decisions = choose(state, context)
        orders = plan_orders(decisions, state, context)
        is_within_caps = not any(cap_faults(orders, state, context.policy.risk))
        self.trade(context, [Proposal(order, is_verified=is_within_caps) for order in orders if order.action == "buy"])
        return PlayedDay(state, drops, orders, is_within_caps)

    def trade(self, context: SessionContext, proposals: list[Proposal]) -> None:
        self._context, self._proposals = context, proposals
        self._day.play(self.simulation, context.session)

    def flag(self, tickers: set[str]) -> None:
        self._book.flagged |= tickers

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


def scratch_replay(
    lake: Lake, years: Sequence[tuple[PreparedYear, Conditions]], policy: Policy, bars: HistoricalBars | None = None
) -> AccountHistory:
    """With the real screen, sizing, order gate and exits, on a ledger that is thrown away.

    Replays that end on the same session can share `bars`.
    """
    sessions = [session for year, _ in years for session in year.sessions]
    with scratch_ledger() as ledger:
        account = SimulatedAccount(lake, ledger, policy, sessions[-1], bars=bars)
        refusals = 0
        for year, conditions in years:
            for session in year.sessions:
                refusals += account.play(year.context(session, conditions), year.choose).drops.count("earnings_window")
        return account_history(ledger, sessions)._replace(earnings_refusals=refusals)
