"""The state of an Alpaca paper account, with the traps that its documentation and its users describe."""

import math
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from agency_assets.core.calendar import NEW_YORK, nyse

FINAL = ("filled", "canceled", "expired", "rejected", "replaced")
_CHANGING = ("accepted", "pending_new", "pending_cancel", "pending_replace")


class RefusalError(Exception):
    def __init__(self, status, message, code=None):
        self.status, self.message, self.code = status, message, code or status * 100_000 + 10_000


@dataclass(eq=False)
class Order:
    id: str
    client_order_id: str
    symbol: str
    side: str
    type: str
    qty: int
    price: float | None
    order_class: str
    time_in_force: str
    status: str
    created_at: datetime
    arrived: float
    """By time.monotonic."""
    group: list = field(default_factory=list, repr=False)
    is_leg: bool = False
    is_manual: bool = False
    filled_qty: int = 0
    filled_usd: float = 0
    replaces: "Order | None" = field(default=None, repr=False)
    replaced_by: str | None = None
    updated_at: datetime | None = None
    shows_legs: bool = True

    @property
    def is_working(self):
        return self.status not in FINAL

    @property
    def left(self):
        return self.qty - self.filled_qty

    @property
    def is_active(self):
        """Legs wait for a complete fill, and a replacement for the end of the order that it replaces."""
        if not self.is_working or self.status == "pending_new":
            return False
        buys = [one for one in self.group if one.side == "buy"]
        return self.side == "buy" or not buys or any(one.status == "filled" for one in buys)


class Market:
    """`delay` is the number of requests that still find a cancel or a replace pending.

    An order needs `fill_time` to fill, and every tenth purchase fills in two parts. The funding is listed minutes
    after the money, and the fees on sales in the evening. The legs of a replaced entry stay under its first parent,
    and move to the second on the next such entry, unless `legs_under` says which.
    """

    def __init__(self, now, cash=100_000):
        self.now, self.cash = now, Decimal(cash)
        self.account_id, self.account_number = "paper-account-1", "PA0000001"
        self.configuration = {"no_shorting": False, "max_margin_multiplier": "4"}
        self.orders, self.positions, self.activities = [], {}, []
        self.prices, self.highs, self.spread, self.untradable = {}, {}, 0.02, set()
        self.delay, self.activity_lag, self.renews_legs = 1, timedelta(), False
        self.fill_time, self.charges_fees, self.legs_under = timedelta(seconds=2), True, None
        self._shares_on_offer, self._pending, self._by_id, self._replaced_entries = {}, [], {}, 0
        self.unlisted, self._is_funded = {}, False

    def _list_what_is_due(self):
        if not self._is_funded:
            self._is_funded, self.unlisted[self.now() + timedelta(minutes=10), "JNLC"] = True, self.cash
        for at, kind in sorted(key for key in self.unlisted if key[0] <= self.now()):
            self._record(kind, date=str(at.astimezone(NEW_YORK).date()), net_amount=str(self.unlisted.pop((at, kind))))

    def _charge_fees(self, qty, price):
        fee = Decimal(math.ceil(qty * (price * 0.00278 + 0.0166))) / 100
        evening = self.now().astimezone(NEW_YORK).replace(hour=20, minute=15, second=0, microsecond=0), "FEE"
        self.cash, self.unlisted[evening] = self.cash - fee, self.unlisted.get(evening, 0) - fee

    def set_price(self, ticker, price, shares=None):
        """Fills what is due, even if it is being cancelled. Until the next price, at most `shares` trade."""
        today = ticker, self.now().astimezone(NEW_YORK).date()
        self.prices[ticker], self.highs[today] = price, max(price, self.highs.get(today, 0))
        self._shares_on_offer[ticker] = 10**9 if shares is None else shares
        self._match()
        self.finish_pending()

    def split(self, ticker, ratio, is_applied=False, keeps_orders=False):
        """No activity tells of it. Left unapplied, the shares stay as they are and the stop is rejected."""
        for order in self.working(ticker):
            if keeps_orders:
                order.qty, order.price = order.filled_qty + int(order.left * ratio), round(order.price / ratio, 2)
            elif is_applied or order.type == "stop":
                order.status = "canceled" if is_applied else "rejected"
        if is_applied and ticker in self.positions:
            self.positions[ticker] = int(self.positions[ticker] * ratio)
        self.highs = {key: high for key, high in self.highs.items() if key[0] != ticker}
        self.set_price(ticker, round(self.prices[ticker] / ratio, 2))

    def trade_by_hand(self, ticker, side, qty, limit=None):
        kind = {"type": "limit", "limit_price": limit} if limit else {"type": "market"}
        order = self.submit({"symbol": ticker, "side": side, "qty": qty, "time_in_force": "gtc", **kind})
        order.is_manual = True
        self._match()
        return order

    def book_cash(self, kind, amount, ticker=None):
        self.cash += Decimal(amount)
        self._record(kind, date=str(self.now().astimezone(NEW_YORK).date()), net_amount=str(amount), symbol=ticker)

    def end_group(self, order, status="canceled"):
        for member in order.group:
            if member.is_working:
                member.status = status

    def working(self, ticker=None):
        return [order for order in self.orders if order.is_working and ticker in (None, order.symbol)]

    def stops(self, ticker):
        return [order for order in self.working(ticker) if order.type == "stop" and order.is_active]

    def available(self, ticker):
        """A stop and its target reserve the same shares."""
        reserved = {}
        for order in self.working(ticker):
            if order.side == "sell" and order.is_active:
                reserved[id(order.group)] = max(order.left, reserved.get(id(order.group), 0))
        return self.positions.get(ticker, 0) - sum(reserved.values())

    @property
    def equity(self):
        return self.cash + sum(qty * Decimal(str(self.prices[ticker])) for ticker, qty in self.positions.items())

    @property
    def buying_power(self):
        multiplier = int(self.configuration["max_margin_multiplier"])
        buys = sum(one.left * (one.price or 0) for one in self.working() if one.side == "buy" and one.is_active)
        return float(self.cash + (multiplier - 1) * self.equity) - buys

    def find(self, order_id):
        if order_id not in self._by_id:
            raise RefusalError(404, "order not found")
        return self._by_id[order_id]

    def submit(self, asked):
        symbol, side, qty = asked["symbol"], asked["side"], float(asked["qty"])
        kind, order_class = asked["type"], asked.get("order_class") or "simple"
        target, stop = asked.get("take_profit", {}).get("limit_price"), asked.get("stop_loss", {}).get("stop_price")
        price = target if order_class == "oco" else asked.get("limit_price") or asked.get("stop_price")
        self._require_unused(asked.get("client_order_id"))
        if symbol not in self.prices or symbol in self.untradable:
            raise RefusalError(422, f"asset {symbol} is not tradable")
        if qty < 1 or qty % 1:
            raise RefusalError(422, "qty must be a whole number above 0")
        _require_pennies(price, target, stop)
        if order_class != "simple":
            if not (target and stop) or (order_class == "bracket" and target <= price):
                raise RefusalError(422, "take_profit.limit_price must be >= base_price + 0.01")
            self._require_below_market(symbol, stop, price)
        elif any(one.side != side and one.order_class == "simple" for one in self.working(symbol)):
            raise RefusalError(403, "potential wash trade detected. use complex orders")
        self._require_means(symbol, side, qty, price)
        terms = symbol, int(qty), order_class, asked["time_in_force"]
        order = self._add(asked.get("client_order_id"), side, kind, price, *terms, [])
        if order_class == "bracket":
            self._add(None, "sell", "limit", target, *terms, order.group, is_leg=True)
        if order_class != "simple":
            self._add(None, "sell", "stop", stop, *terms, order.group, is_leg=True)
        self._match()
        return order

    def _require_unused(self, client_id):
        if any(order.client_order_id == client_id for order in self.orders):
            raise RefusalError(422, "client_order_id must be unique", 40010001)

    def _require_below_market(self, symbol, stop, limit=None):
        if stop >= min(self.prices[symbol], limit or stop + 1):
            raise RefusalError(422, "stop_loss.stop_price must be <= base_price - 0.01")

    def _require_means(self, symbol, side, qty, price):
        if side == "buy":
            if qty * (price or self.prices[symbol]) > self.buying_power:
                raise RefusalError(403, "insufficient buying power")
        elif self.positions.get(symbol, 0) <= 0:
            if self.configuration["no_shorting"]:
                raise RefusalError(403, "account is not allowed to short")
        elif qty > self.available(symbol):
            raise RefusalError(403, f"insufficient qty available for order (requested: {qty:g})")

    def _add(self, client_id, side, kind, price, symbol, qty, order_class, time_in_force, group, is_leg=False):
        order_id, now = str(UUID(int=len(self.orders) + 1)), self.now()
        status = "held" if is_leg else "new" if nyse().is_open(now) else "accepted"
        terms = symbol, side, kind, qty, price, order_class, time_in_force, status
        order = Order(order_id, client_id or f"drawn-{order_id}", *terms, now, time.monotonic(), group, is_leg)
        group.append(order)
        self.orders.append(order)
        self._by_id[order_id] = order
        return order

    def _successor(self, old, client_id, price):
        terms = old.symbol, old.qty, old.order_class, old.time_in_force
        new = self._add(client_id, old.side, old.type, price, *terms, old.group, old.is_leg)
        new.replaces = old
        return new

    def replace(self, order_id, asked):
        old, price = self.find(order_id), asked.get("stop_price") or asked.get("limit_price")
        if not old.is_working or old.status in _CHANGING:
            raise RefusalError(422, f"cannot replace order in {old.status} status")
        if "qty" in asked and old.order_class != "simple":
            raise RefusalError(422, "qty cannot be changed for advanced orders")
        if ("stop_price" in asked) != (old.type == "stop"):
            raise RefusalError(422, f"that price does not belong to a {old.type} order")
        self._require_unused(asked.get("client_order_id"))
        _require_pennies(price)
        if old.type == "stop":
            self._require_below_market(old.symbol, price)
        new, status, filled = self._successor(old, asked.get("client_order_id"), price), old.status, old.filled_qty
        old.status, new.status = "pending_replace", "pending_new"

        def finish():
            if new.status != "pending_new":
                return
            if old.status != "pending_replace" or old.filled_qty != filled:
                new.status = "rejected"
                return
            old.status, old.replaced_by, new.status, new.qty = "replaced", new.id, status, old.left
            if old.side == "buy":
                self._replaced_entries += 1
                place = (
                    "newest" if self.renews_legs else self.legs_under or ("newest", "first")[self._replaced_entries % 2]
                )
                old.shows_legs, new.shows_legs = place == "first", place == "newest"
            for leg in [one for one in old.group if one.is_leg and one.is_working and old.side == "buy"]:
                if self.renews_legs:
                    self._successor(leg, None, leg.price)
                    leg.status = "canceled"

        self._pending.append([self.delay, finish])
        return new

    def cancel(self, order_id):
        order = self.find(order_id)
        if not order.is_working or order.status in ("pending_cancel", "pending_replace"):
            raise RefusalError(422, f'order is already in "{order.status}" state')
        order.status = "pending_cancel"
        self._pending.append([self.delay, lambda: order.status == "filled" or self.end_group(order)])

    def before_request(self):
        for pending in self._pending:
            pending[0] -= 1
        due = [finish for wait, finish in self._pending if wait < 0]
        self._pending = [pending for pending in self._pending if pending[0] >= 0]
        for finish in due:
            finish()
        self._list_what_is_due()
        self._match()

    def finish_pending(self):
        for pending in self._pending:
            pending[0] = 0
        self.before_request()

    def _match(self):
        if not nyse().is_open(self.now()):
            return
        for order in self.working():
            if order.status == "accepted":
                order.status = "new"
            if (
                order.is_active
                and self._is_due(order)
                and (qty := min(self._fillable(order), self._shares_on_offer[order.symbol]))
            ):
                self._fill(order, qty)

    def _fillable(self, order):
        """A resting stop or target has had its time."""
        if order.is_manual or (order.side == "sell" and order.type != "market"):
            return order.left
        age = self.now() - order.created_at
        is_tenth = (
            order.side == "buy" and sum(one.side == "buy" for one in self.orders[: self.orders.index(order)]) % 10 == 9
        )
        part = 0 if age < self.fill_time else min(4, order.qty) if is_tenth and age < 2 * self.fill_time else order.qty
        return max(part - order.filled_qty, 0)

    def _is_due(self, order):
        price = self.prices[order.symbol]
        if order.type == "market" or (order.type == "stop" and order.filled_qty):
            return True
        return price >= order.price if (order.side, order.type) == ("sell", "limit") else price <= order.price

    def _fill(self, order, qty):
        symbol, price, signed = order.symbol, self.prices[order.symbol], qty if order.side == "buy" else -qty
        self._shares_on_offer[symbol] -= qty
        order.filled_qty, order.filled_usd = order.filled_qty + qty, order.filled_usd + qty * price
        if not order.left or order.status != "pending_cancel":
            order.status = "partially_filled" if order.left else "filled"
        self.cash, order.updated_at = self.cash - signed * Decimal(str(price)), self.now()
        if order.side == "sell" and self.charges_fees:
            self._charge_fees(qty, price)
        self.positions[symbol] = self.positions.get(symbol, 0) + signed
        if not self.positions[symbol]:
            del self.positions[symbol]
        fill = {"order_id": order.id, "symbol": symbol, "side": order.side, "qty": str(qty), "price": str(price)}
        self._record("FILL", transaction_time=self.now().isoformat(), **fill)
        for other in (one for one in order.group if one is not order and one.is_working):
            if (other.side, other.type) == (order.side, order.type):
                other.status = "rejected"  # A replacement that has lost to this fill.
            elif order.side == "buy":
                other.status = "new" if other.type == "limit" and not order.left else other.status
            elif order.type == "stop":
                other.status = "replaced"
            elif order.left:
                other.qty -= qty
            else:
                other.status = "canceled"

    def _record(self, kind, **fields):
        self.activities.append((self.now(), {"id": f"{len(self.activities):012d}", "activity_type": kind, **fields}))


def _require_pennies(*prices):
    if any(price and round(price, 2 if price >= 1 else 4) != price for price in prices):
        raise RefusalError(422, "invalid price: sub-penny increment does not fulfill minimum pricing criteria")
