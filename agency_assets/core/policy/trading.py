"""How much is bought, and when it is sold."""

from datetime import date
from typing import Self

from pydantic import model_validator

from agency_assets.core.policy.setting import added_setting, fraction, setting
from agency_assets.core.schema import Model

LONGEST_HOLD, LONGEST_PAPER_HOLD = 252, 60
"""In sessions. A broker cancels a stop after 90 days, and the simulator never does."""


class RiskPolicy(Model):
    """Sizing, caps, drawdown tiers and the order gate. Shares of NAV are fractions: 0.1 is 10 %."""

    risk_per_trade_pct: float = fraction(
        0.01, "The share of NAV that is lost if the stop is hit.", within=(0.0001, 0.05)
    )
    max_position_pct: float = fraction(
        0.10, "Keeps a tiny or wrong ATR from buying a huge position.", within=(0.005, 0.5)
    )
    max_theme_pct: float = fraction(0.30, "Stocks of one theme fall together.", within=(0.02, 1))
    max_invested_pct: float = fraction(0.80, "The most that is ever put into stocks.", within=(0.05, 1))
    min_cash_pct: float = setting(
        0.20, "No entry may take cash below this; it cushions gaps.", within=(0.01, 0.95), ge=0.01, lt=1
    )
    max_adv_pct: float = fraction(
        0.10, "An order's largest share of the ticker's daily dollar volume.", within=(0.0001, 0.25)
    )
    max_order_usd: float = setting(
        25_000, "Sizing clips here, and the order gate refuses more.", within=(100, 1e8), gt=0
    )
    min_order_usd: float = setting(
        250, "What the caps leave below this is not worth an approval.", within=(0, 1e6), ge=0
    )
    emergency_position_pct: float = fraction(
        0.12, "The order gate's own brake, should sizing ever be wrong.", within=(0.005, 0.6)
    )
    large_position_pct: float = fraction(
        0.08, "A card warns of a larger order, if it is also well above the recent ones.", within=(0.005, 0.5)
    )
    max_correlation: float = fraction(0.70, "A ticker that moves like a holding adds no diversity.", within=(0.1, 1))
    correlation_sessions: int = setting(60, "Daily returns that the correlation is measured on.", ge=10, le=250)
    half_size_drawdown_pct: float = fraction(
        0.05, "This far below the high-water mark, entries are halved.", within=(0.001, 0.4)
    )
    reduce_drawdown_pct: float = fraction(
        0.15, "Here holdings are halved once, and entries stop until a resume.", within=(0.002, 0.5)
    )
    flatten_drawdown_pct: float = fraction(
        0.20, "Here everything is sold, and entries stop until a resume.", within=(0.005, 0.6)
    )
    daily_loss_halt_pct: float = fraction(
        0.05, "Such a loss in a day stops that day's and the next day's entries.", within=(0.001, 0.25)
    )
    reentry_cooldown_sessions: int = setting(
        1, "Whole sessions between an exit and a new entry, so that none looks like a wash trade.", ge=0, le=250
    )
    max_price_drift_atr: float = setting(
        1.0, "A plan is dropped once the price is this many ATR away.", within=(0.1, 10), gt=0
    )
    price_ceiling_pct: float = setting(0.0015, "How far above the limit an approval reaches.", ge=0, le=0.02)
    max_spread_pct: float = fraction(
        0.001, "A wider spread at order time costs too much of the edge.", within=(0.0001, 0.02)
    )
    approval_valid_minutes: int = setting(15, "An older approval was given for another market.", ge=1, le=60)

    @model_validator(mode="after")
    def _limits_rise_in_order(self) -> Self:
        for lower, upper in (
            ("max_position_pct", "emergency_position_pct"),
            ("min_order_usd", "max_order_usd"),
            ("half_size_drawdown_pct", "reduce_drawdown_pct"),
            ("reduce_drawdown_pct", "flatten_drawdown_pct"),
        ):
            if getattr(self, lower) > getattr(self, upper):
                raise ValueError(f"{lower} must not exceed {upper}")
        return self


class ExitPolicy(Model):
    """The exit plan. A position keeps the plan that was approved with its entry."""

    initial_stop_atr_mult: float = setting(
        2.0, "The stop sits this many ATR below the entry, outside noise.", within=(0.25, 10), gt=0
    )
    min_stop_pct: float = fraction(0.03, "But never closer than this.", within=(0.001, 0.3))
    take_profit_pct: float = setting(
        0.08, "The target is at least this far above the entry.", within=(0.005, 0.9), gt=0
    )
    take_profit_r_mult: float = setting(2.0, "And at least this many stop distances.", within=(0.25, 20), gt=0)
    max_hold_trading_days: int = setting(
        7, "Sold at the close this many sessions after entry. In a paper home, at most 60.", ge=1, le=LONGEST_HOLD
    )
    chandelier_mult: float = setting(2.5, "The stop trails the highest high by this many ATR.", within=(0.25, 20), gt=0)
    breakeven_atr_mult: float = setting(
        2.0, "After a gain of this many ATR, the stop is at least the entry.", within=(0.25, 20), gt=0
    )
    profit_protection_pct: float = setting(
        0.08, "At this gain, short of the target, half is sold once.", within=(0.005, 0.9), gt=0
    )
    stressed_profit_protection_pct: float = setting(0.04, "The same, in a stressed market.", within=(0.005, 0.9), gt=0)
    stressed_vix: float = setting(25.0, "The market counts as stressed above this VIX.", within=(10, 100), gt=0)
    earnings_exit_window_hours: int = setting(48, "Sold this long before earnings; gaps jump stops.", ge=0, le=720)
    ask_before_exits: bool = setting(
        False, "At Alpaca, asks before each exit but a stop. Silence then keeps the risk, so this is not recommended."
    )
    weekend_exposure_cap_pct_nav: float = fraction(
        0.03, "A larger position is cut before a weekend or holiday.", within=(0.001, 0.6)
    )
    weekend_reduction_pct: float = setting(
        0.5, "By this share, once. Entries that day start so cut.", within=(0, 0.99), ge=0, lt=1
    )


class SimulationPolicy(Model):
    """The simulated broker and the automatic operator of demo and replay homes."""

    starting_cash_usd: float = setting(100_000, "What a new account is funded with.", ge=1000, le=1e12)
    commission_bps: float = setting(1.0, "Fees on each fill, in hundredths of a percent.", ge=0, le=50)
    slippage_bps: float = setting(5.0, "Half the spread plus market impact, charged on each fill.", ge=0, le=100)
    auto_resume_sessions: int = setting(
        20, "An account in cash cannot recover, so a drawdown halt ends.", ge=1, le=2500
    )
    failed_delisting_loss_pct: float = added_setting(
        0.3,
        "A company that is delisted for failure pays this much less than its last close (Shumway, 1997).",
        ge=0,
        le=1,
    )
    lost_stop_drills: list[date] = setting([], "Sessions before which the broker drops one stop, as a rehearsal.")
