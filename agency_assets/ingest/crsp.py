"""CRSP's distributions, as one split and one dividend for each bar.

Its older format repeats a bar for each distribution of the day, and gives the new shares per old one (FACPR).
The newer one gives the day's whole factor. Either may give only the cumulative factor.
"""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from agency_assets.core.calendar import nyse
from agency_assets.ingest import cleaning, kinds
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.ingest.table_reader import RawTable

_COLUMNS = ("distcd", "facpr", "cfacpr", "dlyfacprc", "dlycumfacpr", "dlyorddivamt", "dlynonorddivamt")
_BAR = ["ticker", "date", "open", "high", "low", "close", "volume"]
_DIVIDEND, _SPLIT = 1, 5
"""The first digit of DISTCD. Those between are liquidations, reorganisations and rights; those above pay no holder."""
_SPIN_OFF_TOLERANCE = 0.1


def has_distributions(sheet: RawTable) -> bool:
    return not set(_COLUMNS).isdisjoint(sheet.cells.columns)


def _steps(rows: pd.DataFrame, rejected: RejectedRows) -> pd.Series:
    """The ratios that the cumulative factor shows, each on the row with its day's largest payment."""
    days = rows.assign(factor=rows["cfacpr"].fillna(rows["dlycumfacpr"]))
    days = days[days["factor"] > 0].sort_values(["date", "dividend"], ascending=[True, False])
    days = days.drop_duplicates(["ticker", "date"])
    days = days.assign(session=np.searchsorted(nyse().days, days["date"].to_numpy("datetime64[D]")))
    before = days.groupby("ticker")[["factor", "session"]].shift()
    ratio, is_after_gap = (before["factor"] / days["factor"]).round(6), days["session"] - before["session"] > 1
    rejected.flag(
        days, is_after_gap & (ratio != 1), "the price factor changed in a gap; import that split with its date"
    )
    return ratio.mask(is_after_gap).reindex(rows.index)


def _distributions(rows: pd.DataFrame, rejected: RejectedRows) -> pd.DataFrame:
    ratio = rows["split_ratio"].where(rows["split_ratio"] > 0).fillna(rows["dlyfacprc"]).fillna(rows["facpr"] + 1)
    if ratio.isna().all():
        ratio = _steps(rows, rejected)
    event, paid = rows["distcd"] // 1000, rows["dlynonorddivamt"].fillna(rows["dividend"])
    # A spin-off's factor is its value over the price that is left.
    is_its_value = (paid / ((ratio - 1) * rows["close"]) - 1).abs() < _SPIN_OFF_TOLERANCE
    is_spin_off = (ratio > 1) & ((event < _SPLIT) | (event.isna() & is_its_value))
    is_last_day = (ratio <= 0).groupby([rows["ticker"], rows["date"]]).transform("any")
    is_payout = (ratio <= 0) | (is_last_day & (event > _DIVIDEND))
    is_offer = ~is_payout & ((event > _SPLIT) | ((event < _SPLIT) & (ratio < 1)))
    rejected.flag(rows, is_payout, "the payout of a merger or liquidation is not taken as a dividend")
    rejected.flag(rows, is_offer & ((paid > 0) | (ratio.fillna(1) != 1)), "an offer or an issue of shares is left out")
    return rows.assign(
        split_ratio=ratio.mask(is_payout | is_offer),
        dividend=paid.mask(is_spin_off | is_payout | is_offer).add(rows["dlyorddivamt"], fill_value=0),
        is_spin_off=is_spin_off,
        is_split=event == _SPLIT,
    )


def _clean(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    rows = rejected.drop(rows, rows.duplicated(), "repeats an earlier row", is_harmless=True)
    rows = _distributions(rows, rejected)
    bars = rows.groupby(_BAR)
    kind = pd.Series("split", rows.index, "str").where(bars["is_split"].transform("any"))
    rows = rows.drop(columns=[*_COLUMNS, "is_spin_off", "is_split"]).assign(
        split_ratio=bars["split_ratio"].transform("prod", min_count=1),
        dividend=bars["dividend"].transform("sum", min_count=1).round(8),
        split_kind=kind.mask(bars["is_spin_off"].transform("any"), "spinoff"),
    )
    rows = rejected.drop(
        rows, rows.duplicated(_BAR), "a further distribution, added to its day's bar", is_harmless=True
    )
    return cleaning.clean_bars(rows, rejected, now)


BARS = replace(
    kinds.BARS,
    columns=(*kinds.BARS.columns, *(kinds.Column(name, "number", is_required=False) for name in _COLUMNS)),
    clean=_clean,
)
