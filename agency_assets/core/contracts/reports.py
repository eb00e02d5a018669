"""Tables that sum up a home's whole history, and so have no partitions."""

from datetime import date, datetime
from typing import Literal

from agency_assets.core.contracts.account import FlowKind
from agency_assets.core.contracts.common import TracedRow
from agency_assets.core.schema import Model, col

Comparison = Literal["<", "<=", "=", ">=", ">", "between"]
Unit = Literal["share", "count", "usd", "seconds", "bps", "score"]


class TaxLine(TracedRow):
    """One of the agency's fills, corporate actions or payments, in euros at its own day's ECB rate."""

    session: date = col("When it was booked, not the day of the decision: that is entry_session.")
    year: int = col("The tax year, from traded_on.")
    traded_on: date = col("When it happened. After downtime it is booked in a later session.")
    activity_id: str = col("The broker's id, as in cash_flows.")
    kind: FlowKind = col("What happened.")
    qty: int = col("Change in shares held.")
    amount_usd: float = col("Change in cash before fees. A sale after a missed split is scaled by its ratio.")
    fee_usd: float = col("Commission and simulated slippage. They neither raise cost nor reduce proceeds.", ge=0)
    usd_per_eur: float | None = col("The ECB's rate; null until it has arrived.", gt=0)
    rate_date: date = col("The day of that rate: traded_on, or the last day before it on which the ECB publishes.")
    amount_eur: float | None = col("amount_usd over usd_per_eur.")
    cost_eur: float | None = col("The moving-average cost of what was sold.", ge=0)
    gain_eur: float | None = col("amount_eur less cost_eur, for a disposal. A loss is negative.")
    shares_after: int = col("The agency's shares of this ticker afterwards.")
    average_cost_eur: float | None = col("Their cost per share.", ge=0)
    entry_session: date | None = col("When its position was decided on and bought.", default=None)
    status: Literal["OK", "EUR_RATE_MISSING", "COST_PROVISIONAL"] = col(
        "COST_PROVISIONAL: a purchase behind this sale lacks its rate, or a spin-off its ratio. A year has totals "
        "only if all its lines are OK."
    )
    note: str | None = col("What is unusual about the line.")
    is_fund: bool | None = col("Whether the ticker is a fund. Its lines stay out of the totals.", default=None)


class Kpi(Model):
    """One key figure of one role, beside its target."""

    role: str = col("The part of the agency that answers for it.")
    name: str = col("The figure.")
    value: float | None = col("Null while there is no evidence.")
    unit: Unit = col("A share of 0.9 is 90 %.")
    comparison: Comparison | None = col("How value should compare with target; null if it is only watched.")
    target: float | None = col("The goal, or the lower end of its range.")
    target_high: float | None = col("The upper end, for between.")
    is_met: bool | None = col("Null without a target, or without enough evidence.")
    reason: str | None = col("Why is_met is null.")
    sample_size: int = col("How many observations are behind the value.", ge=0)
    definition: str = col("What is measured.")
    measured_at: datetime = col("When.")
