"""The shapes in which pandas saves a frame of prices, brought to one row per ticker and day."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from pandas.api import types

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.table_reader import RawTable, as_texts, plain_name

_PRICES = frozenset({"open", "high", "low", "close"})
_LEVEL_NAMES = frozenset(
    {"", "price", "attributes", "ticker", "tickers", "symbol", "symbols", "date", "datetime", "index"}
)
_UNNAMED = r"|index|price|(unnamed|level|indexlevel)\d"
_FIELD = r"(?i:adj[ _.]?close|open|high|low|close|volume|dividends|stock[ _.]?splits|capital[ _.]?gains)"
_SYMBOL = r"[A-Z0-9^][A-Z0-9.=-]{0,11}"
_TUPLE = re.compile(r"\('([^']*)', '([^']*)'\)")
_JOINED = (re.compile(rf"({_FIELD})[ _.]({_SYMBOL})"), re.compile(rf"({_SYMBOL})[ _.]({_FIELD})"))
_DAY = r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}\b.*|\d{9,10}|\d{12,13}"
_MAY_HOLD_TICKERS = (
    rf"{_UNNAMED}|name|names|code|tic|tickers|symbols|ric|instrument|security|asset|company|stockname|id"
)
_TICKER = r"[A-Z]{1,5}([./-][A-Z]{1,2})?[.]?"

Levels = tuple[Sequence[str], Sequence[str]]
"""Each column's field, and its ticker."""


def _has_prices(fields: Sequence[str]) -> bool:
    return set(map(plain_name, fields)) >= _PRICES


def _split(headings: Sequence[str]) -> Levels | None:
    """Parquet writes both levels into one heading, as ('Close', 'AAA'), and people join them as Close_AAA."""
    for pattern in (_TUPLE, *_JOINED):
        pairs = [found.groups() if (found := pattern.fullmatch(name.strip())) else (name, "") for name in headings]
        first, second = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        for fields, tickers in ((first, second), (second, first)):
            if _has_prices([field for field, ticker in zip(fields, tickers, strict=True) if ticker]):
                return fields, tickers
    return None


def _is_stacked_by_field(headings: Sequence[str]) -> bool:
    return len(headings) > 2 and {"date", "price"} <= set(map(plain_name, headings))


def may_head_a_frame(headings: Sequence[str]) -> bool:
    """Such a header lacks a date, or hides its fields, until the table is reshaped."""
    names = [plain_name(heading) for heading in headings]
    is_stacked = _is_stacked_by_field(headings[:3]) and "high" not in names
    return is_stacked or set(names) >= _PRICES or _split(headings) is not None


def one_row_per_bar(sheet: RawTable) -> RawTable:
    if levels := _split(sheet.headings):
        return _stacked(sheet, levels) or sheet
    if not _has_prices(sheet.headings):
        return _fields_as_columns(sheet) if _is_stacked_by_field(sheet.headings) else sheet

    def unmerged(row: Sequence[str]) -> list[str]:
        cells = pd.Series([*row, *[""] * len(sheet.headings)][: len(sheet.headings)], dtype="str")
        return list(cells if sheet.separator else cells.mask(cells == "").ffill().fillna(""))

    above = next((row for row in reversed(sheet.title) if any(row)), [])
    if stacked := _stacked(sheet, (sheet.headings, unmerged(above))):
        return replace(stacked, title=())
    for place, row in enumerate(as_texts(sheet.cells.iloc[:3])):
        if any(row):
            body = replace(sheet, cells=sheet.cells.iloc[place + 1 :])
            return _stacked(body, (unmerged(sheet.headings), row)) or sheet
    return sheet


def _stacked(sheet: RawTable, levels: Levels) -> RawTable | None:
    """None if those are not the two levels of a frame, in which every ticker has the same fields."""
    index, places = dict[int, set[str]](), dict[str, list[int]]()
    for place, (field, ticker) in enumerate(zip(*levels, strict=True)):
        names = {plain_name(field), plain_name(ticker)}
        if "" in names or names <= _LEVEL_NAMES:
            index[place] = names
        else:
            places.setdefault(ticker.strip(), []).append(place)
    fields = [[levels[0][place] for place in own] for own in places.values()]
    labels = set().union(*index.values())
    if not fields or not all(_has_prices(own) and sorted(own) == sorted(fields[0]) for own in fields):
        return None
    if "ticker" not in labels and not all(re.fullmatch(_SYMBOL, ticker) and ticker != "NAN" for ticker in places):
        return None
    if any(re.fullmatch(r"[\d.-]+", ticker) for ticker in places):
        return None
    cells = sheet.cells
    # The name of the index stands in a row of its own.
    top = pd.DataFrame(as_texts(cells.iloc[:3]), cells.index[:3], cells.columns, dtype="str").map(plain_name)
    top = top[top.isin(["", "date", "datetime"]).all(axis=1)]
    cells = cells.drop(top.index)
    dated = next(
        (place for place, names in index.items() if {*names, *top.iloc[:, place]} & {"date", "datetime"}), None
    )
    unnamed = ["Date" if place == dated else "" for place in index]
    order = [[own[names.index(name)] for name in fields[0]] for own, names in zip(places.values(), fields, strict=True)]
    parts = [
        cells.iloc[:, [*index, *own]].set_axis(range(len(index) + len(own)), axis=1).assign(ticker=ticker)
        for ticker, own in zip(places, order, strict=True)
    ]
    stacked = sheet.with_table(pd.concat(parts), [*unnamed, *fields[0], "Ticker"])
    return replace(stacked, level_names=(*sheet.level_names, *labels))


def _fields_as_columns(sheet: RawTable) -> RawTable:
    """Stacked by field, with a column per ticker, or melted into one column of values."""
    names = list(sheet.cells.columns)
    if names.count("date") != 1 or names.count("price") != 1:
        return sheet
    cells = sheet.cells.set_axis(range(len(names)), axis=1)
    day, field = names.index("date"), names.index("price")
    if not _has_prices(_spellings(cells[field]).tolist()):
        return sheet
    values = [place for place, name in enumerate(names) if name != "ticker" and not re.fullmatch(_UNNAMED, name)]
    values.remove(day)
    if "ticker" in names:
        if len(values) != 1:
            return sheet
        long = cells[[day, field, names.index("ticker"), *values]]
    else:
        long = cells.melt([day, field], values, ignore_index=False)
        long["variable"] = long["variable"].map(dict(enumerate(sheet.headings)))
    long = long.set_axis(["Date", "field", "Ticker", "value"], axis=1).drop_duplicates()
    key = ["Date", "Ticker"]
    if (is_repeat := long.duplicated([*key, "field"])).any():
        raise AgencyError(f"line {long.index[is_repeat][0]} gives a second value for its day. Keep only one.")
    lines = long.assign(line=long.index).groupby(key)["line"].min()
    wide = long.pivot(index=key, columns="field", values="value").reindex(lines.index).reset_index()
    table = sheet.with_table(wide.set_axis(lines.to_numpy()), [str(name) for name in wide.columns])
    return replace(table, level_names=("price",))


def _spellings(cells: pd.Series) -> pd.Series:
    is_text = isinstance(cells.dtype, pd.StringDtype)
    spellings = (cells if is_text else cells.astype(object).dropna().map(str)).drop_duplicates().dropna()
    spellings = spellings.astype("str").str.strip()
    return spellings[spellings != ""]


def with_date_column(sheet: RawTable) -> RawTable:
    """An index without a name is known by its values."""
    for place, name in enumerate(sheet.cells.columns):
        if re.fullmatch(_UNNAMED, name):
            cells = sheet.cells.iloc[:1000, place]
            if types.is_datetime64_any_dtype(cells) or _spellings(cells).str.fullmatch(_DAY).mean() > 0.5:
                return sheet.renamed(place, "date")
    return sheet


def with_ticker_column(sheet: RawTable) -> RawTable:
    """Tickers under a heading such as Name, or under none. TESLA and INTEL, alone in a column, are names."""
    several = []
    for place, name in enumerate(sheet.cells.columns):
        if not re.fullmatch(_MAY_HOLD_TICKERS, name) or types.is_numeric_dtype(cells := sheet.cells.iloc[:, place]):
            continue
        spellings, is_unnamed = _spellings(cells).str.normalize("NFKC"), re.fullmatch(_UNNAMED, name)
        is_name = not is_unnamed and spellings.str.fullmatch(r"[A-Za-z]{5}").all()
        if spellings.str.fullmatch(f"{_TICKER}|{_TICKER.lower()}").mean() >= 0.5 and not is_name:
            return sheet.renamed(place, "ticker")
        if name not in ("id", "code") and not is_unnamed and spellings.map(plain_name).nunique() > 1:
            several.append(sheet.headings[place].strip())
    if several:
        raise AgencyError(
            f"its column {several[0]!r} has several values, but they do not look like tickers. "
            "Pass --column ticker=HEADING, or --ticker if all its rows are of one."
        )
    return sheet
