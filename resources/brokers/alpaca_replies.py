"""Alpaca's trading replies as the broker protocol's values. A value that cannot be raises ValueError or TypeError."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from agency_assets.core.broker import Activity, BrokerOrder, BrokerPosition, OrderType, Side
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.contracts.account import FlowKind
from agency_assets.core.money import cents, worth
from resources.providers.alpaca import Json

_LARGEST = 1e15
_SIDES: dict[str, Side] = {"buy": "buy", "sell": "sell", "sell_short": "sell"}
_TYPES: dict[str, OrderType] = {"market": "market", "limit": "limit"}
_TYPES |= dict.fromkeys(("stop", "stop_limit", "trailing_stop"), "stop")
_TRANSFERS = ("CSD", "CSW", "JNLC", "ACATC", "TRANS")
_WITHHELD = ("DIVNRA", "DIVFT", "DIVTW")


def text(value: object) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise ValueError("not a name")
    return value


def listed(value: object) -> list[Json]:
    """An empty object must not read as an account that holds nothing."""
    if not isinstance(value, list):
        raise TypeError("not a list")
    return value


def _number(value: Any) -> float:
    if isinstance(value, bool) or not abs(number := float(value)) < _LARGEST:
        raise ValueError("not a number")
    return number


def size(value: object) -> float:
    """A price, or a count of shares."""
    if (number := _number(value)) < 0:
        raise ValueError("negative")
    return number


def optional_size(value: object) -> float | None:
    return None if value in (None, "") else size(value)


def usd(value: Any) -> Decimal:
    _number(value)
    return cents(Decimal(str(value)))


def _ticker(symbol: object) -> str:
    return text(symbol).replace(".", "-")


def _moment(value: object) -> datetime | None:
    moment = datetime.fromisoformat(text(value)) if value else None
    return moment if moment and moment.tzinfo else None


def order(found: Json) -> BrokerOrder:
    # Someone else's order for several options has no symbol or side of its own, and its legs may have no type.
    is_options = found.get("order_class") == "mleg"
    kind = _TYPES[found["type"] or ("limit" if is_options else "")]
    # An order for a dollar amount, which only someone else makes, reads as one share at that price.
    price = found.get("notional") or found.get("stop_price" if kind == "stop" else "limit_price")
    return BrokerOrder(
        id=text(found["id"]),
        client_order_id=text(found["client_order_id"]),
        ticker=_ticker(found["symbol"]) if found["symbol"] else "",
        side=_SIDES[found["side"] or ("" if found["symbol"] else "sell")],
        type=kind,
        status=text(found["status"]),
        qty=1 if found.get("notional") else int(size(found["qty"])),
        price=optional_size(price),
        filled_qty=int(optional_size(found["filled_qty"]) or 0),
        avg_fill_price=optional_size(found.get("filled_avg_price")) or None,
        replaced_by=text(found["replaced_by"]) if found.get("replaced_by") else None,
        updated_at=_moment(found.get("updated_at")),
        legs=tuple(map(order, found.get("legs") or ())),
    )


def position(found: Json) -> tuple[str, BrokerPosition]:
    qty, is_stock = _number(found["qty"]), found.get("asset_class", "us_equity") == "us_equity"
    price = optional_size(found.get("current_price")) if is_stock else _number(found["market_value"]) / qty
    available = _number(found.get("qty_available", qty))
    return _ticker(found["symbol"]), BrokerPosition(qty, available, price or size(found["avg_entry_price"]))


def activity(found: Json) -> Activity | None:
    name, kind = text(found["id"]), text(found["activity_type"])
    if kind == "FILL":
        qty, price, side = size(found["qty"]), size(found["price"]), _SIDES[found["side"]]
        signed, moment = qty if side == "buy" else -qty, datetime.fromisoformat(found["transaction_time"])
        amount, order_id, day = -worth(signed, price), text(found["order_id"]), moment.astimezone(NEW_YORK).date()
        return Activity(name, side, amount, _ticker(found["symbol"]), int(signed), price, order_id=order_id, day=day)
    if not (amount := usd(found.get("net_amount") or 0)) or found.get("status") == "canceled":
        return None
    flow: FlowKind = "deposit" if kind in _TRANSFERS else "withholding" if kind in _WITHHELD else "adjustment"
    flow = "dividend" if flow == "adjustment" and kind.startswith("DIV") and kind != "DIVFEE" else flow
    ticker = _ticker(found["symbol"]) if found.get("symbol") else None
    return Activity(name, flow, amount, ticker, day=date.fromisoformat(found["date"][:10]))
