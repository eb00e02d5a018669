"""What is particular to a vendor's files. Column spellings alone need no entry: see the kinds' aliases."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from agency_assets.ingest import frames
from agency_assets.ingest.languages import in_english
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
        return in_english([self.renames.get(name, name) for name in header])


_ADJUSTED, _US = Basis.ADJUSTED, DateOrder.MONTH_FIRST
PLAIN = Layout("plain table", "")
STOOQ = Layout("Stooq", "per openint", basis=_ADJUSTED, is_net_of_dividends=True, quirk=Quirk.VOLUME_NET_OF_DIVIDENDS)
_YFINANCE = Layout("yfinance", "", basis=_ADJUSTED)
_INVESTING = Layout("Investing.com", "", basis=_ADJUSTED, quirk=Quirk.ROUNDS_TO_CENTS)
_INVESTING_SITES = (
    *("cierre apertura vol var", "terakhir pembukaan vol", "laatste hoog vol", "senaste öppen vol", "lầncuối mở kl"),
    *("zuletzt eröffn", "dernier ouv", "último apertura vol", "último abertura vol", "ostatnio otwarcie"),
    *(
        "şimdi açiliş",
        "цена откр",
        "收盘 开盘 高 交易量",
        "收市 開市 升跌",
        "日付け 終値",
        "終値 始値 変化率",
        "종가 고가 변동",
    ),
)
_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_NUMBERED = {"1open": "open", "2high": "high", "3low": "low", "4close": "close"}
_NUMBERED_ADJUSTED = {
    "5adjustedclose": "adjclose",
    "6volume": "volume",
    "7dividendamount": "dividend",
    "8splitcoefficient": "splitratio",
}
_CRSP = {"openprc": "open", "askhi": "high", "bidlo": "low", "prc": "close"}
_CRSP_2 = {f"dly{name}": name for name in ("open", "high", "low", "close", "vol")} | {"dlycaldt": "date"}
CRSP = Layout("CRSP", "askhi bidlo prc", _CRSP, Basis.AS_TRADED, date_order=_US)
LAYOUTS = (
    CRSP,
    Layout("CRSP", "dlycaldt", _CRSP_2, Basis.AS_TRADED),
    Layout("Sharadar", "closeadj closeunadj", basis=_ADJUSTED),
    Layout("Polygon", "windowstart transactions", {"windowstart": "date"}, Basis.AS_TRADED),
    # Their APIs adjust prices or not, as they are asked.
    Layout("Polygon", "open vwap transactions"),
    Layout("Alpaca", "open vwap tradecount", quirk=Quirk.ADJUSTS_ON_REQUEST),
    Layout("Polygon or Alpaca", "t o h l c", _LETTERS, quirk=Quirk.ADJUSTS_ON_REQUEST),
    Layout("Barchart", "time open last", {"time": "date", "last": "close"}, date_order=_US, quirk=Quirk.MAY_ROUND),
    Layout("Barchart", "time open latest", {"time": "date", "latest": "close"}, date_order=_US, quirk=Quirk.MAY_ROUND),
    Layout("TradingView", "time open close", {"time": "date"}, quirk=Quirk.MAY_ROUND),
    Layout("Tiingo", "adjclose divcash splitfactor", basis=Basis.AS_TRADED),
    Layout("Alpha Vantage", "adjustedclose splitcoefficient", basis=Basis.AS_TRADED),
    Layout("Alpha Vantage", "1open 4close 8splitcoefficient", _NUMBERED | _NUMBERED_ADJUSTED, Basis.AS_TRADED),
    Layout("Alpha Vantage", "1open 4close 5volume", _NUMBERED | {"5volume": "volume"}, Basis.AS_TRADED),
    Layout("Alpha Vantage", "effectivedate splitfactor", {"splitfactor": "ratio"}),
    Layout("Polygon", "executiondate splitfrom splitto"),
    Layout("EODHD", "date open adjustedclose", quirk=Quirk.VOLUME_ADJUSTED),
    # Others use this heading too, so the values settle the basis.
    Layout("Yahoo", "adjclose"),
    Layout("yfinance", "open dividends stocksplits", basis=_ADJUSTED, is_net_of_dividends=True),
    Layout("Nasdaq", "closelast", {"closelast": "close"}, _ADJUSTED, date_order=_US),
    replace(_INVESTING, signature="price open vol", renames={"price": "close"}, date_order=_US),
    *(replace(_INVESTING, signature=site, date_order=DateOrder.DAY_FIRST) for site in _INVESTING_SITES),
    STOOQ,
    Layout("ARK", "fund company cusip", date_order=_US),
    Layout("iShares", "assetclass marketvalue weight", date_order=_US),
    Layout("iShares", "assetclass marketweight", date_order=_US),
    *(
        Layout("iShares", signature, date_order=DateOrder.DAY_FIRST)
        for signature in ("anlageklasse gewichtung", "valoredimercato ponderazione")
    ),
    Layout("Invesco", "securityidentifier holdingticker", {"securityidentifier": "cusip"}, date_order=_US),
    Layout("Invesco", "sharepar tna", date_order=_US),
    Layout("VanEck", "identifierfigi ofnetassets", date_order=_US),
    Layout("Vanguard", "sedol offund", date_order=_US),
    Layout("Vanguard", "sedol offunds", date_order=_US),
    Layout("Global X", "ofnetassets", date_order=_US),
    Layout("State Street", "identifier sedol weight", {"identifier": "cusip"}, date_order=_US),
    Layout("First Trust", "identifier weighting", {"identifier": "ticker"}, date_order=_US),
)
_STOOQ_HEADER = ["date", "open", "high", "low", "close", "volume"]
_INVESTING_ORDER = ["close", "open", "high", "low"]
_FRAME_INDEX = ("", "date", "ticker", "level1", "indexlevel1")
_YFINANCE_FIELDS = ["close", "high", "low", "open", "volume"]
"""yfinance sorts its columns by name, and by default leaves prices net of dividends."""


def layout_of(header: list[str]) -> Layout:
    names = set(header)

    def fits(layout: Layout) -> bool:
        return names.issuperset(map(plain_name, layout.signature.split())) and names.isdisjoint(layout.renames.values())

    return next(filter(fits, LAYOUTS), PLAIN)


def as_mapped(headings: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    """The plain names of a header, in which the user's choice of a heading takes the place of any other."""
    plain = [plain_name(heading) for heading in headings]
    written = [heading.strip() for heading in headings]
    # Polygon has T for the ticker beside t for the time.
    names = ["ticker" if one == "T" and "t" in written else name for one, name in zip(written, plain, strict=True)]
    chosen = {place: plain_name(name) for name, heading in columns.items() for place in places_of(heading, headings)}
    return [chosen.get(place, "" if name in chosen.values() else name) for place, name in enumerate(names)]


def places_of(heading: str, headings: Sequence[str]) -> list[int]:
    """An exact spelling wins, since "Change" and "% Change" have one plain name."""
    exact = [place for place, one in enumerate(headings) if one.strip() == heading]
    return exact or [place for place, one in enumerate(headings) if plain_name(one) == (plain_name(heading) or None)]


def recognise(sheet: RawTable, file_name: str, columns: Mapping[str, str]) -> tuple[Layout, RawTable]:
    sheet = frames.one_row_per_bar(sheet)
    sheet = sheet.with_names(as_mapped(sheet.headings, columns))
    has_price_level = "price" in sheet.level_names
    if {"date", "datetime", "timestamp"}.isdisjoint(sheet.cells.columns):
        before, sheet = sheet, frames.with_date_column(sheet)
        has_price_level |= "price" in before.cells and "price" not in sheet.cells
    header = list(sheet.cells.columns)
    layout = layout_of(header)
    sheet = sheet.with_names(layout.renamed(header))
    is_stooq_name = re.search(r"(?i)stooq|[._]us(_[dwm])?( ?\(\d+\))?\.", file_name)
    if layout is PLAIN and list(sheet.cells.columns[:6]) == _STOOQ_HEADER and is_stooq_name:
        layout = STOOQ
    # Investing.com's sites differ in their words, but all put the close first and the change in percent last.
    if layout is PLAIN and list(sheet.cells.columns[1:5]) == _INVESTING_ORDER and "%" in sheet.headings[-1]:
        layout = _INVESTING
    # Polygon, which counts time in milliseconds, keeps four decimals and never adjusts for dividends.
    if layout.renames is _LETTERS and sheet.cells["date"].head().astype("str").str.fullmatch(r"\d{12,}").all(axis=None):
        layout = replace(layout, quirk=None)
    fields = [name for name in header if name not in _FRAME_INDEX]
    if has_price_level or (layout is PLAIN and fields == _YFINANCE_FIELDS):
        layout = replace(_YFINANCE, is_net_of_dividends="adjclose" not in header)
    return layout, sheet


def without_crsp_signs(sheet: RawTable) -> tuple[RawTable, int]:
    """On a day without a trade CRSP gives the midpoint of bid and ask as a negative close, and no open."""
    cells = sheet.cells.copy()
    if not {"open", "high", "low", "close"} <= set(cells) or cells.columns[cells.columns != ""].has_duplicates:
        return sheet, 0
    is_midpoint = cells["close"].astype("str").str.match(r"\s*-\d*\.?\d")
    for name in ("open", "high", "low", "close"):
        cells[name] = cells[name].astype("str").str.strip().str.removeprefix("-")
    has_no_open = cells["open"].fillna("").str.fullmatch(r"[0.]*")
    cells["open"] = cells["open"].mask(is_midpoint & has_no_open, cells["close"])
    return replace(sheet, cells=cells), int(is_midpoint.sum())
