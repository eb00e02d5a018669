"""The one definition of stop and target, for single prices and whole columns alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agency_assets.core.money import tick_down, tick_up
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import ExitPolicy


def exit_distances(price: Any, atr: Any, plan: ExitPolicy, larger: Callable[..., Any] = np.maximum) -> tuple[Any, Any]:
    """How far below the price the stop lies, and how far above it the target."""
    to_stop = larger(plan.initial_stop_atr_mult * atr, plan.min_stop_pct * price)
    return to_stop, larger(plan.take_profit_pct * price, plan.take_profit_r_mult * to_stop)


class Bracket(NamedTuple):
    limit_price: float
    price_ceiling: float
    stop_loss_price: float
    take_profit_price: float


def bracket_at(price: float, atr: float, policy: Policy) -> Bracket:
    limit = tick_up(round(price, 3))
    to_stop, to_target = exit_distances(limit, atr, policy.exits, max)
    ceiling = max(tick_down(limit * (1 + policy.risk.price_ceiling_pct)), limit)
    return Bracket(limit, ceiling, tick_down(limit - to_stop), tick_up(limit + to_target))
