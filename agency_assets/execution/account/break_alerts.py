"""What the operator must hear of at once: a share without a stop, someone else's trades, books that disagree."""

from collections.abc import Callable
from datetime import timedelta

from agency_assets.compliance.notices import has_told, tell
from agency_assets.core import ids
from agency_assets.core.broker import Broker
from agency_assets.core.records import Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.breaks import book_rounding, differences
from agency_assets.execution.account.orders import has_unbooked_exit, is_protected
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.entries.order_gate import orders_of_others

_PAUSES_FOR_A_LATE_FILL = 20
_A_PARTIAL_FILL_IS_PROTECTED_WITHIN = timedelta(seconds=20)


class BreakAlerts:
    def __init__(
        self, book: Book, broker: Broker, pause: Callable[[], None], stop_entries: Callable[[str], None]
    ) -> None:
        self._book, self._broker, self._pause, self._stop_entries = book, broker, pause, stop_entries

    def _tell(self, key: str, text: str, trace_id: str | None = None, is_alert: bool = True) -> None:
        tell(self._book.ledger, self._book.clock.now(), key, text, is_alert=is_alert, trace_id=trace_id)

    def _has_unbooked_exit(self, position: Position) -> bool:
        return has_unbooked_exit(position, self._book, self._broker)

    def stops(self, *, even_during_a_sale: bool = False) -> None:
        for ticker, position in self._book.positions.items():
            if (ticker in self._book.open_entries or position.pending_exit is not None) != even_during_a_sale:
                continue
            entry, now = self._book.open_entries.get(ticker), self._book.clock.now()
            if entry and now - (entry.partly_filled_at or now) < _A_PARTIAL_FILL_IS_PROTECTED_WITHIN:
                continue
            if is_protected(position, self._book, self._broker) or self._has_unbooked_exit(position):
                continue
            if ticker in self._broker.positions():
                text = f"{position.qty} {ticker} have no stop at the broker. They are sold as soon as that is possible."
                self._tell(self._no_stop_key(position), text, position.trace_id)

    def _no_stop_key(self, position: Position) -> str:
        return f"no_stop/{position.trace_id}/{self._book.session}"

    def has_just_lost_a_stop(self) -> bool:
        """Cheap enough for every few seconds: exits reserve their shares, so one request shows where they are gone."""
        book = self._book
        return any(
            (position := book.positions.get(ticker))
            and held.qty_available > position.others_qty
            and not (ticker in book.open_entries or position.pending_exit)
            and not has_told(book.ledger, self._no_stop_key(position), book.clock.now())
            and not is_protected(position, book, self._broker)
            for ticker, held in self._broker.positions().items()
        )

    def others(self) -> None:
        if self._book.open_entries or any(map(self._has_unbooked_exit, self._book.positions.values())):
            return  # A fill of the agency's own may not be booked yet.
        advice = "The agency counts it as exposure, and leaves it alone."
        for held in self._book.others_among(self._broker.positions()):
            text = f"The account holds {held.qty:g} {held.ticker} that the agency did not buy. {advice}"
            self._tell(f"other_position/{held.ticker}/{held.qty:g}", text, is_alert=False)
        for order in orders_of_others(self._book, self._broker):
            text = f"The account has an open order to {order.side} {order.ticker} that the agency did not make."
            self._tell(f"other_order/{order.id}", f"{text} It is left alone.", is_alert=False)

    def _differences(self) -> list[str]:
        book = self._book
        found = differences(book, self._broker.positions(), self._broker.account().cash_usd)
        is_in_flux = book.open_entries or any(
            position.pending_exit or self._has_unbooked_exit(position) for position in book.positions.values() if found
        )
        return [] if is_in_flux else found

    def agreement(self) -> None:
        """Activities can lag the account, so only a difference that lasts counts."""
        if not (found := self._differences()):
            return
        if has_told(self._book.ledger, self._key(found), self._book.clock.now()):
            return
        for _ in range(_PAUSES_FOR_A_LATE_FILL):
            self._pause()
            catch_up(self._book, self._broker)
            book_rounding(self._book, self._broker)
            if not (found := self._differences()):
                return
        self._stop_entries("the ledger and the broker disagree")
        advice = "No entries until agency resume, which accepts the broker's figures."
        self._tell(self._key(found), f"The ledger and the broker disagree. {'; '.join(found)}. {advice}")

    def _key(self, found: list[str]) -> str:
        return f"disagreement/{self._book.session}/{ids.digest(' '.join(found))[:12]}"
