"""Asset checks on orders and holdings. They redo the sums instead of calling the code that they check."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa

from agency_assets.core.arrays import values
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.trading import RiskPolicy

_CENT = 0.01


def cap_faults(orders: Sequence[SizedOrder], state: PortfolioState, policy: RiskPolicy) -> Iterator[Fault]:
    nav, cash, invested = state.nav_usd, state.cash_usd - state.reserved_usd, state.invested_usd
    held = {holding.ticker for holding in state.positions}
    in_theme = Counter[str]()
    for holding in state.positions:
        in_theme.update(dict.fromkeys(holding.themes, holding.value_usd))
    for order in (order for order in orders if order.action == "buy" or order.shares):
        ceiling = max(order.price_ceiling or 0, order.limit_price or 0)
        value = order.shares * ceiling
        cash, invested = cash - value, invested + value
        in_theme.update(dict.fromkeys(order.themes, value))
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
    for report in reports.select(["session", "positions", "positions_without_server_stop"]).to_pylist():
        for holding in report["positions"]:
            if not holding["has_server_stop"]:
                yield Fault(report["session"], f"{holding['ticker']}: held without a stop")
            if holding["max_hold_exit_date"] <= report["session"]:
                yield Fault(report["session"], f"{holding['ticker']}: held past its last day")
        if report["positions_without_server_stop"]:
            yield Fault(report["session"], "a holding has no stop")
