"""Whether and at what price an order fills on a daily bar, for the simulated broker and for every what-if trade.

An order that the open has jumped fills at the open. During the day an order fills at its own price: buys first, and
then stops before targets, since a bar does not say which came first. Commission and slippage are a cost on each fill.
"""

from decimal import Decimal
from typing import NamedTuple

from agency_assets.core.money import CENT, ZERO, cents, tick_nearest, tick_up
from agency_assets.core.policy.trading import SimulationPolicy


class DayBar(NamedTuple):
    open: float
    high: float
    low: float
    close: float


def is_marketable(level: float, is_target: bool, price: float) -> bool:
    """A target sells at or above its level. A stop sells, and a limit buys, at or below theirs."""
    return price >= level if is_target else price <= level


def is_touched(level: float, is_target: bool, bar: DayBar) -> bool:
    return is_marketable(level, is_target, bar.high if is_target else bar.low)


def turn_in_day(is_buy: bool, is_target: bool) -> int:
    return 0 if is_buy else 2 if is_target else 1


def rest_of_day(bar: DayBar, bought_at: float) -> DayBar:
    """What is left of a bar that fell to a limit. Its high may have come before the fill, so it does not count."""
    return DayBar(bought_at, max(bought_at, bar.close), bar.low, bar.close)


def after_split(level: float, ratio: float, is_stop: bool) -> float:
    return (tick_up if is_stop else tick_nearest)(level / ratio)


def cost_rate(policy: SimulationPolicy) -> Decimal:
    return Decimal(str(policy.commission_bps + policy.slippage_bps)) / 10_000


def cost_of(value_usd: Decimal, rate: Decimal) -> Decimal:
    return max(cents(value_usd * rate), CENT) if rate else ZERO


def after_failure(last_price: float, policy: SimulationPolicy) -> float:
    """What a share fetches once its company has failed and no longer trades."""
    return round(last_price * (1 - policy.failed_delisting_loss_pct), 4)
