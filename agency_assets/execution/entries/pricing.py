"""Takes a planned buy to the order gate: price it afresh, size it again, ask, and place."""

from collections.abc import Iterable

from agency_assets.compliance.approval import Approver
from agency_assets.core.bracket import Bracket
from agency_assets.core.broker import Broker, Quotes
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.gates import require
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.execution.account.book import Book
from agency_assets.execution.entries.exposure import account_now
from agency_assets.execution.entries.order_gate import OrderGate, drift_gate, refusal_among
from agency_assets.execution.planning.sizing import size
from agency_assets.portfolio.gates import Exposure, last_holding_day
from agency_assets.portfolio.session_context import SessionContext


class Entries:
    def __init__(self, book: Book, broker: Broker, quotes: Quotes, gate: OrderGate, account_id: str) -> None:
        self._book, self._broker, self._quotes, self._gate, self._account_id = book, broker, quotes, gate, account_id

    def enter(self, plan: SizedOrder, context: SessionContext, is_plan_verified: bool, approver: Approver) -> Entry:
        """For an approver who answers at once."""
        if earlier := self._book.ledger.last_of_trace(Entry, plan.trace_id):
            return earlier
        order = self.price(self.as_planned(plan, context), context, is_plan_verified)
        if isinstance(order, Entry):
            return order
        if (approval := approver.ask(order)) is None:
            return self._book.save_entry(Entry.unsent(order, "not_approved"))
        return self._gate.place(order, approval, context, is_plan_verified)

    def price(
        self, order: EntryOrder, context: SessionContext, is_plan_verified: bool, proposed: Iterable[EntryOrder] = ()
    ) -> EntryOrder | Entry:
        """The order to ask about, or the record of what blocked it. Orders that await an answer count as bought."""
        quote = self._quotes.quote(order.ticker)
        if (drift := drift_gate(order, quote, context)).outcome != "pass" or quote is None:
            return self._gate.block(order, drift)
        account = account_now(self._book, self._broker, self._quotes, context)
        for other in proposed:
            account = account.after_buying(Exposure(other.ticker, other.qty * other.price_ceiling, other.themes))
        sizing = size(order.ticker, quote.price, account, context)
        if sizing.refusal or sizing.bracket is None:
            return self._gate.block(order, sizing.refusal or require("usable_prices", False))
        # A fresh price can shrink a plan, but never enlarge it.
        order = order.model_copy(update=sizing.bracket._asdict() | {"qty": min(sizing.shares, order.qty)})
        refusal = refusal_among(self._gate.review(order, context, is_plan_verified), context)
        return self._gate.block(order, refusal) if refusal else order

    def as_planned(self, plan: SizedOrder, context: SessionContext) -> EntryOrder:
        carried_over = ("session", "trace_id", "ticker", "themes", "data_snapshot_hash", *Bracket._fields)
        return EntryOrder(
            **{name: getattr(plan, name) for name in carried_over},
            account_id=self._account_id,
            qty=plan.shares,
            atr=plan.atr_14 or 0,
            max_hold_exit_date=last_holding_day(context),
            exit_plan=context.policy.exits,
        )
