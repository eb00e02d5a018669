"""Reading the agency's own orders at the broker, through all their replacements."""

from collections.abc import Sequence

from agency_assets.core.broker import Broker, BrokerOrder, OrderType
from agency_assets.core.records import Position
from agency_assets.execution.account.book import Book


def own_order_ids(ticker: str, book: Book, broker: Broker) -> set[str]:
    """Legs have ids that the broker drew, and new ones after each replace, even one whose reply was lost."""
    position, entry = book.positions.get(ticker), book.open_entries.get(ticker)
    roots = [position.stop_order_id, position.target_order_id] if position else []
    client_ids = [entry.client_order_id] if entry else []
    if position and position.pending_exit:
        client_ids += [position.pending_exit.sell_client_id, position.pending_exit.protect_client_id]
    for first in filter(None, map(broker.order_by_client_id, client_ids)):
        roots += [one.id for parent in lineage(broker, first.id) for one in (parent, *parent.legs)]
    return {order_id for root in roots for order_id in lineage_ids(broker, root)}


def lineage_ids(broker: Broker, order_id: str | None) -> list[str]:
    return [order.id for order in lineage(broker, order_id)] if order_id else []


def lineage(broker: Broker, order_id: str) -> list[BrokerOrder]:
    """The order and those that replaced it. A replacement that lost to a fill is none of them."""
    order = broker.order(order_id)
    return [order, *lineage(broker, order.replaced_by)] if order.status == "replaced" and order.replaced_by else [order]


def current_order(broker: Broker, order_id: str) -> BrokerOrder:
    order = broker.order(order_id)
    return current_order(broker, order.replaced_by) if order.status == "replaced" and order.replaced_by else order


def is_booked(book: Book, orders: list[BrokerOrder]) -> bool:
    """Whether the fills that an order and its replacements report have reached the book."""
    return book.booked_shares(orders) >= max([order.filled_qty for order in orders])


def has_unbooked_exit(position: Position, book: Book, broker: Broker) -> bool:
    exits = filter(None, (position.stop_order_id, position.target_order_id))
    return not all(is_booked(book, lineage(broker, order_id)) for order_id in exits)


def live_stop(position: Position, broker: Broker) -> BrokerOrder | None:
    """The stop at the broker, if one covers every share."""
    stop = current_order(broker, stop_id) if (stop_id := position.stop_order_id) else None
    return stop if stop and not stop.is_final and stop.qty - stop.filled_qty >= position.qty else None


def legs_of(parents: Sequence[BrokerOrder]) -> dict[str, str | None]:
    """The legs of a replaced entry may stay under its first parent, or be made anew under the last."""

    def newest(kind: OrderType) -> str | None:
        return next(filter(None, (parent.exit_id(kind) for parent in reversed(parents))), None)

    return {"stop_order_id": newest("stop"), "target_order_id": newest("limit")}


def is_protected(position: Position, book: Book, broker: Broker) -> bool:
    """The stop of a bracket waits for the whole entry to fill."""
    entry = book.open_entries.get(position.ticker)
    if entry and entry.bracket_order_id and current_order(broker, entry.bracket_order_id).status != "filled":
        return False
    return live_stop(position, broker) is not None
