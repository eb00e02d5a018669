"""The account at 08:00, and what sizing and trading know of a batch's sessions."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import values
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.faults import Fault, faults_where
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch, Check, Stage, per_batch
from agency_assets.portfolio.session_context import FactBook, SessionContext
from agency_assets.portfolio.state import portfolio_states
from agency_assets.universe.assets import UNIVERSE, ethics_of, prices_of

_HALF_A_CENT = 0.005


@per_batch
def facts_of(batch: Batch) -> FactBook:
    return FactBook(batch.finder(UNIVERSE), batch.finder(SNAPSHOT), prices_of(batch))


def context_of(batch: Batch, session: date) -> SessionContext:
    return SessionContext(session, batch.conditions, facts_of(batch), ethics_of(batch))


def accounts_at_plan_time(batch: Batch) -> dict[date, PortfolioState]:
    return {row["session"]: PortfolioState.model_validate(row) for row in batch.verified(PORTFOLIO).to_pylist()}


def nav_faults(accounts: pa.Table) -> Iterator[Fault]:
    holdings = zip(accounts["positions"].to_pylist(), accounts["other_positions"].to_pylist(), strict=True)
    invested = np.array([sum(holding["value_usd"] for holding in (*own, *others)) for own, others in holdings])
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
