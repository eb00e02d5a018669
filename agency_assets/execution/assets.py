"""The sized orders, the tables that restate the ledger, and with them the whole chain. None sends an order."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import list_items, values
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.core.protocols import Ledger
from agency_assets.core.schema import Model, Table
from agency_assets.decision.assets import ANALYSIS, DECISION, OUTCOME
from agency_assets.execution.account import projections
from agency_assets.execution.planning.sizing import decisions_by_session, plan_orders
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch, Check, Stage
from agency_assets.portfolio.assets import NAV_CHECK, PORTFOLIO, accounts_at_plan_time, context_of
from agency_assets.universe.assets import UNIVERSE, ethics_check

_CENT = 0.01


def cap_faults(orders: Sequence[SizedOrder], state: PortfolioState, policy: RiskPolicy) -> Iterator[Fault]:
    nav, cash, invested = state.nav_usd, state.cash_usd - state.reserved_usd, state.invested_usd
    held = {holding.ticker for holding in state.positions}
    in_theme = defaultdict[str, float](float)
    for holding in state.positions:
        for theme in set(holding.themes):
            in_theme[theme] += holding.value_usd
    for order in (order for order in orders if order.action == "buy" or order.shares):
        ceiling = max(order.price_ceiling or 0, order.limit_price or 0)
        value = order.shares * ceiling
        cash, invested = cash - value, invested + value
        for theme in set(order.themes):
            in_theme[theme] += value
        excess = {
            "the position cap": value - policy.max_position_pct * nav,
            "the order cap": value - policy.max_order_usd,
            "a theme cap": max((in_theme[theme] for theme in order.themes), default=0) - policy.max_theme_pct * nav,
            "the invested cap": invested - policy.max_invested_pct * nav,
            "the cash buffer": policy.min_cash_pct * nav - cash,
            "its risk budget": order.shares * (ceiling - (order.stop_loss_price or 0))
            - policy.risk_per_trade_pct * nav,
        }
        for cap, amount in excess.items():
            if amount > _CENT:
                yield Fault(order.session, f"{order.ticker}: breaks {cap} by ${amount:,.2f}")
        if order.ticker in held:
            yield Fault(order.session, f"{order.ticker}: adds to a holding")


def unprotected_order_faults(orders: pa.Table, qty_column: str) -> Iterator[Fault]:
    stop, limit, target = (values(orders, name) for name in ("stop_loss_price", "limit_price", "take_profit_price"))
    is_bracketed = (stop > 0) & (stop < limit) & (limit < target)
    return faults_where(orders, (values(orders, qty_column) > 0) & ~is_bracketed, "has no stop below its price")


def unprotected_holding_faults(reports: pa.Table) -> Iterator[Fault]:
    held, row = list_items(reports, "positions")
    held = held.append_column("session", reports["session"].take(row))
    yield from faults_where(held, ~values(held, "has_server_stop"), "held without a stop")
    is_overdue = values(held, "max_hold_exit_date") <= values(held, "session")
    yield from faults_where(held, is_overdue, "held past its last day")
    yield from faults_where(reports, values(reports, "positions_without_server_stop") != 0, "a holding has no stop")


def _sized_orders(batch: Batch) -> pa.Table:
    decisions, orders = decisions_by_session(batch.verified(DECISION)), list[SizedOrder]()
    for session, state in accounts_at_plan_time(batch).items():
        orders += plan_orders(decisions[session], state, context_of(batch, session))
    return tables.SIZED_ORDER.from_rows(orders)


def _cap_faults(batch: Batch, rows: pa.Table) -> Iterator[Fault]:
    accounts, buys = accounts_at_plan_time(batch), defaultdict(list)
    for row in rows.drop_columns(["gates"]).sort_by("shortlist_rank").to_pylist():
        if row["action"] == "buy" or row["shares"]:
            buys[row["session"]].append(SizedOrder.model_construct(**row))
    for session, orders in buys.items():
        if session in accounts:
            yield from cap_faults(orders, accounts[session], batch.policy.risk)
        else:
            yield Fault(session, "there is no verified portfolio_state to judge the caps by")


def _order_stop_check(qty_column: str) -> Check:
    description = "Every order has a stop below its price and a target above."
    return Check("stop_coverage", description, lambda _, rows: unprotected_order_faults(rows, qty_column))


def _projection(table: Table, project: Callable[[Ledger, Sequence[date]], Sequence[Model]], *own: Check) -> Stage:
    def build(batch: Batch) -> pa.Table:
        return table.from_rows(project(batch.ledger, batch.sessions))

    return Stage(table, "account", build, checks=own, reads_ledger=True, is_projection=True)


SIZED_ORDER = Stage(
    tables.SIZED_ORDER,
    "plan",
    _sized_orders,
    inputs=(DECISION, PORTFOLIO, SNAPSHOT, UNIVERSE),
    checks=(
        Check("caps", "With the holdings and each other, the orders break no cap.", _cap_faults),
        ethics_check("action", "buy"),
        _order_stop_check("shares"),
    ),
)
EXECUTION = _projection(
    tables.EXECUTION,
    projections.execution_results,
    ethics_check("status", "SUBMITTED", "UNKNOWN", "FILLED", "PARTIAL"),
    _order_stop_check("filled_qty"),
)
HEALTH = _projection(
    tables.HEALTH,
    projections.health_reports,
    Check(
        "stop_coverage",
        "Every holding has a stop at the broker, and none is past its last day.",
        lambda _, rows: unprotected_holding_faults(rows),
    ),
    NAV_CHECK,
    Check(
        "reconciled",
        "The ledger's cash and shares equal the broker's.",
        lambda _, rows: faults_where(rows, ~values(rows, "agrees_with_broker"), "the ledger and the broker disagree"),
    ),
)
TRADES = _projection(tables.TRADES, projections.trades)
CASH_FLOWS = _projection(tables.CASH_FLOWS, projections.cash_flows)

PROJECTIONS = (EXECUTION, HEALTH, TRADES, CASH_FLOWS)
CHAIN = (*ANALYSIS, SIZED_ORDER, *PROJECTIONS, OUTCOME)
"""Dagster's assets, the replay and `agency verify` all work from this list."""
