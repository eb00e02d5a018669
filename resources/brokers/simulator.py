"""A broker that trades on daily bars.

At the open come corporate actions, and then orders fill as core/fill_model.py says. Market orders fill at the open
or the close, whichever it is now.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from agency_assets.core import fill_model
from agency_assets.core.broker import (
    Activity,
    BrokerAccount,
    BrokerOrder,
    BrokerPosition,
    BrokerRejectedError,
    Capabilities,
    OrderRequest,
    Quote,
)
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import FlowKind
from agency_assets.core.money import ZERO, cents, tick_nearest, worth
from agency_assets.core.policy.trading import SimulationPolicy
from resources.brokers.historical_bars import Action, HistoricalBars
from resources.brokers.simulated_orders import Order, OrderBook

ACCOUNT_ID = "SIMULATED"


@dataclass
class _State:
    cash_usd: Decimal = ZERO
    shares: dict[str, int] = field(default_factory=dict)
    last_prices: dict[str, float] = field(default_factory=dict)
    orders: OrderBook = field(default_factory=OrderBook)
    activity_count: int = 0


def _is_target(order: Order) -> bool:
    return order.side == "sell" and order.type == "limit"


class SimulatedBroker:
    capabilities = Capabilities(is_real_time=False, applies_splits=True, quotes_spreads=False, is_shared=False)

    def __init__(self, bars: HistoricalBars, policy: SimulationPolicy, saved: str | None = None) -> None:
        self._bars, self._policy = bars, policy
        self._cost_rate = fill_model.cost_rate(policy)
        self._state = TypeAdapter(_State).validate_json(saved) if saved else _State()
        self._orders, self._shares, self._prices = self._state.orders, self._state.shares, self._state.last_prices
        self._activities: list[Activity] = []
        self._held: dict[str, BrokerPosition] = {}
        """Each is dropped when its shares, price or orders change."""
        self._is_close = self.is_waiting = False

    def save(self) -> str:
        return TypeAdapter(_State).dump_json(self._state).decode()

    def now(self) -> datetime:
        return self._now

    def wait_for_bars(self, now: datetime) -> None:
        """In a paper home the day's bar comes only after the close. Until then orders rest, and nothing fills."""
        self._now, self.is_waiting = now, True

    def last_playable_session(self, needed: Collection[str]) -> date | None:
        return self._bars.last_complete_session(needed, self._now)

    def open_session(self, session: date) -> None:
        self._now, self._session, self._is_close, self.is_waiting = nyse().open_of(session), session, False, False
        self._activities.clear()
        self._orders.forget_finished(self._shares)
        if not self._state.activity_count:
            self._record("deposit", cents(self._policy.starting_cash_usd))
        for action in self._bars.turn_to(session):
            if action.ticker in self._shares:
                self._apply(action)
        for ticker in [ticker for ticker in self._shares if self._bars.is_delisted(ticker)]:
            qty, price = self._shares[ticker], self._price_without_a_bar(ticker)
            self._record("delisting", worth(qty, price), ticker, -qty, price=price)
        if session in self._policy.lost_stop_drills:
            for stop in [order for order in self._orders.working() if order.type == "stop"][:1]:
                self._orders.cancel_group(stop)
        self._update_prices()
        for order in self._orders.working():
            self._fill_if_marketable(order)

    def run_to_close(self) -> None:
        working = self._orders.working()
        since_buy: dict[str, fill_model.DayBar] = {}
        for order in sorted(working, key=lambda order: fill_model.turn_in_day(order.side == "buy", _is_target(order))):
            bar = since_buy.get(order.ticker) or self._bars.bar(order.ticker)
            price = order.price
            if bar and price and fill_model.is_touched(price, _is_target(order), bar) and self._is_live(order):
                self._fill(order, price)
                if order.side == "buy":
                    since_buy[order.ticker] = fill_model.rest_of_day(bar, price)
        opened, self._now, self._is_close = self._now, nyse().close_of(self._session), True
        for order in working:
            if order.placed_at and order.placed_at > opened:
                self._fill_if_marketable(order)
        self._update_prices()

    def _price_without_a_bar(self, ticker: str) -> float:
        if self.is_waiting or not self._bars.has_failed(ticker):
            return self._prices[ticker]
        return fill_model.after_failure(self._prices[ticker], self._policy)

    def _is_live(self, order: Order) -> bool:
        """Who orders after the open has seen part of the bar, so that order meets only the close."""
        return (order.placed_at is None or order.placed_at <= self._now) and self._orders.is_active(order)

    def _update_prices(self) -> None:
        self._held.clear()
        for ticker in self._shares:
            if (price := self._price(ticker)) is not None:
                self._prices[ticker] = price

    def _price(self, ticker: str) -> float | None:
        if self.is_waiting or (bar := self._bars.bar(ticker)) is None:
            return None
        return bar.close if self._is_close else bar.open

    def _apply(self, action: Action) -> None:
        ticker, qty, price = action.ticker, self._shares[action.ticker], self._prices[action.ticker]
        if action.kind == "dividend":
            self._record("dividend", worth(qty, action.size), ticker, price=action.size)
            return
        ratio = action.size
        new_qty = math.floor(round(qty * ratio, 6)) if action.kind == "split" else qty
        self._prices[ticker] = price / ratio
        for order in self._orders.working_of(ticker):
            if order.price:
                order.qty = new_qty
                order.price = fill_model.after_split(order.price, ratio, is_stop=order.type == "stop")
                self._orders.amend(order, order.status)
        # Whatever value the shares no longer carry is paid out: a fraction, or the company spun off.
        cash = cents(max(qty * price - new_qty * price / ratio, 0))
        self._record(action.kind, cash, ticker, new_qty - qty, ratio=ratio)

    def _record(self, kind: FlowKind, amount: Decimal, ticker: str | None = None, qty: int = 0, **more: Any) -> None:
        self._state.activity_count += 1
        activity = Activity(f"{self._state.activity_count:012d}", kind, amount, ticker, qty, **more)
        self._activities.append(activity)
        self._state.cash_usd += amount - activity.cost_usd
        if ticker is None:
            return
        self._held.pop(ticker, None)
        self._shares[ticker] = self._shares.get(ticker, 0) + qty
        if not self._shares[ticker]:
            del self._shares[ticker], self._prices[ticker]
            for order in self._orders.working_of(ticker):
                self._orders.cancel_group(order)

    def _fill_if_marketable(self, order: Order) -> None:
        price, level = self._price(order.ticker), order.price
        if level is None:
            self._fill(order, self._price_without_a_bar(order.ticker) if price is None else price)
        elif price is not None and fill_model.is_marketable(level, _is_target(order), price) and self._is_live(order):
            self._fill(order, price)

    def _fill(self, order: Order, price: float) -> None:
        value, sign = worth(order.qty, price), 1 if order.side == "buy" else -1
        order.filled_qty, order.avg_fill_price = order.qty, price
        self._orders.amend(order, "filled")
        if order.side == "sell":
            self._orders.cancel_group(order)
        self._prices[order.ticker] = price
        cost = fill_model.cost_of(value, self._cost_rate)
        self._record(
            order.side, -sign * value, order.ticker, sign * order.qty, price=price, cost_usd=cost, order_id=order.id
        )

    def quote(self, ticker: str) -> Quote | None:
        """Daily bars have no bid or ask."""
        if self.is_waiting or (bar := self._bars.bar(ticker)) is None:
            return None
        return Quote(bar.close, bar.high) if self._is_close else Quote(bar.open, bar.open)

    def account(self) -> BrokerAccount:
        return BrokerAccount(ACCOUNT_ID, "simulated", self._state.cash_usd)

    def nav_usd(self) -> Decimal:
        return self._state.cash_usd + sum(worth(qty, self._prices[ticker]) for ticker, qty in self._shares.items())

    def positions(self) -> dict[str, BrokerPosition]:
        held = self._held
        return {ticker: held.get(ticker) or self._position(ticker) for ticker in self._shares}

    def _position(self, ticker: str) -> BrokerPosition:
        qty = self._shares[ticker]
        self._held[ticker] = found = BrokerPosition(qty, qty - self._orders.reserved(ticker), self._prices[ticker])
        return found

    def is_tradable(self, ticker: str) -> bool:
        return self.is_waiting or not self._bars.is_delisted(ticker)

    def submit(self, request: OrderRequest) -> BrokerOrder:
        self._refuse_if_invalid(request)
        self._held.pop(request.ticker, None)
        order = self._orders.accept(request)
        order.placed_at = self._now if self.is_waiting else None
        self._fill_if_marketable(order)
        return self._orders.view(order.id)

    def _refuse_if_invalid(self, request: OrderRequest) -> None:
        if self._orders.by_client_id(request.client_order_id):
            raise BrokerRejectedError("client_order_id must be unique")
        prices = request.limit_price, request.stop_loss_price, request.take_profit_price
        if request.qty < 1 or any(price and price != tick_nearest(price) for price in prices):
            raise BrokerRejectedError("qty must be whole shares, and a sub-penny price is not allowed")
        if request.order_class != "market" and not self.is_waiting:
            self._refuse_if_above_market(request.ticker, request.stop_loss_price or math.inf)
        if request.order_class == "bracket":
            if worth(request.qty, request.limit_price or 0) * (1 + self._cost_rate) > self._state.cash_usd:
                raise BrokerRejectedError("insufficient buying power")
        elif request.qty > self._shares.get(request.ticker, 0):
            raise BrokerRejectedError("account is not allowed to short")
        elif request.qty > self._shares[request.ticker] - self._orders.reserved(request.ticker):
            raise BrokerRejectedError("insufficient qty available for order")

    def _refuse_if_above_market(self, ticker: str, stop_price: float) -> None:
        price = self._price(ticker)
        if stop_price >= (self._prices.get(ticker, math.inf) if price is None else price):
            raise BrokerRejectedError("stop price must be below the market price")

    def order(self, order_id: str) -> BrokerOrder:
        return self._orders.view(order_id)

    def order_by_client_id(self, client_order_id: str) -> BrokerOrder | None:
        order = self._orders.by_client_id(client_order_id)
        return self._orders.view(order.id) if order else None

    def open_orders(self) -> list[BrokerOrder]:
        return [self._orders.view(order.id) for order in self._orders.working()]

    def orders_of(self, ticker: str, _since: date) -> list[BrokerOrder]:
        """Only those that still work: the simulator loses track of none."""
        return [order for order in self.open_orders() if order.ticker == ticker]

    def _to_change(self, order_id: str) -> Order:
        order = self._orders.get(order_id)
        if not order.is_working:
            raise BrokerRejectedError(f"order is already {order.status}")
        self._held.pop(order.ticker, None)
        return order

    def replace(self, order_id: str, client_order_id: str, price: float) -> BrokerOrder:
        old = self._to_change(order_id)
        if old.type == "stop":
            self._refuse_if_above_market(old.ticker, price)
        new = self._orders.add(client_order_id, old, old.side, old.type, price, old.group)
        old.replaced_by = new.id
        self._orders.amend(old, "replaced")
        if new.side == "buy":
            self._fill_if_marketable(new)
        return self._orders.view(new.id)

    def cancel(self, order_id: str) -> None:
        self._orders.cancel_group(self._to_change(order_id))

    def activities(self, since: date) -> list[Activity]:
        """Only the current session's are kept."""
        return list(self._activities) if self._activities and self._session >= since else []
