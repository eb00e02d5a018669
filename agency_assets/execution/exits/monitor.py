"""Watches the holdings: asks the exit rules, and ratchets the stops."""

import math
from collections.abc import Callable
from datetime import date, timedelta
from typing import Literal

from agency_assets.compliance.notices import is_sale_ordered
from agency_assets.core.broker import BrokerOrder, BrokerUnavailableError, Connection, Quote
from agency_assets.core.calendar import nyse
from agency_assets.core.records import NO_PRICE, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import assess_risk
from agency_assets.execution.account.orders import has_unbooked_exit, live_stop
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.exits import exit_rules
from agency_assets.execution.exits.exit_orders import ExitOrders
from agency_assets.execution.exits.exit_rules import Sale, Situation
from agency_assets.portfolio.session_context import SessionContext

_MOST_SALES_PER_ROUND = 4
"""Three rules can each trim, and a fourth can then close."""


_PAUSES_FOR_A_SALE, _MOST_STOPS_DOWN = 12, 2
Outcome = Literal["sold", "still_due", "nothing_due"]
Consent = Callable[[Position, Sale], bool]


class Monitor:
    def __init__(self, book: Book, connection: Connection, exits: ExitOrders, consent: Consent) -> None:
        self._book, self._connection, self._exits, self._consent = book, connection, exits, consent
        self._broker, self._quotes = connection.broker, connection.prices or connection.quotes

    def resume_sales(self, *, is_market_open: bool = True) -> None:
        for ticker in list(self._book.positions) if self._book.selling else ():
            if (position := self._book.positions.get(ticker)) is None or position.pending_exit is None:
                continue
            # A trim could not end before the open, and the shares that stay would have no stop until then.
            if is_market_open or not (position.pending_exit.keep_qty and live_stop(position, self._broker)):
                self._exits.advance(position)

    def review(self, context: SessionContext, *, is_close: bool, is_flattening: bool = False) -> None:
        book = self._book
        catch_up(book, self._broker)
        self.resume_sales()
        nav = float(assess_risk(book, self._broker, held := self._broker.positions(), context))
        for ticker in [ticker for ticker in book.positions if ticker in held and ticker not in book.open_entries]:
            if not book.selling:
                self._connection.make_room()
            self._review_position(ticker, held[ticker].price, nav, context, is_close, is_flattening)

    def _review_position(
        self, ticker: str, last_price: float, nav: float, context: SessionContext, is_close: bool, is_flattening: bool
    ) -> None:
        book, can, session = self._book, self._broker.capabilities, context.session
        try:
            quoted = self._quotes.quote(ticker)
        except BrokerUnavailableError:
            quoted = None  # A real broker knows its own last price, so an outage of the quotes stops no exit.
        quote = quoted or (Quote(last_price, last_price) if can.is_real_time else None)
        for _ in range(_MOST_SALES_PER_ROUND):
            position = book.positions.get(ticker)
            if position is None or position.pending_exit:
                return
            if can.is_real_time and position.entry_session == session and position.high_at_entry is None and quoted:
                position = book.save_position(position, high_at_entry=quoted.session_high)
            has_missed_close = can.is_real_time and _has_missed_close(position, context)
            if is_close or has_missed_close:
                high = _highest_high(position, quote, context, is_close, has_missed_close)
                if high > position.highest_high:
                    position = book.save_position(position, highest_high=high)
            facts = context.facts(ticker)
            earnings_date = facts.next_earnings_date
            if (earnings_date or facts.has_earnings_calendar) and earnings_date != position.next_earnings_date:
                position = book.save_position(position, next_earnings_date=earnings_date)
            stop = live_stop(position, self._broker)
            if stop:
                position = self._exits.record_stop(position, stop)
            elif has_unbooked_exit(position, book, self._broker):
                return  # The stop is not lost; the book is behind.
            price, is_ethical = quote.price if quote else last_price, not context.is_excluded(ticker)
            has_server_stop, split_dates = stop is not None, () if can.applies_splits else _splits(position, context)
            now = Situation(
                position,
                session,
                is_close,
                price,
                facts,
                is_ethical,
                has_server_stop,
                book.risk.tier,
                nav,
                has_missed_close,
                is_flattening,
                split_dates,
                context.conditions.mode == "paper" and is_sale_ordered(book.ledger, position, book.clock.now()),
            )
            if (outcome := self._act(now, stop, is_quoted=quote is not None)) == "still_due":
                return  # The round does not count as made, so the next one, or the next open, takes it up.
            if outcome == "nothing_due":
                break
        if can.is_real_time and (position := self._book.positions.get(ticker)) and not position.pending_exit:
            reviewed = context.session if is_close else nyse().shift(context.session, -1)
            if reviewed >= position.entry_session and reviewed > (position.closing_reviewed_on or date.min):
                self._book.save_position(position, closing_reviewed_on=reviewed)

    def _act(self, now: Situation, stop: BrokerOrder | None, is_quoted: bool) -> Outcome:
        """After a sale the rules need asking again."""
        position = now.position
        # While a ticker does not trade, only the holding limit forces a sale.
        sale = exit_rules.most_urgent_sale(now) if is_quoted else exit_rules.holding_limit(now)
        if now.is_close and not is_quoted:
            outcome = "sold at its last price" if sale else "valued at its last price"
            self._book.note(f"{position.ticker}: {NO_PRICE}, {outcome}", position.trace_id)
        if sale and position.exit_plan.ask_before_exits:
            sale = exit_rules.sale_that_cannot_wait(now) or (sale if self._consent(position, sale) else None)
        if sale and sale.keep_qty and len(self._book.selling) >= _MOST_STOPS_DOWN:
            return "still_due"  # A trim can wait for the next round.
        if sale:
            self._sell(position, sale)
            after = self._book.positions.get(position.ticker)
            return "sold" if after is None or after.qty < position.qty else "still_due"
        if is_quoted and stop:
            # Between ratchets this restores a stop that someone has lowered at the broker.
            self._exits.raise_stop(position, stop, now.due_stop_price)
        return "nothing_due"

    def _sell(self, position: Position, sale: Sale) -> None:
        """One at a time: the next stop comes down only once this sale has ended, or is stuck."""
        if self._broker.capabilities.is_real_time and not nyse().is_open(self._book.clock.now()):
            return  # The close has come meanwhile, and the shares would spend the night without a stop.
        self._exits.advance(self._exits.begin(position, sale))
        for _ in range(_PAUSES_FOR_A_SALE):
            if not ((selling := self._book.positions.get(position.ticker)) and selling.pending_exit):
                return
            self._connection.pause()
            self._exits.advance(selling)


def _splits(position: Position, context: SessionContext) -> tuple[date, ...]:
    settled = max(position.entry_session, position.split_on or date.min)
    return tuple(one.ex_date for one in context.splits_between(position.ticker, settled + timedelta(days=1), date.max))


def _has_missed_close(position: Position, context: SessionContext) -> bool:
    if position.entry_session == context.session:
        return False
    return (position.closing_reviewed_on or date.min) < nyse().shift(context.session, -1)


def _highest_high(
    position: Position, quote: Quote | None, context: SessionContext, is_close: bool, has_missed_close: bool
) -> float:
    past = 0 if position.split_on else context.past_highs.get(position.ticker, 0)
    if quote is None or not is_close:
        return past if has_missed_close else 0
    # A paper home buys during the day, perhaps after its high.
    is_entry_day = context.conditions.mode == "paper" and position.entry_session == context.session
    is_high_too_early = is_entry_day and quote.session_high <= (position.high_at_entry or math.inf)
    return max(past, quote.price if is_high_too_early else quote.session_high)
