"""Brings the book up to date with what happened at the broker."""

from agency_assets.core.broker import Activity, Broker, BrokerOrder
from agency_assets.core.contracts.account import ExitReason
from agency_assets.core.records import Entry, Position
from agency_assets.execution.book import Book


def catch_up(book: Book, broker: Broker) -> None:
    # A fill can be matched to its entry only once the entry's order id is known.
    for entry in list(book.open_entries.values()):
        if entry.bracket_order_id is None and (order := broker.order_by_client_id(entry.client_order_id)):
            acknowledge(book, entry, order)
    for activity in broker.activities(book.last_activity_id):
        book.post(activity, _exit_reason(activity, book.positions.get(activity.ticker or ""), broker))


def acknowledge(book: Book, entry: Entry, order: BrokerOrder) -> Entry:
    legs = {"sl_leg_id": order.exit_id("stop"), "tp_leg_id": order.exit_id("limit")}
    return book.save_entry(entry, status="SUBMITTED", bracket_order_id=order.id, **legs)


def current_order(broker: Broker, order_id: str) -> BrokerOrder:
    order = broker.order(order_id)
    return current_order(broker, order.replaced_by) if order.replaced_by else order


def live_stop(position: Position, broker: Broker) -> BrokerOrder | None:
    """The stop at the broker, if one covers every share."""
    stop = current_order(broker, position.stop_order_id) if position.stop_order_id else None
    return stop if stop and not stop.is_final and stop.qty - stop.filled_qty >= position.qty else None


def stop_reason(position: Position) -> ExitReason:
    return "CHANDELIER_STOP" if position.stop_price > position.initial_stop_price else "STOP_HIT"


def _exit_reason(activity: Activity, position: Position | None, broker: Broker) -> ExitReason | None:
    if activity.kind == "delisting":
        return "DELISTED"
    if activity.kind != "sell" or position is None or activity.order_id is None:
        return None
    order_type = broker.order(activity.order_id).type
    if order_type == "stop":
        return stop_reason(position)
    if order_type == "limit":
        return "TAKE_PROFIT"
    return position.pending_exit.reason if position.pending_exit else "NO_SERVER_STOP"
