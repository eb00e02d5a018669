"""Wires the order and exit code to a broker."""

from collections.abc import Callable

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import Broker, Quotes
from agency_assets.core.operations import Level
from agency_assets.execution.account.book import Book
from agency_assets.execution.entries.fills import Fills
from agency_assets.execution.entries.order_gate import OrderGate
from agency_assets.execution.entries.pricing import Entries
from agency_assets.execution.exits.exit_orders import ExitOrders
from agency_assets.execution.exits.monitor import Consent, Monitor


class Trader:
    def __init__(
        self,
        book: Book,
        broker: Broker,
        quotes: Quotes,
        signer: Signer,
        account_id: str,
        kill_switch: Callable[[], Level],
        consent: Consent = lambda *_: True,
    ) -> None:
        self.book = book
        self.exits = ExitOrders(book, broker, account_id)
        self.gate = OrderGate(book, broker, quotes, signer, kill_switch)
        self.entries = Entries(book, broker, quotes, self.gate, account_id)
        self.fills = Fills(book, broker, quotes, self.exits)
        self.monitor = Monitor(book, broker, quotes, self.exits, consent)
