"""Whether each stage of the funnel, each voice and the operator picked better than the session's universe."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, is_among, list_items, positions_in, values
from agency_assets.core.contracts.attribution import StageReturn
from agency_assets.core.gates import Mode
from agency_assets.core.records import Entry
from agency_assets.core.schema import Table
from agency_assets.lab.attribution.paths import Paths
from agency_assets.lab.attribution.positions import Account
from agency_assets.lab.newey_west import estimate
from resources.storage.lake import ParquetLake

HORIZONS = (1, 5, 20)
Kind = Literal["stage", "persona", "seat", "operator"]


class Picks(NamedTuple):
    kind: Kind
    name: str
    rows: Array
    columns: Array
    delays: Array | int = 0
    """1 for a pick that was made after the open. It is measured from the next, and so is its universe."""


def read(lake: ParquetLake, table: Table, *columns: str) -> pa.Table:
    return lake.read_files(table, lake.files(table), ["session", "ticker", *columns])


def _places(rows: pa.Table, paths: Paths) -> tuple[Array, Array]:
    sessions, known, column = values(rows, "session"), days(paths.sessions), positions_in(rows["ticker"], paths.tickers)
    is_known = (column >= 0) & (sessions >= known[0]) & (sessions <= known[-1])
    return known.searchsorted(sessions[is_known]), column[is_known]


def tradable(lake: ParquetLake, paths: Paths) -> Array:
    """By session and ticker. A session that was never planned keeps the universe of the last that was."""
    rows = read(lake, tables.SNAPSHOT, "tradability_status")
    grid = np.zeros((len(paths.sessions), len(paths.tickers)), bool)
    grid[_places(rows.filter(is_among(rows["tradability_status"], "OK")), paths)] = True
    is_planned = np.isin(days(paths.sessions), np.unique(values(rows, "session")))
    return np.asarray(grid[np.maximum.accumulate(np.where(is_planned, np.arange(len(grid)), 0))])


def council_picks(lake: ParquetLake, paths: Paths) -> Iterator[Picks]:
    screen = read(lake, tables.SCREEN, "recommendation", "shortlist_rank", "persona_votes")
    decisions, ballots = read(lake, tables.DECISION, "action"), read(lake, tables.DEBATE, "seat", "final_signal")
    keys = screen.select(["session", "ticker"])
    yield Picks("stage", "rank", *_places(keys.filter(~is_among(screen["recommendation"], "DROPPED")), paths))
    yield Picks("stage", "shortlist", *_places(keys.filter(pc.is_valid(screen["shortlist_rank"])), paths))
    yield Picks("stage", "cio", *_places(decisions.filter(is_among(decisions["action"], "buy")), paths))
    votes, voted_on = list_items(screen, "persona_votes")
    yield from _buy_votes("persona", keys.take(voted_on), votes["persona"], votes["signal"], paths)
    yield from _buy_votes("seat", ballots, ballots["seat"], ballots["final_signal"], paths)


def _buy_votes(
    kind: Kind, rows: pa.Table, voices: pa.ChunkedArray, signals: pa.ChunkedArray, paths: Paths
) -> Iterator[Picks]:
    is_buy = is_among(signals, "buy")
    for name in sorted(pc.unique(voices).to_pylist()):
        yield Picks(kind, name, *_places(rows.filter(is_buy & is_among(voices, name)), paths))


def entry_picks(entries: Iterable[Entry], paths: Paths, mode: Mode) -> Iterator[Picks]:
    """Whether an order fills, and what the operator answers, depend on how the price has moved since the open."""
    known = [one for one in entries if one.order.session in paths.row and one.order.ticker in paths.column]

    def picks(kind: Kind, name: str, chosen: list[Entry]) -> Picks:
        rows = [paths.row[one.order.session] for one in chosen]
        columns = [paths.column[one.order.ticker] for one in chosen]
        is_late = [
            mode == "paper" or not paths.is_open_price(one.order.ticker, row, one.avg_fill_price or 0)
            for row, one in zip(rows, chosen, strict=True)
        ]
        return Picks(kind, name, np.array(rows, int), np.array(columns, int), np.array(is_late, int))

    yield picks("stage", "fills", [one for one in known if one.filled_qty])
    yield picks("operator", "rejected", [one for one in known if one.block_reason == "rejected"])
    yield picks("operator", "unanswered", [one for one in known if one.block_reason in ("no_answer", "away")])
    yield picks("operator", "overrides", [one for one in known if one.order.is_override and one.approved_by])


def stage_returns(all_picks: Iterable[Picks], is_tradable: Array, paths: Paths, account: Account) -> list[StageReturn]:
    universe = Picks("stage", "universe", *np.nonzero(is_tradable))
    order = ("stage", "persona", "seat", "operator")
    groups = sorted([universe, *all_picks], key=lambda picks: order.index(picks.kind))
    found = {}
    for horizon in HORIZONS:
        returns = paths.over(horizon)
        counts = is_tradable & np.isfinite(returns)
        means = _ratio(np.where(counts, returns, 0).sum(axis=1), counts.sum(axis=1))
        for place, picks in enumerate(groups):
            found[place, horizon] = _measured(picks, returns, means, horizon, account, picks is universe)
    return [found[key] for key in sorted(found)]


def _ratio(sums: Array, counts: Array) -> Array:
    return np.asarray(np.divide(sums, counts, out=np.full(len(counts), np.nan), where=counts > 0))


def _measured(
    picks: Picks, returns: Array, universe: Array, horizon: int, account: Account, is_universe: bool
) -> StageReturn:
    """Only returns that end within the range count, so a range shows nothing of the sessions after it."""
    starts: Array = picks.rows + picks.delays
    is_inside = (picks.rows >= account.first_row) & (starts + horizon - 1 <= account.last_row)
    starts, own = starts[is_inside], returns[starts[is_inside], picks.columns[is_inside]]
    is_known = np.isfinite(own) & np.isfinite(universe[starts])
    counts = np.bincount(starts[is_known], minlength=len(universe))
    means = _ratio(np.bincount(starts[is_known], own[is_known], len(universe)), counts)
    excess = estimate(np.empty(0) if is_universe else means - universe, horizon)
    return StageReturn(
        first_session=account.first,
        last_session=account.last,
        kind=picks.kind,
        name=picks.name,
        horizon=horizon,
        picks=int(counts.sum()),
        sessions=int((counts > 0).sum()),
        mean_return=float(np.nanmean(means)) if counts.any() else None,
        excess_return=excess.mean,
        low=excess.low,
        high=excess.high,
        t_stat=excess.t_stat,
        p_value=excess.p_value,
    )
