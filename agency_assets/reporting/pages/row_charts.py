"""Charts with a named row for each value, so that long names fit on a phone: a waterfall, and intervals."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from markupsafe import Markup

from agency_assets.reporting.pages import number, percent, render
from agency_assets.reporting.pages.axes import Unit, value_axis


class Interval(NamedTuple):
    name: str
    value: float | None
    low: float | None = None
    high: float | None = None


class _Row(NamedTuple):
    name: str
    text: str
    style: str
    start: float
    end: float
    dot: float | None = None
    reading: str = ""
    """Shown under the pointer."""


def _text(value: float, unit: Unit) -> str:
    if unit == "percent":
        return percent(value, 2, signed=True)
    return (
        ("\N{MINUS SIGN}" if round(value) < 0 else "+" if round(value) else "")
        + "$" * (unit == "dollars")
        + number(abs(value))
    )


def _chart(title: str, rows: Sequence[_Row], unit: Unit, note: str = "") -> Markup:
    if not rows:
        return Markup(render("chart.html", title=title, plot=None))
    axis = value_axis([0, *(end for row in rows for end in (row.start, row.end))], unit)
    return Markup(render("row_chart.html", title=title, rows=rows, axis=axis, note=note))


def waterfall(title: str, steps: Sequence[tuple[str, float]], total: str) -> Markup:
    """Each bar of dollars begins where the last one ended. A last bar, named `total`, is their sum."""
    ends = list(accumulate(usd for _, usd in steps))
    rows = [
        _Row(name, _text(usd, "dollars"), "accent" if not place else "bad" if usd < 0 else "good", end - usd, end)
        for place, ((name, usd), end) in enumerate(zip(steps, ends, strict=True))
    ]
    return _chart(title, rows + [_Row(total, _text(end, "dollars"), "accent", 0, end) for end in ends[-1:]], "dollars")


def interval_chart(title: str, intervals: Sequence[Interval], unit: Unit) -> Markup:
    """A dot on a line for each known value. Only an interval that leaves out zero is coloured."""
    rows = []
    for name, value, low, high in intervals:
        if value is not None:
            ends = (value, value) if low is None or high is None else (low, high)
            is_clear = low is not None and ends[0] * ends[1] > 0
            reading = "No interval is known" if low is None else " to ".join(_text(end, unit) for end in ends)
            rows.append(_Row(name, _text(value, unit), "accent" if is_clear else "muted", *ends, value, reading))
    return _chart(
        title, rows, unit, "Lines are 95\N{NO-BREAK SPACE}% intervals. Grey ones include zero, or are unknown."
    )
