"""The account at 08:00, and what sizing and trading know of a batch's sessions."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import list_items, values
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.money import ZERO, cents
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, RiskState
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch, Check, Stage, per_batch
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.session_context import FactBook, SessionContext
from agency_assets.universe.assets import UNIVERSE, ethics_of, prices_of
from agency_assets.universe.flags import flagged_at_plan_time

_HALF_A_CENT = 0.005


def portfolio_state(session: date, mark: Mark | None, policy: Policy, flagged: Iterable[str] = ()) -> PortfolioState:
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
        flagged=sorted(flagged),
        open_buys=mark.open_buys if mark else [],
    )


def portfolio_states(ledger: Ledger, sessions: Sequence[date], policy: Policy) -> list[PortfolioState]:
    marks = ledger.between(Mark, sessions[0], sessions[-1])
    marked = [mark.session for mark in marks]
    before = [ledger.last(Mark, before=sessions[0]), *marks]
    flagged = flagged_at_plan_time(ledger, sessions)
    return [portfolio_state(day, before[bisect_left(marked, day)], policy, flagged.get(day, ())) for day in sessions]


@per_batch
def facts_of(batch: Batch) -> FactBook:
    return FactBook(batch.finder(UNIVERSE), batch.finder(SNAPSHOT), prices_of(batch))


def context_of(batch: Batch, session: date) -> SessionContext:
    return SessionContext(session, batch.conditions, facts_of(batch), ethics_of(batch))


@per_batch
def states_of(_: Batch) -> dict[date, PortfolioState]:
    """A replay supplies the accounts that it made the rows from, so that those need not be parsed."""
    return {}


def accounts_at_plan_time(batch: Batch) -> dict[date, PortfolioState]:
    rows = batch.verified(PORTFOLIO)
    if states := states_of(batch):
        return {session: states[session] for session in rows["session"].to_pylist()}
    return {row["session"]: PortfolioState.model_validate(row) for row in rows.to_pylist()}


def nav_faults(accounts: pa.Table) -> Iterator[Fault]:
    holdings = (list_items(accounts, name) for name in ("positions", "other_positions"))
    invested = sum(np.bincount(row, values(held, "value_usd"), len(accounts)) for held, row in holdings)
    difference = values(accounts, "nav_usd") - values(accounts, "cash_usd") - invested
    return faults_where(accounts, ~(np.abs(difference) < _HALF_A_CENT), "cash and holdings do not add up to the NAV")


NAV_CHECK = Check("nav", "Cash and holdings add up to the NAV.", lambda _, rows: nav_faults(rows))
PORTFOLIO = Stage(
    tables.PORTFOLIO,
    "account",
    lambda batch: tables.PORTFOLIO.from_rows(portfolio_states(batch.ledger, batch.sessions, batch.policy)),
    checks=(NAV_CHECK,),
    reads_ledger=True,
)
