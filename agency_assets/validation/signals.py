"""From the chain's tables to the panel: who was tradable, and the prices that followed."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, is_among, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.core.traded_bars import traded_bars
from agency_assets.features.assets import SNAPSHOT, look_ahead_faults
from agency_assets.market.panel import Panel
from agency_assets.pipeline.batch import Batch
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.universe.assets import UNIVERSE, ethics_of
from agency_assets.universe.checks import ethics_faults
from agency_assets.validation.archive import Archived

_KEY = ["session", "ticker"]
FEATURES = ["atr_pct", "momentum_12_1", "trend_strength", "rsi_14", "last_price"]


class AnalysedYear(NamedTuple):
    """One year's analysis, without its bulk."""

    sessions: Sequence[date]
    eligible: pa.Table
    prepared: PreparedYear
    ethics_faults: int
    look_ahead_faults: list[str]
    policy: Policy
    archived: Archived | None = None
    intact_sessions: int = 0
    """Archived sessions whose approved tickers all still have their prices."""


def analyse(batch: Batch, has_stored_features: bool, archived: Archived | None) -> AnalysedYear:
    """With the rule council, which can be asked about any past session."""
    universe, snapshot = (batch.rows(stage.table) if has_stored_features else None for stage in (UNIVERSE, SNAPSHOT))
    batch.assume(UNIVERSE, archived.rows if archived else universe)
    batch.assume(SNAPSHOT, snapshot)
    year = analysed_year(batch, PreparedYear(batch))
    return year._replace(archived=archived, intact_sessions=_intact_sessions(batch)) if archived else year


def _intact_sessions(batch: Batch) -> int:
    universe = batch.rows(UNIVERSE.table)
    approved = universe.filter(is_among(universe["status"], "APPROVED"))
    is_lost = batch.finder(SNAPSHOT).matching(approved) < 0
    return len(batch.sessions) - len(np.unique(values(approved, "session")[is_lost]))


def analysed_year(batch: Batch, prepared: PreparedYear) -> AnalysedYear:
    snapshot = batch.verified(SNAPSHOT)
    is_tradable = is_among(snapshot["tradability_status"], "OK")
    return AnalysedYear(
        sessions=batch.sessions,
        eligible=_plain(snapshot.select([*_KEY, *FEATURES]).filter(is_tradable)),
        prepared=prepared,
        ethics_faults=len(list(ethics_faults(snapshot, is_tradable, ethics_of(batch)))),
        look_ahead_faults=[f"{fault.session}: {fault.detail}" for fault in look_ahead_faults(snapshot)],
        policy=batch.policy,
    )


def _plain(rows: pa.Table) -> pa.Table:
    return rows.set_column(1, "ticker", rows["ticker"].cast(pa.string()))


def spread_out(rows: pa.Table, column: str, sessions: Array, tickers: list[str], fill: float, on: str) -> Array:
    """A column as sessions by tickers. A row dated on a day off belongs to the next session."""
    grid = np.full((len(sessions), len(tickers)), fill, float)
    row, place = np.searchsorted(sessions, values(rows, on)), positions_in(rows["ticker"], tickers)
    is_inside = (place >= 0) & (row < len(sessions)) & (values(rows, on) >= sessions[0])
    grid[row[is_inside], place[is_inside]] = values(rows, column)[is_inside]
    return grid


def adjusted_prices(lake: Lake, sessions: Sequence[date], tickers: list[str]) -> dict[str, Array]:
    end, axis = nyse().close_of(sessions[-1]), days(sessions)
    bars, splits, dividends = (
        lake.known(one, end, sessions[0]) for one in (tables.BARS, tables.SPLITS, tables.DIVIDENDS)
    )
    bars = traded_bars(bars, lake.known(tables.SUSPECT_BARS, HINDSIGHT))
    factor = spread_out(splits, "ratio", axis, tickers, 1, "date").cumprod(axis=0)
    prices = {
        name: spread_out(bars, name, axis, tickers, np.nan, "date") * factor
        for name in ("open", "high", "low", "close")
    }
    # Some vendors' highs and lows leave out the open or the close.
    extremes = {"high": np.maximum.reduce(list(prices.values())), "low": np.minimum.reduce(list(prices.values()))}
    return prices | extremes | {"dividends": spread_out(dividends, "amount", axis, tickers, 0, "date") * factor}


def panel_of(years: Sequence[AnalysedYear], lake: Lake, last: date | None = None) -> Panel:
    sessions = nyse().between(years[0].sessions[0], last or years[-1].sessions[-1])
    return panel_from(pa.concat_tables([year.eligible for year in years]), lake, sessions)


def panel_from(eligible: pa.Table, lake: Lake, sessions: list[date]) -> Panel:
    """From the snapshot's tradable rows."""
    tickers, axis = sorted(pc.unique(eligible["ticker"]).to_pylist()), days(sessions)
    prices = adjusted_prices(lake, sessions, tickers)

    def grid(rows: pa.Table, column: str) -> Array:
        return spread_out(rows, column, axis, tickers, np.nan, "session")

    return Panel(
        sessions,
        tickers,
        **{name: prices[name] for name in ("open", "close", "dividends")},
        is_eligible=~np.isnan(grid(eligible, "last_price")),
        momentum=grid(eligible, "momentum_12_1"),
    )
