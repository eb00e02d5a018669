"""Derives the raw tables from every source so far.

Prices need the splits, and share counts need splits and companies, which may all come later.
So sources are kept as they were read, and the order of imports does not matter.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import new_york_moments
from agency_assets.core.errors import AgencyError
from agency_assets.ingest import kinds
from agency_assets.ingest import price_adjustment as split_basis
from agency_assets.ingest.action_columns import dividends_in, report_actions, splits_in
from agency_assets.ingest.memberships import periods_of
from agency_assets.ingest.merge import merge
from agency_assets.ingest.options import Basis
from agency_assets.ingest.price_adjustment import Evidence, SplitIndex, shares_as_filed
from agency_assets.ingest.source import Source
from agency_assets.ingest.traded_bars import TradedBars

INTERDEPENDENT = (kinds.SPLITS, kinds.COMPANIES, kinds.BARS, kinds.DIVIDENDS, kinds.FUNDAMENTALS)
_SPIN_OFF_DIVIDEND_SHARE = 0.5


def assemble(sources: Sequence[Source], today: date) -> dict[str, pd.DataFrame]:
    """Sources come in order of precedence."""
    of_kind = {name: [source for source in sources if source.kind is kind] for name, kind in kinds.KINDS.items()}
    in_columns = {source: splits_in(source) for source in of_kind["bars"]}
    of_kind["splits"] = _in_order(sources, kinds.SPLITS, in_columns)
    built = {
        name: merge(kind, [(source, source.rows) for source in of_kind[name]])
        for name, kind in kinds.KINDS.items()
        if kind not in (kinds.BARS, kinds.DIVIDENDS, kinds.FUNDAMENTALS, kinds.MEMBERSHIPS)
    }
    prices, as_dated = of_kind["bars"], SplitIndex(built["splits"])
    evidence = {source: as_dated.evidence(source.rows, "close") for source in prices}
    built["splits"] = _redated(built["splits"], [item for found in evidence.values() for item in found])
    splits = SplitIndex(built["splits"])
    _settle_bases(evidence)

    as_paid = {source: _dividends_as_paid(source, prices, splits) for source in of_kind["dividends"]}
    reader, traded = TradedBars(splits), {}
    for rows in as_paid.values():
        reader.add_dividends(rows)
    # An older file is read by its join with a newer one, and any file by prices that need no reading.
    for source in sorted(prices, key=lambda one: (one.shows_traded_prices, one.rows["date"].max()), reverse=True):
        rows = _bars_as_traded(source, evidence[source], splits, reader)
        if column := dividends_in(source, rows):
            reader.add_dividends(column.rows)
        in_columns[source], traded[source] = column, rows.drop(columns="dividend") if "dividend" in rows else rows
        reader.add_settled(source, traded[source])
    bars = merge(kinds.BARS, [(source, traded[source]) for source in _traded_first(prices)])
    paid = [
        (source, _with_later_splits(source, as_paid[source], prices) if source in as_paid else source.rows)
        for source in _in_order(sources, kinds.DIVIDENDS, in_columns)
    ]
    paid = [(source, _without_spin_offs(source, rows, bars, built["splits"])) for source, rows in paid]
    filed = [
        (source, _reports(source, built["splits"], built["companies"], today)) for source in of_kind["fundamentals"]
    ]
    dividends = merge(kinds.DIVIDENDS, paid)
    for source in prices:
        report_actions(source)
    return built | {
        "bars": bars,
        "memberships": periods_of(of_kind["memberships"]),
        "dividends": dividends,
        "fundamentals": merge(kinds.FUNDAMENTALS, filed),
    }


def _traded_first(prices: list[Source]) -> list[Source]:
    """Among the files of one import, those that are surely as traded win."""
    starts: dict[str | Source, int] = {}
    for place, source in enumerate(prices):
        starts.setdefault(source.batch or source, place)
    return sorted(prices, key=lambda source: (starts[source.batch or source], not source.shows_traded_prices))


def _in_order(sources: Sequence[Source], kind: kinds.Kind, in_columns: dict[Source, Source | None]) -> list[Source]:
    """A file's column of splits or dividends has the precedence of its file."""
    return [found for source in sources if (found := source if source.kind is kind else in_columns.get(source))]


def _redated(splits: pd.DataFrame, evidence: list[Evidence]) -> pd.DataFrame:
    """A split takes effect on the day on which raw prices show it."""
    splits = splits.copy()
    for item in evidence:
        if item.jump_date is not None and item.jump_date - item.split.date <= np.timedelta64(5, "D"):
            splits.loc[item.split.row, "date"] = item.jump_date
    splits["available_at"] = new_york_moments(splits["date"].to_numpy())
    return splits.drop_duplicates(["ticker", "date"])


def _basis_of(source: Source, evidence: list[Evidence]) -> Basis | None:
    try:
        return source.stated_basis or split_basis.decide_basis(evidence)
    except AgencyError as error:
        source.basis_doubt = str(error)
        return None


def _without_doubted(source: Source, rows: pd.DataFrame, split_factor: Array) -> pd.DataFrame:
    if not source.basis_doubt:
        return rows
    source.doubted_tickers = set(rows["ticker"][split_factor != 1])
    return source.set_aside(rows, rows["ticker"].isin(source.doubted_tickers), source.basis_doubt.rstrip("."))


def _settle_bases(evidence: dict[Source, list[Evidence]]) -> None:
    of_family: dict[str | None, set[Basis]] = defaultdict(set)
    for source, found in evidence.items():
        source.basis = _basis_of(source, found)
        source.is_surely_as_traded = (source.basis or source.likely_basis) is Basis.AS_TRADED
        if source.basis and source.family:
            of_family[source.family].add(source.basis)
    for source in evidence:
        shared = of_family[source.family]
        source.basis = source.basis or source.likely_basis or (next(iter(shared)) if len(shared) == 1 else None)


def _bars_as_traded(source: Source, evidence: list[Evidence], splits: SplitIndex, reader: TradedBars) -> pd.DataFrame:
    rows, notes = source.rows, source.rejected.notes
    last = rows["date"].max()
    if source.stated_through and source.stated_through < last.date():
        last = pd.Timestamp(source.stated_through)
        evidence = [item for item in evidence if item.split.date <= last]
    factor = split_factor = splits.later_factor(rows, "date", through=last)
    if source.gives_raw_closes:
        source.basis_doubt = None
        return reader.of(source, factor)
    if source.basis is None and (factor != 1).any():
        ticker = rows["ticker"][factor != 1].iloc[0]
        source.basis_doubt = source.basis_doubt or (
            f"its prices do not show whether they are adjusted for the splits of {ticker}. "
            "Import it with --basis adjusted or --basis as-traded."
        )
    if source.basis is not Basis.ADJUSTED:
        factor = np.ones(len(rows))
    elif (factor != 1).any():
        notes.append(f"adjusted for splits up to {last:%Y-%m-%d}, and stored as traded")
    traded = _without_doubted(source, reader.of(source, factor), split_factor)
    if source.basis is not Basis.AS_TRADED and (factor == 1).all() and not source.later_splits:
        notes.append("no known split falls within it; if there was one, import it and the prices follow")
    if dissenting := split_basis.dissenting_tickers(evidence, source.basis):
        reason = f"its ticker's prices at a split are not {source.basis}"
        return source.set_aside(traded, traded["ticker"].isin(dissenting), reason)
    return traded


def _dividends_as_paid(source: Source, prices: list[Source], splits: SplitIndex) -> pd.DataFrame:
    rows = source.rows
    evidence = [item for item in splits.evidence(rows, "amount") if item.jump_date is None]
    basis = source.basis = _basis_of(source, evidence)
    if source.basis_doubt:
        return _without_doubted(source, rows, splits.later_factor(rows, "date", through=date(2200, 1, 1)))
    adjusted_until = [bars.rows["date"].max() for bars in prices if bars.basis is Basis.ADJUSTED]
    if basis is Basis.AS_TRADED or not (basis or adjusted_until):
        return rows
    through = source.stated_through or source.restated_through or max([rows["date"].max(), *adjusted_until]).date()
    if adjusted_until:
        source.restated_through = through
    source.rejected.notes.append(f"adjusted for splits up to {through}, and stored as paid")
    return rows.assign(amount=(rows["amount"] * splits.later_factor(rows, "date", through=through)).round(6))


def _with_later_splits(source: Source, rows: pd.DataFrame, prices: list[Source]) -> pd.DataFrame:
    """Dividends that were imported with bars are adjusted for the same splits after their last row."""
    if source.basis is Basis.AS_TRADED or source.stated_through or not source.family:
        return rows
    own = (bars.later_splits.values() for bars in prices if bars.family == source.family)
    undone_through = pd.Timestamp(source.restated_through or source.rows["date"].max())
    amounts = rows["amount"]
    for split in {split for of_file in own for of_ticker in of_file for split in of_ticker}:
        if split.date > undone_through:
            amounts = amounts.mask(rows["ticker"] == split.ticker, (amounts * split.ratio).round(6))
    return rows.assign(amount=amounts)


def _without_spin_offs(
    source: Source, dividends: pd.DataFrame, bars: pd.DataFrame, splits: pd.DataFrame
) -> pd.DataFrame:
    key = ["ticker", "date"]
    spin_offs = splits.loc[splits["kind"] == "spinoff", [*key, "ratio"]]
    spin_offs = spin_offs.merge(bars.loc[bars["date"].isin(spin_offs["date"]), [*key, "open"]], on=key)
    same_day = dividends[key].merge(spin_offs, on=key, how="left")
    spun_off = (same_day["open"] * (same_day["ratio"] - 1)).to_numpy(float)
    is_repeat = dividends["amount"] > spun_off * _SPIN_OFF_DIVIDEND_SHARE
    return source.rejected.drop(dividends, is_repeat, "repeats that day's spin-off")


def _reports(source: Source, splits: pd.DataFrame, companies: pd.DataFrame, today: date) -> pd.DataFrame:
    rows, splits = source.rows, splits[splits["kind"] == "split"]
    if source.restated_through is None and len(splits):
        source.restated_through = min(max(splits["date"].max(), rows["filed"].max()).date(), today)
    settled = shares_as_filed(rows, splits, companies, source.restated_through or today)
    shares = rows["shares"].where(rows["shares_basis"] == "as_filed", settled)
    unsettled = "share count fits no known count (market_cap / last_sale), so market cap is not evaluated"
    source.rejected.flag(rows, shares.isna() & rows["shares"].notna(), unsettled)
    return rows.drop(columns="shares_basis").assign(shares=shares)
