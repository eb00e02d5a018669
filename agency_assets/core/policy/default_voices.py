"""The personas and seats of a new home. The numbers are round textbook values, not fitted to any data."""

from agency_assets.core.contracts.council import Seat
from agency_assets.core.policy.voices import Criterion, Debater, Voice


def worded(field: str, bad: float, good: float, against: str, in_favour: str) -> Criterion:
    return Criterion(field=field, bad=bad, good=good, against=against, in_favour=in_favour)


GROWTH = worded("revenue_growth_yoy", 0.0, 0.25, "revenue does not grow fast", "revenue grows fast")
STEADY_GROWTH = worded("revenue_growth_yoy", -0.05, 0.15, "revenue is stalling", "revenue grows")
SALES_MULTIPLE = worded("valuation_sales_multiple", 15, 2, "it is dear for its sales", "it is cheap for its sales")
GROSS_MARGIN = worded("gross_margin", 0.2, 0.6, "it has little pricing power", "it has pricing power")
NET_MARGIN = worded("net_margin", -0.05, 0.2, "it earns little", "it earns well")
CASH_FLOW = worded("fcf_margin", -0.05, 0.2, "it makes little cash", "it makes cash")
DEBT = worded("debt_to_equity", 2.5, 0.3, "debt is heavy", "debt is light")
YEAR_MOMENTUM = worded("momentum_12_1", 0.0, 0.5, "its year was not strong", "its year was strong")
QUARTER_MOMENTUM = worded("return_60d", 0.0, 0.25, "its quarter was not strong", "its quarter was strong")
NEAR_HIGH = worded("price_vs_high_252", -0.2, 0.0, "it is far below its high", "it is near its high")
TREND_FORCE = worded("adx_14", 15, 35, "the trend is feeble", "the trend is forceful")
ACCUMULATION = worded("obv_slope_20", -0.3, 0.3, "volume is leaving", "volume is flowing in")
LONG_STRETCH = worded(
    "price_vs_sma_200", 0.5, 0.05, "it is far above its long mean", "it is not far above its long mean"
)
SHORT_STRETCH = worded("price_vs_sma_50", 0.2, 0.02, "it has run ahead of itself", "it has not run away")
OVERBOUGHT = worded("rsi_14", 80, 55, "it is near or past overbought", "it is not overbought")
BAND = worded("bollinger_z", 2.5, 0.0, "it presses on its upper band", "it has room in its band")
SPIKE = worded("return_5d", 0.1, 0.0, "last week's jump may reverse", "there is no jump to give back")
VOLATILITY = worded("atr_pct", 0.06, 0.015, "it swings widely", "it moves calmly")
LIQUIDITY = worded("adv_usd_20d", 1e6, 5e7, "it trades thinly", "it is easy to sell")
MARKET_TREND = worded("benchmark_vs_sma_200", -0.05, 0.05, "the market is falling", "the market is rising")
FEAR = worded("vix_level", 30, 14, "the market is fearful", "the market is calm")


def twice(criterion: Criterion) -> Criterion:
    return criterion.model_copy(update={"weight": 2.0})


PERSONAS = {
    "growth": Voice(
        criteria=(twice(GROWTH), twice(YEAR_MOMENTUM), QUARTER_MOMENTUM, NEAR_HIGH),
        character="You invest in disruptive growth, and pay up for fast revenue and strong momentum.",
        notes=("trend_template", "drift"),
    ),
    "valuation": Voice(
        criteria=(twice(SALES_MULTIPLE), CASH_FLOW, twice(LONG_STRETCH), OVERBOUGHT),
        character="You buy only what its cash flows and growth justify, and distrust stories.",
        notes=("valuation",),
    ),
    "fair_growth": Voice(
        criteria=(STEADY_GROWTH, SALES_MULTIPLE, DEBT, SHORT_STRETCH, ACCUMULATION, BAND),
        character="You want steady growth at a fair price, with little debt, before the crowd has run it up.",
        notes=("valuation",),
    ),
    "macro": Voice(
        criteria=(twice(MARKET_TREND), FEAR, TREND_FORCE, QUARTER_MOMENTUM),
        character="You trade with the market's tide, and stand aside when it turns or fear rises.",
        notes=("earnings",),
    ),
    "quality": Voice(
        criteria=(NET_MARGIN, GROSS_MARGIN, CASH_FLOW, DEBT, twice(VOLATILITY), NEAR_HIGH),
        character="You want durable businesses with high margins, cash and calm prices.",
    ),
}
# The bull wants to buy, and the other two must be convinced.
DEBATERS: dict[Seat, Debater] = {
    "bull": Debater(
        criteria=(QUARTER_MOMENTUM, YEAR_MOMENTUM, TREND_FORCE, ACCUMULATION, GROWTH),
        character="You are the bull. Make the best honest case for buying.",
        notes=("trend_template", "drift"),
        bias=0.1,
    ),
    "bear": Debater(
        criteria=(twice(OVERBOUGHT), SHORT_STRETCH, BAND, SPIKE, SALES_MULTIPLE),
        character="You are the bear. Make the best honest case against buying.",
        notes=("valuation",),
        bias=-0.2,
    ),
    "risk": Debater(
        criteria=(twice(VOLATILITY), twice(MARKET_TREND), FEAR, LIQUIDITY, DEBT),
        character="You are the risk officer. Find how this trade could lose much, and any ethical doubt.",
        notes=("liquidity", "earnings", "co_movement"),
        bias=-0.2,
    ),
}
