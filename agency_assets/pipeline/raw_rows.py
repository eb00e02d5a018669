"""Hashes of the raw rows that each session could know.

A session's hash is the sum of its known rows' hashes, so a year's come from one read and a cumulative sum. Neither
the rows' order nor anything that became known later changes it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, datetime
from functools import cache

import numpy as np
import pyarrow as pa

from agency_assets.core.arrays import Array, days, is_among, values
from agency_assets.core.calendar import as_of, new_york_moments, nyse
from agency_assets.core.expression import signals_in, snapshots_back
from agency_assets.core.hashing import sparse_row_hashes
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake
from agency_assets.core.schema import Columns, Table
from agency_assets.core.tables import BARS, FILING_TEXTS, MEMBERSHIPS, REFERENCE_CLOSES, SIGNALS, VIX

_NO_FACTS = {"source", "arrived_at", "market_cap", "last_sale"}
"""Where and when a row came, and a company's figures of today, which only an import reads."""
_DAILY_CLOSES = BARS, REFERENCE_CLOSES, VIX
"""Those from before its year's window reach no session."""
_MOST_REMEMBERED = 2_000
_remembered: dict[Hashable, Array] = {}


def fact_hashes(rows: pa.Table, columns: Columns) -> Array:
    return sparse_row_hashes(rows, [name for name in columns if name not in _NO_FACTS])


def _starts_and_ends(periods: pa.Table) -> pa.Table:
    """A period's end is a fact of its own day, so learning of it changes no earlier session."""
    ended, end, known = periods.filter(periods["end_date"].is_valid()), "end_date", "available_at"
    moments = pa.array(new_york_moments(values(ended, end)), periods[known].type)
    starts = periods.set_column(periods.column_names.index(end), end, pa.nulls(len(periods), pa.date32()))
    return pa.concat_tables([starts, ended.set_column(ended.column_names.index(known), known, moments)])


class ReadOnce:
    """A lake that reads raw rows once, since a batch both computes on them and hashes them."""

    def __init__(self, lake: Lake, identify_files: Callable[[Table], Hashable] | None) -> None:
        self._lake, self._known = lake, dict[Hashable, pa.Table]()
        self.identity = cache(identify_files or (lambda _: None))
        """Of a table's files before they were first read. While it is the same, a run's steps share their hashes."""

    def known(self, table: Table, as_of: datetime, since: date | None = None) -> pa.Table:
        if (key := (table, as_of, since)) not in self._known:
            self.identity(table)
            self._known[key] = self._lake.known(table, as_of, since)
        return self._known[key]

    def read(self, table: Table, sessions: Sequence[date]) -> pa.Table:
        return self._lake.read(table, sessions)

    def span(self, table: Table) -> tuple[date, date] | None:
        return self._lake.span(table)


class RawRows:
    def __init__(self, lake: ReadOnce, sessions: Sequence[date], columns: Columns, policy: Policy) -> None:
        self._lake, self._sessions, self._columns = lake, sessions, columns
        # Only models read filings' text, so without them it is neither loaded nor makes a session stale.
        self._unread = [] if policy.models.council == "llm" or policy.models.shadow_seats else [FILING_TEXTS]
        # Likewise, only the signals that the strategy names count.
        trees = policy.strategy.trees()
        self._signals, self._snapshots_back = tuple(signals_in(trees)), snapshots_back(trees)
        self._unread += [] if self._signals else [SIGNALS]
        self.sums: dict[str, Array] = {}

    def hashes(self, tables: Iterable[Table]) -> dict[date, str]:
        read = (table for table in tables if table not in self._unread)
        total = sum(map(self._sums_of, read), np.zeros(len(self._sessions), np.uint64))
        return {session: f"{found:016x}" for session, found in zip(self._sessions, total.tolist(), strict=True)}

    def _sums_of(self, table: Table) -> Array:
        if table.name not in self.sums:
            columns = self._columns.get(table.name, table.columns)
            key = (files := self._lake.identity(table)), tuple(self._sessions), tuple(columns), self._reach
            if (sums := _remembered.get(key)) is None:
                sums = self._add_up(table, columns)
            if files:
                if len(_remembered) > _MOST_REMEMBERED:
                    _remembered.clear()
                _remembered[key] = sums
            self.sums[table.name] = sums
        return self.sums[table.name]

    @property
    def _reach(self) -> Hashable:
        return self._signals, self._snapshots_back

    def _add_up(self, table: Table, columns: Columns) -> Array:
        calendar, sessions = nyse(), self._sessions
        # A window over snapshots may reach into an earlier year, whose rows come from that year's bars.
        earliest = calendar.shift(calendar.on_or_after(date(sessions[0].year, 1, 1)), -self._snapshots_back)
        since = calendar.window_start(earliest) if table in _DAILY_CLOSES else None
        rows = self._lake.known(table, as_of(sessions[-1]), since)
        if table is SIGNALS:
            rows = rows.filter(is_among(rows["name"], *self._signals))
        if table is MEMBERSHIPS:
            rows = _starts_and_ends(rows)
        as_ofs = calendar.as_ofs[[calendar.position[session] for session in sessions]]
        first_knowing = np.searchsorted(as_ofs, values(rows, "available_at"))
        if table.month_column:
            first_knowing = np.maximum(first_knowing, np.searchsorted(days(sessions), values(rows, table.month_column)))
        new = np.zeros(len(sessions) + 1, np.uint64)
        np.add.at(new, first_knowing, fact_hashes(rows, columns))
        return np.cumsum(new[:-1], dtype=np.uint64)
