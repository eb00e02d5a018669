"""Tells daily bars from weekly, monthly and intraday ones, which have the same headings."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.rejected_rows import RejectedRows

_DAYS_APART = {"weekly": (6, 8), "monthly": (26, 35), "quarterly": (87, 95), "yearly": (362, 369)}
_STATED = {
    "weekly": r"w|1 ?w(k|eek)?|weekly",
    "monthly": r"m|1 ?mo(nth)?|monthly",
    "quarterly": r"q|3mo|quarterly",
    "yearly": r"y|yearly",
    "intraday": r"\d{1,3}|\d+ ?(m|min|h|hour)",
}
_USUAL_SHARE = 0.75
"""Of the gaps between bars. A holiday moves a bar, and the newest one often covers only a part of its period."""
_FEWEST_GAPS, _FEWEST_GAPS_AMONG_DAILY = 3, 8
_LONGEST_INTRADAY_BAR = pd.Timedelta(hours=4)
_PRICES = ["open", "high", "low", "close"]


def _refuse(interval: str, evidence: str) -> NoReturn:
    raise AgencyError(f"it holds {interval} bars ({evidence}). Agency needs daily bars: download those instead.")


def refuse_stated_interval(periods: pd.Series) -> None:
    """For a column that names each bar's period, as Stooq's <PER> does."""
    for written in periods.dropna().astype("str").unique():
        for interval, pattern in _STATED.items():
            if re.fullmatch(pattern, written.strip(), re.IGNORECASE):
                _refuse(interval, f"their period is given as {written.strip()}")


def refuse_intraday(rows: pd.DataFrame, times: pd.Series) -> None:
    """A daily file may repeat a bar under another time, or end with today's bar so far."""
    key = ["ticker", "date"]
    bars = rows[[*key, *_PRICES, "volume"]].assign(time=times.to_numpy()).dropna(subset="time")
    bars = bars.drop_duplicates([*key, *_PRICES, "volume"]).drop_duplicates([*key, "time"])
    gaps = bars.sort_values("time").groupby(key)["time"].diff().dropna()
    if len(gaps) * 3 > len(bars) and (gap := gaps.min() if len(gaps) < 3 else gaps.median()) <= _LONGEST_INTRADAY_BAR:
        minutes = gap.total_seconds() / 60
        _refuse("intraday", f"they are {minutes:g} minute{'s' * (minutes != 1)} apart")


def _interval(days: pd.Series, fewest_gaps: int, file_name: str) -> str | None:
    """A thinly traded share has gaps too, but they follow no calendar."""
    dates = pd.DatetimeIndex(days.unique()).sort_values()
    gaps = np.asarray((dates[1:] - dates[:-1]).days)
    for interval, (shortest, longest) in _DAYS_APART.items():
        is_named = re.search(
            rf"(?i)(?<![a-z])({interval}|1{interval[0]}[ko]?|_{interval[0]}\.)(?![a-z]{{4}})", file_name
        )
        if len(gaps) < (1 if is_named else fewest_gaps):
            continue
        in_period = dates.day_of_week if interval == "weekly" else dates.day
        is_anchored = np.asarray(in_period == np.bincount(in_period).argmax())
        if interval != "weekly":
            is_anchored |= (in_period <= 4) | (in_period >= 26)
        if ((gaps >= shortest) & (gaps <= longest)).mean() >= _USUAL_SHARE and is_anchored.mean() > 0.5:
            return interval
    return None


def daily_only(rows: pd.DataFrame, rejected: RejectedRows, file_name: str) -> pd.DataFrame:
    """Refuses a file of longer bars. In a file of daily ones, a ticker with longer bars is set aside."""
    # Most files are one ticker's, and this spares them the grouping.
    if rows["ticker"].nunique() == 1 and (rows["date"].max() - rows["date"].min()).days <= 2 * len(rows):
        return rows
    spans = rows.groupby("ticker", sort=False)["date"].agg(["min", "max", "size"])
    spans = spans[spans["size"] > 1]
    sparse = spans.index[(spans["max"] - spans["min"]).dt.days > 2 * spans["size"]]
    if sparse.empty:
        return rows
    is_most = len(sparse) * 2 > len(spans)
    fewest_gaps = _FEWEST_GAPS if is_most else _FEWEST_GAPS_AMONG_DAILY
    days = rows[rows["ticker"].isin(sparse)].groupby("ticker")["date"]
    found = pd.Series({ticker: _interval(dates, fewest_gaps, file_name) for ticker, dates in days}).dropna()
    if len(found) * 2 > len(spans):
        first, second = sorted(set(rows["date"][rows["ticker"] == found.index[0]]))[:2]
        _refuse(found.iloc[0], f"{first:%Y-%m-%d} is followed by {second:%Y-%m-%d}, and so on")
    for interval in found.unique():
        is_longer = rows["ticker"].isin(found.index[found == interval])
        rows = rejected.drop(rows, is_longer, f"its ticker's bars are {interval}, not daily")
    return rows
