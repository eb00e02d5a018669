"""How data is judged and how votes become decisions."""

from agency_assets.core.policy.setting import Ticker, added_setting, fraction, setting
from agency_assets.core.schema import Model

VOTES_OF = 5
"""The screen's thresholds count votes of this many. With another number of personas, the same share is needed."""


class DataPolicy(Model):
    """The quality gates and labels of the feature snapshot."""

    benchmark: Ticker = setting("SPY", "Results are shown beside it, and the macro persona reads its trend.")
    min_history_bars: int = setting(200, "The longest mean needs this many bars.", ge=15, le=250)
    max_bar_move_pct: float = setting(
        0.5, "A larger move in one bar may be a split that nobody recorded.", within=(0.05, 2), gt=0
    )
    jump_hold_bars: int = setting(14, "Such a move blocks the ticker for as long as it distorts the ATR.", ge=2, le=250)
    max_filing_age_days: int = setting(
        460, "A year's report is overdue by then, so figures are stale.", within=(30, 3660), gt=0, le=3660
    )
    earnings_coverage_days: int = setting(
        120, "An estimate with no release for this long means that the company's data has stopped.", gt=0, le=366
    )
    earnings_margin_days: int = setting(
        10, "The least margin of an estimated release; the company's own misses widen it.", ge=0, le=45
    )
    macro_event_hours: int = setting(48, "An event this near is flagged on each order.", ge=0, le=720)
    max_price_divergence_pct: float = fraction(
        0.02, "A close this far from the second source's blocks the ticker.", within=(0.001, 0.2)
    )
    news_days: int = setting(7, "Headlines of this many days count as recent.", gt=0, le=366)
    medium_volatility_atr_pct: float = fraction(
        0.02, "From this ATR, as a share of price, volatility is MEDIUM.", within=(0.002, 0.2)
    )
    high_volatility_atr_pct: float = fraction(0.04, "From this ATR it is HIGH.", within=(0.005, 0.3))
    liquidity_a_adv_usd: float = setting(
        100_000_000, "From this daily dollar volume, liquidity is A.", within=(100_000, 1e11), gt=0
    )
    liquidity_b_adv_usd: float = setting(
        10_000_000, "From this it is B; below, down to the minimum, C.", within=(10_000, 1e10), gt=0
    )


class CouncilPolicy(Model):
    """The screen, the debate and the CIO."""

    screen_size: int = setting(
        20, "The personas see only the best-ranked tickers; votes cost money.", within=(1, 10_000), ge=1
    )
    shortlist_size: int = setting(5, "The most tickers debated in a session.", within=(1, 100), ge=1)
    debate_document_tokens: int = added_setting(
        350, "The most tokens of news and filings in a debate's prompt. A debate has 9 to 12 prompts.", ge=0, le=20_000
    )
    research_document_tokens: int = added_setting(
        1200, "The most tokens of news and filings that a research report starts with.", ge=0, le=50_000
    )
    candidate_buy_votes: int = setting(4, "Buy votes, of five, that make a BUY_CANDIDATE.", ge=1, le=5)
    deep_analyze_buy_votes: int = setting(3, "Buy votes that earn a debate all the same.", ge=1, le=5)
    min_controversy: float = fraction(
        0.3, "So does a split in which both buys and sells have this share.", within=(0.05, 1)
    )
    supermajority: int = setting(2, "Ballots, of three, that must agree. Agreement beats confidence.", ge=2, le=3)
    confidence_shrinkage: float = fraction(
        0.8, "Stated confidence runs high, so it is multiplied by this.", within=(0.1, 1)
    )
    confidence_floor: float = fraction(0.05, "Calibrated confidence is never below this.", within=(0.001, 0.5))
    confidence_cap: float = fraction(0.85, "Nor above this.", within=(0.5, 1))
    min_confidence: float = fraction(0.45, "A majority with less calibrated confidence is a hold.", within=(0.05, 0.99))
    min_source_coverage: float = fraction(
        0.95, "Share of each seat's arguments that must cite the snapshot.", within=(0.1, 1)
    )
    max_unsupported_claims: int = setting(
        0, "An argument with a false citation spoils the debate.", within=(0, 20), ge=0
    )
    max_divergence: float = fraction(0.5, "A buy from a more divided debate goes to the operator.", within=(0.05, 1))
