"""What is particular to a vendor's files. Column spellings alone need no entry: see the kinds' aliases."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd

from agency_assets.ingest.options import Basis, DateOrder, Quirk
from agency_assets.ingest.table_reader import RawTable, plain_name


@dataclass(frozen=True)
class Layout:
    vendor: str
    signature: str
    """Headings that give the vendor away."""
    renames: dict[str, str] = field(default_factory=dict)
    basis: Basis | None = None
    is_net_of_dividends: bool = False
    date_order: DateOrder | None = None
    quirk: Quirk | None = None

    def renamed(self, header: list[str]) -> list[str]:
        return [self.renames.get(name, name) for name in header]


_ADJUSTED, _US = Basis.ADJUSTED, DateOrder.MONTH_FIRST
PLAIN = Layout("plain table", "")
STOOQ = Layout("Stooq", "per openint", basis=_ADJUSTED, is_net_of_dividends=True, quirk=Quirk.VOLUME_NET_OF_DIVIDENDS)
LAYOUTS = (
    Layout("yfinance", "price adjclose close open", {"price": "date"}, _ADJUSTED),
    Layout("yfinance", "price close open volume", {"price": "date"}, _ADJUSTED, is_net_of_dividends=True),
    Layout("Tiingo", "adjclose divcash splitfactor", basis=Basis.AS_TRADED),
    Layout("Alpha Vantage", "adjustedclose splitcoefficient", basis=Basis.AS_TRADED),
    Layout("EODHD", "date open adjustedclose", quirk=Quirk.VOLUME_ADJUSTED),
    # Others use this heading too, so the values settle the basis.
    Layout("Yahoo", "adjclose"),
    Layout("yfinance", "open dividends stocksplits", basis=_ADJUSTED, is_net_of_dividends=True),
    Layout("Nasdaq", "closelast", {"closelast": "close"}, _ADJUSTED, date_order=_US),
    Layout(
        "Investing.com", "price open vol", {"price": "close"}, _ADJUSTED, date_order=_US, quirk=Quirk.ROUNDS_TO_CENTS
    ),
    STOOQ,
    Layout("ARK", "fund company cusip", date_order=_US),
    Layout("iShares", "assetclass marketvalue weight", date_order=_US),
    Layout("Global X", "ofnetassets", date_order=_US),
    Layout("State Street", "identifier sedol weight", {"identifier": "cusip"}, date_order=_US),
    Layout("First Trust", "identifier weighting", {"identifier": "ticker"}, date_order=_US),
)
_STOOQ_HEADER = ["date", "open", "high", "low", "close", "volume"]
_YFINANCE_HEADER = ["date", "close", "high", "low", "open", "volume"]
"""yfinance sorts its columns by name, and by default leaves prices net of dividends."""


def layout_of(header: list[str]) -> Layout:
    def fits(layout: Layout) -> bool:
        return set(layout.signature.split()) <= set(header) and not set(layout.renames.values()) & set(header)

    return next(filter(fits, LAYOUTS), PLAIN)


def recognise(sheet: RawTable, file_name: str) -> tuple[Layout, RawTable]:
    header = list(sheet.cells.columns)
    layout = layout_of(header)
    if layout is PLAIN and header[:6] == _STOOQ_HEADER and re.search(r"(?i)stooq|[._]us(_d)?\.", file_name):
        layout = STOOQ
    if layout is PLAIN and header == _YFINANCE_HEADER:
        layout = Layout("yfinance", "", basis=_ADJUSTED, is_net_of_dividends=True)
    sheet = replace(sheet, cells=sheet.cells.set_axis(layout.renamed(header), axis=1))
    return layout, _ticker_row_as_column(sheet) if layout.renames.get("price") == "date" else sheet


def _ticker_row_as_column(sheet: RawTable) -> RawTable:
    """yfinance names the tickers in a row of their own, and sets each one's columns side by side."""
    cells = sheet.cells
    labels = cells.iloc[:, 0].astype("str").fillna("").map(plain_name)
    rows = [*sheet.title, *cells[labels == "ticker"].to_numpy().tolist()]
    tickers = next((row for row in rows if row and plain_name(row[0]) == "ticker"), None)
    if tickers is None:
        return sheet
    body = cells[~labels.isin(["ticker", "date"])]
    parts = [
        body.iloc[:, [0, *(place for place, name in enumerate(tickers[: body.shape[1]]) if name == ticker)]].assign(
            ticker=ticker
        )
        for ticker in dict.fromkeys(name for name in tickers[1:] if name.strip())
    ]
    return replace(sheet, cells=pd.concat(parts) if parts else body)
