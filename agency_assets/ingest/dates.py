"""Dates and times as people and spreadsheets write them."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.options import DateOrder

_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(?:\d{4}|\d{2})\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_ZONES = {"ET": NEW_YORK, "EST": NEW_YORK, "EDT": NEW_YORK}
_YEARS = range(1900, 2200)
_FIRST_DAY, _LAST_DAY = np.datetime64(f"{_YEARS[0]}-01-01"), np.datetime64(f"{_YEARS[-1]}-12-31")


def date_order(columns: Sequence[pd.Series], usual: DateOrder | None) -> DateOrder:
    """One order for the whole file, from the dates that can be read only one way."""
    year_last = [column[column.str.match(r"\d{1,2}[./-]")].drop_duplicates() for column in columns]
    found = [(line, match) for texts in year_last for line, text in texts.items() if (match := _YEAR_LAST.match(text))]
    day_first = sum(int(match[1]) > 12 for _, match in found)
    month_first = sum(int(match[3]) > 12 for _, match in found)
    if bool(day_first) != bool(month_first):
        return DateOrder.DAY_FIRST if day_first else DateOrder.MONTH_FIRST
    doubtful = [(line, match[0]) for line, match in found if int(match[1]) != int(match[3])]
    if not doubtful or (not month_first and all(match[2] == "." for _, match in found)):
        return DateOrder.DAY_FIRST
    if usual and not day_first:
        return usual
    line, text = doubtful[0]
    problem = "the file mixes day-first and month-first dates" if day_first else "day and month cannot be told apart"
    raise AgencyError(f"line {line}: {text!r}: {problem}. Say which comes first: --date-order dmy or --date-order mdy.")


@lru_cache(maxsize=1 << 16)
def _parse(text: str, order: DateOrder) -> datetime | None:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if re.fullmatch(r"\d{9,10}|\d{13}", text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    is_day_first = order is DateOrder.DAY_FIRST and bool(_YEAR_LAST.match(text))
    with suppress(ValueError, OverflowError, parser.UnknownTimezoneWarning), warnings.catch_warnings(action="error"):
        # A part that the text lacks is taken from the default, so two defaults expose it.
        one, other = (
            parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_ZONES)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        written = _YEAR_LAST.match(text)
        is_in_order = not written or one.day == int(written[1 if is_day_first else 3])
        return one if one == other and is_in_order else None
    return None


def _parse_each(texts: pd.Series, order: DateOrder) -> dict[str, datetime]:
    parsed = {text: _parse(text, order) for text in texts.dropna().unique() if len(text) < 100}
    return {text: moment for text, moment in parsed.items() if moment and moment.year in _YEARS}


def _looked_up(texts: pd.Series, parsed: dict[str, datetime]) -> pd.Series:
    return pd.Series(parsed, dtype="datetime64[us]").reindex(texts).set_axis(texts.index)


def within_years(moments: pd.Series) -> pd.Series:
    """For a column that came typed. Databases write "never" as the year 9999."""
    days = (moments.dt.tz_convert(None) if moments.dt.tz else moments).to_numpy("datetime64[D]")
    return moments.where((days >= _FIRST_DAY) & (days <= _LAST_DAY))


def parse_dates(texts: pd.Series, order: DateOrder) -> pd.Series:
    """The day as written, whatever time follows it; NaT where there is none."""
    with suppress(pa.ArrowInvalid):
        iso = pa.array(texts).cast(pa.date32()).to_numpy(zero_copy_only=False)
        return pd.Series(
            np.where((iso >= _FIRST_DAY) & (iso <= _LAST_DAY), iso, np.datetime64("NaT")).astype("datetime64[us]")
        )
    days = {text: datetime.combine(moment.date(), time()) for text, moment in _parse_each(texts, order).items()}
    return _looked_up(texts, days)


def parse_moments(texts: pd.Series, order: DateOrder) -> pd.Series:
    """In UTC. A time without a zone is UTC; a day without a time is that day's end in New York."""

    def in_utc(text: str, moment: datetime) -> datetime:
        if moment.time() == time() and ":" not in text and moment.tzinfo is None:
            moment = datetime.combine(moment.date(), time(23, 59, 59), NEW_YORK)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    moments = {text: in_utc(text, moment) for text, moment in _parse_each(texts, order).items()}
    return _looked_up(texts, moments)
