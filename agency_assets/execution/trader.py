"""Wires the order and exit code to a broker, a clock and an approver."""

from collections.abc import Callable

from agency_assets.compliance.approval import Approver, Signer
from agency_assets.core.broker import Broker, Quotes
from agency_assets.execution.book import Book
from agency_assets.execution.entries import Entries
from agency_assets.execution.exit_orders import ExitOrders
from agency_assets.execution.monitor import Monitor
from agency_assets.execution.order_gate import OrderGate


class Trader:
    def __init__(
        self,
        book: Book,
        broker: Broker,
        quotes: Quotes,
        approver: Approver,
        signer: Signer,
        account_id: str,
        is_halted: Callable[[], bool],
    ) -> None:
        self.book = book
        self.exits = ExitOrders(book, broker, account_id)
        self.gate = OrderGate(book, broker, quotes, signer, is_halted)
        self.entries = Entries(book, broker, quotes, self.gate, approver, self.exits, account_id)
        self.monitor = Monitor(book, broker, quotes, self.exits)
