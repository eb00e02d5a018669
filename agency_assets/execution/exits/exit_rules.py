"""When to sell, and where the stop belongs. No rule here touches the broker."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.contracts.account import DrawdownTier, ExitReason
from agency_assets.core.money import tick_down, tick_up
from agency_assets.core.records import Position
from agency_assets.portfolio.session_context import Facts

_EARNINGS_TIME = time(9, 30)


@dataclass(slots=True)
class Situation:
    position: Position
    session: date
    is_close: bool
    price: float
    facts: Facts
    is_ethical: bool
    has_server_stop: bool
    tier: DrawdownTier
    nav_usd: float
    has_missed_close: bool = False
    """Whether the last session's closing exits never ran."""
    is_flattening: bool = False
    split_dates: tuple[date, ...] = ()
    """Since the entry, or ahead, at a broker that may not apply them."""
    is_sale_ordered: bool = False
    may_ratchet: bool = field(init=False)
    due_stop_price: float = field(init=False)
    """Where the stop belongs now."""

    def __post_init__(self) -> None:
        self.may_ratchet = self.is_close or self.has_missed_close
        self.due_stop_price = _ratcheted_stop(self) if self.may_ratchet else self.position.stop_price


class Sale(NamedTuple):
    reason: ExitReason
    keep_qty: int = 0


def _trim(now: Situation, reason: ExitReason, share: float) -> Sale | None:
    """Once per position. The sale rounds up, so a single share is sold whole."""
    sold = math.ceil(now.position.qty * share)
    return Sale(reason, now.position.qty - sold) if sold and reason not in now.position.trim_reasons else None


def ethics_exclusion(now: Situation) -> Sale | None:
    return None if now.is_ethical else Sale("ETHICS_EXCLUSION")


def flatten(now: Situation) -> Sale | None:
    return Sale("FLATTEN") if now.is_flattening else None


def operator_sale(now: Situation) -> Sale | None:
    return Sale("OPERATOR_SALE") if now.is_sale_ordered else None


def split_ahead(now: Situation) -> Sale | None:
    if not now.split_dates:
        return None
    horizon = nyse().shift(now.session, 1) if now.is_close else now.session
    return Sale("SPLIT_RISK") if min(now.split_dates) <= horizon else None


def drawdown(now: Situation) -> Sale | None:
    if now.tier == "flattened":
        return Sale("DRAWDOWN")
    return _trim(now, "DRAWDOWN", 0.5) if now.tier == "reduced" else None


def missing_stop(now: Situation) -> Sale | None:
    return None if now.has_server_stop else Sale("NO_SERVER_STOP")


def faces_earnings(position: Position, session: date) -> bool:
    """Whether, seen from this close, a release is too near, or comes before the next close."""
    day = position.next_earnings_date
    return day is not None and session >= _first_close_at_risk(day, position.exit_plan.earnings_exit_window_hours)


@lru_cache(maxsize=4096)
def _first_close_at_risk(release_day: date, window_hours: float) -> date:
    calendar = nyse()
    too_near = datetime.combine(release_day, _EARNINGS_TIME, NEW_YORK).astimezone(UTC) - timedelta(hours=window_hours)
    session = calendar.on_or_before(release_day - timedelta(days=1))
    while (earlier := calendar.shift(session, -1)) < session and calendar.close_of(earlier) >= too_near:
        session = earlier
    return session


def earnings(now: Situation) -> Sale | None:
    is_at_risk = now.is_close and faces_earnings(now.position, now.session)
    is_overdue = now.has_missed_close and faces_earnings(now.position, nyse().shift(now.session, -1))
    return Sale("EARNINGS_RISK") if is_at_risk or is_overdue else None


def holding_limit(now: Situation) -> Sale | None:
    last_day = now.position.max_hold_exit_date
    return Sale("MAX_HOLD") if now.session > last_day or (now.is_close and now.session == last_day) else None


def stop_breached(now: Situation) -> Sale | None:
    """The broker's stop should have fired; do not wait for it."""
    return Sale(now.position.stop_reason()) if now.price <= now.position.stop_price else None


def chandelier_above_market(now: Situation) -> Sale | None:
    return Sale("CHANDELIER_STOP") if now.may_ratchet and now.due_stop_price >= now.price else None


def profit_protection(now: Situation) -> Sale | None:
    if not now.is_close:
        return None
    plan = now.position.exit_plan
    is_stressed = now.facts.vix is not None and now.facts.vix > plan.stressed_vix
    enough = plan.stressed_profit_protection_pct if is_stressed else plan.profit_protection_pct
    return _trim(now, "TAKE_PROFIT", 0.5) if now.price >= now.position.entry_price * (1 + enough) else None


def weekend(now: Situation) -> Sale | None:
    if not now.is_close or not nyse().precedes_break(now.session):
        return None
    position = now.position
    was_cut_at_entry = nyse().precedes_break(position.entry_session)
    is_large = position.qty * now.price > position.exit_plan.weekend_exposure_cap_pct_nav * now.nav_usd
    share = position.exit_plan.weekend_reduction_pct
    return _trim(now, "WEEKEND_GAP", share) if is_large and not was_cut_at_entry else None


MOST_URGENT_FIRST: tuple[Callable[[Situation], Sale | None], ...] = (
    flatten,
    split_ahead,
    operator_sale,
    ethics_exclusion,
    drawdown,
    missing_stop,
    earnings,
    holding_limit,
    stop_breached,
    chandelier_above_market,
    profit_protection,
    weekend,
)


def most_urgent_sale(now: Situation) -> Sale | None:
    """A rule that closes the position beats any that would only trim it."""
    trim = None
    for rule in MOST_URGENT_FIRST:
        if sale := rule(now):
            if sale.keep_qty <= 0:
                return sale
            trim = trim or sale
    return trim


def sale_that_cannot_wait(now: Situation) -> Sale | None:
    """Even a position whose exits need approval keeps a working stop, and obeys the operator's own orders."""
    rules = flatten, split_ahead, operator_sale, missing_stop, stop_breached, chandelier_above_market
    return next((sale for rule in rules if (sale := rule(now))), None)


def _ratcheted_stop(now: Situation) -> float:
    """The chandelier stop. A shrinking ATR never tightens it, and nothing ever lowers it."""
    position, plan = now.position, now.position.exit_plan
    atr = max(position.atr_at_entry, now.facts.atr or 0.0)
    stop = max(position.stop_price, tick_down(position.highest_high - plan.chandelier_mult * atr))
    if now.price >= position.entry_price + plan.breakeven_atr_mult * position.atr_at_entry:
        return max(stop, tick_up(position.entry_price))
    return stop
