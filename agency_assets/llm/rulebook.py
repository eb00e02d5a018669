"""What each persona and seat of the rule council believes.

A criterion scores one snapshot field from -1 at `bad` to +1 at `good`. The numbers are round
textbook values, not fitted to any data.
"""

from typing import NamedTuple

from agency_assets.core.contracts.council import Seat
from agency_assets.core.policy.bundle import RULES_VERSION

VERSION = f"rules-{RULES_VERSION}"


class Criterion(NamedTuple):
    field: str
    bad: float
    good: float
    against: str
    in_favour: str
    weight: float = 1.0


GROWTH = Criterion("revenue_growth_yoy", 0.0, 0.25, "revenue does not grow fast", "revenue grows fast")
STEADY_GROWTH = Criterion("revenue_growth_yoy", -0.05, 0.15, "revenue is stalling", "revenue grows")
SALES_MULTIPLE = Criterion("valuation_sales_multiple", 15, 2, "it is dear for its sales", "it is cheap for its sales")
GROSS_MARGIN = Criterion("gross_margin", 0.2, 0.6, "it has little pricing power", "it has pricing power")
NET_MARGIN = Criterion("net_margin", -0.05, 0.2, "it earns little", "it earns well")
CASH_FLOW = Criterion("fcf_margin", -0.05, 0.2, "it makes little cash", "it makes cash")
DEBT = Criterion("debt_to_equity", 2.5, 0.3, "debt is heavy", "debt is light")
YEAR_MOMENTUM = Criterion("momentum_12_1", 0.0, 0.5, "its year was not strong", "its year was strong")
QUARTER_MOMENTUM = Criterion("return_60d", 0.0, 0.25, "its quarter was not strong", "its quarter was strong")
NEAR_HIGH = Criterion("price_vs_high_252", -0.2, 0.0, "it is far below its high", "it is near its high")
TREND_FORCE = Criterion("adx_14", 15, 35, "the trend is feeble", "the trend is forceful")
ACCUMULATION = Criterion("obv_slope_20", -0.3, 0.3, "volume is leaving", "volume is flowing in")
LONG_STRETCH = Criterion(
    "price_vs_sma_200", 0.5, 0.05, "it is far above its long mean", "it is not far above its long mean"
)
SHORT_STRETCH = Criterion("price_vs_sma_50", 0.2, 0.02, "it has run ahead of itself", "it has not run away")
OVERBOUGHT = Criterion("rsi_14", 80, 55, "it is near or past overbought", "it is not overbought")
BAND = Criterion("bollinger_z", 2.5, 0.0, "it presses on its upper band", "it has room in its band")
SPIKE = Criterion("return_5d", 0.1, 0.0, "last week's jump may reverse", "there is no jump to give back")
VOLATILITY = Criterion("atr_pct", 0.06, 0.015, "it swings widely", "it moves calmly")
LIQUIDITY = Criterion("adv_usd_20d", 1e6, 5e7, "it trades thinly", "it is easy to sell")
MARKET_TREND = Criterion("benchmark_vs_sma_200", -0.05, 0.05, "the market is falling", "the market is rising")
FEAR = Criterion("vix_level", 30, 14, "the market is fearful", "the market is calm")


def _twice(criterion: Criterion) -> Criterion:
    return criterion._replace(weight=2.0)


PERSONA_RULES: dict[str, list[Criterion]] = {
    "growth": [_twice(GROWTH), _twice(YEAR_MOMENTUM), QUARTER_MOMENTUM, NEAR_HIGH],
    "valuation": [_twice(SALES_MULTIPLE), CASH_FLOW, _twice(LONG_STRETCH), OVERBOUGHT],
    "fair_growth": [STEADY_GROWTH, SALES_MULTIPLE, DEBT, SHORT_STRETCH, ACCUMULATION, BAND],
    "macro": [_twice(MARKET_TREND), FEAR, TREND_FORCE, QUARTER_MOMENTUM],
    "quality": [NET_MARGIN, GROSS_MARGIN, CASH_FLOW, DEBT, _twice(VOLATILITY), NEAR_HIGH],
}

SEAT_RULES: dict[Seat, list[Criterion]] = {
    "bull": [QUARTER_MOMENTUM, YEAR_MOMENTUM, TREND_FORCE, ACCUMULATION, GROWTH],
    "bear": [_twice(OVERBOUGHT), SHORT_STRETCH, BAND, SPIKE, SALES_MULTIPLE],
    "risk": [_twice(VOLATILITY), _twice(MARKET_TREND), FEAR, LIQUIDITY, DEBT],
}
SEAT_BIAS: dict[Seat, float] = {"bull": 0.1, "bear": -0.2, "risk": -0.2}
"""The bull wants to buy, and the other two must be convinced."""

CONVICTION = 0.2
"""A score beyond this, either way, is a vote; between is hold."""
MIN_EVIDENCE = 0.4
"""A persona with data for less of its weight abstains."""
CONCESSION = 0.15
"""In each round after the opening, a seat moves this share of the way to the other two."""
EXTREME_ATR_PCT = 0.08
EXTREME_VIX = 40.0
