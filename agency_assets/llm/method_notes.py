"""Short methods that models are given. Code computes their numbers; a changed text gets a new version."""

from agency_assets.llm.voices import Note

TREND_TEMPLATE = Note(
    "trend_template",
    1,
    "trend_template_score counts 7 signs of an advance: price over its 50, 150 and 200-day means, those in order, "
    "the longest rising, price well off its low and near its high. Want 6 or more, with volume behind it.",
)
VALUATION = Note(
    "valuation",
    1,
    "Weigh each valuation multiple against growth and margins. A high sales multiple shrinks fast when growth "
    "slows, above all in software. A missing earnings or cash multiple may mean losses.",
)
LIQUIDITY = Note(
    "liquidity",
    1,
    "amihud_20 is the price move in basis points per million dollars traded. Above 10, or with gap_risk_flag, a "
    "stop may fill far below its level.",
)
EARNINGS = Note(
    "earnings",
    1,
    "Earnings and macro events cause gaps that no stop catches. The nearer they are, the less a trend is worth.",
)
CO_MOVEMENT = Note(
    "co_movement",
    1,
    "Stocks of one theme fall together when benchmark_vs_sma_200 is negative or vix_level high; their own strength "
    "then protects little.",
)
