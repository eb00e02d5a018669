"""Prices at each open and close. A session's open is point 2 * row, its close the next, and a leg joins two points."""

from datetime import date
from functools import cached_property

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.lab.forward_returns import ForwardReturns

_SAME_PRICE = 0.0051
_FAR_FROM_THE_BAR = 1.25


def open_of(row: int) -> int:
    return 2 * row


def close_of(row: int) -> int:
    return 2 * row + 1


class Paths(ForwardReturns):
    """Forward returns, and the same share's return between any two points."""

    @cached_property
    def column(self) -> dict[str, int]:
        return {ticker: index for index, ticker in enumerate(self.tickers)}

    @cached_property
    def row(self) -> dict[date, int]:
        return {session: index for index, session in enumerate(self.sessions)}

    @cached_property
    def _gone(self) -> dict[str, int]:
        ended = (one for one in self._companies if one["delisted"] or one["delisting_cause"] == "failure")
        return {
            one["ticker"]: int(self._days.searchsorted(np.datetime64(one["delisted"] or date.max))) for one in ended
        }

    @cached_property
    def _value(self) -> Array:
        value = self._worth.repeat(2, axis=0)
        value[::2] = np.where(np.isnan(self._cost), self._worth, self._cost)
        for ticker in (one["ticker"] for one in self._companies if one["delisting_cause"] == "failure"):
            column, gone = self.column[ticker], self._gone[ticker]
            if gone:
                last_bar = self._last_bar[gone - 1, column]
                has_failed = (self._last_bar[:, column] == last_bar) & (np.arange(len(self._days)) > last_bar)
                value[has_failed.repeat(2), column] *= self._kept_after_failure
        return np.asarray(value)

    def has_bars(self, ticker: str) -> Array:
        column = self.column.get(ticker)
        return np.zeros(len(self.sessions), bool) if column is None else np.isfinite(self._cost[:, column])

    def is_open_price(self, ticker: str, row: int, price: float) -> bool:
        column = self.column.get(ticker)
        return (
            column is not None
            and abs(self._cost.item(row, column) / self._shares.item(row, column) - price) < _SAME_PRICE
        )

    def price_change(self, ticker: str, leg: int) -> float:
        """What becomes of a dollar in the shares, without what they pay out. 1 if that is unknown."""
        column = self.column.get(ticker)
        before = 0 if column is None else self._value.item(leg, column)
        return self._value.item(leg + 1, column) / before if column is not None and before > 0 else 1.0

    def held_on(self, ticker: str, row: int, price: float, until_row: int) -> float | None:
        """From a price in one session to a close. None if the bars do not bear that price out."""
        if (column := self.column.get(ticker)) is None:
            return None
        start = price * self._shares.item(row, column)
        near = [self._value.item(point, column) for point in (open_of(row), close_of(row))]
        if not min(near) / _FAR_FROM_THE_BAR < start < max(near) * _FAR_FROM_THE_BAR:
            return None
        gone = self._gone.get(ticker, -1)
        end = min(until_row, gone) if gone >= row else until_row
        paid = self._cash.item(end, column) - self._cash.item(row, column)
        return float((self._value.item(close_of(end), column) + paid) / start - 1)

    def legs(self, is_member: Array, columns: list[int] | slice = slice(None)) -> Array:
        """Each leg's return on equal parts of a session's members, bought at the close before. NaN without any."""
        value, paid = self._value[:, columns], np.diff(self._cash[:, columns], axis=0)
        before, opens, closes = value[1:-1:2], value[2::2], value[3::2]
        at_open, at_close = (opens + paid) / before, (closes + paid) / before
        # Without a close before, the session is joined at its open.
        is_new, intraday = np.isnan(before), closes / opens
        at_open, at_close = np.where(is_new, 1, at_open), np.where(is_new, intraday, at_close)
        counts = is_member[1:] & np.isfinite(at_close)
        opened, closed = (np.where(counts, one, 0).sum(axis=1) for one in (at_open, at_close))
        legs = np.zeros(len(self._value) - 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            legs[1::2], legs[2::2] = opened / counts.sum(axis=1) - 1, closed / opened - 1
        return legs

    def legs_of(self, ticker: str) -> Array:
        own = [self.column[ticker]] if ticker in self.column else []
        return np.nan_to_num(self.legs(np.ones((len(self.sessions), 1), bool), own))
