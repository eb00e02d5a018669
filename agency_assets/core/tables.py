"""Every table of the lake. An asset, its folder and its view share the name."""

from agency_assets.core.contracts import account, common, council, market, raw
from agency_assets.core.schema import Table

BARS = Table("bars", raw.Bar, ("date", "ticker"), month_column="date")
SPLITS = Table("splits", raw.Split, ("ticker", "date"), month_column=None)
DIVIDENDS = Table("dividends", raw.Dividend, ("ticker", "date"), month_column=None)
COMPANIES = Table("companies", raw.Company, ("ticker",), month_column=None)
FUNDAMENTALS = Table("fundamentals", raw.Filing, ("ticker", "period", "period_end", "filed"), month_column=None)
EARNINGS = Table("earnings", raw.EarningsDate, ("ticker", "date"), month_column=None)
NEWS = Table("news", raw.Headline, ("ticker", "published", "headline"), month_column=None)
VIX = Table("vix", raw.VixClose, ("date",), month_column=None)

_PER_TICKER = ("session", "ticker")
UNIVERSE = Table("universe_db", market.UniverseEntry, _PER_TICKER, headline=("status", "reason"))
SNAPSHOT = Table(
    "feature_snapshot",
    market.FeatureSnapshot,
    _PER_TICKER,
    headline=("tradability_status", "rsi_14", "atr_14", "sma_200"),
)
SCREEN = Table("screen_result", council.ScreenResult, _PER_TICKER)
DEBATE = Table("debate_thesis", council.DebateResult, (*_PER_TICKER, "seat"), headline=("seat", "final_signal"))
DECISION = Table("cio_decision", council.CIODecision, _PER_TICKER)
PORTFOLIO = Table("portfolio_state", account.PortfolioState, ("session",))
SIZED_ORDER = Table("sized_order", account.SizedOrder, _PER_TICKER)
EXECUTION = Table("execution_result", account.ExecutionResult, _PER_TICKER)
HEALTH = Table("position_health", account.PositionHealthReport, ("session",))
TRADES = Table("trades", account.Trade, ("session", "trace_id"))
CASH_FLOWS = Table("cash_flows", account.CashFlow, ("session", "activity_id"))
VERDICTS = Table("check_verdicts", common.CheckVerdict, ("session", "asset", "check_name"))

RAW_TABLES = (BARS, SPLITS, DIVIDENDS, COMPANIES, FUNDAMENTALS, EARNINGS, NEWS, VIX)
CHAIN_TABLES = (
    UNIVERSE,
    SNAPSHOT,
    SCREEN,
    DEBATE,
    DECISION,
    PORTFOLIO,
    SIZED_ORDER,
    EXECUTION,
    HEALTH,
    TRADES,
    CASH_FLOWS,
)
ALL_TABLES = (*RAW_TABLES, *CHAIN_TABLES, VERDICTS)
