"""The 08:00 plan: each buy decision sized in rank order, on the last close."""

from collections import defaultdict
from datetime import date
from typing import Any

import pyarrow as pa

from agency_assets.core.bracket import Bracket
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.records import PlannedIdea
from agency_assets.execution.planning.sizing import Sizing, size
from agency_assets.portfolio.gates import Account, Exposure
from agency_assets.portfolio.session_context import SessionContext

Decision = dict[str, Any]
_CARRIED_OVER = ("session", "ticker", "trace_id", "shortlist_rank", "data_snapshot_hash")
_RECORDED = tuple(name for name, field in PlannedIdea.model_fields.items() if field.is_required())


def decisions_by_session(decisions: pa.Table) -> dict[date, list[Decision]]:
    grouped = defaultdict(list)
    for decision in decisions.select(sorted({*_CARRIED_OVER, *_RECORDED})).sort_by("shortlist_rank").to_pylist():
        grouped[decision["session"]].append(decision)
    return grouped


def plan_orders(decisions: list[Decision], state: PortfolioState, context: SessionContext) -> list[SizedOrder]:
    account, orders = Account.at_plan_time(state, context), []
    for decision in decisions:
        if decision["action"] != "buy":
            continue
        ticker = decision["ticker"]
        sizing = size(ticker, context.facts(ticker).last_price, account, context)
        orders.append(_order(decision, sizing, state.nav_usd, context))
        if sizing.bracket and sizing.shares:
            value = sizing.shares * sizing.bracket.price_ceiling
            account = account.after_buying(Exposure(ticker, value, context.themes(ticker)))
    return orders


def _order(decision: Decision, sizing: Sizing, nav_usd: float, context: SessionContext) -> SizedOrder:
    bracket = sizing.bracket if sizing.shares else None
    value = round(sizing.shares * bracket.limit_price, 2) if bracket else 0.0
    risk = round(sizing.shares * (bracket.price_ceiling - bracket.stop_loss_price), 2) if bracket else 0.0
    return SizedOrder(
        **{name: decision[name] for name in _CARRIED_OVER},
        **(bracket._asdict() if bracket else dict.fromkeys(Bracket._fields)),
        action="buy" if bracket else "no_order",
        themes=context.themes(decision["ticker"]),
        shares=sizing.shares,
        atr_14=context.facts(decision["ticker"]).atr,
        position_value=value,
        pct_of_portfolio=value / nav_usd if value else 0.0,
        risk_per_trade_dollars=risk,
        sizing_method=sizing.method,
        warnings=list(sizing.warnings),
        gates=sizing.gates,
        rejection_reason=sizing.refusal.name if sizing.refusal else None,
    )


def planned_ideas(decisions: list[Decision], orders: list[SizedOrder]) -> list[PlannedIdea]:
    sized = {order.trace_id: {"shares": order.shares, "rejection_reason": order.rejection_reason} for order in orders}
    return [
        PlannedIdea.model_validate({name: decision[name] for name in _RECORDED} | sized.get(decision["trace_id"], {}))
        for decision in decisions
    ]
