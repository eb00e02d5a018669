"""Where a value lies on a chart's axis, and which round values get a label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from agency_assets.reporting.pages import dollars, number, percent

Unit = Literal["number", "percent", "share", "dollars"]
"""A percent is a gain or a loss, and has a sign. A share has none."""
Tick = tuple[float, str]
# As many labels as fit side by side on a phone.
_MOST_DATES, _MOST_YEARS = 5, 7


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[Tick] = ()
    log: bool = False

    def at(self, value: float) -> float:
        """From 0 at the low end to 100 at the high end."""
        if self.high == self.low:
            return 50
        if self.log:
            return 100 * math.log(value / self.low) / math.log(self.high / self.low)
        return 100 * (value - self.low) / (self.high - self.low)


def value_axis(values: Sequence[float], unit: Unit = "number", log: bool = False) -> Axis:
    """Covers the values. A logarithmic axis needs them positive."""
    low, high = min(values), max(values)
    if math.isclose(low, high, abs_tol=1e-12):
        margin = high / 10 if log else max(abs(high) / 10, 0.01)
        low, high = low - margin, high + margin
    if log and high / low > 10:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ladder = [m * 10.0**power for power in powers for m in ((1, 2, 5) if high / low < 300 else (1,))]
        return Axis(low, high, [(v, _label(v, v, unit)) for v in ladder if low <= v <= high], log)
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 6)
    rungs = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    if log:
        rungs = [rung for rung in rungs if rung > 0]
    elif unit == "percent" and rungs[0] < -1 <= low:
        rungs = rungs[1:]  # No return is below -100 %.
    return Axis(min(low, rungs[0]), rungs[-1], [(v, _label(v, step, unit)) for v in rungs], log)


def date_axis(first: date, last: date) -> Axis:
    """Runs over day ordinals, with labels on round years, months or days."""
    low, high = first.toordinal(), last.toordinal()
    if high - low < 70:
        days = [date.fromordinal(n) for n in range(low, high + 1, (high - low) // _MOST_DATES + 1)]
        return Axis(low, high, [(day.toordinal(), day_label(day)) for day in days])
    starts = [date(year, month, 1) for year in range(first.year, last.year + 1) for month in range(1, 13)]
    starts = [day for day in starts if first <= day <= last]
    for months in (1, 2, 3, 6, 12, 24, 60, 120, 600):
        days = [day for day in starts if (day.year * 12 + day.month - 1) % months == 0]
        if len(days) <= (_MOST_DATES if months < 12 else _MOST_YEARS):
            break
    # Five labels with a year each would overlap on a phone, so only a year's first has it.
    firsts = {day.year: day for day in reversed(days)}.values()
    labels = [f"{day:%Y}" if months >= 12 else f"{day:%b '%y}" if day in firsts else f"{day:%b}" for day in days]
    return Axis(low, high, [(day.toordinal(), label) for day, label in zip(days, labels, strict=True)])


def slot_axis(count: int, label: Callable[[int], str], most: int = _MOST_DATES) -> Axis:
    """Equal slots, centred on 0, 1, 2 and so on, of which at most `most` get a label."""
    return Axis(-0.5, count - 0.5, [(n, label(n)) for n in range(0, count, math.ceil(count / most))])


def day_label(day: date) -> str:
    return f"{day.day} {day:%b}"


def exact_label(value: float, unit: Unit) -> str:
    if unit in ("percent", "share"):
        return percent(value, 2, signed=unit == "percent")
    return dollars(value) if unit == "dollars" else number(value, 3)


def _label(value: float, step: float, unit: Unit) -> str:
    digits = -math.floor(math.log10(step) + 1e-9)
    if unit in ("percent", "share"):
        return percent(value, max(digits - 2, 0), signed=unit == "percent")
    if unit == "dollars":
        return "\N{MINUS SIGN}" * (value < 0) + "$" + number(abs(value), max(digits, 2) if digits > 0 else 0)
    return number(value, max(digits, 0))
