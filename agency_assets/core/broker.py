"""What the order and exit code needs from a broker. The shape is Alpaca's, traps included."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NamedTuple, Protocol

from agency_assets.core.contracts.account import FlowKind
from agency_assets.core.errors import AgencyError
from agency_assets.core.money import ZERO

Side = Literal["buy", "sell"]
OrderType = Literal["market", "limit", "stop"]
FINAL_STATUSES = frozenset({"filled", "canceled", "expired", "rejected", "replaced"})
"""Any other status, known to us or not, can still trade. A healthy stop leg is `held`."""


SIMULATOR_STATE = "simulated_broker"
"""The key under which the ledger keeps the simulator's account."""
RECHECK: ContextVar[Callable[[], None]] = ContextVar("recheck", default=lambda: None)
"""A broker that waits before it sends a write calls this afterwards. It raises if the write is no longer allowed."""


class BrokerRejectedError(AgencyError):
    """The broker answered no."""


class BrokerFrozenError(Exception):
    """The operator has frozen all writes, so the request was not sent."""


class BrokerUnavailableError(AgencyError):
    """The broker did not answer, so the request may or may not have taken effect."""


@contextmanager
def rechecking(check: Callable[[], None]) -> Iterator[None]:
    """Adds to what is checked again before each attempt at a write."""
    earlier = RECHECK.get()

    def both() -> None:
        earlier()
        check()

    token = RECHECK.set(both)
    try:
        yield
    finally:
        RECHECK.reset(token)


class OrderRequest(NamedTuple):
    """A bracket buys with both exits attached, an OCO protects shares held, and a market order sells."""

    client_order_id: str
    order_class: Literal["bracket", "oco", "market"]
    ticker: str
    qty: int
    limit_price: float | None = None
    stop_loss_price: float | None = None
    take_profit_price: float | None = None


class BrokerOrder(NamedTuple):
    id: str
    client_order_id: str
    ticker: str
    side: Side
    type: OrderType
    status: str
    qty: int
    price: float | None
    filled_qty: int = 0
    avg_fill_price: float | None = None
    replaced_by: str | None = None
    legs: tuple["BrokerOrder", ...] = ()
    updated_at: datetime | None = None

    @property
    def is_final(self) -> bool:
        return self.status in FINAL_STATUSES

    def exit_id(self, kind: OrderType) -> str | None:
        """The id of the group's stop or target. In an OCO, the target is the parent."""
        for order in (self, *self.legs):
            if order.type == kind and order.side == "sell":
                return order.id
        return None


class BrokerAccount(NamedTuple):
    id: str
    kind: Literal["simulated", "paper", "live"]
    cash_usd: Decimal


class BrokerPosition(NamedTuple):
    qty: float
    """Only the agency's own positions are sure to be whole shares, and long."""
    qty_available: float
    """Open exits reserve shares, and reserved shares cannot be sold."""
    price: float


class Activity(NamedTuple):
    id: str
    kind: FlowKind
    amount_usd: Decimal
    ticker: str | None = None
    qty: int = 0
    price: float | None = None
    cost_usd: Decimal = ZERO
    order_id: str | None = None
    ratio: float = 1.0
    day: date | None = None
    """When it happened, in New York; None for the current session."""


class Quote(NamedTuple):
    """The price is the last trade's. Bid and ask are consolidated, and may be delayed: they judge only the spread."""

    price: float
    session_high: float
    bid: float | None = None
    ask: float | None = None


class Capabilities(NamedTuple):
    is_real_time: bool
    """Orders meet the market as it moves. So minutes pass between pricing and placing, and a close can be missed."""
    applies_splits: bool
    quotes_spreads: bool
    is_shared: bool
    """Someone else can trade in the same account."""


class Broker(Protocol):
    capabilities: Capabilities

    def account(self) -> BrokerAccount: ...

    def nav_usd(self) -> Decimal:
        """Cash and positions at one moment, so that a fill between two calls cannot look like a loss."""

    def positions(self) -> dict[str, BrokerPosition]: ...

    def is_tradable(self, ticker: str) -> bool: ...

    def submit(self, request: OrderRequest) -> BrokerOrder:
        """Good till cancelled. A client id is accepted once. Legs protect only a complete fill."""

    def order(self, order_id: str) -> BrokerOrder: ...

    def order_by_client_id(self, client_order_id: str) -> BrokerOrder | None: ...

    def open_orders(self) -> list[BrokerOrder]:
        """Whoever made them. A held stop may be left out."""

    def orders_of(self, ticker: str, since: date) -> list[BrokerOrder]:
        """In any status and whoever made them, oldest first. Legs are listed by themselves."""

    def replace(self, order_id: str, client_order_id: str, price: float) -> BrokerOrder:
        """Gives a new order with a new id; the old one ends as `replaced`."""

    def cancel(self, order_id: str) -> None:
        """Only asks, for the whole group. A fill can still overtake it, so read the order again."""

    def activities(self, since: date) -> list[Activity]:
        """Fills and other changes of cash or shares from that day on, oldest first. They can lag the orders."""


class Quotes(Protocol):
    def quote(self, ticker: str) -> Quote | None:
        """None while the ticker does not trade."""


class Clock(Protocol):
    def now(self) -> datetime: ...


class Simulation(Broker, Quotes, Clock, Protocol):
    """A broker whose day is moved on by its caller."""

    def open_session(self, session: date) -> None:
        """Applies corporate actions, then fills the exits that the open has jumped."""

    def run_to_close(self) -> None:
        """Fills stops, then targets, from the day's range."""

    def last_playable_session(self, needed: Collection[str]) -> date | None:
        """The newest one whose bars have arrived for these tickers."""

    def save(self) -> str: ...


class Connection(NamedTuple):
    """A broker with all that belongs to it."""

    broker: Broker
    quotes: Quotes
    clock: Clock
    account_id: str
    simulation: Simulation | None = None
    prices: Quotes | None = None
    """Quotes without a spread, if those cost fewer requests."""
    pause: Callable[[], None] = lambda: None
    """Gives the broker a second."""
    make_room: Callable[[], None] = lambda: None
    """Waits until the broker's request limit leaves enough for one order or sale from start to end."""
    closes: Callable[[str, date, date], dict[date, float]] = lambda *_: {}
    """A ticker's closes from one session to another, for a report that cannot wait for the evening's download."""
