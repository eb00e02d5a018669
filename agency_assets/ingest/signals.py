"""The analyst's own numbers: long and wide files, their names, and when each value was known."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath

import numpy as np
import pandas as pd
from pandas.api import types

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import new_york_moments, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.expression import RESERVED
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.ingest.table_reader import MAX_ROWS, RawTable, offer_to_map, plain_name

HEADINGS = {
    "ticker": "ticker symbol tickersymbol stock asset instrument",
    "date": "date day session tradedate datetime timestamp",
    "name": "name signalname signal factor feature variable",
    "value": "value signalvalue score prediction",
    "known_at": "knownat availableat known available knownon knowndate knowntime publishedat published",
}
_ROW_NUMBERS = re.compile(r"|index|(unnamed|level|indexlevel)\d")
_NUMBER = r"\W*\d[\d\s.,']*(?:[eE][-+]?\d+)?\s*[KMBT]?\W*"
_USUAL_CLOSE_HOUR, _LONGEST_NAME, _NAMES_LISTED = 16, 60, 20


def _place(column: str, header: Sequence[str]) -> int | None:
    return next((header.index(name) for name in HEADINGS[column].split() if name in header), None)


def is_long(header: Sequence[str]) -> bool:
    return _place("name", header) is not None and _place("value", header) is not None


def is_header(header: Sequence[str], is_named: bool) -> bool:
    """Any table has numbers by ticker and day. Only their names, or a time when they were known, show signals."""
    if _place("date", header) is None:
        return False
    if is_named:
        return sum(name[:1].isalpha() for name in header) > 1
    # An export of another raw table has available_at too.
    is_timed = _place("known_at", header) is not None and len(header) > 3 and {"source", "status"}.isdisjoint(header)
    return _place("ticker", header) is not None and (is_long(header) or is_timed)


def long_sheet(sheet: RawTable, file_name: str, is_value_chosen: bool) -> tuple[RawTable, list[str]]:
    """With a row for each value, and what the report says of it."""
    header = list(sheet.cells.columns)
    name, value, known = (_place(column, header) for column in ("name", "value", "known_at"))
    if known is not None:
        sheet = _with_days_as_text(sheet, known)
    # A column headed "signal" or "factor" may hold the names, or be a signal itself.
    has_names = name is not None and ("name" in header[name] or not _has_numbers(sheet.cells.iloc[:, name], share=0.5))
    if has_names or _place("date", header) is None:
        return sheet, []
    keys = {header[place] for column in ("ticker", "date", "known_at") if (place := _place(column, header)) is not None}
    others = [place for place, one in enumerate(header) if one not in keys and not _ROW_NUMBERS.fullmatch(one)]
    others = [value] if is_value_chosen and value is not None else others
    names = {place: sheet.headings[place] for place in others if _has_numbers(sheet.cells.iloc[:, place])}
    if not names:
        raise AgencyError(f"it has no column of numbers. {offer_to_map(sheet, ['value'])}")
    left_out = [repr(sheet.headings[place].strip()) for place in others if place not in names]
    notes = [f"left out, since they hold no numbers: the columns {_listed(left_out)}"] * bool(left_out)
    if list(map(plain_name, names.values())) == ["value"]:
        names = dict.fromkeys(names, PurePath(file_name).stem)
        notes.append("the signal is named after the file; for another name, put that in place of the heading 'value'")
    return replace(sheet, cells=_stacked(sheet.cells, keys, names)), notes


def _with_days_as_text(sheet: RawTable, place: int) -> RawTable:
    """Parquet's days arrive as midnights, which would be known a day too soon."""
    known = sheet.cells.iloc[:, place]
    if not types.is_datetime64_dtype(known) or (known.dropna() != known.dropna().dt.normalize()).any():
        return sheet
    cells, (codes, days) = sheet.cells.copy(), known.factorize(use_na_sentinel=False)
    cells.isetitem(place, pd.Series(days).astype("str").array.take(codes))
    return replace(sheet, cells=cells)


def _has_numbers(cells: pd.Series, share: float = 0) -> bool:
    if types.is_numeric_dtype(cells):
        return bool(cells.notna().any())
    if types.is_datetime64_any_dtype(cells):
        return False
    spellings = cells.astype("str").drop_duplicates().dropna()
    is_number = spellings.str.fullmatch(_NUMBER) & ~spellings.str.fullmatch(r"\s*\d\d?\.\d\d?\.\d{2}(\d\d)?\s*")
    return bool(is_number.sum() > share * len(spellings))


def _stacked(cells: pd.DataFrame, keys: set[str], names: dict[int, str]) -> pd.DataFrame:
    """An empty cell of a wide file is a value that the signal does not have, and no fault."""
    if len(cells) * len(names) > MAX_ROWS:
        raise AgencyError(f"it has more than {MAX_ROWS:,} values. Split it into several files.")
    shared, parts = cells.loc[:, cells.columns.isin(keys)], []
    is_typed = all(types.is_numeric_dtype(cells.iloc[:, place]) for place in names)
    for place, name in names.items():
        values = cells.iloc[:, place]
        values = values.astype(float) if types.is_numeric_dtype(values) else values
        values = values if is_typed else values.astype("str")
        parts.append(shared.assign(name=name, value=values.array)[(values.notna() & (values != "")).to_numpy()])
    return pd.concat(parts)


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + f" and {more:,} more" * (more > 0)


def _expression_name(written: str) -> str:
    letters = "".join(
        one for one in unicodedata.normalize("NFKD", written.casefold()) if not unicodedata.combining(one)
    )
    name = re.sub(r"[^a-z0-9_]+", "_", letters).strip("_")
    if not name or len(name) > _LONGEST_NAME:
        raise AgencyError(
            f"{written[:80]!r} cannot name a signal. Use 1 to {_LONGEST_NAME} Latin letters, digits and underscores."
        )
    if name in RESERVED:
        raise AgencyError(
            f"a signal cannot be named {name!r}: in an expression, that is a bar's field, a function, a keyword or a "
            f"column of the snapshot. Rename it, for example to my_{name}, or leave it out."
        )
    return f"signal_{name}" if name[0].isdigit() else name


def _named(rows: pd.DataFrame, rejected: RejectedRows) -> pd.DataFrame:
    codes, spellings = rows["name"].factorize()
    names, written_as = list(map(_expression_name, spellings)), dict[str, str]()
    for name, written in zip(names, spellings, strict=True):
        if (first := written_as.setdefault(name, written)).casefold() != written.casefold():
            raise AgencyError(f"{first!r} and {written!r} would both be named {name}. Rename one of them.")
    listed = [name + f" (from {written!r})" * (name != written) for name, written in written_as.items()]
    rejected.notes += [f"signals: {_listed(listed)}"] * bool(listed)
    return rows.assign(name=pd.array(names, "str").take(codes))


def _closes(days: pd.Series) -> Array:
    """A day without a session, such as a month's last Sunday, closes at the usual hour."""
    calendar, (codes, distinct) = nyse(), days.factorize()
    wanted = distinct.to_numpy("datetime64[D]")
    place = np.searchsorted(calendar.days, wanted).clip(0, len(calendar.days) - 1)
    usual = new_york_moments(wanted, _USUAL_CLOSE_HOUR)
    return np.asarray(np.where(calendar.days[place] == wanted, calendar.closes[place], usual)[codes])


def clean_signals(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    rows = _named(rows, rejected)
    is_untimed = rows["known_at"].isna().to_numpy()
    at_the_close = "counts as known at its date's close, and is first used in the next session"
    if not is_untimed.all():
        rejected.flag(rows, is_untimed, f"known_at is empty, so the value {at_the_close}")
        is_early = rows["known_at"] < rows["date"]
        rejected.flag(rows, is_early, "known before its date; it is not used before that date")
    elif len(rows):
        rejected.notes.append(
            f"no column says when the values were known, so each {at_the_close}; "
            "if they came later, add a known_at column or pass --column known_at=HEADING"
        )
    known = np.where(is_untimed, _closes(rows["date"]), rows["known_at"].to_numpy("datetime64[us]"))
    return rows.drop(columns="known_at").assign(available_at=known.astype("datetime64[us]"))
