"""The analyst's imported numbers, as each session could know them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, is_among, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.market.market import pick


def known_signal(
    signals: pa.Table, name: str, tickers: Sequence[str], days: Array, max_age_days: int
) -> tuple[Array, Array]:
    """Per ticker and session: the value of the latest date among those known at 08:00, and when it became known."""
    rows, calendar = signals.filter(is_among(signals["name"], name)), nyse()
    ticker, dated, available_at = (
        positions_in(rows["ticker"], tickers),
        values(rows, "date"),
        values(rows, "available_at"),
    )
    as_ofs = calendar.as_ofs[np.searchsorted(calendar.days, days)]
    first_session = np.maximum(np.searchsorted(as_ofs, available_at), np.searchsorted(days, dated))
    usable = np.flatnonzero((ticker >= 0) & (dated >= days[0] - max_age_days))
    order = usable[np.lexsort((available_at[usable], dated[usable]))]
    places = np.full((len(tickers), len(days) + 1), -1)
    np.maximum.at(places, (ticker[order], first_session[order]), np.arange(len(order)))
    newest = np.append(order, -1).take(np.maximum.accumulate(places[:, :-1], axis=1))
    newest = np.where(pick(dated, newest) >= days - max_age_days, newest, -1)
    return pick(values(rows, "value"), newest), pick(available_at, newest)
