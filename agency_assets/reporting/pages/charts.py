"""Charts as inline SVG. Each function returns markup for a template that extends base.html.

    render("page.html", equity=line_chart("Equity", sessions, [Series("Agency", navs)], unit="dollars"))

Positions are percentages of the plot, so shapes stretch to any width while text and strokes keep their size.
None, NaN and infinity count as missing; a chart with nothing to draw says so. All text is escaped.
Values under the pointer need no script: the plot is covered with strips, and the style sheet shows each one's text.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, TypeGuard

import numpy as np
from markupsafe import Markup

from agency_assets.core.contracts.validation import Bin
from agency_assets.core.performance import drawdowns
from agency_assets.reporting.pages import dollars, percent, render
from agency_assets.reporting.pages.axes import Axis, Unit, date_axis, day_label, exact_label, slot_axis, value_axis

Colour = Literal["accent", "second", "third", "muted", "good", "bad"]
Point = tuple[float, float]
_PALETTE: tuple[Colour, ...] = ("accent", "second", "third", "muted", "good", "bad")
_THINNED_STRETCHES = 300
_MOST_READINGS = 260
"""A year has one for each session."""
_FULLEST_MONTH = 0.08


class Series(NamedTuple):
    """One value for each position on the x axis. Without a colour it takes the next of the palette."""

    name: str
    values: Sequence[float | None]
    colour: Colour | None = None
    dashed: bool = False


class Candle(NamedTuple):
    session: date
    open: float
    high: float
    low: float
    close: float


class Marker(NamedTuple):
    label: str
    session: date
    price: float
    below: bool = False


@dataclass
class _Plot:
    title: str
    x: Axis
    y: Axis
    x_label: str = ""
    paths: list[tuple[str, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    labels: list[tuple[float, float, str, bool]] = field(default_factory=list)
    readings: list[tuple[float, str]] = field(default_factory=list)
    """What the pointer shows near each of these ascending places on the x axis."""

    def strips(self) -> Iterator[tuple[float, float, str]]:
        """Each reading's width, place and text. A strip reaches halfway to its neighbours."""
        places = [self.x.at(value) for value, _ in self.readings]
        edges = [0, *(round((left + right) / 2, 2) for left, right in pairwise(places)), 100]
        for (left, right), place, (_, text) in zip(pairwise(edges), places, self.readings, strict=False):
            yield round(right - left, 2), round(place, 2), text

    def place(self, point: Point) -> str:
        return f"{self.x.at(point[0]):.2f},{100 - self.y.at(point[1]):.2f}"

    def draw(self, style: str, runs: Iterable[Sequence[Point]], name: str = "") -> None:
        """Each run is joined up; a run of one point is a dot."""
        parts = ["M" + " ".join(map(self.place, run)) + ("h.001" if len(run) == 1 else "") for run in runs]
        if parts:
            self.paths.append((style, "".join(parts)))
            if name:
                self.legend.append((style, name))

    def markup(self) -> Markup:
        return Markup(render("chart.html", title=self.title, plot=self))


def as_drawdown(growth: Series) -> Series:
    return growth._replace(values=drawdowns(np.array(growth.values, float)).tolist())


def line_chart(
    title: str,
    x: Sequence[date] | Sequence[float],
    series: Sequence[Series],
    *,
    unit: Unit = "number",
    x_unit: Unit = "number",
    x_label: str = "",
    log: bool = False,
    area: bool = False,
    dots: bool = False,
) -> Markup:
    """Lines over ascending dates or numbers, the first series on top. A missing value leaves a gap.

    `log` omits values up to 0; `area` fills between the first series and 0; `dots` marks each point.
    Long series are thinned, keeping their ends and each stretch's highest and lowest point.
    """
    positions = [value.toordinal() if isinstance(value, date) else value for value in x]
    lines = [_runs(positions, one.values, floor=0 if log else -math.inf) for one in series]
    heights = [y for runs in lines for run in runs for _, y in run]
    if not heights:
        return _empty(title)
    first, last = x[0], x[-1]
    across = date_axis(first, last) if isinstance(first, date) and isinstance(last, date) else None
    filled = area and not log
    plot = _Plot(title, across or value_axis(positions, x_unit), value_axis(heights + [0] * filled, unit, log), x_label)
    for index, (one, runs) in enumerate(zip(series, lines, strict=True)):
        thinned = [_thin(run, len(positions) // _THINNED_STRETCHES) for run in runs]
        colour = _colour(one, index)
        plot.draw(f"line {colour}{' dashed' * one.dashed}", thinned, one.name)
        plot.draw(f"dot {colour}", ([point] for run in thinned if dots or len(run) == 1 for point in run))
        if filled and index == 0:
            plot.draw(f"area {colour}", ([(run[0][0], 0), *run, (run[-1][0], 0)] for run in thinned))
    plot.paths.reverse()
    for slot in _read_slots(series[0].values):
        heading = str(x[slot]) if across else f"{x_label} {exact_label(positions[slot], x_unit)}".strip()
        plot.readings.append((positions[slot], _reading(heading, series, slot, unit)))
    return plot.markup()


def bar_chart(
    title: str, groups: Sequence[str], series: Sequence[Series], *, unit: Unit = "number", x_label: str = ""
) -> Markup:
    """One bar per series in each group. Keep the groups' names to a few characters."""
    heights = [value for one in series for value in one.values if _known(value)]
    if not heights:
        return _empty(title)
    plot = _Plot(title, slot_axis(len(groups), groups.__getitem__, most=10), value_axis([0, *heights], unit), x_label)
    width = 0.76 / len(series)
    for index, one in enumerate(series):
        lefts = [slot - 0.38 + index * width for slot in range(len(groups))]
        bars = [_box(x, x + width * 0.9, 0, y) for x, y in zip(lefts, one.values, strict=True) if _known(y)]
        plot.draw(f"bar {_colour(one, index)}", bars, one.name)
    plot.readings = [(slot, _reading(group, series, slot, unit)) for slot, group in enumerate(groups)]
    return plot.markup()


def histogram(title: str, bins: Sequence[Bin], *, threshold: float, below: str, above: str, x_label: str) -> Markup:
    """Counts, with a line at `threshold`. `below` and `above` name its two sides; the lower one is the bad one."""
    bins = [one for one in bins if _known(one.low) and _known(one.high)]
    if not any(one.count for one in bins):
        return _empty(title)
    across = value_axis([threshold, *(edge for one in bins for edge in (one.low, one.high))])
    plot = _Plot(title, across, value_axis([0, 4, *(one.count for one in bins)]), x_label)
    lower = [_box(one.low, min(one.high, threshold), 0, one.count) for one in bins if one.low < threshold]
    upper = [_box(max(one.low, threshold), one.high, 0, one.count) for one in bins if one.high > threshold]
    plot.draw("bar parted bad", lower, below)
    plot.draw("bar parted accent", upper, above)
    plot.draw("line dashed ink", [[(threshold, 0), (threshold, plot.y.high)]])
    plot.readings = [((one.low + one.high) / 2, f"{one.low:.2f} to {one.high:.2f}: {one.count:,}") for one in bins]
    return plot.markup()


def calibration_plot(title: str, bins: Sequence[Bin]) -> Markup:
    """Each bin's hit rate against its mean confidence, labelled with its count."""
    points = [(one.mean, one.hit_rate, one.count) for one in bins if _known(one.mean) and _known(one.hit_rate)]
    if not points:
        return _empty(title)
    shares = value_axis([0, 1], "share")
    plot = _Plot(title, shares, shares, "Stated confidence")
    plot.draw("line dashed muted", [[(0, 0), (1, 1)]], "Perfect calibration")
    plot.draw("dot accent", [[(x, y)] for x, y, _ in points], "Hit rate, with the number of decisions")
    plot.labels = [(x, y, f"{count:,}", index % 2 == 1) for index, (x, y, count) in enumerate(points)]
    plot.readings = [(x, f"Confidence: {percent(x)}\nRight: {percent(y)} of {count:,}") for x, y, count in points]
    return plot.markup()


def candle_chart(
    title: str, candles: Sequence[Candle], steps: Sequence[Series] = (), markers: Sequence[Marker] = ()
) -> Markup:
    """Daily candles in ascending order, without gaps for closed days. Rising ones are hollow.

    Each of `steps`, such as a stop, holds one level per candle, and None where it does not apply.
    A marker sits on the last candle up to its session; one outside the candles' span is left out.
    Its label stands clear of the candles, at the top of the plot or, with `below`, at the bottom.
    """
    sessions = [candle.session for candle in candles]
    whole = [(slot, candle) for slot, candle in enumerate(candles) if all(map(_known, candle[1:]))]
    if not whole:
        return _empty(title)
    markers = [one for one in markers if sessions[0] <= one.session <= sessions[-1] and _known(one.price)]
    prices = [price for _, candle in whole for price in (candle.low, candle.high)] + [one.price for one in markers]
    prices += [level for one in steps for level in one.values if _known(level)]
    plot = _Plot(title, slot_axis(len(candles), lambda n: day_label(sessions[n])), value_axis(prices, "dollars"))
    plot.x_label = f"{sessions[0]} to {sessions[-1]}"
    for style, rising in (("candle hollow good", True), ("candle bad", False)):
        side = [(slot, candle) for slot, candle in whole if (candle.close >= candle.open) == rising]
        plot.draw(style, ([(slot, candle.low), (slot, candle.high)] for slot, candle in side))
        plot.draw(style, (_box(slot - 0.3, slot + 0.3, candle.open, candle.close) for slot, candle in side))
    for index, one in enumerate(steps):
        runs = _runs(range(len(candles)), one.values)
        stairs = ([(slot + half, level) for slot, level in run for half in (-0.5, 0.5)] for run in runs)
        plot.draw(f"line {_colour(one, index + 1)}{' dashed' * one.dashed}", stairs, one.name)
    for label, session, price, below in markers:
        slot, edge = bisect_right(sessions, session) - 1, plot.y.low if below else plot.y.high
        plot.draw("leader ink", [[(slot, price), (slot, edge)]])
        plot.draw("dot ink", [[(slot, price)]])
        plot.labels.append((slot, edge, label, False))
    for slot, (session, open_, high, low, close) in whole:
        bar = f"{session}\nOpen {dollars(open_)}, close {dollars(close)}\nLow {dollars(low)}, high {dollars(high)}"
        plot.readings.append((slot, _reading(bar, steps, slot, "dollars")))
    return plot.markup()


def monthly_table(title: str, sessions: Sequence[date], returns: Sequence[float | None]) -> Markup:
    """Daily returns, compounded into a row of months for each year and shaded by their size."""
    years: dict[int, dict[int, float]] = {}
    for session, change in zip(sessions, returns, strict=True):
        if _known(change):
            months = years.setdefault(session.year, {})
            months[session.month] = (1 + months.get(session.month, 0)) * (1 + change) - 1
    if not years:
        return _empty(title)
    rows = [(year, months, math.prod(1 + r for r in months.values()) - 1) for year, months in sorted(years.items())]
    return Markup(render("monthly_table.html", title=title, rows=rows, fullest=_FULLEST_MONTH))


def _known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def _reading(heading: str, series: Sequence[Series], slot: int, unit: Unit) -> str:
    values = ((one.name, one.values[slot]) for one in series)
    return "\n".join([heading, *(f"{name}: {exact_label(value, unit)}" for name, value in values if _known(value))])


def _read_slots(values: Sequence[float | None]) -> list[int]:
    """Every one, or in a long series evenly spaced ones, with its ends and its highest and lowest point."""
    known = [(value, slot) for slot, value in enumerate(values) if _known(value)]
    extremes = [min(known)[1], max(known)[1]] if known else []
    return sorted({*range(0, len(values), math.ceil(len(values) / _MOST_READINGS)), len(values) - 1, *extremes})


def _empty(title: str) -> Markup:
    return Markup(render("chart.html", title=title, plot=None))


def _colour(series: Series, index: int) -> Colour:
    return series.colour or _PALETTE[index % len(_PALETTE)]


def _box(left: float, right: float, start: float, end: float) -> list[Point]:
    return [(left, start), (left, end), (right, end), (right, start), (left, start)]


def _runs(x: Sequence[float], values: Sequence[float | None], floor: float = -math.inf) -> list[list[Point]]:
    """The unbroken stretches of known values above the floor."""
    points = ((at, y) if _known(y) and y > floor else None for at, y in zip(x, values, strict=True))
    return [list(filter(None, run)) for is_known, run in groupby(points, bool) if is_known]


def _thin(run: list[Point], stretch: int) -> list[Point]:
    if stretch <= 2:
        return run
    kept = {run[0], run[-1]}
    for start in range(0, len(run), stretch):
        by_height = sorted(run[start : start + stretch], key=lambda point: point[1])
        kept.update((by_height[0], by_height[-1]))
    return sorted(kept)
