"""What backtests of one range of sessions share, loaded once: facts, bars, and momentum's record."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property, partial

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.core.bracket import spacing_of
from agency_assets.core.calendar import by_year
from agency_assets.core.expression import columns_in
from agency_assets.core.performance import Baseline
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.strategy import DEFAULT_RANK
from agency_assets.features.assets import SNAPSHOT
from agency_assets.features.own_features import KEYS, Inputs, with_own_features
from agency_assets.lab.snapshots import Snapshots
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import facts_of
from agency_assets.portfolio.session_context import Learnt
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.universe.assets import UNIVERSE, ethics_of, market_of
from agency_assets.validation import baseline
from agency_assets.validation.history import batch_under
from agency_assets.validation.signals import panel_from

_FACTS = (
    *("tradability_status", "last_price", "atr_14", "adv_usd_20d", "vix_level", "next_earnings_date"),
    *("has_earnings_calendar", "macro_events_next_48h"),
)
_OWN = ("own_features", "rank_by", "rank_value", "signals_available_at")
_FROM_EXITS = {"stop_distance", "suggested_stop_reference", "target_reference", "gap_risk_flag"}


def _columns_read(policy: Policy) -> list[str]:
    named = {*RuleCouncil(policy.strategy).fields, *columns_in(policy.strategy.trees()), *KEYS, *_OWN, DEFAULT_RANK}
    return [name for name in tables.SNAPSHOT.schema.names if name in named]


def reads_exits(policy: Policy) -> bool:
    """Whether its votes or ranks depend on where the stop and the target are."""
    return not _FROM_EXITS.isdisjoint(_columns_read(policy))


def snapshot_key(policy: Policy) -> str:
    """Policies with the same key can share a `LoadedHistory`."""
    spacing = repr(spacing_of(1.0, policy.exits)) if reads_exits(policy) else ""
    return policy.model_dump_json(include={"universe", "candidates", "data"}) + spacing


class LoadedHistory:
    def __init__(self, snapshots: Snapshots, sessions: Sequence[date], policy: Policy) -> None:
        self._snapshots, self._lake, self._sessions, self._policy = snapshots, snapshots.home.lake, sessions, policy
        self._shared: dict[int, dict[object, object]] = {}

    def _rows(self, sessions: Sequence[date], columns: Sequence[str]) -> pa.Table:
        return self._snapshots.rows(sessions, columns, self._policy)

    def prepared(self, policy: Policy) -> list[PreparedYear]:
        """Only the own features, the ranks and the votes are computed anew."""
        years, columns = [], _columns_read(policy)
        for sessions in by_year(self._sessions):
            batch = self._batch(sessions, policy)
            inputs = Inputs(self._lake, self._rows, partial(market_of, batch))
            batch.assume(SNAPSHOT, with_own_features(self._rows(sessions, columns), policy.strategy, inputs))
            years.append(PreparedYear(batch))
        return years

    def _batch(self, sessions: Sequence[date], policy: Policy) -> Batch:
        if (year := sessions[0].year) not in self._shared:
            first = batch_under(self._lake, sessions, self._policy)
            first.assume(UNIVERSE)
            first.assume(SNAPSHOT, self._rows(sessions, _FACTS))
            self._shared[year] = {Learnt: {}, **{make: make(first) for make in (facts_of, ethics_of, market_of)}}
        batch = batch_under(self._lake, sessions, policy)
        batch.shared = dict(self._shared[year])
        return batch

    @cached_property
    def momentum(self) -> Baseline | None:
        """The validator's system D. None if no ticker was ever tradable."""
        rows = self._rows(self._sessions, ["tradability_status", "last_price", "momentum_12_1"])
        eligible = rows.filter(is_among(rows["tradability_status"], "OK"))
        eligible = eligible.set_column(1, "ticker", eligible["ticker"].cast(pa.string()))
        return baseline.momentum(panel_from(eligible, self._lake, list(self._sessions))) if len(eligible) else None
