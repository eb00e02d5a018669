"""Follows each sent entry to its end: one reprice, then cancel what has not filled and protect what has."""

from contextlib import suppress
from datetime import timedelta

from agency_assets.core import ids
from agency_assets.core.broker import (
    Broker,
    BrokerFrozenError,
    BrokerOrder,
    BrokerRejectedError,
    BrokerUnavailableError,
    Quotes,
)
from agency_assets.core.money import tick_up
from agency_assets.core.records import ADOPTED, Entry
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.orders import is_booked, legs_of, lineage
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.exits.exit_orders import ExitOrders
from agency_assets.execution.exits.exit_rules import Sale

_A_FILL_TAKES, _THE_REST_MAY_TAKE = timedelta(seconds=5), timedelta(seconds=10)


class Fills:
    def __init__(self, book: Book, broker: Broker, quotes: Quotes, exits: ExitOrders) -> None:
        self._book, self._broker, self._quotes, self._exits = book, broker, quotes, exits

    def settle(self, patience: timedelta | None = None) -> bool:
        """With patience, an entry that has no fill yet may wait that long, and after its reprice as long again.

        Returns whether an entry may end within seconds, so that it is worth waiting for.
        """
        catch_up(self._book, self._broker)
        is_ending = False
        for entry in list(self._book.open_entries.values()):
            if entry.bracket_order_id:
                with suppress(BrokerFrozenError):  # The other entries may need no write.
                    is_ending |= self._follow(entry, entry.bracket_order_id, patience)
            elif entry.order.session < self._book.session:
                # The broker has just answered that it has no such order, a whole session on.
                self._book.save_entry(entry, status="EXPIRED", is_open=False, block_reason="never_arrived")
        return is_ending

    def _follow(self, entry: Entry, order_id: str, patience: timedelta | None) -> bool:
        orders, is_ending = lineage(self._broker, order_id), True
        if not orders[-1].is_final:
            waited = self._book.clock.now() - (entry.submitted_at or self._book.clock.now())
            is_partial = any(order.filled_qty for order in orders)
            if is_partial:
                now = self._book.clock.now()
                if entry.partly_filled_at is None:
                    entry = self._book.save_entry(entry, partly_filled_at=min(orders[-1].updated_at or now, now))
                # These shares have no stop, so the rest gets only seconds.
                if patience and now - (entry.partly_filled_at or now) < _THE_REST_MAY_TAKE:
                    return True
            if patience and waited < 2 * patience and not is_partial:
                if waited < patience or entry.repriced_to:
                    return waited < _A_FILL_TAKES
                entry, is_ending = self._reprice(entry, orders[-1]), False
            elif orders[-1].status != "pending_cancel":
                with suppress(BrokerRejectedError):  # Too late to cancel; reading again shows the fill.
                    self._broker.cancel(orders[-1].id)
            orders = lineage(self._broker, order_id)
        if orders[-1].is_final:
            catch_up(self._book, self._broker)
            if is_booked(self._book, orders):
                self._end(entry, orders)
                return False
        return is_ending

    def _reprice(self, entry: Entry, working: BrokerOrder) -> Entry:
        """By half the spread, and never above the approved ceiling. Recorded first, so that it happens once."""
        order, quote = entry.order, None
        with suppress(BrokerUnavailableError):  # Exits run after this, and must not wait for the quotes.
            quote = self._quotes.quote(order.ticker)
        half_spread = max(quote.ask - quote.bid, 0) / 2 if quote and quote.bid and quote.ask else 0
        price = min(tick_up(order.limit_price + half_spread), order.price_ceiling)
        entry = self._book.save_entry(entry, repriced_to=price)
        if price > order.limit_price:
            client_id = ids.client_order_id(order.account_id, order.session, order.ticker, "reprice")
            with suppress(BrokerRejectedError):
                self._broker.replace(working.id, client_id, price)
        return entry

    def _end(self, entry: Entry, orders: list[BrokerOrder]) -> None:
        last, bought = orders[-1], self._book.booked_shares(orders)
        unfilled = "REJECTED" if last.status == "rejected" else "EXPIRED"
        status = "FILLED" if last.status == "filled" else "PARTIAL" if bought else unfilled
        position = self._book.positions.get(entry.order.ticker)
        paid = next((order.avg_fill_price for order in reversed(orders) if order.filled_qty), None)
        legs = legs_of(orders)
        with self._book.ledger.transaction():
            self._book.save_entry(entry, status=status, is_open=False, filled_qty=bought, avg_fill_price=paid)
            if position and position.trace_id != entry.trace_id:
                return
            if position and any(leg and getattr(position, name) != leg for name, leg in legs.items()):
                position = self._book.save_position(position, **legs)
            if position and status == "PARTIAL" and entry.approved_by != ADOPTED:
                # Its legs never became active. Selling nothing runs just the last step: protect.
                position = self._exits.begin(position, Sale("NO_SERVER_STOP", keep_qty=position.qty))
        if position:
            self._exits.advance(position)
