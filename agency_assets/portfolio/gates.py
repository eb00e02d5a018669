"""Whether a ticker could be bought, and how much room the caps leave. Nothing here needs a decision or a broker."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from agency_assets.core.contracts.account import DrawdownTier, PortfolioState
from agency_assets.core.gates import Gate, at_most, require_each
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.portfolio.drawdown import LATCHED_TIERS
from agency_assets.portfolio.session_context import SessionContext


@dataclass(slots=True)
class Exposure:
    ticker: str
    value_usd: float
    themes: Sequence[str]
    is_own: bool = True


def exposure_of_others(ticker: str, value_usd: float, context: SessionContext) -> Exposure:
    return Exposure(ticker, abs(value_usd), context.themes(ticker), is_own=False)


@dataclass(slots=True)
class Account:
    """Holdings, open buys and earlier proposals alike are exposure, and their cash is spent."""

    nav_usd: float
    cash_usd: float
    exposures: tuple[Exposure, ...]
    tier: DrawdownTier
    is_daily_loss_halt: bool
    cooling_down: Sequence[str]
    flagged: Collection[str] = ()
    tickers: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.tickers = frozenset([exposure.ticker for exposure in self.exposures])

    @classmethod
    def at_plan_time(cls, state: PortfolioState, context: SessionContext) -> "Account":
        own = [Exposure(one.ticker, one.value_usd, one.themes) for one in state.positions]
        own += [Exposure(one.ticker, one.value_usd, one.themes) for one in state.open_buys or ()]
        held = (*own, *(exposure_of_others(one.ticker, one.value_usd, context) for one in state.other_positions))
        cash = state.cash_usd - state.reserved_usd
        barred = state.cooling_down, state.flagged or ()
        return cls(state.nav_usd, cash, held, state.drawdown_tier, state.is_daily_loss_halt, *barred)

    def after_buying(self, exposure: Exposure) -> "Account":
        cash, exposures = self.cash_usd - exposure.value_usd, (*self.exposures, exposure)
        return Account(
            self.nav_usd, cash, exposures, self.tier, self.is_daily_loss_halt, self.cooling_down, self.flagged
        )


def entry_gates(ticker: str, account: Account, context: SessionContext) -> list[Gate]:
    """Whether the ticker may be bought at all, whatever the size."""
    return [*ticker_gates(ticker, account, context), correlation_gate(ticker, account, context)]


def ticker_gates(ticker: str, account: Account, context: SessionContext) -> tuple[Gate, ...]:
    """The entry gates that need no prices."""
    facts = context.facts(ticker)
    is_clear_of_earnings = facts.next_earnings_date is None or facts.next_earnings_date > context.last_holding_day
    return require_each(
        ethics=context.is_ethical(ticker),
        open_ethics_flag=ticker not in account.flagged,
        universe_membership=facts.is_member,
        drawdown_halt=account.tier not in LATCHED_TIERS,
        daily_loss_halt=not account.is_daily_loss_halt,
        already_held=ticker not in account.tickers,
        reentry_cooldown=ticker not in account.cooling_down,
        earnings_window=is_clear_of_earnings if facts.has_earnings_calendar else None,
    )


def correlation_gate(ticker: str, account: Account, context: SessionContext) -> Gate:
    others, correlations, limit = account.tickers, context.correlations, context.policy.risk.max_correlation
    if ticker in others:
        others -= {ticker}
    gate = at_most("correlation", correlations.highest(ticker, others), limit)
    if gate.outcome == "pass" and (unknown := correlations.unknown):
        # Someone else's holding may have no history here, and must not block every trade for that.
        own = [held.ticker for held in account.exposures if held.is_own and held.ticker != ticker]
        if own and not unknown.isdisjoint((ticker, *own)):
            return at_most("correlation", None, limit)
    return gate


def theme_room(account: Account, themes: Sequence[str], policy: RiskPolicy) -> float:
    """What the cap on the fullest of these themes leaves, in USD."""
    fullest = 0.0
    for theme in themes:
        fullest = max(fullest, sum([held.value_usd for held in account.exposures if theme in held.themes]))
    return policy.max_theme_pct * account.nav_usd - fullest


def headroom(account: Account, themes: Sequence[str], adv_usd: float | None, policy: RiskPolicy) -> dict[str, float]:
    """What each cap leaves for one more order, in USD."""
    nav, exposures = account.nav_usd, account.exposures
    room = {
        "position_cap": policy.max_position_pct * nav,
        "theme_cap": theme_room(account, themes, policy),
        "cash_buffer": account.cash_usd - policy.min_cash_pct * nav,
        "invested_cap": policy.max_invested_pct * nav - sum([held.value_usd for held in exposures]),
        "order_cap": policy.max_order_usd,
    }
    if adv_usd is not None:
        room["volume_cap"] = policy.max_adv_pct * adv_usd
    return room
