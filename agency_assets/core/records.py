"""What the ledger holds. Records are only appended; a trace's newest record is its state."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field

from agency_assets.core import ids
from agency_assets.core.contracts.account import (
    DrawdownTier,
    EntryStatus,
    ExitReason,
    FlowKind,
    Holding,
    OpenBuy,
    OtherHolding,
)
from agency_assets.core.contracts.council import Action, Signal
from agency_assets.core.money import ZERO, worth
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.core.policy.universe import Exclusion, Review
from agency_assets.core.schema import Model

ADOPTED = "adopted"
"""The approver of an order that the broker has under our client id, and that the ledger had lost."""
NO_PRICE = "no price"
"""In the note about a holding that had no bar."""
_set = object.__setattr__


class Record(Model):
    session: date
    trace_id: str | None = None

    def changed(self, session: date, changes: dict[str, Any]) -> Self:
        """What `model_copy` gives, in a third of the time. A position is copied for each of its changes."""
        values, copy = self.__dict__.copy(), object.__new__(type(self))
        values.update(changes)
        values["session"] = session
        _set(copy, "__dict__", values)
        _set(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__)
        _set(copy, "__pydantic_extra__", None)
        _set(copy, "__pydantic_private__", None)
        return copy


class Build(Model):
    code_version: str
    dependency_hash: str


class PlannedIdea(Model):
    ticker: str
    trace_id: str
    action: Action
    reason: str
    individual_signals: list[str]
    individual_confidences: list[float]
    majority_signal: Signal | None
    raw_agreeing_avg: float | None
    calibrated_confidence: float | None
    council: str
    model_set: str
    decision_hash: str
    shares: int = 0
    rejection_reason: str | None = None


class Terms(Record):
    """The policy, rules and columns of a session. The defaults are those of format 1, whose records lack the fields."""

    policy_hash: str
    is_halted: bool
    rules_version: int = 1
    columns_id: str = "format-1"


class Plan(Terms):
    """What was decided for a session, and from what."""

    strategy_id: str | None = None
    pinned_at: datetime | None = None
    """In a paper home, the pin that it was made under."""
    build: Build
    content_hashes: dict[str, str]
    is_verified: bool
    ideas: list[PlannedIdea]


class SecondSizing(Model):
    """How a plan was sized again at the fresh price, where that left fewer shares."""

    planned_qty: int
    allowed_usd: float
    """What the tightest limit left, after the cuts."""
    cuts: tuple[str, ...] = ()


class EntryOrder(Model):
    """Everything that an approval covers."""

    account_id: str
    session: date
    trace_id: str
    ticker: str
    themes: list[str]
    side: str = "buy"
    qty: int
    limit_price: float
    price_ceiling: float
    stop_loss_price: float
    take_profit_price: float
    atr: float
    max_hold_exit_date: date
    exit_plan: ExitPolicy
    data_snapshot_hash: str
    is_override: bool = False
    resized_by: str | None = Field(default=None, exclude_if=lambda limit: limit is None)
    """The limit that shrank the plan at the fresh price. Without one it is left out, so earlier signatures hold."""
    second_sizing: SecondSizing | None = Field(default=None, exclude_if=lambda sizing: sizing is None)


class Entry(Record):
    """One planned buy on its way to the broker. While it is open, its exposure stays reserved."""

    order: EntryOrder
    client_order_id: str
    status: EntryStatus
    is_open: bool = False
    approved_by: str | None = None
    approved_at: datetime | None = None
    submitted_at: datetime | None = None
    repriced_to: float | None = None
    partly_filled_at: datetime | None = None
    bracket_order_id: str | None = None
    sl_leg_id: str | None = None
    tp_leg_id: str | None = None
    filled_qty: int = 0
    avg_fill_price: float | None = None
    block_reason: str | None = None
    block_detail: str | None = None
    not_evaluated: tuple[str, ...] = ()

    @classmethod
    def unsent(cls, order: EntryOrder, reason: str | None = None) -> Self:
        client_id = ids.client_order_id(order.account_id, order.session, order.ticker, "entry")
        where = {"session": order.session, "trace_id": order.trace_id}
        return cls.model_validate(
            where | {"order": order, "client_order_id": client_id, "status": "HOLD", "block_reason": reason}
        )


class PendingExit(Model):
    """Stored before the first broker call, so that the sale can be taken up again at any step."""

    reason: ExitReason
    keep_qty: int
    sell_client_id: str
    protect_client_id: str


class Position(Record):
    ticker: str
    themes: list[str]
    is_open: bool = True
    entry_session: date
    max_hold_exit_date: date
    exit_plan: ExitPolicy
    qty: int = 0
    entry_price: float
    atr_at_entry: float
    highest_high: float
    initial_stop_price: float
    stop_price: float
    take_profit_price: float
    stop_order_id: str | None
    target_order_id: str | None
    requests_made: int = 0
    pending_exit: PendingExit | None = None
    trim_reasons: tuple[ExitReason, ...] = ()
    shares_bought: int = 0
    bought_usd: Decimal = ZERO
    sold_usd: Decimal = ZERO
    income_usd: Decimal = ZERO
    costs_usd: Decimal = ZERO
    exit_reason: ExitReason | None = None
    others_qty: int = 0
    """Shares of the same ticker that someone else has bought in this account since."""
    closing_reviewed_on: date | None = None
    split_on: date | None = None
    """When its last split was booked. Bars from before then are on another basis."""
    next_earnings_date: date | None = None
    """The last that was known, for a day on which the facts cannot be read."""
    high_at_entry: float | None = None
    """The day's high when the position was first looked at. A higher one has come since the entry."""

    def result_usd(self, price: float = 0) -> Decimal:
        """What it has made since the entry, with the shares that are left valued at this price."""
        return self.sold_usd + self.income_usd + worth(self.qty, price) - self.bought_usd - self.costs_usd

    def stop_reason(self, stop_price: float | None = None) -> ExitReason:
        return "CHANDELIER_STOP" if max(stop_price or 0, self.stop_price) > self.initial_stop_price else "STOP_HIT"


class Posting(Record):
    """One broker activity, booked."""

    activity_id: str
    order_id: str | None
    traded_on: date
    kind: FlowKind
    ticker: str | None
    qty: int
    price: float | None
    amount_usd: Decimal
    cost_usd: Decimal
    cash_after_usd: Decimal
    exit_reason: ExitReason | None = None


class RiskState(Model):
    high_water_mark_usd: Decimal = ZERO
    last_close_nav_usd: Decimal = ZERO
    tier: DrawdownTier = "normal"
    latched_on: date | None = None
    halted_through: date | None = None


class RiskChange(Record):
    cause: str
    risk: RiskState


class Mark(Record):
    """The account at a session's close."""

    cash_usd: Decimal
    nav_usd: Decimal
    reserved_usd: Decimal
    holdings: list[Holding]
    other_holdings: list[OtherHolding] = []  # noqa: RUF012
    open_buys: list[OpenBuy] = []  # noqa: RUF012
    risk: RiskState
    cooldowns: dict[str, date]
    agrees_with_broker: bool
    notes: list[str]
    is_dry_run: bool = Field(default=False, exclude_if=lambda is_dry_run: not is_dry_run)
    """A paper session whose buys needed no person. It never counts toward a verdict."""


class Note(Record):
    """Something worth remembering that changes no state."""

    text: str


class Pin(Terms):
    """Fixes what a paper session is planned from, so that later data and policy cannot rewrite it."""

    arrived_by: datetime
    flagged: tuple[str, ...] = ()
    """The tickers that had an open ethics flag."""


class Calibration(Record):
    """Platt's curve for one set of models, in force from this session on."""

    model_set: str
    slope: float
    intercept: float
    decisions: int


class Opening(Record):
    """Pins a paper home to one broker account, whose earlier history is not the agency's."""

    account_id: str
    earlier_activity_ids: list[str]
    broker: str = "alpaca"


class MissedSplit(Record):
    """A split that the broker left out of a position, so that its price fell but its shares did not grow."""

    ticker: str
    ex_date: date
    ratio: float
    false_loss_usd: Decimal


class Card(Record):
    """One question to the operator. It stays open until it is refused, lapses or has been acted on."""

    id: str
    kind: Literal["entry", "escalation", "exit"]
    ticker: str
    status: Literal["pending", "approved", "rejected", "expired", "withdrawn"] = "pending"
    is_open: bool = True
    order: EntryOrder | None = None
    exit_reason: ExitReason | None = None
    text: str
    asked_at: datetime
    expires_at: datetime
    answered_by: str | None = None
    answered_at: datetime | None = None
    seconds_to_answer: float | None = None
    is_rubber_stamp: bool = False
    signature: str | None = None


class Control(Record):
    """Something that the operator ordered or agreed to. An order to sell carries its position's trace."""

    action: Literal["no_entries", "halt", "freeze", "flatten", "sell", "resume", "away", "exit_consent", "restore"]
    by: str
    at: datetime
    detail: str = ""
    away_until: date | None = None


class CandidateChange(Record):
    """A ticker's review or exclusion was changed. Both are given as they stood afterwards."""

    ticker: str
    by: str
    at: datetime
    text: str
    review: Review | None
    exclusion: Exclusion | None
    earlier: tuple[Review | None, Exclusion | None] | None = None
    """Both as they stood before, so that the change can be undone."""
    is_undo: bool = False


class EthicsFlag(Record):
    """A model doubts a ticker's ethics. An answer is recorded under the first session that was not yet planned."""

    ticker: str
    raised_on: date
    words: list[str]
    is_open: bool = True
    answered_by: str | None = None
    answered_at: datetime | None = None

    @property
    def summary(self) -> str:
        if self.answered_at is None:
            return f"Raised on {self.raised_on}. It blocks entry until you review or exclude {self.ticker}."
        return f"Raised on {self.raised_on}, and answered on {self.answered_at:%Y-%m-%d} by {self.answered_by}."


class Notice(Record):
    """A message for the operator. There is never a second one with the same key."""

    key: str
    is_alert: bool
    text: str
