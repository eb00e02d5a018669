"""Alpaca's paper account and its quotes, through alpaca-py. A request is sent again only after a 429."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from http import HTTPStatus
from typing import Any, NamedTuple, cast

import requests
from alpaca.common.exceptions import APIError
from alpaca.data.historical.stock import StockHistoricalDataClient
from alpaca.trading.client import TradingClient
from alpaca.trading.enums import OrderClass, OrderSide, TimeInForce
from alpaca.trading.requests import (
    GetOrderByIdRequest,
    LimitOrderRequest,
    MarketOrderRequest,
    ReplaceOrderRequest,
    StopLossRequest,
    TakeProfitRequest,
)

from agency_assets.core.broker import (
    RECHECK,
    Activity,
    BrokerAccount,
    BrokerOrder,
    BrokerPosition,
    BrokerRejectedError,
    BrokerUnavailableError,
    Capabilities,
    OrderRequest,
    Quote,
)
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from resources.brokers import alpaca_replies as read
from resources.providers.alpaca import Json, sdk_client
from resources.providers.settings import ALPACA_KEYS, ProviderSettings, is_paper_host
from resources.runtime import clock
from resources.runtime.pacing import Pace
from resources.runtime.secrets import Secrets, redacted

_TIMEOUT_SECONDS = 10
_ACTIVITIES_PER_PAGE, _ORDERS_PER_PAGE, _MAX_PAGES = 100, 500, 100
_REFUSALS = (400, 403, 404, 422)
_WAITS_AFTER_A_429 = (1, 2, 4, 8, 16, 32)
_RESTING_ORDER_IS_KNOWN_FOR = timedelta(seconds=10)
_SIP_DELAY = timedelta(minutes=15)


class _Session(requests.Session):
    def request(self, method: str | bytes, url: str | bytes, *_: Any, **options: Any) -> requests.Response:
        return super().request(method, url, timeout=_TIMEOUT_SECONDS, **options)


class _Paced(NamedTuple):
    session: requests.Session
    pace: Pace

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        """Another program may use the same keys. A 429 says that the request did nothing."""
        for seconds in (*_WAITS_AFTER_A_429, None):
            self.pace.take()
            RECHECK.get()()
            reply = self.session.request(*arguments, **options)
            if reply.status_code != HTTPStatus.TOO_MANY_REQUESTS or seconds is None:
                break
            self.pace.wait(seconds)
        return reply


def _client(kind: Any, url: str, secrets: Secrets, session: requests.Session | None, pace: Pace | None) -> Any:
    if not secrets.has(*ALPACA_KEYS):
        raise AgencyError("This home has no Alpaca keys. Run agency setup.")
    session = session or _Session()
    return sdk_client(kind, url, cast(requests.Session, _Paced(session, pace)) if pace else session, secrets)


def _alpacas_message(body: str) -> str | None:
    """None for a proxy's error page, which says nothing about the request."""
    try:
        reply = json.loads(body)
        return str(reply["message"]) if "code" in reply else None
    except (ValueError, TypeError, LookupError, RecursionError):
        return None


@contextmanager
def _answered() -> Iterator[None]:
    """Only Alpaca's own refusal is a no. After anything else, the request may have taken effect."""
    try:
        yield
    except APIError as error:
        if error.status_code in _REFUSALS and (message := _alpacas_message(str(error))) is not None:
            raise BrokerRejectedError(redacted(message)[:300]) from None
        advice = ": check its keys with agency setup" * (error.status_code in (401, 403))
        raise BrokerUnavailableError(f"Alpaca answered {error.status_code}{advice}") from None
    except requests.JSONDecodeError:
        raise BrokerUnavailableError("Alpaca's reply was not JSON") from None
    except requests.RequestException:
        raise BrokerUnavailableError("Alpaca did not answer") from None
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError) as error:
        raise BrokerUnavailableError(f"Alpaca's reply was not understood ({type(error).__name__})") from None


def _symbol(ticker: str) -> str:
    return ticker.replace("-", ".")


class AlpacaBroker:
    capabilities = Capabilities(is_real_time=True, applies_splits=False, quotes_spreads=True, is_shared=True)

    def __init__(
        self,
        settings: ProviderSettings,
        secrets: Secrets,
        session: requests.Session | None = None,
        pace: Pace | None = None,
    ) -> None:
        if not is_paper_host(settings.alpaca_trading_url):
            raise AgencyError("alpaca_trading_url in providers.yaml must be Alpaca's paper host.")
        self._api = _client(TradingClient, settings.alpaca_trading_url, secrets, session, pace)
        self._exits: dict[str, tuple[BrokerOrder, datetime]] = {}
        self._changed_tickers: set[str] = set()

    def account(self) -> BrokerAccount:
        with _answered():
            found = self._api.get_account()
            is_paper = found.get("account_number", "").startswith("PA")
            return BrokerAccount(read.text(found["id"]), "paper" if is_paper else "live", read.usd(found["cash"]))

    def nav_usd(self) -> Decimal:
        with _answered():
            return read.usd(self._api.get_account()["equity"])

    def forbid_shorts_and_margin(self) -> None:
        """By default, a sale of shares that are gone would open a short."""
        with _answered():
            self._api.patch("/account/configurations", {"no_shorting": True, "max_margin_multiplier": "1"})

    def positions(self) -> dict[str, BrokerPosition]:
        with _answered():
            return dict(map(read.position, read.listed(self._api.get_all_positions())))

    def is_tradable(self, ticker: str) -> bool:
        try:
            with _answered():
                asset = self._api.get_asset(_symbol(ticker))
                return asset["tradable"] is True and asset["status"] == "active"
        except BrokerRejectedError:
            return False

    def submit(self, request: OrderRequest) -> BrokerOrder:
        fields: Json = {
            "symbol": _symbol(request.ticker),
            "qty": request.qty,
            "client_order_id": request.client_order_id,
            "side": OrderSide.BUY if request.order_class == "bracket" else OrderSide.SELL,
            "time_in_force": TimeInForce.GTC,
        }
        self._changed_tickers.add(request.ticker)
        if request.order_class == "market":
            order: MarketOrderRequest | LimitOrderRequest = MarketOrderRequest(**fields)
        else:
            order = LimitOrderRequest(
                **fields,
                order_class=OrderClass(request.order_class),
                limit_price=request.limit_price,
                take_profit=TakeProfitRequest(limit_price=request.take_profit_price or 0),
                stop_loss=StopLossRequest(stop_price=request.stop_loss_price or 0),
            )
        with _answered():
            return read.order(self._api.submit_order(order))

    def order(self, order_id: str) -> BrokerOrder:
        """A round asks about each stop many times. One that has ended, or rests untouched, is read only once."""
        known, read_at = self._exits.get(order_id, (None, clock.now()))
        if known and known.ticker not in self._changed_tickers and clock.now() - read_at < _RESTING_ORDER_IS_KNOWN_FOR:
            return known
        if known and known.is_final and not known.legs:
            return known
        with _answered():
            order = read.order(self._api.get_order_by_id(order_id, GetOrderByIdRequest(nested=True)))
        is_resting = order.type != "market" and order.status in ("new", "held", "accepted")
        if order.side == "sell" and (order.is_final or is_resting):
            self._exits[order_id] = order, clock.now()
        else:
            self._exits.pop(order_id, None)
        return order

    def order_by_client_id(self, client_order_id: str) -> BrokerOrder | None:
        try:
            with _answered():
                order = read.order(self._api.get_order_by_client_id(client_order_id))
        except BrokerRejectedError as refusal:
            if "not found" in str(refusal):
                return None
            raise BrokerUnavailableError(str(refusal)) from None
        return order if order.type == "market" else self.order(order.id)  # Only this call brings the legs.

    def open_orders(self) -> list[BrokerOrder]:
        return self._orders(status="open")

    def orders_of(self, ticker: str, since: date) -> list[BrokerOrder]:
        found = self._orders(status="all", symbols=_symbol(ticker), after=f"{since}T00:00:00Z", direction="asc")
        return [order for order in found if order.ticker == ticker]

    def _orders(self, **query: str) -> list[BrokerOrder]:
        with _answered():
            found = read.listed(self._api.get("/orders", query | {"limit": _ORDERS_PER_PAGE}))
            if len(found) >= _ORDERS_PER_PAGE:
                raise BrokerUnavailableError(f"the account has {_ORDERS_PER_PAGE} or more such orders")
            return list(map(read.order, found))

    def replace(self, order_id: str, client_order_id: str, price: float) -> BrokerOrder:
        field: Json = {"stop_price" if self._changing(order_id).type == "stop" else "limit_price": price}
        request = ReplaceOrderRequest(client_order_id=client_order_id, **field)
        with _answered():
            return read.order(self._api.replace_order_by_id(order_id, request))

    def _changing(self, order_id: str) -> BrokerOrder:
        order = self._exits[order_id][0] if order_id in self._exits else self.order(order_id)
        self._changed_tickers.add(order.ticker)
        return order

    def cancel(self, order_id: str) -> None:
        self._changing(order_id)
        with _answered():
            self._api.cancel_order_by_id(order_id)

    def activities(self, since: date) -> list[Activity]:
        query = {"after": str(since - timedelta(days=1)), "direction": "asc", "page_size": _ACTIVITIES_PER_PAGE}
        rows: list[Json] = []
        with _answered():
            for _ in range(_MAX_PAGES):
                page = self._api.get("/account/activities", query | ({"page_token": rows[-1]["id"]} if rows else {}))
                rows += read.listed(page)
                if len(page) < _ACTIVITIES_PER_PAGE:
                    return [one for one in map(read.activity, rows) if one and (one.day or since) >= since]
        raise BrokerUnavailableError("Alpaca's activities do not end")


class AlpacaQuotes:
    """The free plan: prices from IEX, and spreads from all exchanges, 15 minutes late."""

    def __init__(
        self,
        settings: ProviderSettings,
        secrets: Secrets,
        max_age: timedelta,
        session: requests.Session | None = None,
        pace: Pace | None = None,
        with_spreads: bool = True,
    ) -> None:
        self._api = _client(StockHistoricalDataClient, settings.alpaca_data_url, secrets, session, pace)
        self._max_age, self._with_spreads, self._is_down = max_age, with_spreads, False

    def quote(self, ticker: str) -> Quote | None:
        # Waiting out an outage once for each holding would delay the exits.
        if self._is_down:
            raise BrokerUnavailableError("Alpaca's quotes did not answer")
        try:
            with _answered():
                return self._read(_symbol(ticker))
        except BrokerRejectedError:
            return None
        except BrokerUnavailableError:
            self._is_down = True
            raise

    def closes(self, ticker: str, first: date, last: date) -> dict[date, float]:
        """As traded, from all exchanges. Empty if Alpaca does not give them."""
        symbol, span = _symbol(ticker), (datetime.combine(first, time(), NEW_YORK), nyse().close_of(last))
        query = {"symbols": symbol, "timeframe": "1Day", "adjustment": "raw", "feed": "sip", "limit": "1000"}
        query |= {"start": span[0].isoformat(), "end": span[1].isoformat()}
        with suppress(BrokerRejectedError, BrokerUnavailableError), _answered():
            bars = self._api.get("/stocks/bars", query)["bars"][symbol]
            return {datetime.fromisoformat(bar["t"]).astimezone(NEW_YORK).date(): read.size(bar["c"]) for bar in bars}
        return {}

    def _read(self, symbol: str) -> Quote | None:
        snapshot = self._api.get("/stocks/snapshots", {"symbols": symbol, "feed": "iex"}).get(symbol) or {}
        trade, bar = snapshot.get("latestTrade"), snapshot.get("dailyBar")
        if not trade or not (price := read.size(trade["p"])) or _age(trade) > self._max_age:
            return None
        high = bar["h"] if bar and datetime.fromisoformat(bar["t"]).astimezone(NEW_YORK).date() == clock.today() else 0
        if not self._with_spreads:
            return Quote(price, max(read.size(high), price))
        quotes = self._api.get("/stocks/quotes/latest", {"symbols": symbol, "feed": "delayed_sip"})["quotes"] or {}
        sides = quotes.get(symbol) or {}
        is_fresh = bool(sides) and _age(sides) <= _SIP_DELAY + self._max_age
        spread = (read.optional_size(sides["bp"]), read.optional_size(sides["ap"])) if is_fresh else (None, None)
        return Quote(price, max(read.size(high), price), *spread)


def _age(stamped: Json) -> timedelta:
    return clock.now() - datetime.fromisoformat(stamped["t"])
