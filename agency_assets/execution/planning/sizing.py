"""How many shares to buy. The 08:00 plan and the order at a fresh price both come from `size`."""

import math
from collections import defaultdict
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

from agency_assets.core.bracket import Bracket, bracket_at
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.gates import Gate, at_least, first_refusal, require
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.core.records import PlannedIdea
from agency_assets.portfolio.gates import Account, Exposure, entry_gates
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.portfolio.sizer import budget_for

Decision = dict[str, Any]
DRAWDOWN_CUT, WEEKEND_CUT = "halved_for_drawdown", "cut_for_weekend"
_CARRIED_OVER = ("session", "ticker", "trace_id", "shortlist_rank", "data_snapshot_hash")
_RECORDED = tuple(name for name, field in PlannedIdea.model_fields.items() if field.is_required())


class Sizing(NamedTuple):
    gates: list[Gate]
    refusal: Gate | None
    bracket: Bracket | None = None
    shares: int = 0
    method: str | None = None
    warnings: tuple[str, ...] = ()
    budget_usd: float = 0


def size(ticker: str, price: float | None, account: Account, context: SessionContext) -> Sizing:
    policy, facts = context.policy, context.facts(ticker)
    gates = entry_gates(ticker, account, context)
    if refusal := first_refusal(gates, context.conditions.mode):
        return Sizing(gates, refusal)
    price, atr = price or 0.0, facts.atr or 0.0
    is_usable = all(math.isfinite(number) and number > 0 for number in (price, atr, account.nav_usd))
    bracket = bracket_at(price, atr, policy) if is_usable else None
    if bracket is None or bracket.stop_loss_price <= 0:
        refusal = require("usable_prices", False)
        return Sizing([*gates, refusal], refusal)

    levels = bracket.price_ceiling, bracket.stop_loss_price
    method, budget = budget_for(*levels, account, context.themes(ticker), facts.adv_usd, policy.risk)
    cuts = _cuts(account, context)
    budget *= math.prod(cuts.values())
    shares = int(budget / bracket.price_ceiling)
    smallest_order = max(math.ceil(policy.risk.min_order_usd / bracket.price_ceiling), 1) * bracket.price_ceiling
    enough = at_least(method, budget, smallest_order)
    if enough.outcome == "fail":
        return Sizing([*gates, enough], enough, bracket)
    is_large = shares * bracket.limit_price > policy.risk.large_position_pct * account.nav_usd
    warnings = (*cuts, *["large_position"] * is_large, *map("macro_event:{}".format, facts.macro_events))
    return Sizing([*gates, enough], None, bracket, shares, method, warnings, budget)


def _cuts(account: Account, context: SessionContext) -> dict[str, float]:
    """Applied after the caps; before them, a cap would often undo the cut."""
    cuts = [DRAWDOWN_CUT] * (account.tier == "half_size") + [WEEKEND_CUT] * nyse().precedes_break(context.session)
    return {cut: shares_kept(cut, context.policy.exits) for cut in cuts}


def shares_kept(cut: str, exits: ExitPolicy) -> float:
    return 0.5 if cut == DRAWDOWN_CUT else 1 - exits.weekend_reduction_pct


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
    limit, ceiling, stop, target = bracket or (None, None, None, None)
    return SizedOrder(
        **{name: decision[name] for name in _CARRIED_OVER},
        limit_price=limit,
        price_ceiling=ceiling,
        stop_loss_price=stop,
        take_profit_price=target,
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
