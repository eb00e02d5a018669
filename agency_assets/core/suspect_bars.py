"""Judges each bar by its neighbours, with hindsight. No feature or decision may use the result.

A price is suspect if it lies a factor of 1.5 or more outside the bars before and after it, once splits and
dividends are allowed for. A real move of that size comes with heavy trading, so a suspect price without
it is wrong. A gap that the next bars confirm is a lasting move, and is only named.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, values, whole
from agency_assets.core.calendar import nyse

HINDSIGHT = datetime(2200, 1, 1, tzinfo=UTC)
"""The moment as of which the simulator reads the verdicts."""

SKIPPED = ("wrong", "undecided")
"""The verdicts with which a bar counts as missing."""

_FIELDS = ("open", "high", "low", "close")
_JUMP, _ABSURD, _SMALLEST_SPLIT = np.log(1.5), np.log(5), np.log(1.4)
_HEAVY_VOLUME, _USUAL_BARS = 2, 20
_LONGEST_RUN, _LONGEST_ABSURD_RUN = 3, 250
_SPLIT_RATIOS = np.log([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 35, 40, 50])
_SPLIT_TOLERANCE, _UNIT_TOLERANCE, _CALM_RANGE = 0.06, 0.2, 0.15
_WAIT = np.timedelta64(7, "D")
"""How long a ticker's newest bar waits for a successor while other tickers get theirs."""


class _Finding(NamedTuple):
    place: int
    verdict: str
    cause: str
    move: float
    """The logarithm of the factor by which it is off."""
    settled_by: int
    """The place of the last bar that the verdict rests on."""


class _Series(NamedTuple):
    """One ticker's traded bars."""

    days: Array
    prices: Array
    """Logarithms, a row for each field, on one split basis."""
    volume: Array
    paid_out: Array
    """The logarithm of the share of the price that is left after each day's dividend."""

    def relative_volume(self, place: int) -> float:
        return float(self.volume[place] / np.median(self.volume[max(place - _USUAL_BARS, 0) : place]))

    def confirms(self, place: int, move: float) -> bool:
        """Twice the usual volume for a factor of 1.5, and 16 times for a factor of 3. None confirms a factor of 5."""
        return bool(
            abs(move) < _ABSURD and self.relative_volume(place) >= _HEAVY_VOLUME * np.exp(3 * (abs(move) - _JUMP))
        )


def judge_bars(bars: pa.Table, splits: pa.Table, dividends: pa.Table) -> pa.Table:
    """Takes bars in date order, as traded. Gives the rows of `suspect_bars`, without `arrived_at`."""
    bars, rows = bars.select(["ticker", "date", *_FIELDS, "volume", "source"]), []
    bars = bars.filter(pc.greater(bars["volume"], 0))
    newest = values(bars, "date").max() if len(bars) else None
    for ticker, places, series in _moving_series(bars, splits, dividends):
        for found in _findings(series, may_go_on=newest - series.days[-1] <= _WAIT):
            day, known = (series.days[place].item() for place in (found.place, found.settled_by))
            facts = {"verdict": found.verdict, "cause": found.cause, "factor": float(f"{np.exp(found.move):.4g}")}
            origin = {"source": bars["source"][places[found.place]].as_py(), "available_at": nyse().close_of(known)}
            rows.append({"ticker": ticker, "date": day} | facts | origin)
    judged = pa.Table.from_pylist(rows, tables.SUSPECT_BARS.schema).drop_columns("arrived_at")
    return judged.sort_by([(name, "ascending") for name in tables.SUSPECT_BARS.key])


def without_wrong_bars(bars: pa.Table, suspects: pa.Table) -> pa.Table:
    """Also without those that are not yet judged."""
    doubted = suspects.filter(pc.field("verdict").isin(SKIPPED))
    if not len(near := bars.filter(pc.field("date").isin(doubted["date"]))):
        return bars
    wrong = {(one["ticker"], one["date"]) for one in doubted.select(["ticker", "date"]).to_pylist()}
    is_wrong = np.isin(values(bars, "date"), values(doubted, "date"))
    is_wrong[is_wrong] = [
        pair in wrong for pair in zip(near["ticker"].to_pylist(), near["date"].to_pylist(), strict=True)
    ]
    return bars.filter(~is_wrong)


def _has_large_move(prices: Array) -> Array:
    """For each bar but the first, whether it and the one before span a wide range."""
    highest, lowest = prices.max(axis=0), prices.min(axis=0)
    return np.asarray(
        np.maximum(highest[1:], highest[:-1]) >= np.minimum(lowest[1:], lowest[:-1]) * np.exp(_SMALLEST_SPLIT)
    )


def _moving_series(bars: pa.Table, splits: pa.Table, dividends: pa.Table) -> Iterator[tuple[str, Array, _Series]]:
    """Only the tickers with a large move, since most have nothing to judge."""
    encoded = whole(bars["ticker"]).dictionary_encode()
    codes, with_splits = encoded.indices.to_numpy(), set(splits["ticker"].to_pylist())
    fields, days, volume = [values(bars, name) for name in _FIELDS], values(bars, "date"), values(bars, "volume")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for ticker, places in zip(encoded.dictionary.to_pylist(), groups, strict=False):
        factor = np.exp(np.cumsum(_by_bar(splits, ticker, days[places], "ratio"))) if ticker in with_splits else 1
        if _has_large_move(prices := np.array([field[places] for field in fields]) * factor).any():
            left = 1 - (_by_bar(dividends, ticker, days[places], "amount") * factor)[1:] / prices[-1, :-1]
            paid_out = np.insert(np.log(np.where(left > 0, left, 1)), 0, 0)
            yield ticker, places, _Series(days[places], np.log(prices), volume[places] / factor, paid_out)


def _by_bar(actions: pa.Table, ticker: str, days: Array, column: str) -> Array:
    """Amounts, or the logarithms of ratios, summed on the first bar from each ex-date."""
    own, sums = actions.filter(pc.equal(actions["ticker"], ticker)), np.zeros(len(days) + 1)
    sizes = values(own, column)
    np.add.at(sums, np.searchsorted(days, values(own, "date")), np.log(sizes) if column == "ratio" else sizes)
    return sums[:-1]


def _is_other_unit(move: float) -> bool:
    return bool(abs(abs(move) - np.log(100)) < _UNIT_TOLERANCE)


def _cause_of_gap(series: _Series, place: int, move: float) -> str:
    if _is_other_unit(move):
        return "factor_100"
    is_like_a_split = np.abs(abs(move) - _SPLIT_RATIOS).min() < _SPLIT_TOLERANCE
    is_calm = np.ptp(series.prices[:, place]) < _CALM_RANGE
    # A loss of a third on heavy trading is far likelier than a split of three for two.
    is_like_news = abs(move) < _JUMP + _SPLIT_TOLERANCE and series.relative_volume(place) >= 1.5 * _HEAVY_VOLUME
    return "missing_split" if is_like_a_split and is_calm and not is_like_news else "unknown"


def _findings(series: _Series, may_go_on: bool) -> list[_Finding]:
    prices = series.prices - np.cumsum(series.paid_out)
    found = {one.place: one for one in _runs(series, prices)}
    kept = np.delete(np.arange(len(series.days)), list(found))
    found |= {one.place: one for one in _single_bars(series, prices, kept, may_go_on)}
    kept = np.delete(np.arange(len(series.days)), list(found))
    return [*found.values(), *_lasting_moves(series, prices, kept, may_go_on)]


def _runs(series: _Series, prices: Array) -> Iterator[_Finding]:
    """Whole bars that begin with a gap and end with the opposite one."""
    gaps = np.insert(np.diff(np.median(prices, axis=0)), 0, 0)
    is_overnight = np.insert(np.abs(prices[0, 1:] - prices[-1, :-1]) >= _SMALLEST_SPLIT, 0, False)
    places, resumed = np.flatnonzero((np.abs(gaps) >= _JUMP) & is_overnight).tolist(), 0
    for start, stop in pairwise(places):
        move = gaps[start]
        is_absurd = abs(move) >= _ABSURD and abs(move + gaps[stop]) < _JUMP
        longest = _LONGEST_ABSURD_RUN if is_absurd else _LONGEST_RUN
        is_undone = abs(move + gaps[stop]) < abs(move) / 3 and stop - start <= longest
        if start > resumed and is_undone and not series.confirms(start, move):
            cause, resumed = _cause_of_gap(series, start, move), stop
            yield from (_Finding(place, "wrong", cause, move, stop) for place in range(start, stop))


def _single_bars(series: _Series, prices: Array, kept: Array, may_go_on: bool) -> Iterator[_Finding]:
    own = prices[:, kept]
    middle = np.median(own, axis=0)
    before = np.array([own[-1, :-1], middle[:-1]])
    # The newest bar has only its predecessor.
    after = np.concatenate([np.array([own[0, 2:], middle[2:]]), before[:, -1:]], axis=1)
    around = np.concatenate([before, after])
    excess = own[:, 1:] - own[:, 1:].clip(around.min(axis=0), around.max(axis=0))
    for index in np.flatnonzero(np.abs(excess).max(axis=0, initial=0) >= _JUMP):
        place, off, is_newest = kept[index + 1], excess[:, index], index + 2 == len(kept)
        move = off[np.abs(off).argmax()]
        is_whole = bool((np.abs(off) >= _SMALLEST_SPLIT).all())
        is_alone = np.sum(np.abs(off) >= abs(move) / 3) == 1
        cause = _cause_of_gap(series, place, off[0]) if is_whole else "bad_field" if is_alone else "unknown"
        if is_newest and may_go_on:
            yield _Finding(place, "undecided", cause, move, place)
        elif is_newest:  # A company's last day may well be a crash, and nothing follows to confirm it.
            if cause == "factor_100" or (is_alone and abs(move) >= _ABSURD):
                yield _Finding(place, "wrong", cause, move, place)
        elif series.confirms(place, move):
            yield _Finding(place, "confirmed", "unknown", move, kept[index + 2])
        else:
            yield _Finding(place, "wrong", cause, move, kept[index + 2])


def _lasting_moves(series: _Series, prices: Array, kept: Array, may_go_on: bool) -> Iterator[_Finding]:
    before, opens, closes = prices[-1, kept[:-1]], prices[0, kept[1:]], prices[-1, kept[1:]]
    for index in np.flatnonzero(np.abs(closes - before) >= _SMALLEST_SPLIT):
        place, gap, move = kept[index + 1], opens[index] - before[index], closes[index] - before[index]
        cause = _cause_of_gap(series, place, gap)
        if cause == "factor_100" and may_go_on and series.days[-1] - series.days[place] < _WAIT:
            yield from (_Finding(later, "undecided", cause, gap, later) for later in kept[index + 1 :])
            return
        if cause != "unknown" or not 0.5 < np.exp(move) < 1.5:
            yield _Finding(place, "lasting", cause, move if cause == "unknown" else gap, kept[: index + 3][-1])
