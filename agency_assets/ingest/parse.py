"""A table's cells in, its typed and usable rows out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from agency_assets.core.arrays import Array
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.ingest import dates, intervals, numbers
from agency_assets.ingest.kinds import BARS, MEMBERSHIPS, Column, Kind
from agency_assets.ingest.layouts import PLAIN, Layout
from agency_assets.ingest.options import DateOrder, DecimalMark, ImportOptions
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.ingest.table_reader import RawTable, offer_to_map, plain_name

_EMPTY = pa.array(["", "-", "--", "\u2013", "\u2014", "null", "none", "nan", "nat", "n/a", "na", "#n/a", "."])
_NUMERIC, _TEMPORAL = ("number", "whole", "ratio"), ("date", "moment")
_BY_SESSION = ("bars", "vix", "splits", "dividends", "reference_closes", "signals")
_NO_COMMON_SHARE = re.compile(r"[A-Z]+(\.[A-Z])?(p[A-Z]?w?|rw?|w)(\.[A-Z]+)?")
"""The exchanges' tape, and so Polygon, marks these in lower case: TpC is a share of T, and TPC another company."""
_REMARK = "a remark or a total, not data"
_OPTIONS = {"ticker": "--ticker", "fund": "--fund", "as_of": "--as-of"}


@dataclass
class ParsedTable:
    kind: Kind
    rows: pd.DataFrame
    rows_read: int
    rejected: RejectedRows
    layout: Layout = PLAIN
    origins: dict[str, str] = field(default_factory=dict)
    """Where each column came from: a heading, or what stood in for one."""
    headings: tuple[str, ...] = ()


def heading_for(column: Column, header: Sequence[str]) -> str | None:
    return next((name for name in (plain_name(column.name), *column.aliases.split()) if name in header), None)


def parse_records(records: pd.DataFrame, kind: Kind, now: datetime) -> ParsedTable:
    """Rows from a provider's reply take the same path as rows from a file."""
    absent = {column.name: None for column in kind.columns if column.name not in records}
    cells = records.assign(**absent).reset_index(drop=True).rename(columns=plain_name, index=lambda row: row + 1)
    return parse_sheet(RawTable(cells), kind, ImportOptions(), now, {}, None)


def parse_sheet(
    sheet: RawTable,
    kind: Kind,
    options: ImportOptions,
    now: datetime,
    context: Mapping[str, str],
    usual_order: DateOrder | None,
    file_name: str | None = None,
) -> ParsedTable:
    """Without a file's name the rows are a provider's, whose bars were asked for by the day."""
    cells, rejected = _wanted_cells(sheet, kind, context), RejectedRows(kind.is_strict)
    rows_read, cells = len(cells), _data_rows(cells, kind, context, rejected)

    def texts(*column_types: str) -> list[pd.Series]:
        wanted = [cells[column.name] for column in kind.columns if column.type in column_types and column.name in cells]
        return [series for series in wanted if types.is_string_dtype(series.dtype)]

    mark = options.decimal or numbers.decimal_mark(texts(*_NUMERIC), sheet.separator)
    order = options.date_order or dates.date_order(texts(*_TEMPORAL), usual_order)
    rows = _typed_rows(cells, kind, mark, order, rejected)
    if kind.table is BARS.table and file_name is not None:
        rows = _daily_bars(rows, sheet, order, rejected, file_name, "ticker" in context)
    rows = _without_repeats(kind.clean(rows, rejected, now), kind, rejected)
    if not len(rows) and rejected.set_aside:
        worst = max(rejected.set_aside, key=lambda finding: finding.rows)
        raise AgencyError(f"no row is usable. In line {worst.first_line}, for example: {worst.reason}.")
    return ParsedTable(kind, rows, rows_read, rejected)


def _daily_bars(
    rows: pd.DataFrame, sheet: RawTable, order: DateOrder, rejected: RejectedRows, file_name: str, is_one_ticker: bool
) -> pd.DataFrame:
    cells = sheet.cells if sheet.cells.columns.is_unique else sheet.cells.loc[:, ~sheet.cells.columns.duplicated()]
    for name in {"per", "interval", "timeframe"} & set(cells):
        intervals.refuse_stated_interval(cells[name])
    column = next(column for column in BARS.columns if column.name == "date")
    stamps = _tidied(cells[heading_for(column, list(cells))], column)
    if "time" in cells or dates.has_times(stamps):
        times = dates.times_of(stamps, cells.get("time"), order).set_axis(cells.index)
        intervals.refuse_intraday(rows, times[~times.index.duplicated()].reindex(rows.index))
    has_repeats = is_one_ticker and not rows["date"].is_unique
    if has_repeats and (distinct := rows.drop_duplicates(["date", "close"]))["date"].duplicated().mean() >= 0.5:
        raise AgencyError(
            f"it has several bars for {distinct['date'].mode().iloc[0]:%Y-%m-%d} and no ticker column, so it holds "
            f"intraday bars or several tickers. {offer_to_map(sheet, ['ticker'])}"
        )
    return intervals.daily_only(rows, rejected, file_name)


def _wanted_cells(sheet: RawTable, kind: Kind, context: Mapping[str, str]) -> pd.DataFrame:
    header, columns = list(sheet.cells.columns), {}
    for column in kind.columns:
        if (heading := heading_for(column, header)) is None:
            continue
        if header.count(heading) > 1:
            raise AgencyError(f"it has more than one {column.name} column. Delete or rename all but one.")
        columns[column.name] = _tidied(sheet.cells[heading], column).array
    present = {*columns, *context}
    missing = [column.name for column in kind.columns if column.is_required and column.name not in present]
    if missing and set(missing) <= set(_OPTIONS):
        options = " and ".join(_OPTIONS[name] for name in missing)
        raise AgencyError(
            f"neither its columns nor its name give its {' or '.join(missing)}. Pass {options}. "
            + offer_to_map(sheet, missing)
        )
    if missing or len(present) < 2:
        expected = ", ".join(column.name for column in kind.columns if column.is_required or not missing)
        lacking = f"no {' or '.join(missing)} column" if missing else "only a ticker column"
        offer = offer_to_map(sheet, missing or ["NAME"])
        raise AgencyError(f"it has {lacking}. A {kind.name} file has the columns {expected}. {offer}")
    is_filled = np.logical_or.reduce([~pd.isna(column) for column in columns.values()])
    cells = pd.DataFrame(columns | dict(context), index=sheet.cells.index)
    return cells if is_filled.all() else cells[is_filled]


def _tidied(cells: pd.Series, column: Column) -> pd.Series:
    """Text is trimmed and emptied of placeholders. Columns that Parquet has typed stay typed."""
    is_number = column.type in _NUMERIC and types.is_numeric_dtype(cells) and not types.is_bool_dtype(cells)
    if is_number or (column.type in _TEMPORAL and types.is_datetime64_any_dtype(cells)):
        return cells
    try:
        texts = pa.array(cells.astype("str"), pa.large_string())
    except UnicodeError as error:
        raise AgencyError(f"its {column.name} column is not UTF-8 text. Export it again.") from error
    if column.type != "text" and not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.utf8_trim_whitespace(texts)
    # NA and NAN are tickers, too.
    is_empty = pc.equal(texts, "") if column.type == "ticker" else pc.is_in(pc.ascii_lower(texts), _EMPTY)
    return pd.Series(pd.array(pc.if_else(is_empty, None, texts), "str"))


def _data_rows(cells: pd.DataFrame, kind: Kind, context: Mapping[str, str], rejected: RejectedRows) -> pd.DataFrame:
    """Without repeated headers, remarks, totals, and rows that lack a required value."""
    first = next(column for column in kind.columns if column.name in cells)
    if first.type == "ticker":
        written = cells[first.name].dropna().unique()
        if headings := [text for text in written if heading_for(first, [plain_name(text)])]:
            cells = rejected.drop(cells, cells[first.name].isin(headings), "repeats the header", is_harmless=True)
        if kind.name in _BY_SESSION and (others := list(filter(_NO_COMMON_SHARE.fullmatch, written))):
            reason = f"a preferred share, a right or a when-issued share, such as {others[0]}"
            cells = rejected.drop(cells, cells[first.name].isin(others), reason, is_harmless=True)
        if odd := [text for text in written if not _ticker(text)]:
            is_total = cells[first.name].str.fullmatch(r"(?i)(grand )?totals?:?")
            is_remark = (
                cells[first.name].isin(odd)
                & (cells.notna().sum(axis=1) == 1)
                & ~cells[first.name].str.contains(r"(?s)\n.*\d")
            )
            cells = rejected.drop(cells, is_remark | is_total, _REMARK, is_harmless=True)
    for weight in (column for column in kind.columns if column.name == "weight_pct"):
        # Each section of a fund's list may have a header, and no column of funds to show it.
        headings = [text for text in cells[weight.name].unique() if heading_for(weight, [plain_name(str(text))])]
        cells = rejected.drop(cells, cells[weight.name].isin(headings), "repeats the header", is_harmless=True)
    if not kind.is_strict:
        cells = rejected.drop(cells, _is_small_print(cells, [name for name in cells if name not in context]), _REMARK)
    for column in kind.columns:
        if column.is_required:
            cells = rejected.drop(cells, cells[column.name].array.isna(), f"{column.name} is empty")
    return cells


def _is_small_print(cells: pd.DataFrame, names: list[str]) -> Array:
    """A sentence that is alone in its row, as at the end of an issuer's list."""
    is_alone = np.sum([~pd.isna(cells[name].array) for name in names], axis=0) == 1
    if is_alone.any():
        rows = cells.loc[is_alone, names].to_numpy()
        is_alone[is_alone] = [any(re.match(r"(\S+ +){8}|(?i:.*\bas of )", str(cell)) for cell in row) for row in rows]
    return np.asarray(is_alone)


def _typed_rows(
    cells: pd.DataFrame, kind: Kind, mark: DecimalMark, order: DateOrder, rejected: RejectedRows
) -> pd.DataFrame:
    absent = pd.Series(index=cells.index, dtype="str")
    typed = {
        column.name: _typed(cells.get(column.name, absent), column, mark, order, kind).array for column in kind.columns
    }
    rows, is_kept = pd.DataFrame(typed, cells.index), np.ones(len(cells), bool)
    for column in (column for column in kind.columns if column.name in cells):
        is_unreadable = pd.isna(typed[column.name]) & ~pd.isna(cells[column.name].array) & is_kept
        if is_unreadable.any():
            noun = {"whole": "whole number", "moment": "time"}.get(column.type, column.type)
            example = str(cells[column.name][is_unreadable].iloc[0])[:40]
            rows = rejected.drop(rows, is_unreadable[is_kept], f"{column.name} is not a {noun} ({example!r})")
            is_kept &= ~is_unreadable
    return rows


def _ticker(text: str) -> str | None:
    ticker = canonical_ticker(re.sub(r"(?i)\.us$", "", text))
    return ticker if re.fullmatch(TICKER_PATTERN, ticker) and ticker != "TOTAL" else None


def _typed(cells: pd.Series, column: Column, mark: DecimalMark, order: DateOrder, kind: Kind) -> pd.Series:
    if column.type == "text":
        return cells
    if column.type == "ticker":
        codes, spellings = cells.factorize()
        return pd.Series([*map(_ticker, spellings), None], dtype="str").take(codes)
    if column.type == "date":
        return dates.parse_dates(cells, order, is_session=kind.name in _BY_SESSION)
    if types.is_datetime64_any_dtype(cells):
        cells = dates.within_years(cells)
        return (cells.dt.tz_convert(None) if cells.dt.tz else cells).astype("datetime64[us]")
    if column.type == "moment":
        return dates.parse_moments(cells, order)
    if cells.isna().all():
        return pd.Series(np.full(len(cells), np.nan))
    parse = numbers.parse_ratios if column.type == "ratio" else numbers.parse_numbers
    amounts = np.asarray(cells.astype(float) if types.is_numeric_dtype(cells) else parse(cells, mark))
    is_valid = np.abs(amounts) < 1e18
    return pd.Series(
        np.where(is_valid & (amounts.round() == amounts) if column.type == "whole" else is_valid, amounts, np.nan)
    )


def _without_repeats(rows: pd.DataFrame, kind: Kind, rejected: RejectedRows) -> pd.DataFrame:
    key = list(kind.table.key)
    if kind is MEMBERSHIPS or not rows.duplicated(key).any():  # Its rows are statements, not yet periods.
        return rows
    # Two downloads of one bar differ in their adjusted close.
    is_repeat = rows.duplicated(list(rows.columns.difference(["adj_close"])))
    rows = rejected.drop(rows, is_repeat, "repeats an earlier row", is_harmless=True)
    return rejected.drop(rows, rows.duplicated(key, keep=False), f"rows with the same {' and '.join(key)} disagree")
