"""Values the account: its drawdown now, and its mark at the close."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import cast

from agency_assets.core.broker import Broker, BrokerPosition
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import Holding, OpenBuy
from agency_assets.core.money import ZERO, cents, worth
from agency_assets.core.records import NO_PRICE, Mark, MissedSplit, Position, Posting
from agency_assets.execution.account.adoption import marked_price, may_be_a_split
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.breaks import differences
from agency_assets.execution.account.orders import is_protected, live_stop
from agency_assets.execution.exits import exit_rules
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.session_context import SessionContext


def assess_risk(book: Book, broker: Broker, held: Mapping[str, BrokerPosition], context: SessionContext) -> Decimal:
    """Cash can move before it is listed, and a fill before it is booked. A loss counts only if both sides show it."""
    nav = broker.nav_usd()
    as_booked = (
        book.cash_usd + sum(worth(one.qty, one.price) for one in held.values())
        if broker.capabilities.is_shared
        else nav
    )
    book.save_risk(drawdown.assess(book.risk, max(nav, as_booked), context.session, context.policy.risk), "nav")
    return nav


def _as_at_the_close(book: Book, ticker: str, held: BrokerPosition, context: SessionContext) -> BrokerPosition:
    """A mark that is made the next morning may find the price of that day's split, on the old number of shares."""
    position, ex_date = book.positions.get(ticker), nyse().shift(context.session, 1)
    if position is None or position.split_on == context.session:
        return held
    before = marked_price(book, position)
    for split in context.splits_between(ticker, ex_date, ex_date):
        if may_be_a_split(before, held.price) and not may_be_a_split(before, held.price * split.ratio):
            return held._replace(price=held.price * split.ratio)
    return held


def closing_mark(book: Book, broker: Broker, context: SessionContext) -> Mark:
    held = broker.positions()
    if not broker.capabilities.applies_splits:
        held = {ticker: _as_at_the_close(book, ticker, one, context) for ticker, one in held.items()}
    assess_risk(book, broker, held, context)
    holdings = [
        _holding(
            book.positions[ticker], held[ticker].price, is_protected(book.positions[ticker], book, broker), context
        )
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
        open_buys=_open_buys(book),
        risk=drawdown.after_close(book.risk, nav if is_agreed else min(nav, broker.nav_usd())),
        cooldowns={ticker: until for ticker, until in sorted(book.cooldowns.items()) if until > book.session},
        agrees_with_broker=is_agreed,
        notes=book.notes,
    )


def late_mark(book: Book, broker: Broker, closes: Mapping[str, float], context: SessionContext) -> Mark:
    """Of a session that was missed: the ledger as it stood then, at that day's closes. It sets off no sale."""
    session, ledger, before = context.session, book.ledger, cast(Mark, book.last_mark)
    since = min([session, *(one.entry_session for one in before.holdings)])
    then = {one.trace_id: one for one in ledger.between(Position, since, session)}
    held = sorted((one for one in then.values() if one.is_open), key=lambda one: one.ticker)
    prices = {one.ticker: _late_price(book, one, closes.get(one.ticker)) for one in held}
    holdings = [
        _holding(one, prices[one.ticker] or marked_price(book, one), _has_kept_its_stop(book, broker, one), context)
        for one in held
    ]
    posting, others = ledger.last(Posting, before=nyse().shift(session, 1)), before.other_holdings
    cash = posting.cash_after_usd if posting else ZERO
    nav = cash + sum(cents(one.value_usd) for group in (holdings, others) for one in group)
    later = ledger.between(Posting, nyse().shift(session, 1), date.max)
    unpriced = [f"{one.ticker}: {NO_PRICE}, valued at its last price" for one in holdings if not prices[one.ticker]]
    risk = book.risk
    if not others and not unpriced:  # Otherwise the value is a guess, which must raise no high-water mark.
        counted = nav + sum(one.amount_usd for one in later if one.kind == "deposit")
        # The marks have since been lowered by the false loss of any later split that the broker missed.
        missed = ledger.between(MissedSplit, session, date.max)
        counted -= sum(one.false_loss_usd for one in missed if one.ex_date > session)
        halted_through = drawdown.assess(risk, counted, session, context.policy.risk).halted_through
        halted_through = max(filter(None, (halted_through, risk.halted_through)), default=None)
        risk = drawdown.after_close(risk, counted).model_copy(update={"halted_through": halted_through})
    return Mark(
        session=session,
        cash_usd=cash,
        nav_usd=nav,
        reserved_usd=cents(sum(exposure.value_usd for exposure in book.reserved())),
        holdings=holdings,
        other_holdings=others,
        open_buys=_open_buys(book),
        risk=risk,
        cooldowns={ticker: until for ticker, until in sorted(book.cooldowns.items()) if until > session},
        agrees_with_broker=not differences(book, broker.positions(), broker.account().cash_usd),
        notes=["marked late: the session was missed, and its closing exits may not have run", *unpriced],
    )


def _open_buys(book: Book) -> list[OpenBuy]:
    return [OpenBuy(ticker=one.ticker, themes=list(one.themes), value_usd=one.value_usd) for one in book.reserved()]


def _late_price(book: Book, position: Position, close: float | None) -> float | None:
    """On the basis of the shares that the ledger had then. None after a move that may be a split."""
    now, before = book.ledger.last_of_trace(Position, position.trace_id or "") or position, marked_price(book, position)
    # Each split since has divided the entry price by its ratio.
    bases = (close, close * position.entry_price / now.entry_price) if close else ()
    return next((price for price in bases if not may_be_a_split(before, price)), None)


def _has_kept_its_stop(book: Book, broker: Broker, position: Position) -> bool:
    now = book.ledger.last_of_trace(Position, position.trace_id or "") or position
    return live_stop(now, broker) is not None if now.is_open else now.exit_reason != "NO_SERVER_STOP"


def _holding(position: Position, price: float, has_server_stop: bool, context: SessionContext) -> Holding:
    return Holding(
        ticker=position.ticker,
        trace_id=position.trace_id or "",
        themes=position.themes,
        entry_session=position.entry_session,
        max_hold_exit_date=position.max_hold_exit_date,
        qty=position.qty,
        entry_price=position.entry_price,
        last_price=price,
        value_usd=float(worth(position.qty, price)),
        atr_at_entry=position.atr_at_entry,
        current_stop_price=position.stop_price,
        take_profit_price=position.take_profit_price,
        has_server_stop=has_server_stop,
        has_earnings_risk=exit_rules.faces_earnings(position, context.session),
    )
