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
from pandas.api import types

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.languages import english_month
from agency_assets.ingest.options import DateOrder

_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(?:\d{4}|\d{2})\b")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-./年년] ?(\d{1,2}) ?[-./月월] ?(\d{1,2})(?: ?[日일.])?(?= |$)")
_NAMED_MONTH = re.compile(r"(\d{1,2})[ ./-]+(?:de )?([^\W\d_]{3,12})[ ./-]*(?:de )?(\d{4})\b")
_UNIX_TIME = re.compile(r"([6-9]\d{8}|[12]\d{9})(?:\d{3}){0,3}(?:\.\d+)?")
"""Since 1989, in seconds or in any finer unit."""
_FEWEST_DAYS_TO_FIT = 3
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_ZONES = {"ET": NEW_YORK, "EST": NEW_YORK, "EDT": NEW_YORK}
_YEARS = range(1900, 2200)
_FIRST_DAY, _LAST_DAY = np.datetime64(f"{_YEARS[0]}-01-01"), np.datetime64(f"{_YEARS[-1]}-12-31")


def date_order(columns: Sequence[pd.Series], usual: DateOrder | None) -> DateOrder:
    """One order for the whole file, from the dates that can be read only one way."""
    matches = ((column, column.str.match(r"\d{1,2}[./-]")) for column in columns)
    year_last = [column[is_match].drop_duplicates() for column, is_match in matches if is_match.any()]
    found = [(line, match) for texts in year_last for line, text in texts.items() if (match := _YEAR_LAST.match(text))]
    day_first = sum(int(match[1]) > 12 for _, match in found)
    month_first = sum(int(match[3]) > 12 for _, match in found)
    if bool(day_first) != bool(month_first):
        return DateOrder.DAY_FIRST if day_first else DateOrder.MONTH_FIRST
    doubtful = [(line, match[0]) for line, match in found if int(match[1]) != int(match[3])]
    if not doubtful or (not month_first and all(match[2] == "." for _, match in found)):
        return DateOrder.DAY_FIRST
    # One day of several months is more likely several days of one month, which a spreadsheet has turned.
    days, months = (
        {int(match[part]) for _, match in found} for part in ((1, 3) if usual is DateOrder.DAY_FIRST else (3, 1))
    )
    if usual and not day_first and not (len(days) == 1 < len(months) and days != {1}):
        return usual
    line, text = doubtful[0]
    problem = "the file mixes day-first and month-first dates" if day_first else "day and month cannot be told apart"
    raise AgencyError(f"line {line}: {text!r}: {problem}. Say which comes first: --date-order dmy or --date-order mdy.")


@lru_cache(maxsize=1 << 16)
def _parse(text: str, order: DateOrder) -> datetime | None:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if re.fullmatch(r"\d\.\d+[eE]\+1[5-8]", text):
        text = f"{float(text):.0f}"
    if unix_time := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(unix_time[1]), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if found := _YEAR_FIRST.match(text):
        text = "-".join(found.groups()) + text[found.end() :]
    elif found := _NAMED_MONTH.match(text):
        text = f"{found[1]} {english_month(found[2])} {found[3]}{text[found.end() :]}"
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


def _clocks(cells: pd.Series, order: DateOrder) -> tuple[Array, pd.Series, pd.Series]:
    """Each cell's place among the distinct ones, their times as written, and in UTC if they have a zone."""
    places, distinct = cells.factorize(use_na_sentinel=False)
    if types.is_datetime64_any_dtype(cells):
        moments = within_years(pd.Series(distinct))
        written = moments.dt.tz_localize(None)
        utc = moments.dt.tz_convert(None) if moments.dt.tz else written.mask(written.notna())
    else:
        texts = pd.Series(distinct)
        parsed = _parse_each(texts, order)
        written = _looked_up(texts, {text: moment.replace(tzinfo=None) for text, moment in parsed.items()})
        zoned = {text: moment.astimezone(UTC).replace(tzinfo=None) for text, moment in parsed.items() if moment.tzinfo}
        utc = _looked_up(texts, zoned)
    return places, written.astype("datetime64[us]"), utc.astype("datetime64[us]")


def _days_meant(written: pd.Series, utc: pd.Series, is_session: bool) -> pd.Series:
    """Midnight stands for its whole day, in the zone that is written or in UTC. Other times are New York's."""
    days, utc_days = written.dt.normalize(), utc.dt.normalize()
    in_new_york = utc.dt.tz_localize(UTC).dt.tz_convert(NEW_YORK).dt.tz_localize(None).dt.normalize().fillna(days)
    is_midnight_in_utc = (utc == utc_days)[utc.notna()].all()
    meant = utc_days.fillna(days) if is_midnight_in_utc else days.where(written == days, in_new_york)
    if not is_session or meant.nunique() < _FEWEST_DAYS_TO_FIT:
        return meant

    def misses(reading: pd.Series) -> int:
        return int((~np.isin(reading.dropna().to_numpy("datetime64[D]"), nyse().days)).sum())

    # Midnight in Vienna is the evening before in New York, and New York's close is midnight in Dubai.
    # Only the weekends show which of them a time stands for.
    other = min(in_new_york, utc.fillna(written).dt.round("D"), key=misses)
    return other if misses(other) * 4 < misses(meant) else meant


def parse_dates(cells: pd.Series, order: DateOrder, *, is_session: bool = False) -> pd.Series:
    """The day that each date or time stands for; NaT where there is none."""
    if not types.is_datetime64_any_dtype(cells):
        with suppress(pa.ArrowInvalid):
            iso = pa.array(cells).cast(pa.date32()).to_numpy(zero_copy_only=False)
            return pd.Series(
                np.where((iso >= _FIRST_DAY) & (iso <= _LAST_DAY), iso, np.datetime64("NaT")).astype("datetime64[us]")
            )
    places, written, utc = _clocks(cells, order)
    return _days_meant(written, utc, is_session).astype("datetime64[us]").take(places)


def has_times(cells: pd.Series) -> bool:
    if not types.is_datetime64_any_dtype(cells):
        return bool((cells.str.len() > len("2024-01-31")).any() or cells.str.fullmatch(r"\d{9,}|\d{5}\.\d+").any())
    moments = cells.dt.tz_localize(None).dropna().to_numpy()
    return bool((moments != moments.astype("datetime64[D]")).any())


def times_of(cells: pd.Series, clock: pd.Series | None, order: DateOrder) -> pd.Series:
    """For telling times apart, so the zone does not matter. `clock` is a column with the time of day alone."""
    places, written, utc = _clocks(cells, order)
    times = utc.fillna(written).take(places).reset_index(drop=True)
    if clock is None:
        return times
    places, distinct = clock.astype("str").factorize(use_na_sentinel=False)
    texts = pd.Series(distinct).str.strip().str.replace(r"^(\d{1,2})(\d\d)(\d\d)?$", r"\1:\2", regex=True)
    of_day = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return times + (of_day - of_day.dt.normalize()).fillna(pd.Timedelta(0)).take(places).to_numpy()


def parse_moments(texts: pd.Series, order: DateOrder) -> pd.Series:
    """In UTC. A time without a zone is UTC; a day without a time is that day's end in New York."""

    def in_utc(text: str, moment: datetime) -> datetime:
        if moment.time() == time() and ":" not in text and moment.tzinfo is None:
            moment = datetime.combine(moment.date(), time(23, 59, 59), NEW_YORK)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    moments = {text: in_utc(text, moment) for text, moment in _parse_each(texts, order).items()}
    return _looked_up(texts, moments)
