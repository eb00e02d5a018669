"""A second set of books, kept by vectorbt from a replay's fills and the raw tables. It shares no code with the ledger.

Only the purchases, sales and delistings are taken from the replay. Costs, splits, spin-offs, dividends and closing
values are worked out again, in cents.
"""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, is_among, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.protocols import Lake
from agency_assets.core.records import Posting
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.core.traded_bars import traded_bars
from agency_assets.validation.accounting import holdings_and_cash

_FILL = np.dtype([("session", "M8[D]"), ("ticker", "U24"), ("shares", float), ("price", float), ("has_cost", bool)])


def fills_of(postings: Iterable[Posting]) -> Array:
    """In the order in which they happened. A sale has negative shares."""
    trades = (one for one in postings if one.kind in ("buy", "sell", "delisting"))
    return np.array([(one.session, one.ticker, one.qty, one.price, one.kind != "delisting") for one in trades], _FILL)


def _whole(cents: Array) -> Array:
    """Half a cent goes up. Rounding first removes the error of binary fractions."""
    return np.asarray(np.floor(np.round(cents, 6) + 0.5))


class SecondBooks:
    def __init__(self, lake: Lake, sessions: Sequence[date], tickers: list[str]) -> None:
        """The tickers are sorted, and include all that could be bought."""
        self._sessions, self._tickers, end = days(sessions), tickers, nyse().close_of(sessions[-1])
        bars, splits, dividends = (
            lake.known(table, end, sessions[0]) for table in (tables.BARS, tables.SPLITS, tables.DIVIDENDS)
        )
        bars = traded_bars(bars, lake.known(tables.SUSPECT_BARS, HINDSIGHT))
        rows, columns, closes = self._cells(bars, values(bars, "close"))
        ticks = np.where(closes >= 1, 100, 10_000)
        self._closes = np.full((len(sessions), len(tickers)), np.nan)
        self._closes[rows, columns] = np.rint(closes * ticks) / ticks
        self._dividends = self._cells(dividends, values(dividends, "amount"))
        events = self._cells(splits, values(splits, "ratio"), is_among(splits["kind"], "split"))
        self._splits = sorted(zip(*events, strict=True), key=lambda event: event[0])

    def _cells(self, table: pa.Table, *fields: Array) -> tuple[Array, ...]:
        """A row dated on a day off belongs to the next session."""
        rows, columns = self._sessions.searchsorted(values(table, "date")), positions_in(table["ticker"], self._tickers)
        is_inside = (columns >= 0) & (rows < len(self._sessions))
        return tuple(field[is_inside] for field in (rows, columns, *fields))

    def navs_usd(self, fills: Array, simulation: SimulationPolicy) -> Array:
        rows, columns = self._sessions.searchsorted(fills["session"]), np.searchsorted(self._tickers, fills["ticker"])
        shares, rate = fills["shares"], (simulation.commission_bps + simulation.slippage_bps) / 10_000
        amounts = _whole(np.abs(shares) * fills["price"] * 100)
        fees = np.maximum(_whole(amounts * rate), rate > 0) * fills["has_cost"]
        prices = self._last_prices(rows, columns, fills["price"])
        split_shares, paid_out = self._apply_splits(rows, columns, shares, prices)
        shape = prices.shape
        traded, cash = holdings_and_cash(shape, rows, columns, shares, amounts / np.abs(shares), fees)
        held = traded + split_shares.cumsum(axis=0)
        day, column, amount = self._dividends
        at_open = np.where(day > 0, held[day - 1, column], 0) + split_shares[day, column]
        cash += paid_out + np.bincount(day, _whole(at_open * amount * 100), len(cash))
        invested = _whole(held * np.nan_to_num(prices) * 100).sum(axis=1)
        return np.asarray(np.rint(simulation.starting_cash_usd * 100 + cash.cumsum() + invested) / 100)

    def _last_prices(self, rows: Array, columns: Array, fill_prices: Array) -> Array:
        """Without a bar, a ticker is worth its last close or its last fill."""
        prices, has_no_bar = self._closes.copy(), np.isnan(self._closes[rows, columns])
        prices[rows[has_no_bar], columns[has_no_bar]] = fill_prices[has_no_bar]
        return prices

    def _apply_splits(self, rows: Array, columns: Array, shares: Array, prices: Array) -> tuple[Array, Array]:
        """The shares that splits add, and the cents paid for fractions and spin-offs. Fills in the missing prices."""
        is_quoted = ~np.isnan(prices)
        last_quoted = np.maximum.accumulate(is_quoted * np.arange(len(prices))[:, None])
        prices[:] = np.take_along_axis(prices, last_quoted, axis=0)
        added, paid_out, opening = np.zeros(prices.shape), np.zeros(len(prices)), dict[tuple[int, int], float]()
        for row, column, ratio, is_split in self._splits:
            if held := shares[(columns == column) & (rows < row)].sum() + added[:, column].sum():
                price = opening.get((row, column), prices[row - 1, column])
                kept = np.floor(round(held * ratio, 6)) if is_split else held
                added[row, column] += kept - held
                paid_out[row] += _whole(np.maximum(held * price - kept * price / ratio, 0) * 100)
                opening[row, column] = price / ratio
                prices[row:, column][last_quoted[row:, column] < row] /= ratio
        return added, paid_out
