"""Short methods that models are given. Code computes their numbers; a changed text gets a new version."""

from typing import NamedTuple

from agency_assets.core.policy.voices import NoteName, Voice


class Note(NamedTuple):
    name: NoteName
    version: int
    text: str


TREND_TEMPLATE = Note(
    "trend_template",
    2,
    "trend_template_score counts 7 signs of an advance; want 6. Then look for a tight base: vcp_count (ever narrower "
    "swings) from 2, vcp_depth (the last swing) under 0.1, vcp_volume under 1. Enter at price_vs_pivot 0 to 0.05, on "
    "high rvol_20; beyond that is chasing.",
)
VALUATION = Note(
    "valuation",
    2,
    "implied_growth is the yearly cash flow growth for ten years that the price needs, discounted at 10%. Far above "
    "revenue_growth_yoy, it is dear. A multiple_vs_peers of 0.5 is 50% over its theme, and needs better growth or "
    "margins; in software it shrinks fast when growth slows. A missing multiple may mean losses.",
)
LIQUIDITY = Note(
    "liquidity",
    1,
    "amihud_20 is the price move in basis points per million dollars traded. Above 10, or with gap_risk_flag, "
    "a stop may fill far below its level.",
)
EARNINGS = Note(
    "earnings",
    2,
    "Earnings and macro events cause gaps that no stop catches; release_reaction was the last release's. The nearer "
    "they are, the less a trend is worth.",
)
DRIFT = Note(
    "drift",
    1,
    "release_reaction is the move on the last results, release_drift the move in the release_age sessions since. A "
    "reaction over twice atr_pct tends to carry on for weeks, unless the drift has undone it.",
)
CO_MOVEMENT = Note(
    "co_movement",
    1,
    "Stocks of one theme fall together when benchmark_vs_sma_200 is negative or vix_level high; their own strength "
    "then protects little.",
)
_NOTES = {note.name: note for note in (TREND_TEMPLATE, VALUATION, LIQUIDITY, EARNINGS, DRIFT, CO_MOVEMENT)}


def brief(voice: Voice) -> str:
    """What a model is told of its part. Without a character, that is the voice's criteria."""
    wanted = "; ".join(criterion.opinion(is_in_favour=True) for criterion in voice.criteria)
    notes = (_NOTES[name] for name in voice.notes)
    character = voice.character or f"You want to see that: {wanted}."
    return character + "".join(f"\n[{note.name} v{note.version}] {note.text}" for note in notes)
