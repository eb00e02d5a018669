"""Carries out exits at the broker.

Open exits reserve a position's shares, so a sale is a sequence: cancel, confirm, re-read, sell,
protect the rest. The sequence is stored first and its client ids are fixed, so it can be taken up
again after any step without selling twice.
"""

from contextlib import suppress

from agency_assets.core import ids
from agency_assets.core.broker import Broker, BrokerOrder, BrokerRejectedError, OrderRequest
from agency_assets.core.records import PendingExit, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.orders import current_order, is_booked, lineage, live_stop
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.exits.exit_rules import Sale


class ExitOrders:
    def __init__(self, book: Book, broker: Broker, account_id: str) -> None:
        self._book, self._broker, self._account_id = book, broker, account_id

    def _client_id(self, position: Position, intent: str) -> str:
        numbered = f"{intent}{position.requests_made + 1}"
        return ids.client_order_id(self._account_id, position.entry_session, position.ticker, numbered)

    def begin(self, position: Position, sale: Sale) -> Position:
        pending = PendingExit(
            reason=sale.reason,
            keep_qty=sale.keep_qty,
            # With its reason, which a home that is restored from an older backup can then read.
            sell_client_id=f"{self._client_id(position, 'sell')}-{sale.reason}",
            protect_client_id=self._client_id(position, "protect"),
        )
        return self._book.save_position(position, pending_exit=pending, requests_made=position.requests_made + 1)

    def advance(self, position: Position) -> None:
        """Goes as far as the broker allows now."""
        ticker, pending = position.ticker, position.pending_exit
        if pending is None:
            return
        if not self._has_ended(exits := self._release_shares(position)) or ticker not in self._book.positions:
            return
        for replaced in (orders[-1] for orders in exits if len(orders) > 1 and orders[-1].type == "stop"):
            self.record_stop(self._book.positions[ticker], replaced)
        if (
            self._has_ended(sales := self._sell(self._book.positions[ticker], pending))
            and ticker in self._book.positions
        ):
            for [sale] in (one for one in sales if one[0].status != "filled"):
                self._book.note(f"{ticker}: sale refused: the broker ended it as {sale.status}", position.trace_id)
            self._protect(self._book.positions[ticker], pending)

    def put_stop_back(self, position: Position) -> None:
        """For a freeze: a sale that has not been sent is dropped. Shares are sold only if their stop is refused."""
        if (pending := position.pending_exit) is None:
            return
        if self._broker.order_by_client_id(pending.sell_client_id):
            self.advance(position)
            return
        exits = self._read_exits(position)
        if live_stop(position, self._broker) and not any(one[-1].status == "pending_cancel" for one in exits):
            self._book.save_position(position, pending_exit=None)
        elif self._has_ended(exits) and (position := self._book.positions.get(position.ticker, position)).is_open:
            self._protect(position, pending.model_copy(update={"keep_qty": position.qty}))

    def _has_ended(self, lineages: list[list[BrokerOrder]]) -> bool:
        """Whether these orders can trade no more, and the book knows every share that they did trade."""
        if self._working(lineages):
            return False
        if self._are_booked(lineages):
            return True
        catch_up(self._book, self._broker)
        return self._are_booked(lineages)

    def _are_booked(self, lineages: list[list[BrokerOrder]]) -> bool:
        return all(is_booked(self._book, orders) for orders in lineages)

    @staticmethod
    def _working(lineages: list[list[BrokerOrder]]) -> list[BrokerOrder]:
        return [orders[-1] for orders in lineages if not orders[-1].is_final]

    def _read_exits(self, position: Position) -> list[list[BrokerOrder]]:
        return [lineage(self._broker, one) for one in (position.stop_order_id, position.target_order_id) if one]

    def _release_shares(self, position: Position) -> list[list[BrokerOrder]]:
        exits = self._read_exits(position)
        if not (working := self._working(exits)):
            return exits
        if working[0].status != "pending_cancel":
            with suppress(BrokerRejectedError):  # Too late to cancel; reading again shows why.
                self._broker.cancel(working[0].id)
        return self._read_exits(position)

    def _sell(self, position: Position, pending: PendingExit) -> list[list[BrokerOrder]]:
        if sale := self._broker.order_by_client_id(pending.sell_client_id):
            return [[sale]]
        if (qty := min(position.qty - pending.keep_qty, self._free_shares(position))) <= 0:
            return []
        sale = self._submit(OrderRequest(pending.sell_client_id, "market", position.ticker, qty), position, "sale")
        return [[sale]] if sale else []

    def _free_shares(self, position: Position) -> int:
        """The book can be behind, and an order for shares that are gone would open a short."""
        held = self._broker.positions().get(position.ticker)
        return int(held.qty_available) if held else 0

    def _submit(self, request: OrderRequest, position: Position, what: str) -> BrokerOrder | None:
        try:
            return self._broker.submit(request)
        except BrokerRejectedError as refusal:
            # An earlier try whose reply was lost may have arrived just now.
            if (order := self._broker.order_by_client_id(request.client_order_id)) is None:
                self._book.note(f"{position.ticker}: {what} refused: {refusal}", position.trace_id)
            return order

    def _protect(self, position: Position, pending: PendingExit) -> None:
        request = OrderRequest(
            pending.protect_client_id,
            "oco",
            position.ticker,
            position.qty,
            stop_loss_price=position.stop_price,
            take_profit_price=position.take_profit_price,
        )
        exits = self._broker.order_by_client_id(request.client_order_id)
        if exits is None and self._free_shares(position) >= position.qty:
            exits = self._submit(request, position, "stop")
        # Shares that are not free may be held by an earlier try, which has arrived just now.
        exits = exits or self._broker.order_by_client_id(request.client_order_id)
        if exits is None:
            if pending.keep_qty:
                self.advance(self.begin(position, Sale("NO_SERVER_STOP")))
            else:
                self._book.save_position(position, pending_exit=None)
            return
        legs = {"stop_order_id": exits.exit_id("stop"), "target_order_id": exits.exit_id("limit")}
        self._book.save_position(position, pending_exit=None, **legs)

    def raise_stop(self, position: Position, stop: BrokerOrder, price: float) -> None:
        if price > (stop.price or 0) and stop.status != "pending_replace":
            # A lost reply must not use up the id of a later replacement.
            client_id = self._client_id(position, f"stop{ids.digest(f'{stop.id}/{price}')[:8]}-")
            try:
                self._broker.replace(stop.id, client_id, price)
            except BrokerRejectedError as refusal:
                self._book.note(f"{position.ticker}: higher stop refused: {refusal}", position.trace_id)
            # An accepted replace can still lose to a fill; only reading again tells.
            stop = current_order(self._broker, stop.id)
        if not stop.is_final:
            self.record_stop(position, stop)

    def record_stop(self, position: Position, stop: BrokerOrder) -> Position:
        """A replace can take effect after the job that asked for it has ended."""
        if (stop.price or 0) > position.stop_price:
            return self._book.save_position(position, stop_price=stop.price, stop_order_id=stop.id)
        return position
