"""Watches the holdings: drawdown, exits, the stop ratchet, and the mark at the close."""

from agency_assets.core.broker import Broker, BrokerOrder, BrokerPosition, Quotes
from agency_assets.core.contracts.account import Holding
from agency_assets.core.money import cents, worth
from agency_assets.core.records import Mark, Position
from agency_assets.execution import drawdown, exit_rules
from agency_assets.execution.book import Book
from agency_assets.execution.briefing import Briefing
from agency_assets.execution.exit_orders import ExitOrders
from agency_assets.execution.exit_rules import Situation
from agency_assets.execution.reconcile import catch_up, live_stop

NO_PRICE = "no price"
_MOST_SALES_PER_ROUND = 4
"""Three rules can each trim, and a fourth can then close."""


class Monitor:
    def __init__(self, book: Book, broker: Broker, quotes: Quotes, exits: ExitOrders) -> None:
        self._book, self._broker, self._quotes, self._exits = book, broker, quotes, exits

    def review(self, briefing: Briefing, *, is_close: bool) -> None:
        book = self._book
        catch_up(book, self._broker)
        for position in list(book.positions.values()):
            self._exits.advance(position)
        held = self._broker.positions()
        nav = book.nav_usd(held)
        book.save_risk(drawdown.assess(book.risk, nav, briefing.session, briefing.policy.risk), "nav")
        for ticker in [ticker for ticker in book.positions if ticker in held and ticker not in book.open_entries]:
            self._review_position(ticker, held[ticker].price, float(nav), briefing, is_close)

    def _review_position(self, ticker: str, last_price: float, nav: float, briefing: Briefing, is_close: bool) -> None:
        quote = self._quotes.quote(ticker)
        for _ in range(_MOST_SALES_PER_ROUND):
            position = self._book.positions.get(ticker)
            if position is None or position.pending_exit:
                return
            if is_close and quote and quote.session_high > position.highest_high:
                position = self._book.save_position(position, highest_high=quote.session_high)
            stop = live_stop(position, self._broker)
            now = Situation(
                position=position,
                session=briefing.session,
                is_close=is_close,
                price=(quote.bid or quote.price) if quote else last_price,
                facts=briefing.facts(ticker),
                is_ethical=briefing.is_ethical(ticker),
                has_server_stop=stop is not None,
                tier=self._book.risk.tier,
                nav_usd=nav,
                mode=briefing.conditions.mode,
            )
            if not self._act(now, stop, is_quoted=quote is not None):
                return

    def _act(self, now: Situation, stop: BrokerOrder | None, is_quoted: bool) -> bool:
        """Whether something was sold, so that the rules need asking again."""
        position = now.position
        # While a ticker does not trade, only the holding limit forces a sale.
        sale = exit_rules.most_urgent_sale(now) if is_quoted else exit_rules.holding_limit(now)
        if now.is_close and not is_quoted:
            outcome = "sold at its last price" if sale else "valued at its last price"
            self._book.note(f"{position.ticker}: {NO_PRICE}, {outcome}", position.trace_id)
        if sale:
            self._exits.advance(self._exits.begin(position, sale))
            after = self._book.positions.get(position.ticker)
            return after is not None and after.qty < position.qty
        if now.is_close and is_quoted and stop:
            self._exits.raise_stop(position, stop, exit_rules.ratcheted_stop(now))
        return False

    def resume(self, cause: str) -> None:
        nav = self._book.nav_usd(self._broker.positions())
        self._book.save_risk(drawdown.resumed(self._book.risk, nav), cause)
        self._book.note(cause)

    def mark(self, briefing: Briefing) -> None:
        book, held = self._book, self._broker.positions()
        nav = book.nav_usd(held)
        book.save_risk(drawdown.assess(book.risk, nav, briefing.session, briefing.policy.risk), "nav")
        booked = {ticker: position.qty for ticker, position in book.positions.items()}
        book.save_mark(
            Mark(
                session=briefing.session,
                cash_usd=book.cash_usd,
                nav_usd=nav,
                reserved_usd=cents(sum(exposure.value_usd for exposure in book.reserved())),
                holdings=[
                    self._holding(book.positions[ticker], held[ticker], briefing)
                    for ticker in sorted(booked.keys() & held.keys())
                ],
                risk=drawdown.after_close(book.risk, nav),
                cooldowns={ticker: until for ticker, until in sorted(book.cooldowns.items()) if until > book.session},
                agrees_with_broker=book.cash_usd == self._broker.account().cash_usd
                and booked == {ticker: position.qty for ticker, position in held.items()},
                notes=book.notes,
            )
        )

    def _holding(self, position: Position, held: BrokerPosition, briefing: Briefing) -> Holding:
        return Holding(
            ticker=position.ticker,
            trace_id=position.trace_id or "",
            themes=position.themes,
            entry_session=position.entry_session,
            max_hold_exit_date=position.max_hold_exit_date,
            qty=position.qty,
            entry_price=position.entry_price,
            last_price=held.price,
            value_usd=float(worth(position.qty, held.price)),
            atr_at_entry=position.atr_at_entry,
            current_stop_price=position.stop_price,
            take_profit_price=position.take_profit_price,
            has_server_stop=live_stop(position, self._broker) is not None,
            has_earnings_risk=exit_rules.faces_earnings(position, briefing.facts(position.ticker), briefing.session),
        )
