"""The snapshot's built-in columns for any sessions of a home's history, whether or not it was replayed.

A year is taken from memory, else from the home's cache, else from a replay's stored rows, and is otherwise computed.
What is kept is named after the code, the raw files and the settings behind it, so a change of any of them is a miss.
The strategy is not among those: the rows have the default one's rank, and another's is computed on top.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import constant, days, values
from agency_assets.core.bracket import spacing_of
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.schema import Table
from agency_assets.features.assets import SNAPSHOT
from agency_assets.features.own_features import Inputs, with_own_features
from agency_assets.lab.forward_returns import ForwardReturns
from agency_assets.universe.assets import UNIVERSE
from agency_assets.validation.history import batch_under, replay_conditions
from resources.runtime.build_info import current_build
from resources.storage.column_cache import ColumnCache
from resources.storage.home import Home
from resources.storage.loaded_lake import LoadedLake

_KEY = ("session", "ticker")
_PRICES = tables.BARS, tables.SUSPECT_BARS, tables.SPLITS, tables.DIVIDENDS, tables.COMPANIES


class Snapshots:
    def __init__(self, home: Home) -> None:
        self.home, self.lake, self._cache = home, LoadedLake(home.lake.root), ColumnCache(home.root)
        self._years: dict[str, tuple[str, dict[str, pa.ChunkedArray]]] = {}
        self._returns: tuple[str, ForwardReturns] | None = None
        self._last_settings: tuple[Policy, str] | None = None

    def version(self, read: Iterable[Table] = tables.RAW_TABLES) -> str:
        """Changes with the code, and with any file of these raw tables."""
        folders = tuple(f"lake/{table.name}/" for table in read)
        files = sorted(one for one in self.home.lake.checksums.settled().items() if one[0].startswith(folders))
        return digest(current_build().model_dump_json() + json.dumps(files))

    def rows(
        self, sessions: Sequence[date], columns: Sequence[str] | None = None, policy: Policy | None = None
    ) -> pa.Table:
        """Session, ticker and these columns, or all, for ascending sessions. Each year is a chunk of its own."""
        policy = policy or self.home.policy()
        names = list(dict.fromkeys([*_KEY, *columns])) if columns is not None else tables.SNAPSHOT.schema.names
        if not sessions:
            return tables.SNAPSHOT.schema.empty_table().select(names)
        rows = self.kept("snapshot", sessions, names, partial(self.key, policy), partial(self._made, policy=policy))
        if "policy_hash" not in names:
            return rows
        stamp = constant(replay_conditions(policy).policy_hash, len(rows))
        return rows.set_column(names.index("policy_hash"), "policy_hash", stamp)

    def forward_returns(self, policy: Policy | None = None) -> ForwardReturns:
        """For the home's whole history."""
        policy = policy or self.home.policy()
        key = self.returns_key(policy)
        if self._returns is None or self._returns[0] != key:
            self._returns = key, ForwardReturns(self.lake, *self.home.lake.bar_span(), policy.simulation)
        return self._returns[1]

    def returns_key(self, policy: Policy) -> str:
        return f"{self.version(_PRICES)} {policy.simulation.failed_delisting_loss_pct}"

    def key(self, policy: Policy) -> str:
        if self._last_settings is None or self._last_settings[0] is not policy:
            self._last_settings = policy, digest(_settings_behind(policy))
        read = (table for table in SNAPSHOT.raw_tables if table is not tables.SIGNALS)
        return self.version(read) + self._last_settings[1]

    def kept(
        self,
        kind: str,
        sessions: Sequence[date],
        names: Sequence[str],
        key_now: Callable[[], str],
        make_year: Callable[[int], pa.Table],
    ) -> pa.Table:
        """These sessions and columns of a table that is made a year at a time, and holds while its key does."""
        key, years = key_now(), []
        for own in by_year(sessions):
            if self._years.get(slot := f"{kind}-{own[0].year}", ("",))[0] != key:
                self._years[slot] = key, {}
            loaded, file = self._years[slot][1], f"{slot}-{digest(key)[:24]}"
            missing = [one for one in names if one not in loaded]
            if (found := self._cache.read(file, missing) if missing else {}) is None:
                made = make_year(own[0].year)
                if key_now() != key:  # An import came between.
                    return self.kept(kind, sessions, names, key_now, make_year)
                self._cache.write(file, made)
                found = {one: made[one] for one in missing}
            loaded |= found
            rows = pa.table({one: loaded[one] for one in names})
            is_wanted = np.isin(values(rows, "session"), days(own))
            years.append(rows if is_wanted.all() else rows.filter(is_wanted))
        return _joined(years)

    def _made(self, year: int, policy: Policy) -> pa.Table:
        from agency_assets.validation.backtest import has_stored_features

        calendar, (first, last) = nyse(), self.home.lake.bar_span()
        planned = calendar.shift(calendar.on_or_before(last), 1)
        if not (sessions := calendar.between(max(first, date(year, 1, 1)), min(planned, date(year, 12, 31)))):
            return tables.SNAPSHOT.schema.empty_table()
        batch = batch_under(self.lake, sessions, _without_strategy(policy))
        if not has_stored_features(self.home, sessions, policy):
            batch.assume(UNIVERSE)
            batch.assume(SNAPSHOT)
            return batch.rows(tables.SNAPSHOT)
        # A replay's rows hold the features and rank of its own strategy.
        return with_own_features(batch.rows(tables.SNAPSHOT), Strategy(), Inputs(self.lake, self.rows))


def _joined(years: Sequence[pa.Table]) -> pa.Table:
    """Computed text is held as codes, and a replay's stored text is spelt out."""
    years = [one for one in years if len(one)] or years[:1]
    if any(one.schema != years[0].schema for one in years):
        plain = tables.SNAPSHOT.schema
        fields = [plain.field(one.name) if one.name in plain.names else one for one in years[0].schema]
        years = [one.cast(pa.schema(fields)) for one in years]
    return pa.concat_tables(years)


def _without_strategy(policy: Policy) -> Policy:
    return Policy(**{name: getattr(policy, name) for name in ("universe", "candidates", "data", "exits")})


def _settings_behind(policy: Policy) -> str:
    return policy.model_dump_json(include={"universe", "candidates", "data"}) + repr(spacing_of(1.0, policy.exits))
