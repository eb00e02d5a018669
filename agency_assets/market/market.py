"""Raw rows, lined up by ticker and session.

Sessions are computed a calendar year at a time, from a window that starts a fixed number of
sessions before that year. Prices are adjusted forward from the window's start and every
indicator is causal, so a session comes out bit for bit the same alone or within a replay,
and whatever is stored for later days.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, labels, positions_in, values
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.protocols import Lake
from agency_assets.core.schema import Table

FLOAT_NOISE = 1e-6
QUIET_SESSIONS = 20
"""A ticker without a bar for this long has no price data."""


@dataclass(frozen=True)
class Cells:
    """Some pairs of session and ticker, as indices into a market."""

    session: Array
    ticker: Array
    bar_number: Array
    """Of the newest bar, among its ticker's."""
    newest_bar: Array
    has_price: Array
    price_factor: Array

    def __len__(self) -> int:
        return len(self.session)

    def latest(self, per_bar: Array) -> Array:
        """Each cell's value at its newest bar."""
        return np.asarray(per_bar.take(self.newest_bar))

    def earlier(self, per_bar: Array, bars: int) -> Array:
        """Each cell's value so many bars before its newest, or NaN."""
        return np.where(self.bar_number >= bars, per_bar.take(self.newest_bar - bars, mode="clip"), np.nan)

    def latest_usd(self, per_bar: Array) -> Array:
        """The same for an adjusted price, brought to the session's split basis."""
        return np.asarray(self.latest(per_bar) / self.price_factor)

    def of(self, per_session_and_ticker: Array) -> Array:
        return np.asarray(per_session_and_ticker.take(self.session * per_session_and_ticker.shape[1] + self.ticker))


class Market:
    """Per-bar arrays have a row per ticker, with its bars packed to the left and NaN after them."""

    def __init__(self, lake: Lake, sessions: Sequence[date], also_tickers: Iterable[str] = ()) -> None:
        calendar = nyse()
        self.lake, self.sessions = lake, sessions
        start, self.window = calendar.position[calendar.window_start(sessions[0])], window_of(sessions)
        positions = np.array([calendar.position[session] for session in sessions])
        self.days, self.as_ofs = calendar.days[positions], calendar.as_ofs[positions]
        self._session_row = positions - start

        self.bars = self.known(tables.BARS, since=self.window[0].item())
        self.tickers: list[str] = sorted({*pc.unique(self.bars["ticker"]).to_pylist(), *also_tickers})
        self.splits = self.known_for_tickers(tables.SPLITS)
        self._price_factor = split_factors(self.splits, self.window, self.tickers)
        self._pack_bars()

    def known(self, table: Table, since: date | None = None) -> pa.Table:
        return self.lake.known(table, as_of(self.sessions[-1]), since)

    def known_for_tickers(self, table: Table) -> pa.Table:
        rows = self.known(table)
        is_wanted = is_among(rows["ticker"], *self.tickers)
        return rows if is_wanted.all() else rows.filter(is_wanted)

    def ticker_index(self, rows: pa.Table) -> Array:
        return positions_in(rows["ticker"], self.tickers)

    def _pack_bars(self) -> None:
        row, ticker = np.searchsorted(self.window, values(self.bars, "date")), self.ticker_index(self.bars)
        has_bar = np.zeros((len(self.window) + 1, len(self.tickers)), np.int32)
        has_bar[1:].ravel()[by_day := row * len(self.tickers) + ticker] = 1
        self._bars_before = np.cumsum(has_bar, axis=0, dtype=np.int32)
        self._places = ticker * len(self.window) + self._bars_before.take(by_day)
        self.bar_index = self._packed(np.arange(len(row)), fill=-1)
        self.bar_row = self._packed(row, fill=0)
        self.bar_factor = self._packed(self._price_factor.take(by_day))
        self.traded_close = self.traded("close")
        self.traded_volume = self.traded("volume")
        self.close = self.traded_close * self.bar_factor
        self.volume = self.traded_volume / self.bar_factor
        self.open, self.high, self.low = (self.traded(name) * self.bar_factor for name in ("open", "high", "low"))

    def traded(self, column: str) -> Array:
        """Per bar, as it was traded."""
        return self._packed(values(self.bars, column))

    def bars_before(self, days: Array) -> Array:
        """Per day of these and ticker, how many bars of the window came before."""
        return np.asarray(self._bars_before[np.searchsorted(self.window, days)])

    def _packed(self, per_row: Array, fill: float = np.nan) -> Array:
        packed = np.full((len(self.tickers), len(self.window)), fill)
        packed.ravel()[self._places] = per_row
        return packed

    @cached_property
    def has_price(self) -> Array:
        long_ago = np.maximum(self._session_row - QUIET_SESSIONS, 0)
        return np.asarray(self._bars_before[self._session_row] > self._bars_before[long_ago])

    def cells(self, session: Array, ticker: Array) -> Cells:
        place = self._session_row[session] * len(self.tickers) + ticker
        number = np.maximum(self._bars_before.take(place) - 1, 0)
        newest = ticker * len(self.window) + number
        has_price = self.has_price.take(session * len(self.tickers) + ticker)
        return Cells(session, ticker, number, newest, has_price, self._price_factor.take(place))

    def cells_of(self, rows: pa.Table) -> Cells:
        return self.cells(np.searchsorted(self.days, values(rows, "session")), self.ticker_index(rows))

    def key_columns(self, cells: Cells) -> dict[str, Array | pa.Array]:
        return {"session": self.days[cells.session], "ticker": labels(cells.ticker, self.tickers)}

    def sessions_since_newest_bar(self, cells: Cells) -> Array:
        return np.asarray(self._session_row[cells.session] - cells.latest(self.bar_row))

    def first_session_knowing(self, rows: pa.Table) -> Array:
        return np.asarray(np.searchsorted(self.as_ofs, values(rows, "available_at")))

    def newest_known(self, rows: pa.Table) -> Array:
        """Per session and ticker, the index of the newest row then available, or -1."""
        order = np.argsort(values(rows, "available_at"), kind="stable")
        return self.last_in_order(rows, self.first_session_knowing(rows), order)

    def last_in_order(self, rows: pa.Table, first_session: Array, order: Array) -> Array:
        """Per session and ticker, the index of the last row in that order whose first session has come, or -1."""
        if not len(rows):
            return np.full((len(self.sessions), len(self.tickers)), -1)
        ranks = np.full((len(self.sessions) + 1, len(self.tickers)), -1)
        places = first_session[order], self.ticker_index(rows)[order]
        np.maximum.at(ranks, places, np.arange(len(order)))
        return np.asarray(np.append(order, -1).take(np.maximum.accumulate(ranks[:-1], axis=0)))

    def by_day(self, per_bar: Array) -> Array:
        """Per ticker and day of the window; NaN where there is no bar."""
        return np.asarray(np.append(per_bar, np.nan).take(self._bar_by_day))

    @cached_property
    def _bar_by_day(self) -> Array:
        """Each day's place in a flattened per-bar array, or -1."""
        place = self._bars_before[:-1].T + np.arange(len(self.tickers))[:, None] * len(self.window)
        return np.where(np.diff(self._bars_before, axis=0).T > 0, place, -1)

    def closes_by_day(self) -> Array:
        return self.by_day(self.close)

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {ticker: index for index, ticker in enumerate(self.tickers)}


def window_of(sessions: Sequence[date]) -> Array:
    """The days whose bars reach these sessions of one year."""
    calendar = nyse()
    return calendar.days[calendar.position[calendar.window_start(sessions[0])] : calendar.position[sessions[-1]] + 1]


def split_factors(splits: pa.Table, window: Array, tickers: Sequence[str]) -> Array:
    """Per day of the window and ticker, the shares that one share of its first day has become."""
    ex_dates, ticker = values(splits, "date"), positions_in(splits["ticker"], tickers)
    inside = (ex_dates > window[0]) & (ex_dates <= window[-1]) & (ticker >= 0)
    ratios = np.ones((len(window), len(tickers)))
    np.multiply.at(ratios, (np.searchsorted(window, ex_dates[inside]), ticker[inside]), values(splits, "ratio")[inside])
    return np.cumprod(ratios, axis=0)


def pick(per_row: Array, index: Array) -> Array:
    """The values at these indices, with NaN or NaT for -1."""
    missing = np.array(["NaT" if per_row.dtype.kind == "M" else "nan"], dtype=per_row.dtype)
    return np.asarray(np.concatenate([per_row, missing]).take(index))


def is_out_of_range(open_: Array, high: Array, low: Array, close: Array) -> Array:
    above = np.maximum(open_, close) > high * (1 + FLOAT_NOISE)
    return np.asarray(above | (np.minimum(open_, close) < low * (1 - FLOAT_NOISE)))
