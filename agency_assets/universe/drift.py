"""The monthly drift scan: what the reference funds took in and let go."""

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder
from agency_assets.market.market import Market
from agency_assets.universe.funds import ReferenceFunds, period_starts


def scan_drift(universe: RowFinder, funds: ReferenceFunds, market: Market) -> pa.Table:
    scans = np.flatnonzero(period_starts(market.days, months=1) == market.as_ofs)
    now = funds.holders(market.as_ofs[scans], market.tickers)
    before = funds.holders(period_starts(market.days[scans], months=1, periods_back=1), market.tickers)
    changes = sorted(
        (market.sessions[scans[scan]], market.tickers[ticker], fund, "entered" if now[fund][scan, ticker] else "left")
        for fund in now
        for scan, ticker in np.argwhere(now[fund] != before[fund])
        # Neither a fund's first list nor the expiry of its last is drift.
        if before[fund][scan].any() and now[fund][scan].any()
    )
    rows = pa.Table.from_pylist(
        [dict(zip(tables.DRIFT.schema.names, change, strict=False)) for change in changes], tables.DRIFT.schema
    )
    standing = universe.take(rows, ["status", "reason"])
    return tables.DRIFT.from_columns(
        {name: (standing if name in standing.column_names else rows)[name] for name in rows.column_names}
    )
