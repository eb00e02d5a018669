"""How the price took a company's last release of results, and what it has done since."""

from typing import Any

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.features.earnings import is_known_by_happening
from agency_assets.features.events import source_of
from agency_assets.market.market import Cells, Market

_SAME_RELEASE = np.timedelta64(7, "D")
"""A calendar's date this soon after a release's own filing is that release again."""


def release_features(market: Market, cells: Cells, policy: DataPolicy) -> dict[str, Any]:
    rows = market.known(tables.EARNINGS, since=market.window[1].item())
    rows = rows.filter(is_among(rows["ticker"], *market.tickers) & ~is_among(rows["status"], "estimated"))
    before, after, is_timed = _closes_around(rows, market)
    last = cells.of(_last_release(rows, is_timed, market))
    # -1 picks what is appended: no release.
    before, after = np.append(before, -1)[last], np.append(after, -1)[last]
    today = np.searchsorted(market.window, market.days)[cells.session]
    oldest = np.searchsorted(market.window, market.days - policy.earnings_coverage_days)[cells.session]
    is_known = (before >= 0) & (after >= oldest) & (after < today)
    closes = market.closes_by_day()
    start, end = (np.where(is_known, closes[cells.ticker, day * is_known], np.nan) for day in (before, after))
    return {
        "release_reaction": end / start - 1,
        "release_drift": cells.latest(market.close) / end - 1,
        "release_age": np.where(is_known, today - 1 - after, np.nan),
        "release_source": source_of(rows, np.where(is_known, last, -1)),
    }


def _closes_around(rows: pa.Table, market: Market) -> tuple[Array, Array, Array]:
    """As days of the window, the last close that cannot have known each release and the first that must have.

    Without a time, the release may have come before the open or after the close, so they are two sessions apart.
    """
    calendar, dates = nyse(), values(rows, "date")
    before, after = np.searchsorted(calendar.days, dates) - 1, np.searchsorted(calendar.days, dates, "right")
    first_to_know = np.searchsorted(calendar.closes, values(rows, "available_at"), "right")
    is_timed = is_known_by_happening(rows) & (first_to_know <= after)
    start = np.searchsorted(calendar.days, market.window[0])
    return (
        np.where(is_timed, first_to_know - 1, before) - start,
        np.where(is_timed, first_to_know, after) - start,
        is_timed,
    )


def _last_release(rows: pa.Table, is_timed: Array, market: Market) -> Array:
    """Per session and ticker, the row of the last release that is known to have come, or -1."""
    dates = values(rows, "date")
    is_out_from = np.where(is_timed, 0, np.searchsorted(market.days, dates, "right"))
    order = np.lexsort((values(rows, "available_at"), is_timed, dates + is_timed * _SAME_RELEASE))
    return market.last_in_order(rows, np.maximum(market.first_session_knowing(rows), is_out_from), order)
