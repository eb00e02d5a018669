"""The account as it is at the broker now, for sizing and the order gate."""

from agency_assets.core.broker import Broker, BrokerOrder, Quotes
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.reconcile import own_order_ids
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.gates import Account, Exposure, exposure_of_others
from agency_assets.portfolio.session_context import SessionContext


def orders_of_others(book: Book, broker: Broker, side: str | None = None) -> list[BrokerOrder]:
    orders = [order for order in broker.open_orders() if side in (None, order.side)]
    own = {ticker: own_order_ids(ticker, book, broker) for ticker in {order.ticker for order in orders}}
    return [order for order in orders if order.id not in own[order.ticker]]


def account_now(book: Book, broker: Broker, quotes: Quotes, context: SessionContext) -> Account:
    """A gain since the last close raises no cap until it has been marked."""
    held, reserved, session = broker.positions(), book.reserved(), book.session
    exposures = [
        Exposure(ticker, own.qty * held[ticker].price, own.themes)
        for ticker, own in book.positions.items()
        if ticker in held
    ]
    exposures += [exposure_of_others(one.ticker, one.value_usd, context) for one in book.others_among(held)]
    for order in orders_of_others(book, broker, "buy") if broker.capabilities.is_shared else ():
        price = order.price or (quote.price if (quote := quotes.quote(order.ticker)) else 0)
        reserved.append(exposure_of_others(order.ticker, (order.qty - order.filled_qty) * price, context))
    cash = float(book.cash_usd)
    return Account(
        nav_usd=min(cash + sum(one.qty * one.price for one in held.values()), float(book.risk.last_close_nav_usd)),
        cash_usd=cash - sum(one.value_usd for one in reserved),
        exposures=(*exposures, *reserved),
        tier=book.risk.tier,
        is_daily_loss_halt=drawdown.is_halted(book.risk, session),
        cooling_down=[ticker for ticker, until in book.cooldowns.items() if until >= session],
    )
