"""The account at 08:00, as the last closing mark left it."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date

from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.money import ZERO, cents
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, RiskState
from agency_assets.portfolio import drawdown


def portfolio_state(session: date, mark: Mark | None, policy: Policy) -> PortfolioState:
    cash = mark.cash_usd if mark else cents(policy.simulation.starting_cash_usd)
    nav, risk = (mark.nav_usd, mark.risk) if mark else (cash, RiskState(high_water_mark_usd=cash))
    return PortfolioState(
        session=session,
        marked_session=mark.session if mark else None,
        nav_usd=float(nav),
        cash_usd=float(cash),
        invested_usd=float(nav - cash),
        reserved_usd=float(mark.reserved_usd if mark else ZERO),
        high_water_mark_usd=float(risk.high_water_mark_usd),
        drawdown_pct=0 - drawdown.loss_from(risk.high_water_mark_usd, nav),
        drawdown_tier=risk.tier,
        is_daily_loss_halt=drawdown.is_halted(risk, session),
        cooling_down=[ticker for ticker, until in (mark.cooldowns if mark else {}).items() if until >= session],
        positions=mark.holdings if mark else [],
        other_positions=mark.other_holdings if mark else [],
    )


def portfolio_states(ledger: Ledger, sessions: Sequence[date], policy: Policy) -> list[PortfolioState]:
    marks = ledger.between(Mark, sessions[0], sessions[-1])
    marked = [mark.session for mark in marks]
    before = [ledger.last(Mark, before=sessions[0]), *marks]
    return [portfolio_state(session, before[bisect_left(marked, session)], policy) for session in sessions]
