"""Follows one bracket order that is never placed, to where the simulated broker would have ended it."""

import math
from typing import Literal, NamedTuple

from agency_assets.core import fill_model
from agency_assets.core.fill_model import DayBar, after_split, is_marketable, is_touched
from agency_assets.core.money import tick_down
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.spacing import Spacing
from agency_assets.market.history import NEVER, History

ExitReason = Literal["STOP_HIT", "TAKE_PROFIT", "MAX_HOLD", "DELISTED"]


class Exits(NamedTuple):
    spacing: Spacing
    """One without a distance to the target has no target."""
    holding_sessions: int | None = None
    trails: bool = False
    """After each close, the stop rises to the same percentage below that day's high."""


class Trade(NamedTuple):
    """Prices are as traded on their day."""

    entry_row: int
    entry_price: float
    exit_row: int | None = None
    exit_price: float = 0.0
    exit_reason: ExitReason | None = None
    net_return: float = math.nan
    """With dividends and costs, over the price paid."""


def follow(history: History, row: int, exits: Exits, policy: SimulationPolicy, limit: float = math.inf) -> Trade | None:
    """Buys in that row, at the open or at the limit. None if it could not."""
    bar = history.bar(row) if row < len(history.days) else None
    if bar is None or not is_touched(limit, False, bar):
        return None
    if not is_marketable(limit, False, bar.open):
        bar = fill_model.rest_of_day(bar, limit)
    entry = price = bar.open
    stop, level = exits.spacing.levels(entry)
    target = level if level > entry else None
    last_row, shares, income = NEVER if exits.holding_sessions is None else row + exits.holding_sessions, 1.0, 0.0
    for today in range(row, len(history.days)):
        if today > row:
            for ratio, is_spinoff in history.splits.get(today, ()):
                income += shares * (price - price / ratio) * is_spinoff
                shares, price = shares if is_spinoff else shares * ratio, price / ratio
                stop, target = after_split(stop, ratio, True), target and after_split(target, ratio, False)
            income += shares * history.dividends.item(today)
            bar = history.bar(today)
        sale = bar and _sale_on(bar, stop, target)
        if bar:
            price = bar.close
            stop = max(stop, tick_down(bar.high * (1 - exits.spacing.stop_pct))) if exits.trails else stop
        if not sale and today in (history.delisted_row, last_row):
            has_failed = not bar and row < history.failed_row <= today
            price = fill_model.after_failure(price, policy) if has_failed else price
            sale = price, "DELISTED" if today == history.delisted_row else "MAX_HOLD"
        if sale:
            value = shares * sale[0]
            # A delisting is a payment, and no fill.
            cost = float(fill_model.cost_rate(policy)) * (entry + value * (sale[1] != "DELISTED"))
            return Trade(row, entry, today, *sale, (value + income - cost) / entry - 1)
    return Trade(row, entry)


def _sale_on(bar: DayBar, stop: float, target: float | None) -> tuple[float, ExitReason] | None:
    if target and is_marketable(target, True, bar.open):
        return bar.open, "TAKE_PROFIT"
    if is_touched(stop, False, bar):
        return bar.open if is_marketable(stop, False, bar.open) else stop, "STOP_HIT"
    return (target, "TAKE_PROFIT") if target and is_touched(target, True, bar) else None
