"""How many shares to buy. The 08:00 plan and the order at a fresh price both come from `size`."""

import math
from typing import NamedTuple

from agency_assets.core.bracket import Bracket, bracket_at
from agency_assets.core.calendar import nyse
from agency_assets.core.gates import Gate, at_least, first_refusal, require
from agency_assets.portfolio.gates import Account, entry_gates, headroom
from agency_assets.portfolio.session_context import SessionContext


class Sizing(NamedTuple):
    gates: list[Gate]
    refusal: Gate | None
    bracket: Bracket | None = None
    shares: int = 0
    method: str | None = None
    warnings: tuple[str, ...] = ()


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

    risk_per_share = bracket.price_ceiling - bracket.stop_loss_price
    by_risk = policy.risk.risk_per_trade_pct * account.nav_usd / risk_per_share * bracket.price_ceiling
    limits = {"atr_risk": by_risk} | headroom(account, context.themes(ticker), facts.adv_usd, policy.risk)
    method = min(limits, key=limits.__getitem__)
    cuts = _cuts(account, context)
    budget = max(limits[method], 0) * math.prod(cuts.values())
    shares = int(budget / bracket.price_ceiling)
    smallest_order = max(math.ceil(policy.risk.min_order_usd / bracket.price_ceiling), 1) * bracket.price_ceiling
    enough = at_least(method, budget, smallest_order)
    if enough.outcome == "fail":
        return Sizing([*gates, enough], enough, bracket)
    is_large = shares * bracket.limit_price > policy.risk.large_position_pct * account.nav_usd
    warnings = (*cuts, *["large_position"] * is_large, *(f"macro_event:{event}" for event in facts.macro_events))
    return Sizing([*gates, enough], None, bracket, shares, method, warnings)


def _cuts(account: Account, context: SessionContext) -> dict[str, float]:
    """Applied after the caps; before them, a cap would often undo the cut."""
    cuts = {}
    if account.tier == "half_size":
        cuts["halved_for_drawdown"] = 0.5
    if nyse().precedes_break(context.session):
        cuts["cut_for_weekend"] = 1 - context.policy.exits.weekend_reduction_pct
    return cuts
