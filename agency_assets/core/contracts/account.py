"""Orders, holdings and money."""

from datetime import date, datetime
from typing import Literal

from pydantic import SkipValidation

from agency_assets.core.contracts.common import SessionRow, TracedRow
from agency_assets.core.gates import Gate
from agency_assets.core.schema import Model, col

DrawdownTier = Literal["normal", "half_size", "reduced", "flattened"]
EntryStatus = Literal["SUBMITTED", "UNKNOWN", "FILLED", "PARTIAL", "REJECTED", "BLOCKED", "HOLD", "EXPIRED"]
FlowKind = Literal["deposit", "buy", "sell", "dividend", "withholding", "split", "spinoff", "delisting", "adjustment"]
ExitReason = Literal[
    "ETHICS_EXCLUSION",
    "DRAWDOWN",
    "NO_SERVER_STOP",
    "EARNINGS_RISK",
    "MAX_HOLD",
    "STOP_HIT",
    "CHANDELIER_STOP",
    "TAKE_PROFIT",
    "WEEKEND_GAP",
    "DELISTED",
    "MISSING_AT_BROKER",
    "UNRECORDED",
    "SPLIT_RISK",
    "FLATTEN",
    "MANUAL",
    "OPERATOR_SALE",
]


class Holding(Model):
    ticker: str
    trace_id: str
    themes: list[str]
    entry_session: date
    max_hold_exit_date: date
    qty: int = col("Shares held.", gt=0)
    entry_price: float
    last_price: float
    value_usd: float
    atr_at_entry: float
    current_stop_price: float
    take_profit_price: float
    has_server_stop: bool
    has_earnings_risk: bool


class OtherHolding(Model):
    ticker: str
    qty: float
    value_usd: float


class OpenBuy(Model):
    ticker: str
    themes: list[str]
    value_usd: float


class PortfolioState(SessionRow):
    """The account at 08:00 New York time: the last close that the ledger has before the session."""

    marked_session: date | None = col("The session of that close; null for a new account.")
    nav_usd: float = col("cash_usd plus invested_usd.")
    cash_usd: float = col("Cash.", ge=0)
    invested_usd: float = col("Value of the holdings.", ge=0)
    reserved_usd: float = col("Cash set aside for buys that are still open.", ge=0)
    high_water_mark_usd: float = col("The best closing NAV since the last resume, net of deposits.")
    drawdown_pct: float = col("NAV against that mark; -0.05 is 5 % below.", le=0)
    drawdown_tier: DrawdownTier = col("reduced and flattened allow no entry until a resume.")
    is_daily_loss_halt: bool = col("Whether a daily loss forbids entries in this session.")
    cooling_down: list[str] = col("Tickers sold too recently to be bought again.")
    positions: list[Holding] = col("The holdings, each with its stop, target and last day.")
    other_positions: list[OtherHolding] = col("What the account holds that the agency did not buy.", default=[])
    flagged: list[str] | None = col("Tickers with an unanswered ethics flag; null under earlier rules.", default=None)
    open_buys: list[OpenBuy] | None = col("What reserved_usd is set aside for; null under earlier rules.", default=None)


class SizedOrder(TracedRow):
    """The 08:00 plan for one buy decision: an order priced on the last close, or why there is none."""

    shortlist_rank: int = col("The order in which the session's buys were sized.", ge=1)
    action: Literal["buy", "no_order"] = col("A buy is still repriced, gated and approved before it is sent.")
    themes: list[str] = col("The themes whose caps it counts against.")
    shares: int = col("Whole shares; 0 for no_order.", ge=0)
    limit_price: float | None = col("The last close, on the tick.", gt=0)
    price_ceiling: float | None = col("The highest price that an approval allows. Caps use this.", gt=0)
    stop_loss_price: float | None = col("The initial stop.", gt=0)
    take_profit_price: float | None = col("The target.", gt=0)
    atr_14: float | None = col("The ATR behind the stop.", ge=0)
    position_value: float = col("shares times limit_price.", ge=0)
    pct_of_portfolio: float = col("position_value over NAV; 0.08 is 8 %.", ge=0, le=1)
    risk_per_trade_dollars: float = col("The loss from price_ceiling to the stop.", ge=0)
    sizing_method: str | None = col("What set the size: atr_risk or a cap.")
    warnings: list[str] = col("What an approver should notice.")
    gates: SkipValidation[list[Gate]] = col("Each entry gate, with its value and limit.")
    rejection_reason: str | None = col("The gate or cap that refused it.")
    data_snapshot_hash: str = col("Content hash of the session's feature_snapshot.")


class ExecutionResult(TracedRow):
    """What became of one planned buy: what was sent and filled, or what stopped it."""

    status: EntryStatus = col("BLOCKED by a gate, HOLD without approval, UNKNOWN until the broker answers.")
    client_order_id: str = col("Derived from account, session and ticker, so an order is never sent twice.")
    requested_qty: int = col("Shares after repricing.", ge=0)
    limit_price: float = col("The limit after repricing.", gt=0)
    price_ceiling: float = col("The highest approved price.", gt=0)
    stop_loss_price: float = col("The stop leg.", gt=0)
    take_profit_price: float = col("The target leg.", gt=0)
    filled_qty: int = col("Shares bought.", ge=0)
    avg_fill_price: float | None = col("Mean price paid, before costs.", gt=0)
    slippage_bps: float | None = col("avg_fill_price against limit_price. Simulated costs are in cash_flows.")
    bracket_order_id: str | None = col("The broker's id of the entry.")
    sl_leg_id: str | None = col("The broker's id of the first stop.")
    tp_leg_id: str | None = col("The broker's id of the first target.")
    approved_by: str | None = col("automatic in demo and replay homes.")
    is_override: bool = col("Whether the operator bought what the CIO had escalated.")
    submitted_at: datetime | None = col("When it was sent.")
    repriced_to: float | None = col("The limit after its one reprice.", gt=0)
    block_reason: str | None = col("The gate that stopped it.")
    block_detail: str | None = col("That gate's value and limit, or the broker's message.")
    not_evaluated: list[str] = col("Gates that had no data.")
    data_snapshot_hash: str = col("Content hash of the session's feature_snapshot.")


class PositionHealthReport(SessionRow):
    """The holdings at one session's close, and whether each is protected."""

    portfolio_exit_health: Literal["green", "yellow", "red"] = col(
        "red: a holding has no stop or is overdue, or the books disagree. yellow: any other exception."
    )
    nav_usd: float = col("NAV at the close.")
    cash_usd: float = col("Cash at the close.", ge=0)
    exposure_pct_nav: float = col("Value of the holdings over NAV.", ge=0)
    positions_without_server_stop: int = col("Holdings that no stop at the broker covers.", ge=0)
    positions_past_max_hold: int = col("Holdings kept beyond their last day.", ge=0)
    positions_with_earnings_risk_48h: int = col("Holdings kept into an earnings release.", ge=0)
    avg_distance_to_stop_pct: float | None = col("Mean distance from price to stop.")
    weekend_exposure_pct_nav: float | None = col("exposure_pct_nav, before a weekend or holiday.")
    agrees_with_broker: bool = col("Whether the ledger's cash and shares equal the broker's.")
    exceptions: list[str] = col("What was out of the ordinary.")
    positions: list[Holding] = col("The holdings, each with its stop, target and last day.")
    other_positions: list[OtherHolding] = col("What the account holds that the agency did not buy.", default=[])


class Trade(TracedRow):
    """One position from entry to its last share, stored in its exit session."""

    session: date = col("The exit session, not the day of the decision: that is entry_session.")
    entry_session: date = col("The session in which it was decided on and bought.")
    exit_session: date = col("When the last share left.")
    holding_sessions: int = col("Sessions from entry to exit; 0 is the same day.", ge=0)
    exit_reason: ExitReason = col("Why the last share left.")
    trim_reasons: list[ExitReason] = col("Why part of it was sold earlier.")
    shares: int = col("Shares bought.", gt=0)
    bought_usd: float = col("Paid for the shares.")
    sold_usd: float = col("Received for the shares.")
    income_usd: float = col(
        "Dividends, spin-offs, cash for fractions, and what a split that the broker missed seemed to cost."
    )
    costs_usd: float = col("Commission and slippage.", ge=0)
    pnl_usd: float = col("sold_usd plus income_usd, less bought_usd and costs_usd.")
    return_pct: float = col("pnl_usd over bought_usd.")


class CashFlow(SessionRow):
    """One change of cash or shares: a deposit, a fill or a corporate action."""

    session: date = col("When it was booked, not the day of the decision: that is entry_session.")
    activity_id: str = col("The broker's id.")
    order_id: str | None = col("The order that was filled.")
    ticker: str | None = col("The symbol; null for a deposit.")
    trace_id: str | None = col("The position that it belongs to; null if the agency did not cause it.")
    traded_on: date = col("When it happened. After downtime it is booked in a later session.")
    kind: FlowKind = col("What happened. An adjustment is a fee, rounding, or a difference that the operator accepted.")
    qty: int = col("Change in shares held.")
    price: float | None = col("The fill price, or the dividend per share.")
    amount_usd: float = col("Change in cash before costs.")
    cost_usd: float = col("Commission and slippage.", ge=0)
    cash_after_usd: float = col("Cash afterwards.")
    exit_reason: ExitReason | None = col("Why shares were sold.")
    entry_session: date | None = col("When its position was decided on and bought; null without one.", default=None)
