"""What each persona and seat believes. The numbers are round textbook values, not fitted to any data."""

from agency_assets.core.contracts.council import Seat
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.llm import method_notes
from agency_assets.llm.voices import Criterion, Voice, Voices

VERSION = f"rules-{RULES_VERSION}"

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


_PERSONAS = (
    Voice(
        "growth",
        (_twice(GROWTH), _twice(YEAR_MOMENTUM), QUARTER_MOMENTUM, NEAR_HIGH),
        "You invest in disruptive growth, and pay up for fast revenue and strong momentum.",
        (method_notes.TREND_TEMPLATE, method_notes.DRIFT),
    ),
    Voice(
        "valuation",
        (_twice(SALES_MULTIPLE), CASH_FLOW, _twice(LONG_STRETCH), OVERBOUGHT),
        "You buy only what its cash flows and growth justify, and distrust stories.",
        (method_notes.VALUATION,),
    ),
    Voice(
        "fair_growth",
        (STEADY_GROWTH, SALES_MULTIPLE, DEBT, SHORT_STRETCH, ACCUMULATION, BAND),
        "You want steady growth at a fair price, with little debt, before the crowd has run it up.",
        (method_notes.VALUATION,),
    ),
    Voice(
        "macro",
        (_twice(MARKET_TREND), FEAR, TREND_FORCE, QUARTER_MOMENTUM),
        "You trade with the market's tide, and stand aside when it turns or fear rises.",
        (method_notes.EARNINGS,),
    ),
    Voice(
        "quality",
        (NET_MARGIN, GROSS_MARGIN, CASH_FLOW, DEBT, _twice(VOLATILITY), NEAR_HIGH),
        "You want durable businesses with high margins, cash and calm prices.",
    ),
)
# The bull wants to buy, and the other two must be convinced.
_SEATS: dict[Seat, Voice] = {
    "bull": Voice(
        "bull",
        (QUARTER_MOMENTUM, YEAR_MOMENTUM, TREND_FORCE, ACCUMULATION, GROWTH),
        "You are the bull. Make the best honest case for buying.",
        (method_notes.TREND_TEMPLATE, method_notes.DRIFT),
        bias=0.1,
    ),
    "bear": Voice(
        "bear",
        (_twice(OVERBOUGHT), SHORT_STRETCH, BAND, SPIKE, SALES_MULTIPLE),
        "You are the bear. Make the best honest case against buying.",
        (method_notes.VALUATION,),
        bias=-0.2,
    ),
    "risk": Voice(
        "risk",
        (_twice(VOLATILITY), _twice(MARKET_TREND), FEAR, LIQUIDITY, DEBT),
        "You are the risk officer. Find how this trade could lose much, and any ethical doubt.",
        (method_notes.LIQUIDITY, method_notes.EARNINGS, method_notes.CO_MOVEMENT),
        bias=-0.2,
    ),
}
VOICES = Voices(_PERSONAS, _SEATS)

CONVICTION = 0.2
"""A score beyond this, either way, is a vote; between is hold."""
MIN_EVIDENCE = 0.4
"""A persona with data for less of its weight abstains."""
CONCESSION = 0.15
"""In each round after the opening, a seat moves this share of the way to the other two."""
EXTREME_ATR_PCT = 0.08
EXTREME_VIX = 40.0
