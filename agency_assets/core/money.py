"""Amounts are exact decimals; prices are floats on the exchange's tick."""

import math
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

CENT = Decimal("0.01")
ZERO = Decimal("0.00")


def cents(amount: Decimal | float) -> Decimal:
    return (amount if isinstance(amount, Decimal) else Decimal(str(amount))).quantize(CENT, ROUND_HALF_UP)


@lru_cache(maxsize=1024)  # A close values each holding several times.
def worth(qty: float, price: float) -> Decimal:
    return (Decimal(str(price)) * (qty if isinstance(qty, int) else Decimal(str(qty)))).quantize(CENT, ROUND_HALF_UP)


def dollars(amount: float | Decimal) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.2f}"


def _ticks_per_usd(price: float) -> int:
    return 100 if price >= 1 else 10_000


def tick_nearest(price: float) -> float:
    ticks = _ticks_per_usd(price)
    return round(price * ticks) / ticks


def tick_down(price: float) -> float:
    ticks = _ticks_per_usd(price)
    return _whole_ticks(price * ticks) / ticks


def tick_up(price: float) -> float:
    ticks = _ticks_per_usd(price)
    return -_whole_ticks(-price * ticks) / ticks


def _whole_ticks(count: float) -> int:
    """Rounding keeps 1.15, which is 114.999... cents as a float, at 1.15. It is slow, and matters only that near."""
    whole = math.floor(count)
    return whole if count - whole < 0.999 else math.floor(round(count, 6))
