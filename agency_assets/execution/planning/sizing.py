"""How many shares to buy. The 08:00 plan and the order at a fresh price both come from `size`."""

import math
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core.bracket import Bracket, bracket_at
from agency_assets.core.broker import Quote
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import DrawdownTier, PortfolioState
from agency_assets.core.gates import Gate, at_least, at_most, first_refusal, require
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.portfolio.drawdown import LATCHED_TIERS
from agency_assets.portfolio.session_context import SessionContext


class Exposure(NamedTuple):
    ticker: str
    value_usd: float
    themes: Sequence[str]
    is_own: bool = True


def exposure_of_others(ticker: str, value_usd: float, context: SessionContext) -> Exposure:
    return Exposure(ticker, abs(value_usd), context.themes(ticker), is_own=False)


class Account(NamedTuple):
    """Holdings, open buys and earlier proposals alike are exposure, and their cash is spent."""

    nav_usd: float
    cash_usd: float
    exposures: tuple[Exposure, ...]
    tier: DrawdownTier
    is_daily_loss_halt: bool
    cooling_down: Sequence[str]

    @classmethod
    def at_plan_time(cls, state: PortfolioState, context: SessionContext) -> "Account":
        own = (Exposure(holding.ticker, holding.value_usd, holding.themes) for holding in state.positions)
        held = (*own, *(exposure_of_others(one.ticker, one.value_usd, context) for one in state.other_positions))
        cash = state.cash_usd - state.reserved_usd
        return cls(state.nav_usd, cash, held, state.drawdown_tier, state.is_daily_loss_halt, state.cooling_down)

    def after_buying(self, exposure: Exposure) -> "Account":
        return self._replace(cash_usd=self.cash_usd - exposure.value_usd, exposures=(*self.exposures, exposure))


class Sizing(NamedTuple):
    gates: list[Gate]
    refusal: Gate | None
    bracket: Bracket | None = None
    shares: int = 0
    method: str | None = None
    warnings: tuple[str, ...] = ()


def last_holding_day(context: SessionContext) -> date:
    return nyse().shift(context.session, context.policy.exits.max_hold_trading_days)


def entry_gates(ticker: str, account: Account, context: SessionContext) -> list[Gate]:
    """Whether the ticker may be bought at all, whatever the size."""
    facts = context.facts(ticker)
    held = [exposure.ticker for exposure in account.exposures]
    is_clear_of_earnings = facts.next_earnings_date is None or facts.next_earnings_date > last_holding_day(context)
    others = [exposure for exposure in account.exposures if exposure.ticker != ticker]
    correlations = context.correlations(ticker, (other.ticker for other in others))
    highest = max((value for value in correlations if value is not None), default=0.0)
    correlation = at_most("correlation", highest, context.policy.risk.max_correlation)
    # Someone else's holding may have no history here, and must not block every trade for that.
    is_unknown = any(value is None and other.is_own for other, value in zip(others, correlations, strict=True))
    if correlation.outcome == "pass" and is_unknown:
        correlation = correlation._replace(outcome="not_evaluated", value=None)
    return [
        require("ethics", context.is_ethical(ticker)),
        require("universe_membership", facts.is_member),
        require("drawdown_halt", account.tier not in LATCHED_TIERS),
        require("daily_loss_halt", not account.is_daily_loss_halt),
        require("already_held", ticker not in held),
        require("reentry_cooldown", ticker not in account.cooling_down),
        require("earnings_window", is_clear_of_earnings if facts.has_earnings_calendar else None),
        correlation,
    ]


def spread_gate(quote: Quote | None, limit: float) -> Gate:
    if quote is None or quote.bid is None or quote.ask is None:
        return at_most("spread", None, limit)
    if not 0 < quote.bid <= quote.ask:
        return require("spread", False)
    return at_most("spread", quote.ask / quote.bid - 1, limit)


def headroom(account: Account, themes: Sequence[str], adv_usd: float | None, policy: RiskPolicy) -> dict[str, float]:
    """What each cap leaves for one more order, in USD."""
    nav = account.nav_usd
    fullest_theme = max(
        (sum(held.value_usd for held in account.exposures if theme in held.themes) for theme in themes), default=0
    )
    room = {
        "position_cap": policy.max_position_pct * nav,
        "theme_cap": policy.max_theme_pct * nav - fullest_theme,
        "cash_buffer": account.cash_usd - policy.min_cash_pct * nav,
        "invested_cap": policy.max_invested_pct * nav - sum(held.value_usd for held in account.exposures),
        "order_cap": policy.max_order_usd,
    }
    return room if adv_usd is None else room | {"volume_cap": policy.max_adv_pct * adv_usd}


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
