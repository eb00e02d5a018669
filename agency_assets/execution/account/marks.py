"""Values the account: its drawdown now, and its mark at the close."""

from decimal import Decimal

from agency_assets.core.broker import Broker, BrokerPosition
from agency_assets.core.contracts.account import Holding
from agency_assets.core.money import cents, worth
from agency_assets.core.records import Mark, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.breaks import differences
from agency_assets.execution.account.reconcile import live_stop
from agency_assets.execution.exits import exit_rules
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.session_context import SessionContext


def assess_risk(book: Book, broker: Broker, context: SessionContext) -> Decimal:
    nav = broker.nav_usd()
    book.save_risk(drawdown.assess(book.risk, nav, context.session, context.policy.risk), "nav")
    return nav


def closing_mark(book: Book, broker: Broker, context: SessionContext) -> Mark:
    held = broker.positions()
    assess_risk(book, broker, context)
    holdings = [
        _holding(book.positions[ticker], held[ticker], broker, context)
        for ticker in sorted(book.positions.keys() & held.keys())
        if held[ticker].qty >= 1
    ]
    others = book.others_among(held)
    nav = book.cash_usd + sum(cents(one.value_usd) for group in (holdings, others) for one in group)
    is_agreed = not differences(book, held, broker.account().cash_usd)
    return Mark(
        session=context.session,
        cash_usd=book.cash_usd,
        nav_usd=nav,
        reserved_usd=cents(sum(exposure.value_usd for exposure in book.reserved())),
        holdings=holdings,
        other_holdings=others,
        risk=drawdown.after_close(book.risk, nav if is_agreed else broker.nav_usd()),
        cooldowns={ticker: until for ticker, until in sorted(book.cooldowns.items()) if until > book.session},
        agrees_with_broker=is_agreed,
        notes=book.notes,
    )


def _holding(position: Position, held: BrokerPosition, broker: Broker, context: SessionContext) -> Holding:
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
        has_server_stop=live_stop(position, broker) is not None,
        has_earnings_risk=exit_rules.faces_earnings(position, context.facts(position.ticker), context.session),
    )
