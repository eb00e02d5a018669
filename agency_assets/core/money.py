"""Amounts are exact decimals; prices are floats on the exchange's tick."""

import math
from decimal import ROUND_HALF_UP, Decimal

CENT = Decimal("0.01")
ZERO = Decimal("0.00")


def cents(amount: Decimal | float) -> Decimal:
    return Decimal(str(amount)).quantize(CENT, ROUND_HALF_UP)


def worth(qty: float, price: float) -> Decimal:
    return cents(Decimal(str(qty)) * Decimal(str(price)))


def dollars(amount: float | Decimal) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.2f}"


def _ticks_per_usd(price: float) -> int:
    return 100 if price >= 1 else 10_000


def tick_nearest(price: float) -> float:
    return round(price * _ticks_per_usd(price)) / _ticks_per_usd(price)


def tick_down(price: float) -> float:
    # Rounding first keeps 1.15, which is 114.999... cents as a float, at 1.15.
    return math.floor(round(price * _ticks_per_usd(price), 6)) / _ticks_per_usd(price)


def tick_up(price: float) -> float:
    return math.ceil(round(price * _ticks_per_usd(price), 6)) / _ticks_per_usd(price)
