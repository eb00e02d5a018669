"""Which reference funds hold which tickers, as any moment could know it."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, RowFinder, is_among, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.universe import UniversePolicy
from agency_assets.market.market import Market
from agency_assets.universe.look_through import IS_HOLDING


def period_starts(days: Array, months: int, periods_back: int = 0) -> Array:
    """For each day, the as_of of the first session of its month or quarter, or of an earlier one."""
    month = days.astype("datetime64[M]").astype(int)
    first_day = ((month // months - periods_back) * months).astype("datetime64[M]").astype("datetime64[D]")
    return np.asarray(nyse().as_ofs[np.searchsorted(nyse().days, first_day)])


class ReferenceFunds:
    """Only whole lists count, and each stands until the next or its expiry. A partial one admits and removes nobody."""

    def __init__(self, holdings: pa.Table, policy: UniversePolicy) -> None:
        self._policy = policy
        self._rows = holdings.filter(holdings["is_complete"])
        self._rows = self._rows.filter(is_among(self._rows["fund"], *policy.reference_funds))

    @property
    def tickers(self) -> list[str]:
        return list(pc.unique(self._rows.filter(IS_HOLDING)["ticker"]).to_pylist())

    @property
    def newest_lists(self) -> dict[str, date]:
        newest = self._rows.group_by("fund").aggregate([("as_of", "max")]).sort_by("fund")
        return {row["fund"]: row["as_of_max"] for row in newest.to_pylist()}

    def holders(self, moments: Array, tickers: Sequence[str]) -> dict[str, Array]:
        """Per fund that has a list, whether it holds each ticker at each moment."""
        held = {}
        for fund in sorted(pc.unique(self._rows["fund"]).to_pylist()):
            own = self._rows.filter(is_among(self._rows["fund"], fund))
            published, list_number = np.unique(values(own, "available_at"), return_inverse=True)
            lists = np.zeros((len(published) + 1, len(tickers)), bool)
            is_held = ~np.asarray(is_among(own["ticker"], fund))
            lists[list_number[is_held] + 1, positions_in(own["ticker"].filter(is_held), tickers)] = True
            newest = np.searchsorted(published, moments, "right")
            is_valid = moments - published[newest - 1] < np.timedelta64(self._policy.fund_list_valid_days, "D")
            held[fund] = lists[np.where(is_valid, newest, 0)]
        return held

    def has_consensus(self, moments: Array, tickers: Sequence[str]) -> Array:
        """Two funds of one issuer are one opinion."""
        by_issuer: dict[str, Array] = {}
        for fund, holds in self.holders(moments, tickers).items():
            issuer = self._policy.reference_funds[fund].issuer.casefold()
            by_issuer[issuer] = by_issuer.get(issuer, False) | holds
        issuers = sum(by_issuer.values(), np.zeros((len(moments), len(tickers)), int))
        return np.asarray(issuers >= self._policy.consensus_issuers)


def scan_drift(universe: RowFinder, funds: ReferenceFunds, market: Market) -> pa.Table:
    """Once a month: what the funds took in and let go."""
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
