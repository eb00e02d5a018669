"""Takes a planned buy to the market: reprice, gate, ask, place, and settle what did not fill."""

from contextlib import suppress

from agency_assets.compliance.approval import Approver
from agency_assets.core.bracket import Bracket
from agency_assets.core.broker import Broker, BrokerRejectedError, Quotes
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.gates import at_most, first_refusal, require
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.execution.book import Book
from agency_assets.execution.briefing import Briefing
from agency_assets.execution.exit_orders import ExitOrders
from agency_assets.execution.exit_rules import Sale
from agency_assets.execution.order_gate import OrderGate, new_entry
from agency_assets.execution.reconcile import catch_up
from agency_assets.execution.sizing import last_holding_day, size


class Entries:
    def __init__(
        self,
        book: Book,
        broker: Broker,
        quotes: Quotes,
        gate: OrderGate,
        approver: Approver,
        exits: ExitOrders,
        account_id: str,
    ) -> None:
        self._book, self._broker, self._quotes = book, broker, quotes
        self._gate, self._approver, self._exits, self._account_id = gate, approver, exits, account_id

    def enter(self, plan: SizedOrder, briefing: Briefing, is_plan_verified: bool) -> Entry:
        if earlier := self._book.ledger.last_of_trace(Entry, plan.trace_id):
            return earlier
        order = self._as_planned(plan, briefing)
        quote = self._quotes.quote(plan.ticker)
        if quote is None:
            return self._gate.block(order, require("quote", False))
        drift_in_atr = abs(quote.price - order.limit_price) / order.atr
        drift = at_most("price_drift", drift_in_atr, briefing.policy.risk.max_price_drift_atr)
        if drift.outcome != "pass":
            return self._gate.block(order, drift)
        sizing = size(plan.ticker, quote.price, self._book.account(self._broker.positions()), briefing)
        if sizing.refusal or sizing.bracket is None:
            return self._gate.block(order, sizing.refusal or require("usable_prices", False))
        # A fresh price can shrink a plan, but never enlarge it.
        order = order.model_copy(update=sizing.bracket._asdict() | {"qty": min(sizing.shares, plan.shares)})
        if refusal := first_refusal(self._gate.review(order, briefing, is_plan_verified), briefing.conditions.mode):
            return self._gate.block(order, refusal)
        if (approval := self._approver.ask(order)) is None:
            return self._book.save_entry(new_entry(order), block_reason="not_approved")
        return self._gate.place(order, approval, briefing, is_plan_verified)

    def _as_planned(self, plan: SizedOrder, briefing: Briefing) -> EntryOrder:
        carried_over = ("session", "trace_id", "ticker", "themes", "data_snapshot_hash", *Bracket._fields)
        return EntryOrder(
            **{name: getattr(plan, name) for name in carried_over},
            account_id=self._account_id,
            qty=plan.shares,
            atr=plan.atr_14 or 0,
            max_hold_exit_date=last_holding_day(briefing),
            exit_plan=briefing.policy.exits,
        )

    def settle(self) -> None:
        """Ends each open buy: what has not filled is cancelled, and what has is protected."""
        catch_up(self._book, self._broker)
        for entry in list(self._book.open_entries.values()):
            if entry.bracket_order_id:
                self._settle(entry, entry.bracket_order_id)
            elif entry.order.session < self._book.session:
                # The broker has just answered that it has no such order, a whole session on.
                self._book.save_entry(entry, status="EXPIRED", is_open=False, block_reason="never_arrived")

    def _settle(self, entry: Entry, order_id: str) -> None:
        order = self._broker.order(order_id)
        if not order.is_final:
            with suppress(BrokerRejectedError):  # Too late to cancel; reading again shows the fill.
                self._broker.cancel(order_id)
            order = self._broker.order(order_id)
        if not order.is_final:
            return
        catch_up(self._book, self._broker)
        unfilled = "REJECTED" if order.status == "rejected" else "EXPIRED"
        status = "FILLED" if order.filled_qty == order.qty else "PARTIAL" if order.filled_qty else unfilled
        position = self._book.positions.get(order.ticker)
        with self._book.ledger.transaction():
            fill = {"filled_qty": order.filled_qty, "avg_fill_price": order.avg_fill_price}
            self._book.save_entry(entry, status=status, is_open=False, **fill)
            if status == "PARTIAL" and position:
                # Its legs never became active. Selling nothing runs just the last step: protect.
                position = self._exits.begin(position, Sale("NO_SERVER_STOP", keep_qty=position.qty))
        if position:
            self._exits.advance(position)
