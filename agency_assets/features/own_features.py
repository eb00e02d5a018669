"""Evaluates expressions for the rows of a snapshot. `evaluate` is the entry point.

An expression is computed once for each ticker and split basis, which is called a lane here. A row takes its value
from the lane of its own session, so every price in a window is on that session's basis. Parts that are made of bars
alone run along the ticker's bars, and all others along the sessions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, constant, is_among, labels, lists, masked, positions_in, values
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.expression import (
    BAR_FIELDS,
    CROSS_SECTIONS,
    WINDOWS,
    Node,
    columns_in,
    parse,
    signals_in,
    snapshots_back,
)
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.protocols import Lake
from agency_assets.core.schema import to_arrow
from agency_assets.features.operations import across_tickers, pointwise, windowed
from agency_assets.market.market import Market, split_factors, window_of
from agency_assets.market.signals import known_signal

KEYS = ("session", "ticker", "tradability_status")
STRATEGY_COLUMNS = ("own_features", "rank_by", "rank_value", "signals_available_at")
PER_SHARE = frozenset(
    [
        *("last_price", "macd_line", "macd_signal", "macd_hist", "atr_14", "sma_20", "sma_50", "sma_200", "ema_20"),
        *("anchored_vwap", "stop_distance", "suggested_stop_reference", "target_reference"),
    ]
)
"""The snapshot's columns in USD a share, which a split changes."""
_MOST_REMEMBERED = 32


@dataclass(frozen=True)
class Inputs:
    """What an expression may need besides the snapshot's own rows. Each is asked only if it is needed."""

    lake: Lake
    earlier: Callable[[Sequence[date], Sequence[str]], pa.Table]
    """Gives the snapshot rows of those sessions, with at least those columns. They may lie in earlier years."""
    market: Callable[[], Market] | None = None
    """One of the snapshot's year that reaches its last session. Without it, the bars are read from the lake."""


def columns_needed(expressions: Sequence[str], strategy: Strategy) -> list[str]:
    """Those that a snapshot must have for `evaluate`."""
    return [*KEYS, *columns_in(parse(text, strategy.features) for text in expressions)]


def evaluate(expressions: Sequence[str], snapshot: pa.Table, strategy: Strategy, inputs: Inputs) -> list[Array]:
    """For each expression, a number per row of the snapshot, or NaN.

    The snapshot has sessions of one calendar year, each with all of its tradable rows, and `columns_needed`. The
    expressions may name the strategy's features. An unknown name is a signal without values, so call
    `Strategy.require_known_names` first.
    """
    trees = [parse(text, strategy.features) for text in expressions]
    run = _Evaluation(trees, snapshot, strategy, inputs)
    return [run.of_rows(tree) for tree in trees]


def with_own_features(snapshot: pa.Table, strategy: Strategy, inputs: Inputs) -> pa.Table:
    """The snapshot with this strategy's features and rank, in place of any that it has."""
    trees, count = strategy.trees(), len(snapshot)
    run = _Evaluation(trees, snapshot, strategy, inputs)
    *features, rank = (run.of_rows(tree) for tree in trees)
    numbers = np.array(features, float).T.ravel()
    names = labels(np.tile(np.arange(len(features)), count), list(strategy.features)).cast(pa.string())
    own = pa.StructArray.from_arrays([names, masked(numbers, ~np.isnan(numbers))], ["name", "value"])
    listed = lists(np.full(count, len(features)), own)
    columns = listed, constant(strategy.rank_by, count), rank, run.signals_available_at()
    for name, column in zip(STRATEGY_COLUMNS, columns, strict=True):
        made = to_arrow(column, tables.SNAPSHOT.schema.field(name).type)
        snapshot = snapshot.set_column(snapshot.column_names.index(name), name, made)
    return snapshot


class _Evaluation:
    def __init__(self, trees: Sequence[Node], snapshot: pa.Table, strategy: Strategy, inputs: Inputs) -> None:
        self._trees, self._snapshot, self._strategy, self._inputs = trees, snapshot, strategy, inputs
        self._parts = [part for tree in trees for part in tree.walk()]
        self._remembered: dict[tuple[Node, bool], Array] = {}
        self._signals: dict[str, tuple[Array, Array]] = {}

    def of_rows(self, tree: Node) -> Array:
        if not len(self._snapshot):
            return np.empty(0)
        if tree.name in self._snapshot.column_names:
            return values(self._snapshot, tree.name).astype(float)
        ticker, session = self._places[0]
        with np.errstate(all="ignore"):
            return np.asarray(self._along(tree, sessions=True)[self._lane_of[ticker, session], session])

    def signals_available_at(self) -> Array | pa.Array:
        if not len(self._snapshot) or not (names := signals_in(self._trees)):
            return pa.nulls(len(self._snapshot), tables.SNAPSHOT.schema.field("signals_available_at").type)
        return np.asarray(np.fmax.reduce([self._signal(name)[1][self._places[0]] for name in names]))

    @cached_property
    def _sessions(self) -> list[date]:
        return sorted(pc.unique(self._snapshot["session"]).to_pylist())

    @cached_property
    def _days(self) -> Array:
        """Every session from the first that a window reaches."""
        calendar, most_back = nyse(), max(back for _, back in self._parts)
        first = calendar.position[calendar.shift(self._sessions[0], -most_back)]
        return calendar.days[first : calendar.position[self._sessions[-1]] + 1]

    @cached_property
    def _tables(self) -> list[pa.Table]:
        """The snapshot, and the rows of the other sessions that a window reaches."""
        calendar, back = nyse(), snapshots_back(self._trees)
        reached = {day for one in self._sessions for day in calendar.between(calendar.shift(one, -back), one)}
        if not (missing := sorted(reached - set(self._sessions))):
            return [self._snapshot]
        named = columns_in(node for node, back in self._parts if back)
        return [self._snapshot, self._inputs.earlier(missing, [*KEYS, *named])]

    @cached_property
    def _tickers(self) -> list[str]:
        return sorted({ticker for rows in self._tables for ticker in pc.unique(rows["ticker"]).to_pylist()})

    @cached_property
    def _places(self) -> list[tuple[Array, Array]]:
        """For each of the tables, its rows' tickers and sessions."""
        return [
            (positions_in(rows["ticker"], self._tickers), np.searchsorted(self._days, values(rows, "session")))
            for rows in self._tables
        ]

    def _spread(self, name: str) -> Array:
        """A column of the snapshots, by ticker and session."""
        table = np.full((len(self._tickers), len(self._days)), np.nan)
        for rows, places in zip(self._tables, self._places, strict=True):
            if name in rows.column_names:
                table[places] = is_among(rows[name], "OK") if name == "tradability_status" else values(rows, name)
        return table

    @cached_property
    def _is_tradable(self) -> Array:
        return np.asarray(self._spread("tradability_status") == 1)

    @cached_property
    def _factor(self) -> Array:
        """Each ticker's split basis in each session."""
        if not any(node.name in BAR_FIELDS or (back and node.name in PER_SHARE) for node, back in self._parts):
            return np.ones((len(self._tickers), len(self._days)))
        splits = self._inputs.lake.known(tables.SPLITS, as_of(self._sessions[-1]))
        return split_factors(splits, window_of(self._sessions), self._tickers)[-len(self._days) :].T

    @cached_property
    def _starts_lane(self) -> Array:
        return np.asarray(np.diff(self._factor, axis=1, prepend=0) != 0)

    @cached_property
    def _lane_of(self) -> Array:
        """By ticker and session."""
        return np.asarray(np.cumsum(self._starts_lane).reshape(self._factor.shape) - 1)

    @cached_property
    def _lane_ticker(self) -> Array:
        return np.nonzero(self._starts_lane)[0]

    @cached_property
    def _lane_factor(self) -> Array:
        return np.asarray(self._factor[self._starts_lane][:, None])

    @cached_property
    def _market(self) -> Market:
        return (
            self._inputs.market() if self._inputs.market else Market(self._inputs.lake, self._sessions, self._tickers)
        )

    @cached_property
    def _lane_in_market(self) -> Array:
        """-1 for a ticker that has no bar in the market's window."""
        return np.array([self._market.column_of.get(ticker, -1) for ticker in self._tickers])[self._lane_ticker]

    @cached_property
    def _newest_bar(self) -> Array:
        """By lane and session; -1 if there is none."""
        before = self._market.bars_before(self._days).T[self._lane_in_market]
        return np.where(self._lane_in_market[:, None] >= 0, before - 1, -1)

    def _along(self, node: Node, sessions: bool) -> Array:
        """A row per lane, and a column per session or else per bar."""
        if (key := (node, sessions)) not in self._remembered:
            found = self._computed(node, sessions)
            if len(self._remembered) >= _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = np.where(np.isfinite(found), found, np.nan)
        return self._remembered[key]

    def _computed(self, node: Node, sessions: bool) -> Array:
        if node.kind == "number":
            return np.full((len(self._lane_ticker), len(self._days if sessions else self._market.window)), node.number)
        if sessions and not node.is_per_session and (node.kind == "name" or node.kind in WINDOWS):
            at_newest = np.take_along_axis(self._along(node, sessions=False), self._newest_bar, axis=1)
            return np.where(self._newest_bar >= 0, at_newest, np.nan)
        if node.kind == "name":
            return self._of_sessions(node) if sessions else self._of_bars(node.name)
        arguments = [self._along(one, sessions) for one in node.arguments]
        if node.kind in CROSS_SECTIONS:
            own_basis = np.where(self._is_tradable, np.take_along_axis(arguments[0], self._lane_of, axis=0), np.nan)
            return np.asarray(across_tickers(node.kind, own_basis)[self._lane_ticker])
        if node.kind in WINDOWS:
            return windowed(node.kind, int(node.number), *arguments)
        return pointwise(node.kind, *arguments)

    def _of_bars(self, name: str) -> Array:
        traded = self._market.traded(name)[self._lane_in_market]
        # Dividing the factors first leaves a price untouched, to the bit, unless a split came since.
        to_basis = self._market.bar_factor[self._lane_in_market] / self._lane_factor
        return np.asarray(traded / to_basis if name == "volume" else traded * to_basis)

    def _of_sessions(self, node: Node) -> Array:
        found = (self._signal(node.name)[0] if node.is_signal else self._spread(node.name))[self._lane_ticker]
        if node.name in PER_SHARE:
            found *= self._factor[self._lane_ticker] / self._lane_factor
        return np.asarray(found)

    @cached_property
    def _signal_rows(self) -> pa.Table:
        since = self._days[0] - self._strategy.max_signal_age_days
        return self._inputs.lake.known(tables.SIGNALS, as_of(self._sessions[-1]), since.item())

    def _signal(self, name: str) -> tuple[Array, Array]:
        if name not in self._signals:
            age = self._strategy.max_signal_age_days
            self._signals[name] = known_signal(self._signal_rows, name, self._tickers, self._days, age)
        return self._signals[name]
