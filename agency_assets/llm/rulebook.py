"""How the rule council turns scores into votes. What each voice weighs is in the policy's strategy."""

from agency_assets.core.policy.bundle import RULES_VERSION

VERSION = f"rules-{RULES_VERSION}"
CONVICTION = 0.2
"""A score beyond this, either way, is a vote; between is hold."""
MIN_EVIDENCE = 0.4
"""A persona with data for less of its weight abstains."""
CONCESSION = 0.15
"""In each round after the opening, a seat moves this share of the way to the other two."""
EXTREME_ATR_PCT = 0.08
EXTREME_VIX = 40.0
