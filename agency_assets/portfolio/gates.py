"""Whether a ticker could be bought, and how much room the caps leave. Nothing here needs a decision or a broker."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import DrawdownTier, PortfolioState
from agency_assets.core.gates import Gate, at_most, require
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
    flagged: Collection[str] = ()

    @classmethod
    def at_plan_time(cls, state: PortfolioState, context: SessionContext) -> "Account":
        own = (Exposure(holding.ticker, holding.value_usd, holding.themes) for holding in state.positions)
        held = (*own, *(exposure_of_others(one.ticker, one.value_usd, context) for one in state.other_positions))
        cash = state.cash_usd - state.reserved_usd
        barred = state.cooling_down, state.flagged or ()
        return cls(state.nav_usd, cash, held, state.drawdown_tier, state.is_daily_loss_halt, *barred)

    def after_buying(self, exposure: Exposure) -> "Account":
        return self._replace(cash_usd=self.cash_usd - exposure.value_usd, exposures=(*self.exposures, exposure))


def last_holding_day(context: SessionContext) -> date:
    return nyse().shift(context.session, context.policy.exits.max_hold_trading_days)


def halt_gates(account: Account) -> list[Gate]:
    return [
        require("drawdown_halt", account.tier not in LATCHED_TIERS),
        require("daily_loss_halt", not account.is_daily_loss_halt),
    ]


def entry_gates(ticker: str, account: Account, context: SessionContext) -> list[Gate]:
    """Whether the ticker may be bought at all, whatever the size."""
    return [*ticker_gates(ticker, account, context), correlation_gate(ticker, account, context)]


def ticker_gates(ticker: str, account: Account, context: SessionContext) -> list[Gate]:
    """The entry gates that need no prices."""
    facts = context.facts(ticker)
    held = [exposure.ticker for exposure in account.exposures]
    is_clear_of_earnings = facts.next_earnings_date is None or facts.next_earnings_date > last_holding_day(context)
    return [
        require("ethics", context.is_ethical(ticker)),
        require("open_ethics_flag", ticker not in account.flagged),
        require("universe_membership", facts.is_member),
        *halt_gates(account),
        require("already_held", ticker not in held),
        require("reentry_cooldown", ticker not in account.cooling_down),
        require("earnings_window", is_clear_of_earnings if facts.has_earnings_calendar else None),
    ]


def correlation_gate(ticker: str, account: Account, context: SessionContext) -> Gate:
    others = [exposure for exposure in account.exposures if exposure.ticker != ticker]
    correlations = context.correlations(ticker, (other.ticker for other in others))
    highest = max((value for value in correlations if value is not None), default=0.0)
    correlation = at_most("correlation", highest, context.policy.risk.max_correlation)
    # Someone else's holding may have no history here, and must not block every trade for that.
    is_unknown = any(value is None and other.is_own for other, value in zip(others, correlations, strict=True))
    if correlation.outcome == "pass" and is_unknown:
        correlation = correlation._replace(outcome="not_evaluated", value=None)
    return correlation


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
