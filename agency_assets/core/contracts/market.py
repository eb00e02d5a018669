"""What is known about each ticker before a session."""

from datetime import date, datetime
from typing import Literal

from agency_assets.core.contracts.common import TickerSessionRow
from agency_assets.core.gates import Outcome
from agency_assets.core.schema import Model, col


class Liquidity(TickerSessionRow):
    last_price: float | None = col("The last close in USD, on this session's split basis.", gt=0)
    adv_usd_20d: float | None = col("Mean daily dollar volume of the last 20 bars.", ge=0)
    market_cap_usd: float | None = col("Last reported shares times last_price.", gt=0)


class UniverseEntry(Liquidity):
    """One candidate in one session: approved, or excluded with the gate that refused it."""

    status: Literal["APPROVED", "EXCLUDED"] = col("Only approved tickers can be bought.")
    reason: str = col("The first gate that refused the ticker, or all_gates_passed.")
    detail: str = col("The reason in words, with the limit where there is one.")
    themes: list[str] = col("The themes of its review.")
    etf_sources: list[str] = col("The reference funds that hold it.")
    in_etf_consensus_core: bool = col("Whether funds of enough different issuers hold it.")
    is_fund: bool | None = col("Whether it is a fund, which is judged by its holdings.", default=None)
    ethics_verdict: Outcome = col("Lists, industry codes, the review's answers, and a fund's holdings.")
    theme_verdict: Outcome = col("Whether a theme is its core business, or the funds agree on it.")
    liquidity_verdict: Outcome = col("Listing, index membership, price, dollar volume and market cap.")
    market_cap_floor_usd: float | None = col("A lower bound from turnover, only where market_cap_usd is null.", ge=0)
    not_evaluated: list[str] = col("What there was no data for.")
    sic: int | None = col("SIC code.")
    gics_sub_industry: str | None = col("GICS sub-industry.")
    reviewed_by: str | None = col("operator, model-labelled or demo.")
    last_reviewed: date | None = col("Day of the review.")
    next_review: date | None = col("Day on which the review falls due.")
    policy_hash: str = col("Hash of the policy files and reviews in force.")


class ArchivedUniverseEntry(UniverseEntry):
    """One candidate in one planned session of a paper home. Written once; planning again adds rows."""

    planned_at: datetime = col("The moment whose data the plan used.")


class UniverseDrift(TickerSessionRow):
    """A ticker that entered or left a reference fund, as found on a month's first session."""

    fund: str = col("The fund.")
    change: Literal["entered", "left"] = col("Against the first session of the month before.")
    status: Literal["APPROVED", "EXCLUDED"] | None = col("Its standing now; null if it is no candidate.")
    reason: str | None = col("The reason for that standing.")


class Source(Model):
    source: str | None
    available_at: datetime | None


class SourceManifest(Model):
    bars: Source
    splits: Source
    fundamentals: Source
    earnings: Source
    news: Source
    vix: Source


class OwnFeature(Model):
    name: str
    value: float | None


class FeatureSnapshot(Liquidity):
    """One reviewed ticker, or the benchmark, as it could be known at 08:00 New York time."""

    as_of: datetime = col("Nothing that became available later is used.")
    tradability_status: Literal["OK", "HOLD_DATA_ISSUE", "BLOCKED_UNIVERSE", "BLOCKED_ETHICS", "BLOCKED_LIQUIDITY"] = (
        col("Only OK goes on to the screen.")
    )
    data_quality_status: Literal["PASS", "WARN", "FAIL"] = col("FAIL blocks the ticker; WARN does not.")
    data_quality_failures: list[str] = col("The quality gates that failed.")
    batch_status: Literal["PASS", "DEGRADED"] = col("DEGRADED when a provider failed in the sync before.")
    warnings: list[str] = col("Data that is missing or old, but not needed to trade.")
    theme_tags: list[str] = col("The ticker's themes.")
    last_bar_date: date = col("Session of the newest bar.")
    is_stale: bool = col("Whether the previous session has no bar.")
    volume_today: float = col("Shares traded in the newest bar.", ge=0)
    return_1d: float | None = col("Price return over 1 bar; 0.01 is 1 %.")
    return_5d: float | None = col("Price return over 5 bars.")
    return_20d: float | None = col("Price return over 20 bars.")
    return_60d: float | None = col("Price return over 60 bars.")
    momentum_12_1: float | None = col("Price return from 252 bars ago to 21 bars ago.")
    trend_strength: float | None = col("return_60d over atr_pct. The default rank_by.")
    rsi_14: float | None = col("Wilder's relative strength index.", ge=0, le=100)
    adx_14: float | None = col("Wilder's average directional index.", ge=0, le=100)
    macd_line: float | None = col("12-bar less 26-bar exponential mean, in USD.")
    macd_signal: float | None = col("9-bar exponential mean of macd_line.")
    macd_hist: float | None = col("macd_line less macd_signal.")
    atr_14: float | None = col("Simple mean of 14 true ranges, in USD.", ge=0)
    atr_pct: float | None = col("atr_14 over last_price.", ge=0)
    sma_20: float | None = col("Mean of 20 closes.")
    sma_50: float | None = col("Mean of 50 closes.")
    sma_200: float | None = col("Mean of 200 closes.")
    ema_20: float | None = col("20-bar exponential mean.")
    price_vs_sma_50: float | None = col("last_price over sma_50, less 1.")
    price_vs_sma_200: float | None = col("last_price over sma_200, less 1.")
    price_vs_high_252: float | None = col("last_price over the highest of 252 closes, less 1.")
    trend_template_score: float | None = col("How many of seven signs of a sustained advance hold.", ge=0, le=7)
    vcp_count: float | None = col("How many 15-bar ranges in a row, up to the last, have narrowed.", ge=0, le=3)
    vcp_depth: float | None = col("The range of the 15 bars before the newest, as a share of their high.")
    vcp_volume: float | None = col("Their mean volume over that of the 45 bars before them.", ge=0)
    price_vs_pivot: float | None = col("last_price over their high, less 1. Above 0 is a breakout.")
    amihud_20: float | None = col("Mean price move, in basis points, per million dollars traded.", ge=0)
    anchored_vwap: float | None = col("Volume-weighted typical price since the newest bar's quarter began.")
    bollinger_z: float | None = col("Standard deviations of the close from sma_20.")
    rvol_20: float | None = col("The newest volume over the mean of the 20 before it.", ge=0)
    obv_slope_20: float | None = col("20-bar slope of on-balance volume, in mean daily volumes.")
    trend_state: Literal["UPTREND", "DOWNTREND", "RANGE"] = col("From the order of price, sma_50 and sma_200.")
    setup_tags: list[str] = col("Named conditions that hold.")
    filed_before: datetime | None = col("When the newest filing used became available.")
    revenue_growth_yoy: float | None = col("Newest period's revenue against a year earlier.")
    gross_margin: float | None = col("Gross profit over revenue, over a year.")
    net_margin: float | None = col("Net income over revenue, over a year.")
    fcf_margin: float | None = col("Free cash flow over revenue, over a year.")
    debt_to_equity: float | None = col("Debt over equity; null when equity is not positive.")
    valuation_sales_multiple: float | None = col("Market cap over a year's revenue.")
    valuation_earnings_multiple: float | None = col("Market cap over a year's net income, if that is positive.")
    valuation_fcf_multiple: float | None = col("Market cap over a year's free cash flow, if that is positive.")
    implied_growth: float | None = col("The yearly growth of free cash flow, for ten years, that the price implies.")
    sales_multiple_vs_peers: float | None = col("valuation_sales_multiple over its first theme's median, less 1.")
    earnings_multiple_vs_peers: float | None = col("The same for valuation_earnings_multiple.")
    fundamental_status: Literal["PASS", "MISSING", "STALE"] = col("Stale figures are left null.")
    sentiment_status: Literal["UNSCORED", "MISSING"] = col("Whether there are headlines; news_sentiment scores them.")
    document_count: int = col("Recent headlines.", ge=0)
    evidence_doc_ids: list[str] = col("The newest eight of them, repeats included, as doc_id in news.")
    next_earnings_date: date | None = col("The next release that is known, or the earliest it could be.")
    is_earnings_date_estimated: bool = col("Whether that date is estimated from past releases, less a margin.")
    has_earnings_calendar: bool = col("Whether the next release is known or estimated. True for a fund: it has none.")
    release_reaction: float | None = col("Price return from the close before the last release to the close after it.")
    release_drift: float | None = col("Price return since that reaction.")
    release_age: float | None = col("Sessions since that reaction.", ge=0)
    macro_events_next_48h: list[str] = col("Scheduled events, such as FOMC, that are near.")
    vix_level: float | None = col("The last VIX close.")
    benchmark_vs_sma_200: float | None = col("The benchmark's price_vs_sma_200.")
    stop_distance: float | None = col("The stop's distance below last_price, in USD.")
    suggested_stop_reference: float | None = col("The stop for an entry at last_price.")
    target_reference: float | None = col("The target for an entry at last_price.")
    volatility_bucket: Literal["LOW", "MEDIUM", "HIGH"] = col("From atr_pct; HIGH when that is unknown.")
    gap_risk_flag: bool = col("Whether one of the last 20 opens gapped past the stop distance.")
    liquidity_bucket: Literal["A", "B", "C", "FAIL"] = col("From adv_usd_20d.")
    own_features: list[OwnFeature] | None = col("The features of strategy.yaml, each with its value.", default=None)
    rank_by: str | None = col("The expression that ranks; null in older rows, where trend_strength did.", default=None)
    rank_value: float | None = col("Its value. The highest is screened first.", default=None)
    signals_available_at: datetime | None = col("When the newest imported signal used became known.", default=None)
    source_manifest: SourceManifest = col("Per dataset, the newest row used: its source and available_at.")
    policy_hash: str = col("Hash of the policy files and reviews in force.")
