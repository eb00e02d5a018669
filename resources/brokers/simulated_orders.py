"""The simulated broker's order book, with Alpaca's rules for groups of orders."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime

from agency_assets.core.broker import FINAL_STATUSES, BrokerOrder, BrokerRejectedError, OrderRequest, OrderType, Side


@dataclass(slots=True)
class Order:
    id: str
    client_order_id: str
    group: str
    ticker: str
    side: Side
    type: OrderType
    status: str
    qty: int
    price: float | None
    filled_qty: int = 0
    avg_fill_price: float | None = None
    replaced_by: str | None = None
    placed_at: datetime | None = None

    @property
    def is_working(self) -> bool:
        return self.status not in FINAL_STATUSES


def _is_parent(order: Order) -> bool:
    return order.id == order.group or order.side == "buy"


@dataclass
class OrderBook:
    count: int = 0
    groups: dict[str, list[Order]] = field(default_factory=dict)
    """By the id of each group's first order."""

    def __post_init__(self) -> None:
        self._by_id = {order.id: order for group in self.groups.values() for order in group}
        self._by_client_id = {order.client_order_id: order for order in self._by_id.values()}
        self._views: dict[str, BrokerOrder] = {}
        """Kept until an order of the same group changes, which `amend` is always told."""
        self._index_working()

    def _index_working(self) -> None:
        self._working = {
            order.id: order for group in self.groups.values() for order in group if order.status not in FINAL_STATUSES
        }
        self._working_of: dict[str, dict[str, Order]] = defaultdict(dict)
        for order in self._working.values():
            self._working_of[order.ticker][order.id] = order

    def forget_finished(self, still_held: Container[str]) -> None:
        """Client ids contain their session, so those of finished trades cannot come again."""
        for parent, group in list(self.groups.items()):
            if group[0].ticker not in still_held and not any(order.is_working for order in group):
                for order in self.groups.pop(parent):
                    del self._by_id[order.id], self._by_client_id[order.client_order_id]
                    self._views.pop(order.id, None)
        self._index_working()

    def _drop_views(self, order: Order) -> None:
        """Its own, and those that show it as a leg."""
        self._views.pop(order.id, None)
        for member in self.groups[order.group]:
            if _is_parent(member):
                self._views.pop(member.id, None)

    def amend(self, order: Order, status: str) -> None:
        """Follows every change to an order."""
        order.status = status
        self._drop_views(order)
        if status in FINAL_STATUSES:
            del self._working[order.id], self._working_of[order.ticker][order.id]
        else:
            self._working[order.id] = self._working_of[order.ticker][order.id] = order

    def add(
        self,
        client_id: str | None,
        like: OrderRequest | Order,
        side: Side,
        kind: OrderType,
        price: float | None,
        group: str | None = None,
    ) -> Order:
        if client_id in self._by_client_id:
            raise BrokerRejectedError("client_order_id must be unique")
        self.count += 1
        order_id = f"sim-{self.count}"
        status = "held" if kind == "stop" else "new"
        order = Order(
            order_id, client_id or order_id, group or order_id, like.ticker, side, kind, status, like.qty, price
        )
        self.groups.setdefault(order.group, []).append(order)
        self._by_id[order_id] = self._by_client_id[order.client_order_id] = order
        self.amend(order, status)
        return order

    def accept(self, request: OrderRequest) -> Order:
        client_id = request.client_order_id
        if request.order_class == "market":
            return self.add(client_id, request, "sell", "market", None)
        if request.order_class == "oco":
            parent = self.add(client_id, request, "sell", "limit", request.take_profit_price)
        else:
            parent = self.add(client_id, request, "buy", "limit", request.limit_price)
            self.add(None, request, "sell", "limit", request.take_profit_price, parent.id).status = "held"
        self.add(None, request, "sell", "stop", request.stop_loss_price, parent.id)
        return parent

    def get(self, order_id: str) -> Order:
        if order_id not in self._by_id:
            raise BrokerRejectedError("order not found")
        return self._by_id[order_id]

    def by_client_id(self, client_id: str) -> Order | None:
        return self._by_client_id.get(client_id)

    def working(self) -> list[Order]:
        return list(self._working.values())

    def working_of(self, ticker: str) -> list[Order]:
        return list(self._working_of[ticker].values())

    def is_active(self, order: Order) -> bool:
        """A bracket's legs wait until its entry has filled completely."""
        parent = self.groups[order.group][0]
        while parent.side == "buy" and parent.replaced_by:
            parent = self._by_id[parent.replaced_by]
        return order.is_working and (order is parent or parent.side == "sell" or parent.status == "filled")

    def cancel_group(self, order: Order) -> None:
        for member in self.groups[order.group]:
            if member.id in self._working:
                self.amend(member, "canceled")

    def reserved(self, ticker: str) -> int:
        """Shares that open sells hold back. A stop and its target hold the same ones."""
        shares = 0
        for order in self._working_of[ticker].values():
            if order.type != "limit" and order.side == "sell" and self.is_active(order):
                shares += order.qty
        return shares

    def view(self, order_id: str) -> BrokerOrder:
        if order_id not in self._views:
            self._views[order_id] = self._view(self.get(order_id))
        return self._views[order_id]

    def _view(self, order: Order) -> BrokerOrder:
        members = self.groups[order.group][1:] if _is_parent(order) else None
        return BrokerOrder(
            order.id,
            order.client_order_id,
            order.ticker,
            order.side,
            order.type,
            order.status,
            order.qty,
            order.price,
            order.filled_qty,
            order.avg_fill_price,
            order.replaced_by,
            tuple([self.view(leg.id) for leg in members if leg.side == "sell" and leg.status != "replaced"])
            if members
            else (),
        )
