"""An order's prices under a policy."""

from typing import Any, NamedTuple

from agency_assets.core.money import tick_down, tick_up
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.core.spacing import Spacing


def spacing_of(atr: Any, plan: ExitPolicy) -> Spacing:
    return Spacing(plan.min_stop_pct, plan.take_profit_pct, plan.initial_stop_atr_mult * atr, plan.take_profit_r_mult)


class Bracket(NamedTuple):
    limit_price: float
    price_ceiling: float
    stop_loss_price: float
    take_profit_price: float


def bracket_at(price: float, atr: float, policy: Policy) -> Bracket:
    limit = tick_up(round(price, 3))
    ceiling = max(tick_down(limit * (1 + policy.risk.price_ceiling_pct)), limit)
    return Bracket(limit, ceiling, *spacing_of(atr, policy.exits).levels(limit))
