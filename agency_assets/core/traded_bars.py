"""Which recorded bars an order can fill on, for the simulated broker and for every what-if trade."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, positions_in, values
from agency_assets.core.calendar import LAST_TRADES
from agency_assets.core.fill_model import DayBar
from agency_assets.core.money import tick_nearest
from agency_assets.core.protocols import Lake
from agency_assets.core.suspect_bars import without_wrong_bars

_HAS_TRADED = pc.field("volume") > 0


def traded_bars(bars: pa.Table, suspects: pa.Table) -> pa.Table:
    return without_wrong_bars(bars.select(["ticker", "date", *DayBar._fields, "volume"]).filter(_HAS_TRADED), suspects)


def price_grid(bars: pa.Table, tickers: Sequence[str], days: Array, delisted: Mapping[str, date | None]) -> Array:
    """Open, high, low and close by ticker and day, or NaN. Those after a delisting are of the ticker's next owner."""
    prices = np.full((len(tickers), len(days), len(DayBar._fields)), np.nan)
    places = positions_in(bars["ticker"], tickers), days.searchsorted(values(bars, "date"))
    prices[places] = np.column_stack([values(bars, name) for name in DayBar._fields])
    for own, ticker in zip(prices, tickers, strict=True):
        if ended := delisted.get(ticker):
            own[(days >= np.datetime64(ended)) & (days <= np.datetime64(ended + LAST_TRADES))] = np.nan
    return prices


def bar_of(recorded: Array) -> DayBar | None:
    """From a cell of that grid. Some vendors' highs and lows leave out the open or the close."""
    prices = recorded.tolist()
    if math.isnan(prices[0]):
        return None
    return DayBar(*map(tick_nearest, (prices[0], max(prices), min(prices), prices[3])))


def trades_again(lake: Lake, ticker: str, since: date, known_at: datetime) -> bool:
    """A company that fails has failed from its last bar. The formal delisting may follow months later."""
    return bool(
        len(lake.known(tables.BARS, known_at, since=since).filter((pc.field("ticker") == ticker) & _HAS_TRADED))
    )
