"""Drawdown tiers and the daily loss halt."""

from datetime import date
from decimal import Decimal
from typing import get_args

from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import DrawdownTier
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.core.records import RiskState

LATCHED_TIERS = ("reduced", "flattened")
"""Only a resume ends these."""
_BY_SEVERITY: tuple[DrawdownTier, ...] = get_args(DrawdownTier)


def loss_from(mark: Decimal, nav: Decimal) -> float:
    return max(float(1 - nav / mark), 0.0) if mark > 0 else 0.0


def is_halted(risk: RiskState, session: date) -> bool:
    return risk.halted_through is not None and session <= risk.halted_through


def assess(risk: RiskState, nav: Decimal, session: date, policy: RiskPolicy) -> RiskState:
    drawdown = loss_from(risk.high_water_mark_usd, nav)
    thresholds = policy.half_size_drawdown_pct, policy.reduce_drawdown_pct, policy.flatten_drawdown_pct
    tier = _BY_SEVERITY[sum(drawdown >= threshold for threshold in thresholds)]
    if risk.tier in LATCHED_TIERS:
        tier = max(tier, risk.tier, key=_BY_SEVERITY.index)
    if tier != risk.tier:
        risk = risk.model_copy(update={"tier": tier, "latched_on": session if tier in LATCHED_TIERS else None})
    if loss_from(risk.last_close_nav_usd, nav) >= policy.daily_loss_halt_pct:
        risk = risk.model_copy(update={"halted_through": nyse().shift(session, 1)})
    return risk


def after_close(risk: RiskState, nav: Decimal) -> RiskState:
    mark = max(risk.high_water_mark_usd, nav)
    return risk.model_copy(update={"high_water_mark_usd": mark, "last_close_nav_usd": nav})


def after_deposit(risk: RiskState, amount: Decimal) -> RiskState:
    """New money is no gain, and hides no loss."""
    marks = ("high_water_mark_usd", "last_close_nav_usd")
    return risk.model_copy(update={name: getattr(risk, name) + amount for name in marks})


def after_false_loss(risk: RiskState, amount: Decimal, since: date) -> RiskState:
    """Takes it out as if withdrawn, and undoes what it set off. The next assessment restores what was deserved."""
    risk = after_deposit(risk, -amount)
    if risk.latched_on and risk.latched_on >= since:
        risk = risk.model_copy(update={"tier": "normal", "latched_on": None})
    return risk.model_copy(update={"halted_through": None}) if is_halted(risk, nyse().shift(since, 1)) else risk


def resumed(risk: RiskState, nav: Decimal) -> RiskState:
    return risk.model_copy(update={"tier": "normal", "latched_on": None, "high_water_mark_usd": nav})
