"""Prices a planned buy on a fresh quote, and sizes it again."""

from collections.abc import Iterable

from agency_assets.core.bracket import Bracket
from agency_assets.core.broker import Broker, Quotes
from agency_assets.core.gates import require
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.execution.account.book import Book
from agency_assets.execution.entries.order_gate import OrderGate, account_now, drift_gate
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sizing import size
from agency_assets.portfolio.gates import Exposure, last_holding_day
from agency_assets.portfolio.session_context import SessionContext


class Pricing:
    def __init__(self, book: Book, broker: Broker, quotes: Quotes, gate: OrderGate, account_id: str) -> None:
        self._book, self._broker, self._quotes, self._gate, self._account_id = book, broker, quotes, gate, account_id

    def price(self, proposal: Proposal, context: SessionContext, awaited: Iterable[EntryOrder]) -> EntryOrder | Entry:
        """The order to ask about, or the record of what blocked it. Orders that await an answer count as bought."""
        order = self._as_planned(proposal, context)
        quote = self._quotes.quote(order.ticker)
        if (drift := drift_gate(order, quote, context)).outcome != "pass" or quote is None:
            return self._gate.block(order, drift)
        account = account_now(self._book, self._broker, self._quotes, context)
        for other in awaited:
            account = account.after_buying(Exposure(other.ticker, other.qty * other.price_ceiling, other.themes))
        sizing = size(order.ticker, quote.price, account, context)
        if sizing.refusal or sizing.bracket is None:
            return self._gate.block(order, sizing.refusal or require("usable_prices", False))
        # A fresh price can shrink a plan, but never enlarge it.
        order = order.model_copy(update=sizing.bracket._asdict() | {"qty": min(sizing.shares, order.qty)})
        refusal = self._gate.refusal_among(self._gate.review(order, context, proposal.is_verified), context)
        return self._gate.block(order, refusal) if refusal else order

    def _as_planned(self, proposal: Proposal, context: SessionContext) -> EntryOrder:
        plan = proposal.plan
        carried_over = ("session", "trace_id", "ticker", "themes", "data_snapshot_hash", *Bracket._fields)
        return EntryOrder(
            **{name: getattr(plan, name) for name in carried_over},
            account_id=self._account_id,
            qty=plan.shares,
            atr=plan.atr_14 or 0,
            max_hold_exit_date=last_holding_day(context),
            exit_plan=context.policy.exits,
            is_override=proposal.is_escalation,
        )
