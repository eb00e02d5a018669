"""Brings the book up to date with what happened at the broker."""

from dataclasses import replace

from agency_assets.core import ids
from agency_assets.core.broker import Activity, Broker, BrokerOrder
from agency_assets.core.contracts.account import ExitReason
from agency_assets.core.money import cents
from agency_assets.core.records import Entry, Position
from agency_assets.execution.account.book import Book


def catch_up(book: Book, broker: Broker) -> None:
    for entry in list(book.open_entries.values()):
        if entry.bracket_order_id is None and (order := broker.order_by_client_id(entry.client_order_id)):
            acknowledge(book, entry, order)
    for activity in broker.activities(book.activities_since):
        if not book.has_booked(activity):
            _post(activity, book, broker)


def _post(activity: Activity, book: Book, broker: Broker) -> None:
    position, entry = book.positions.get(activity.ticker or ""), book.open_entries.get(activity.ticker or "")
    if activity.kind == "buy":
        book.post(activity, is_own=entry is not None and _is_fill_of(entry, activity, broker))
    elif activity.kind == "sell" and position and activity.order_id:
        _post_sale(activity, broker.order(activity.order_id), position, book, broker)
    else:
        book.post(activity, "DELISTED" if activity.kind == "delisting" else None, is_own=position is not None)


def _is_fill_of(entry: Entry, activity: Activity, broker: Broker) -> bool:
    if activity.order_id == entry.bracket_order_id:
        return True
    order, client_id = entry.order, broker.order(activity.order_id or "").client_order_id
    if ids.is_of_trade(client_id, order.account_id, order.session, order.ticker):
        return True
    return bool(entry.bracket_order_id) and activity.order_id in _lineage_ids(broker, entry.bracket_order_id)


def _post_sale(activity: Activity, order: BrokerOrder, position: Position, book: Book, broker: Broker) -> None:
    if reason := _own_exit_reason(order, position, book, broker):
        book.post(activity, reason)
        return
    # Someone else's sale takes that person's shares first, and then the agency's.
    own_qty = min(max(-activity.qty - position.others_qty, 0), position.qty)
    own_usd = cents(activity.amount_usd * own_qty / -activity.qty) if own_qty else 0
    with book.ledger.transaction():
        if own_qty != -activity.qty or not own_qty:
            theirs = replace(activity, qty=activity.qty + own_qty, amount_usd=activity.amount_usd - own_usd)
            book.post(theirs, is_own=False)
            activity = replace(activity, id=f"{activity.id}/own", qty=-own_qty, amount_usd=cents(own_usd))
        if own_qty:
            book.post(activity, "MANUAL")


def _own_exit_reason(order: BrokerOrder, position: Position, book: Book, broker: Broker) -> ExitReason | None:
    pending = position.pending_exit
    if order.type == "market":
        return pending.reason if pending and order.client_order_id == pending.sell_client_id else None
    is_own = order.id in (position.stop_order_id, position.target_order_id) or order.id in own_order_ids(
        position.ticker, book, broker
    )
    return None if not is_own else stop_reason(position) if order.type == "stop" else "TAKE_PROFIT"


def own_order_ids(ticker: str, book: Book, broker: Broker) -> set[str]:
    """Legs have ids that the broker drew, and new ones after each replace, even one whose reply was lost."""
    position, entry = book.positions.get(ticker), book.open_entries.get(ticker)
    roots = [position.stop_order_id, position.target_order_id] if position else []
    client_ids = [entry.client_order_id] if entry else []
    if position and position.pending_exit:
        client_ids += [position.pending_exit.sell_client_id, position.pending_exit.protect_client_id]
    for first in filter(None, map(broker.order_by_client_id, client_ids)):
        roots += [one.id for parent in lineage(broker, first.id) for one in (parent, *parent.legs)]
    return {order_id for root in roots for order_id in _lineage_ids(broker, root)}


def _lineage_ids(broker: Broker, order_id: str | None) -> list[str]:
    return [order.id for order in lineage(broker, order_id)] if order_id else []


def acknowledge(book: Book, entry: Entry, order: BrokerOrder) -> Entry:
    legs = {"sl_leg_id": order.exit_id("stop"), "tp_leg_id": order.exit_id("limit")}
    return book.save_entry(entry, status="SUBMITTED", bracket_order_id=order.id, **legs)


def lineage(broker: Broker, order_id: str) -> list[BrokerOrder]:
    """The order and those that replaced it. A replacement that lost to a fill is none of them."""
    order = broker.order(order_id)
    return [order, *lineage(broker, order.replaced_by)] if order.status == "replaced" and order.replaced_by else [order]


def current_order(broker: Broker, order_id: str) -> BrokerOrder:
    return lineage(broker, order_id)[-1]


def is_booked(book: Book, orders: list[BrokerOrder]) -> bool:
    """Whether the fills that an order and its replacements report have reached the book."""
    return book.booked_shares(orders) >= max(order.filled_qty for order in orders)


def has_unbooked_exit(position: Position, book: Book, broker: Broker) -> bool:
    exits = filter(None, (position.stop_order_id, position.target_order_id))
    return not all(is_booked(book, lineage(broker, order_id)) for order_id in exits)


def live_stop(position: Position, broker: Broker) -> BrokerOrder | None:
    """The stop at the broker, if one covers every share."""
    stop = current_order(broker, position.stop_order_id) if position.stop_order_id else None
    return stop if stop and not stop.is_final and stop.qty - stop.filled_qty >= position.qty else None


def stop_reason(position: Position) -> ExitReason:
    return "CHANDELIER_STOP" if position.stop_price > position.initial_stop_price else "STOP_HIT"
