"""Every table of the lake. An asset, its folder and its view share the name."""

import json
from functools import cache

from agency_assets.core.contracts import (
    account,
    attribution,
    common,
    council,
    market,
    raw,
    reports,
    research,
    validation,
    war_room,
)
from agency_assets.core.ids import digest
from agency_assets.core.schema import Columns, Table

BARS = Table("bars", raw.Bar, ("date", "ticker"), month_column="date")
SUSPECT_BARS = Table("suspect_bars", raw.SuspectBar, ("date", "ticker"), month_column=None)
SPLITS = Table("splits", raw.Split, ("ticker", "date"), month_column=None)
DIVIDENDS = Table("dividends", raw.Dividend, ("ticker", "date"), month_column=None)
COMPANIES = Table("companies", raw.Company, ("ticker",), month_column=None)
FUNDAMENTALS = Table("fundamentals", raw.Report, ("ticker", "period", "period_end", "filed"), month_column=None)
EARNINGS = Table("earnings", raw.EarningsDate, ("ticker", "date", "status"), month_column=None)
NEWS = Table("news", raw.Headline, ("ticker", "published", "headline"), month_column=None)
VIX = Table("vix", raw.VixClose, ("date",), month_column=None)
HOLDINGS = Table("holdings", raw.FundHolding, ("fund", "as_of", "ticker"), month_column=None)
FILINGS = Table("filings", raw.Filing, ("ticker", "filed", "accession"), month_column=None)
FILING_TEXTS = Table("filing_texts", raw.FilingText, ("ticker", "filed", "doc_id"), month_column=None)
SEGMENTS = Table("segments", raw.Segment, ("ticker", "period_end", "dimension", "label"), month_column=None)
FX = Table("fx", raw.EuroRate, ("date",), month_column=None)
MACRO_EVENTS = Table("macro_events", raw.MacroEvent, ("date", "event"), month_column=None)
LISTINGS = Table("listings", raw.Listing, ("ticker", "date"), month_column=None)
TICKER_CHANGES = Table("ticker_changes", raw.TickerChange, ("ticker", "date"), month_column=None)
MEMBERSHIPS = Table("memberships", raw.IndexMembership, ("index_name", "ticker", "start_date"), month_column=None)
REFERENCE_CLOSES = Table("reference_closes", raw.ReferenceClose, ("date", "ticker"), month_column="date")
SIGNALS = Table("signals", raw.SignalValue, ("date", "name", "ticker", "available_at"), month_column="date")
QUOTES = Table("quotes", raw.StoredQuote, ("ticker", "feed", "quoted_at"), month_column=None)
SYNC_STATUS = Table("sync_status", raw.SyncStatus, ("date", "dataset"), month_column=None)
REPLIES = Table("provider_replies", raw.ProviderReply, ("url", "retrieved_at"), month_column=None)

_PER_TICKER = ("session", "ticker")
UNIVERSE = Table("universe_db", market.UniverseEntry, _PER_TICKER, headline=("status", "reason"))
ARCHIVE = Table("universe_archive", market.ArchivedUniverseEntry, _PER_TICKER, month_column=None)
DRIFT = Table("universe_drift", market.UniverseDrift, (*_PER_TICKER, "fund"))
SNAPSHOT = Table(
    "feature_snapshot",
    market.FeatureSnapshot,
    _PER_TICKER,
    headline=("tradability_status", "rsi_14", "atr_14", "sma_200"),
)
SCREEN = Table("screen_result", council.ScreenResult, _PER_TICKER)
DEBATE = Table("debate_thesis", council.DebateResult, (*_PER_TICKER, "seat"), headline=("seat", "final_signal"))
DECISION = Table("cio_decision", council.CIODecision, _PER_TICKER)
SENTIMENT = Table("news_sentiment", council.Sentiment, _PER_TICKER)
SUCCESSORS = Table("successor_shadow", council.SuccessorShadow, _PER_TICKER)
OUTCOME = Table("decision_outcome", council.DecisionOutcome, _PER_TICKER)
CIO_SHADOW = Table("cio_shadow", war_room.ShadowDecision, _PER_TICKER, headline=("real_action", "final_decision"))
SHADOW_OUTCOME = Table("shadow_outcome", war_room.ShadowOutcome, ("session", "trace_id"))
LLM_CALLS = Table("llm_calls", council.ModelCall, ("call_id",), month_column=None)
PROPOSALS = Table("review_proposals", council.ReviewProposal, ("ticker", "topic", "proposed_at"), month_column=None)
PORTFOLIO = Table("portfolio_state", account.PortfolioState, ("session",))
SIZED_ORDER = Table("sized_order", account.SizedOrder, _PER_TICKER, headline=("action", "rejection_reason", "shares"))
EXECUTION = Table("execution_result", account.ExecutionResult, _PER_TICKER, headline=("status", "block_reason"))
HEALTH = Table("position_health", account.PositionHealthReport, ("session",))
TRADES = Table("trades", account.Trade, ("session", "trace_id"))
CASH_FLOWS = Table("cash_flows", account.CashFlow, ("session", "activity_id"))
BACKTEST = Table("backtest_report", validation.BacktestReport, ("session",), headline=("pbo", "dsr", "edge_vs_d"))
GO_NO_GO = Table("go_no_go", validation.GoNoGo, ("session",), headline=("verdict", "finding"))
TRIALS = Table("trials", validation.Trial, ("run_id",), month_column=None)
VARIANT_TRADES = Table("variant_trades", validation.VariantTrade, ("run_id", "trace_id"), month_column=None)
LOOKS = Table("signal_looks", validation.Look, ("look_id",), month_column=None)
VERDICTS = Table("check_verdicts", common.CheckVerdict, ("session", "asset", "check_name"))
TAX = Table("tax_report", reports.TaxLine, ("activity_id",), month_column=None)
KPIS = Table("kpis", reports.Kpi, ("role", "name"), month_column=None)
BRIDGE = Table("attribution_bridge", attribution.BridgeStep, ("step",), month_column=None)
STAGE_RETURNS = Table("attribution_stages", attribution.StageReturn, ("kind", "name", "horizon"), month_column=None)
RULE_PRICES = Table("attribution_exits", attribution.RulePrice, ("rule",), month_column=None)
ORDER_LIMITS = Table("attribution_sizing", attribution.OrderLimit, _PER_TICKER, month_column=None)
RESEARCH = Table(
    "research_report",
    research.ResearchReport,
    _PER_TICKER,
    headline=("label", "status", "stance", "rule_text", "exclusion"),
)
TOOL_CALLS = Table("tool_calls", research.ToolCall, ("call_id",), month_column=None)
RESEARCH_DOCUMENTS = Table(
    "research_documents", research.FetchedDocument, ("ticker", "doc_id", "available_at"), month_column=None
)

RAW_TABLES = (
    *(BARS, SPLITS, DIVIDENDS, COMPANIES, FUNDAMENTALS, EARNINGS, NEWS, VIX, HOLDINGS, FILINGS, SEGMENTS, FX),
    *(MACRO_EVENTS, LISTINGS, TICKER_CHANGES, REFERENCE_CLOSES, QUOTES, SYNC_STATUS, SUSPECT_BARS),
    *(MEMBERSHIPS, FILING_TEXTS, SIGNALS),
)
CHAIN_TABLES = (
    *(UNIVERSE, DRIFT, SNAPSHOT, PORTFOLIO, SCREEN, SENTIMENT, DEBATE, DECISION, SUCCESSORS),
    *(SIZED_ORDER, EXECUTION, HEALTH, TRADES, CASH_FLOWS, OUTCOME),
)
WAR_ROOM_TABLES = (CIO_SHADOW, SHADOW_OUTCOME)
ATTRIBUTION_TABLES = (BRIDGE, STAGE_RETURNS, RULE_PRICES, ORDER_LIMITS)
ALL_TABLES = (
    *(*RAW_TABLES, *CHAIN_TABLES, *WAR_ROOM_TABLES, VERDICTS, ARCHIVE, REPLIES, LLM_CALLS, PROPOSALS),
    *(RESEARCH, TOOL_CALLS, RESEARCH_DOCUMENTS, BACKTEST, GO_NO_GO, TRIALS, VARIANT_TRADES, LOOKS, TAX, KPIS),
    *ATTRIBUTION_TABLES,
)
ADJUSTED_BARS = Table("adjusted_bars", raw.AdjustedBar, BARS.key, month_column=None)
ALL_VIEWS = (BARS, ADJUSTED_BARS, *(table for table in ALL_TABLES if table is not BARS))


@cache
def hashed_columns() -> tuple[str, Columns]:
    """What this release hashes of each raw and derived table, and the id under which the ledger keeps that."""
    columns = {table.name: table.columns for table in (*RAW_TABLES, *CHAIN_TABLES, *WAR_ROOM_TABLES)}
    return digest(json.dumps(columns))[:16], columns
