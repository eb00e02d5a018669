"""The real replay, with its sizing, order gate and exits, on a ledger that is thrown away."""

from collections.abc import Sequence

from agency_assets.core.broker import Simulation
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.protocols import Ledger
from agency_assets.execution.planning.plan import decisions_by_session, plan_orders
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.portfolio.state import portfolio_state
from agency_assets.replay.account_history import AccountHistory, account_history
from agency_assets.replay.sessions import SimulatedDay
from agency_assets.validation.signals import AnalysedYear


def replay_on(
    years: Sequence[AnalysedYear], conditions: Conditions, ledger: Ledger, simulation: Simulation
) -> AccountHistory:
    day = SimulatedDay(ledger, simulation, conditions.policy, lambda: Level.RUNNING)
    for year in years:
        decisions = decisions_by_session(year.decisions)
        for session in year.sessions:
            context = SessionContext(session, conditions, year.facts, year.ethics)
            state = portfolio_state(session, day.book.last_mark, conditions.policy)
            day.trade(plan_orders(decisions[session], state, context), context, is_verified=True)
    return account_history(ledger, [session for year in years for session in year.sessions])
