"""One file in, its typed and usable rows out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
from pandas.api import types

from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.ingest import dates, numbers
from agency_assets.ingest.kinds import KINDS, Column, Kind
from agency_assets.ingest.options import DateOrder, DecimalMark, ImportOptions
from agency_assets.ingest.sheet import Sheet, plain_name, read_sheet
from agency_assets.ingest.sieve import Sieve

_EMPTY = ["", "-", "--", "\u2013", "\u2014", "null", "none", "nan", "nat", "n/a", "na", "#n/a", "."]
_NUMERIC, _TEMPORAL = ("number", "whole", "ratio"), ("date", "moment")


@dataclass
class ParsedFile:
    rows: pd.DataFrame
    rows_read: int
    sieve: Sieve
    has_adjusted_close: bool


def kind_named_by(path: Path) -> Kind | None:
    words = set(re.split(r"[^a-z]+", path.stem.lower()))
    named = [kind for kind in KINDS.values() if words & {kind.name, *kind.file_names.split()}]
    return named[0] if len(named) == 1 else None


def _heading(column: Column, header: Sequence[str]) -> str | None:
    return next((name for name in (plain_name(column.name), *column.aliases.split()) if name in header), None)


def parse_file(path: Path, kind: Kind, options: ImportOptions, now: datetime) -> ParsedFile:
    sheet = read_sheet(path, lambda header: sum(_heading(column, header) is not None for column in kind.columns))
    cells = _wanted_cells(sheet, kind, options)
    sieve = Sieve(kind.is_strict)
    rows = kind.clean(_typed_rows(cells, sheet.separator, kind, options, sieve), sieve, now)
    rows = _without_repeats(rows, kind, sieve)
    if not len(rows) and sieve.set_aside:
        worst = max(sieve.set_aside, key=lambda finding: finding.rows)
        raise AgencyError(f"no row is usable. In line {worst.first_line}, for example: {worst.reason}.")
    return ParsedFile(rows, len(cells), sieve, "adjclose" in sheet.cells.columns)


def _wanted_cells(sheet: Sheet, kind: Kind, options: ImportOptions) -> pd.DataFrame:
    header, columns = list(sheet.cells.columns), {}
    for column in kind.columns:
        if (heading := _heading(column, header)) is None:
            continue
        if header.count(heading) > 1:
            raise AgencyError(f"it has more than one {column.name} column. Delete or rename all but one.")
        columns[column.name] = _tidied(sheet.cells[heading], column)
    cells = pd.DataFrame(columns, index=sheet.cells.index).dropna(how="all")
    if options.ticker and "ticker" not in cells:
        cells["ticker"] = options.ticker
    missing = [column.name for column in kind.columns if column.is_required and column.name not in cells]
    if missing or len(cells.columns) < 2:
        expected = ", ".join(column.name for column in kind.columns if column.is_required or not missing)
        hint = " Or name the ticker with --ticker." if missing == ["ticker"] else ""
        lacking = f"no {' or '.join(missing)} column" if missing else "only a ticker column"
        raise AgencyError(f"it has {lacking}. A {kind.name} file has the columns {expected}.{hint}")
    return cells


def _tidied(cells: pd.Series, column: Column) -> pd.Series:
    """Text is trimmed and emptied of placeholders. Columns that Parquet has typed stay typed."""
    is_number = column.type in _NUMERIC and types.is_numeric_dtype(cells)
    if is_number or (column.type in _TEMPORAL and types.is_datetime64_any_dtype(cells)):
        return cells
    texts = cells.astype("str").str.strip()
    # NA and NAN are tickers, too.
    return texts.where(texts != "" if column.type == "ticker" else ~texts.str.lower().isin(_EMPTY))


def _typed_rows(
    cells: pd.DataFrame, separator: str | None, kind: Kind, options: ImportOptions, sieve: Sieve
) -> pd.DataFrame:
    present = [column for column in kind.columns if column.name in cells]
    if not types.is_numeric_dtype(first := cells[present[0].name]):
        is_header = first.isin([name for name in first.dropna().unique() if _heading(present[0], [plain_name(name)])])
        cells = sieve.drop(cells, is_header, "repeats the header", is_harmless=True)
    if kind.is_strict and "ticker" in cells:
        is_remark = (cells.notna().sum(axis=1) == 1) & cells["ticker"].str.contains(r"[\s:]|^Total$", case=False)
        cells = sieve.drop(cells, is_remark, "a remark, not data", is_harmless=True)
    for column in present:
        if column.is_required:
            cells = sieve.drop(cells, cells[column.name].isna(), f"{column.name} is empty")

    def texts(*column_types: str) -> list[pd.Series]:
        wanted = [cells[column.name] for column in present if column.type in column_types]
        return [series for series in wanted if types.is_string_dtype(series.dtype)]

    mark = options.decimal or numbers.decimal_mark(texts(*_NUMERIC), separator)
    order = options.date_order or dates.date_order(texts(*_TEMPORAL))
    absent = pd.Series(index=cells.index, dtype="str")
    rows = pd.DataFrame({col.name: _typed(cells.get(col.name, absent), col, mark, order) for col in kind.columns})
    for column in present:
        written = cells[column.name].reindex(rows.index)
        if (is_unreadable := rows[column.name].isna() & written.notna()).any():
            noun = {"whole": "whole number", "moment": "time"}.get(column.type, column.type)
            example = str(written[is_unreadable].iloc[0])[:40]
            rows = sieve.drop(rows, is_unreadable, f"{column.name} is not a {noun} ({example!r})")
    return rows


def _typed(cells: pd.Series, column: Column, mark: DecimalMark, order: DateOrder) -> pd.Series:
    if column.type == "text":
        return cells
    if column.type == "ticker":
        codes, spellings = cells.factorize()
        tickers = pd.Series([canonical_ticker(spelling) for spelling in spellings], dtype="str")
        return tickers.where(tickers.str.fullmatch(TICKER_PATTERN)).take(codes).set_axis(cells.index)
    if types.is_datetime64_any_dtype(cells):
        if cells.dt.tz:
            cells = cells.dt.tz_localize(None) if column.type == "date" else cells.dt.tz_convert(None)
        return (cells.dt.normalize() if column.type == "date" else cells).astype("datetime64[us]")
    if column.type in _TEMPORAL:
        return (dates.parse_dates if column.type == "date" else dates.parse_moments)(cells, order)
    parse = numbers.parse_ratios if column.type == "ratio" else numbers.parse_numbers
    amounts = cells.astype(float) if types.is_numeric_dtype(cells) else parse(cells, mark)
    is_valid = amounts.abs() < 1e18
    return amounts.where(is_valid & (amounts % 1 == 0) if column.type == "whole" else is_valid)


def _without_repeats(rows: pd.DataFrame, kind: Kind, sieve: Sieve) -> pd.DataFrame:
    key = list(kind.table.key)
    if not rows.duplicated(key).any():
        return rows
    rows = sieve.drop(rows, rows.duplicated(), "repeats an earlier row", is_harmless=True)
    return sieve.drop(rows, rows.duplicated(key, keep=False), f"rows with the same {' and '.join(key)} disagree")
