"""Alpaca's trading and quote API around a `Market`: on a loopback port, or as a session without sockets."""

import json
import re
import threading
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from urllib.parse import parse_qsl, urlsplit

import requests

from agency_assets.core.calendar import NEW_YORK
from tests.support.alpaca_market import Market, RefusalError
from tests.support.fake_providers import KEYS
from tests.support.loopback import Loopback


@dataclass
class _Fault:
    request: str
    status: int
    times: int
    takes_effect: bool
    body: str | None


class AlpacaApi(Market):
    """`requests` lists each one as "METHOD /path". Tickers are spelt as Alpaca spells them."""

    def __init__(self, now, cash=100_000):
        super().__init__(now, cash)
        self.requests, self.quote_age, self._faults, self._lock = [], timedelta(), [], threading.RLock()
        self.requests_per_minute, self.peak_requests_per_minute, self._recent = 200, 0, []
        self.is_key_revoked = False

    def _is_over_the_limit(self):
        """Harsher than Alpaca, which counts its trading and its data apart."""
        now = self.now()
        self._recent = [*(at for at in self._recent if now - timedelta(minutes=1) < at <= now), now]
        self.peak_requests_per_minute = max(self.peak_requests_per_minute, len(self._recent))
        return len(self._recent) > self.requests_per_minute

    def use_up_requests(self):
        """As another program with the same key would."""
        self._recent += [self.now()] * self.requests_per_minute

    def set_price(self, ticker, price, shares=None):
        with self._lock:
            super().set_price(ticker, price, shares)

    def fail(self, request, status, times=1, takes_effect=False, body=None):
        """The next requests that contain this text, such as "POST /v2/orders", get that status."""
        self._faults.append(_Fault(request, status, times, takes_effect, body))

    @property
    def writes(self):
        return [request for request in self.requests if not request.startswith("GET")]

    def session(self):
        return DirectSession(self.answer)

    def answer(self, method, path, query, body, headers):
        """The status and the text of the reply. An error repeats the request's headers, keys included."""
        with self._lock:
            self.requests.append(request := f"{method} {path}")
            self.before_request()
            fault = next((one for one in self._faults if one.times and one.request in request), None)
            try:
                keys = headers.get("APCA-API-KEY-ID"), headers.get("APCA-API-SECRET-KEY")
                if self.is_key_revoked or keys != tuple(KEYS.values()):
                    return 401, json.dumps({"message": "unauthorized.", "headers": dict(headers)})
                if self._is_over_the_limit():
                    raise RefusalError(429, "rate limit exceeded")
                if fault is None or fault.takes_effect:
                    found = self._route(method, path.split("/")[2:], query, body)
                if fault is None:
                    return (204, "") if found is None else (200, json.dumps(found))
                fault.times -= 1
                if fault.body is not None:
                    return fault.status, fault.body
                raise RefusalError(fault.status, "try again later")
            except RefusalError as refusal:
                reply = {"code": refusal.code, "message": refusal.message, "headers": dict(headers)}
                return refusal.status, json.dumps(reply)

    def _route(self, method, path, query, body):
        is_nested = str(query.get("nested")).lower() == "true"
        match method, *path:
            case "GET", "orders", order_id:
                return self._order(self.find(order_id), is_nested)
            case "GET", "account", "activities":
                return self._activities(query)
            case "GET", "account":
                money = {"cash": self.cash, "equity": self.equity, "buying_power": self.buying_power}
                names = {"id": self.account_id, "account_number": self.account_number}
                return names | {name: str(amount) for name, amount in money.items()}
            case "GET", "positions":
                return list(map(self._position, self.positions))
            case "GET", "orders:by_client_order_id":
                found = (one.id for one in self.orders if one.client_order_id == query["client_order_id"])
                return self._order(self.find(next(found, None)))
            case "GET", "orders":
                listed = [one for one in self.working() if one.status != "held"]
                listed = self.orders if query.get("status") == "all" else listed
                after = datetime.fromisoformat(query.get("after", "1990-01-01T00:00:00Z"))
                listed = [
                    one for one in listed if one.created_at > after and query.get("symbols") in (None, one.symbol)
                ]
                listed = listed if query.get("direction") == "asc" else listed[::-1]
                return [self._order(one) for one in listed[: int(query.get("limit", 50))]]
            case "POST", "orders":
                return self._order(self.submit(body), is_nested=True)
            case "PATCH", "orders", order_id:
                return self._order(self.replace(order_id, body))
            case "DELETE", "orders", order_id:
                return self.cancel(order_id)
            case (("GET" | "PATCH"), "account", "configurations"):
                self.configuration |= body or {}
                return self.configuration
            case "GET", "assets", symbol if symbol in self.prices:
                return {"symbol": symbol, "status": "active", "tradable": symbol not in self.untradable}
            case "GET", "stocks", "snapshots":
                return {symbol: self._snapshot(symbol) for symbol in self._quoted(query)}
            case "GET", "stocks", "quotes", "latest":
                return {"quotes": {symbol: self._quote(symbol, query["feed"]) for symbol in self._quoted(query)}}
        raise RefusalError(404, "not found")

    def _order(self, order, is_nested=False):
        legs = [one for one in order.group if one.is_leg] if is_nested and order.shows_legs and not order.is_leg else []
        # Only the newest stop and target are shown.
        legs = {leg.type: leg for leg in legs if leg.status not in ("pending_new", "rejected") or not leg.replaces}
        names = "id", "client_order_id", "symbol", "side", "type", "status", "order_class", "replaced_by"
        return {name: getattr(order, name) for name in names} | {
            "qty": str(order.qty),
            "filled_qty": str(order.filled_qty),
            "filled_avg_price": str(order.filled_usd / order.filled_qty) if order.filled_qty else None,
            "limit_price": str(order.price) if order.type == "limit" else None,
            "stop_price": str(order.price) if order.type == "stop" else None,
            "updated_at": (order.updated_at or order.created_at).isoformat(),
            "legs": [self._order(leg) for leg in legs.values()] or None,
        }

    def _position(self, symbol):
        qty, price = self.positions[symbol], self.prices[symbol]
        numbers = {"qty": qty, "qty_available": self.available(symbol), "current_price": price}
        return {"symbol": symbol, "asset_class": "us_equity"} | {name: str(one) for name, one in numbers.items()}

    def _activities(self, query):
        until, after = self.now() - self.activity_lag, datetime.fromisoformat(query.get("after", "1990-01-01")).date()
        rows = [row for at, row in self.activities if at <= until and at.date() > after]
        rows = rows if query.get("direction") == "asc" else rows[::-1]
        start = [row["id"] for row in rows].index(query["page_token"]) + 1 if "page_token" in query else 0
        return rows[start : start + min(int(query.get("page_size", 100)), 100)]

    def _quoted(self, query):
        if query.get("feed") not in ("iex", "delayed_sip"):
            raise RefusalError(403, "subscription does not permit querying recent SIP data")
        if not re.fullmatch(r"[A-Z.,]+", query["symbols"]):
            raise RefusalError(400, "invalid symbol")
        return [symbol for symbol in query["symbols"].split(",") if symbol in self.prices]

    def _snapshot(self, symbol):
        today, price = self.now().astimezone(NEW_YORK).date(), self.prices[symbol]
        bar = {"t": datetime.combine(today, time(), NEW_YORK).isoformat(), "h": self.highs.get((symbol, today), price)}
        return {"latestTrade": {"t": (self.now() - self.quote_age).isoformat(), "p": price}, "dailyBar": bar}

    def _quote(self, symbol, feed):
        half, late = (self.spread * 10, 0) if feed == "iex" else (self.spread / 2, 15)
        at, price = self.now() - self.quote_age - timedelta(minutes=late), self.prices[symbol]
        return {"t": at.isoformat(), "bp": round(price - half, 4), "ap": round(price + half, 4)}


class _Reply(requests.Response):
    def __init__(self, url, status, text):
        self.url, self.status_code, self._content, self.encoding, self.reason = url, status, text.encode(), "utf-8", ""


class DirectSession(requests.Session):
    """Hands each request straight to a function like `AlpacaApi.answer`."""

    def __init__(self, answer):
        super().__init__()
        self._answer = answer

    def request(self, method, url, params=None, headers=None, **options):
        body = json.loads(json.dumps(options["json"])) if options.get("json") else None
        return _Reply(url, *self._answer(method, urlsplit(url).path, params or {}, body, headers))


class FakeAlpaca(AlpacaApi, Loopback):
    """A path that is not Alpaca's trading or quote API goes to `others`, such as a FakeProviders, if that is set."""

    def __init__(self, now, cash=100_000, others=None):
        AlpacaApi.__init__(self, now, cash)
        Loopback.__init__(self)
        self.others = others

    def _serve(self, handler):
        address = urlsplit(handler.path)
        own = ("/v2/account", "/v2/orders", "/v2/positions", "/v2/assets/", "/v2/stocks/snapshots", "/v2/stocks/quotes")
        if self.others and not address.path.startswith(own):
            with self._lock:
                self._is_over_the_limit()  # They count, though the providers' server answers them.
            self.others._serve(handler)
            return
        body = json.loads(handler.rfile.read(int(handler.headers.get("Content-Length", 0))) or "null")
        status, text = self.answer(handler.command, address.path, dict(parse_qsl(address.query)), body, handler.headers)
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(text.encode())))
        handler.end_headers()
        handler.wfile.write(text.encode())
