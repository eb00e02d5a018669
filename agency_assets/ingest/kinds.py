"""The kinds of file, and their columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import pandas as pd

from agency_assets.core import tables
from agency_assets.core.schema import Table
from agency_assets.ingest import cleaning, memberships, signals
from agency_assets.ingest.holdings import clean_holdings
from agency_assets.ingest.rejected_rows import RejectedRows


class Column(NamedTuple):
    name: str
    type: Literal["ticker", "date", "moment", "number", "whole", "ratio", "text"]
    is_required: bool = True
    aliases: str = ""


@dataclass(frozen=True)
class Kind:
    table: Table
    columns: tuple[Column, ...]
    clean: Callable[[pd.DataFrame, RejectedRows, datetime], pd.DataFrame]
    file_names: str = ""
    is_strict: bool = False
    told_by: str = "*"
    """Headings, any of which shows the kind when the file's name does not. With *, the required ones do."""

    @property
    def name(self) -> str:
        return self.table.name

    def is_told_by(self, header: Sequence[str]) -> bool:
        return self.told_by == "*" or not set(self.told_by.split()).isdisjoint(header)


def _optional(kind: Literal["number", "whole", "text"], names: str) -> list[Column]:
    return [Column(name, kind, is_required=False) for name in names.split()]


_TICKER = Column("ticker", "ticker", aliases="symbol tickersymbol stock")
_DATE = Column("date", "date", aliases="day session tradedate timestamp datetime")
_EX_DATE = Column("date", "date", aliases="exdate exdividenddate effectivedate executiondate")
_URL = Column("url", "text", is_required=False, aliases="link articleurl sourceurl")
_WEIGHTS = (
    "weight weighting weightings ofnetassets ofassets portfolioweight marketweight tna offund offunds percentoffund "
    "ofmarketvalue"
)
OLD_SHARES = {"splitto": "splitfrom", "numerator": "denominator", "newrate": "oldrate"}
"""Some vendors give a split in two columns: by the heading of the new shares, that of the old ones."""

BARS = Kind(
    tables.BARS,
    (
        *(_TICKER, _DATE),
        *(Column(name, "number", aliases=f"{name}price") for name in ("open", "high", "low", "close")),
        Column("volume", "number", aliases="vol"),
        Column("adj_close", "number", is_required=False, aliases="adjustedclose closeadj adjcloseprice"),
        Column("raw_close", "number", is_required=False, aliases="closeunadj unadjustedclose unadjclose"),
        Column("dividend", "number", is_required=False, aliases="dividends dividendamount divcash exdividend divamt"),
        Column("split_ratio", "ratio", is_required=False, aliases="stocksplits splitcoefficient splitfactor split"),
    ),
    cleaning.clean_bars,
    file_names="prices ohlcv",
)
SPLITS = Kind(
    tables.SPLITS,
    (
        _TICKER,
        _EX_DATE,
        Column("ratio", "ratio", aliases=" ".join(["splitratio stocksplits split", *OLD_SHARES])),
        *_optional("text", "kind"),
    ),
    cleaning.clean_splits,
    is_strict=True,
)
DIVIDENDS = Kind(
    tables.DIVIDENDS,
    (_TICKER, _EX_DATE, Column("amount", "number", aliases="dividend dividends cashamount")),
    cleaning.clean_dividends,
    told_by="dividend dividends cashamount exdate exdividenddate",
)
COMPANIES = Kind(
    tables.COMPANIES,
    (
        _TICKER,
        Column("name", "text", is_required=False, aliases="company companyname security"),
        Column("gics_sub_industry", "text", is_required=False, aliases="subindustry gicscode gics"),
        Column("sic", "whole", is_required=False, aliases="siccode"),
        *_optional("text", "gics_sector exchange"),
        *_optional("whole", "cik"),
        *_optional("number", "market_cap last_sale"),
        Column("delisted", "date", is_required=False, aliases="delistingdate"),
        Column("delisting_cause", "text", is_required=False, aliases="delistingreason delistreason dlstcd"),
    ),
    cleaning.clean_companies,
    is_strict=True,
    told_by="sic siccode gicssubindustry gicssector cik delisted",
)
FUNDAMENTALS = Kind(
    tables.FUNDAMENTALS,
    (
        *(_TICKER, Column("period", "text"), Column("period_end", "date")),
        Column("filed", "date", aliases="filingdate"),
        *_optional("number", "revenue gross_profit net_income free_cash_flow total_debt equity total_assets shares"),
        *_optional("text", "shares_basis"),
    ),
    cleaning.clean_fundamentals,
)
EARNINGS = Kind(
    tables.EARNINGS,
    (
        _TICKER,
        Column("date", "date", aliases="earningsdate reportdate"),
        Column("announced", "date", is_required=False, aliases="known"),
        Column("reported_at", "moment", is_required=False),
        *_optional("text", "status"),
    ),
    cleaning.clean_earnings,
    told_by="earningsdate reportdate",
)
NEWS = Kind(
    tables.NEWS,
    (
        _TICKER,
        Column("published", "moment", aliases="publishedat date datetime"),
        Column("headline", "text", aliases="title"),
        *_optional("text", "publisher"),
        Column("updated", "moment", is_required=False, aliases="updatedat"),
        Column("summary", "text", is_required=False, aliases="description teaser snippet"),
        _URL,
    ),
    cleaning.clean_news,
    file_names="headlines",
)
VIX = Kind(
    tables.VIX, (_DATE, Column("close", "number", aliases="vixclose vix")), cleaning.clean_vix, told_by="vix vixclose"
)
HOLDINGS = Kind(
    tables.HOLDINGS,
    (
        Column("fund", "ticker", aliases="fundticker etf"),
        Column("as_of", "date", aliases="date asofdate"),
        Column("ticker", "text", is_required=False, aliases="symbol holdingticker holdingsticker stockticker"),
        Column("weight_pct", "number", aliases=_WEIGHTS),
        Column(
            "name", "text", is_required=False, aliases="company securityname holdingname holding holdings description"
        ),
        Column("market_currency", "text", is_required=False, aliases="localcurrency currency"),
        Column("country", "text", is_required=False, aliases="countrycode countryname countryofrisk domicile"),
        Column("isin", "text", is_required=False, aliases="isincode"),
        Column("asset_class", "text", is_required=False, aliases="classofshares"),
        *_optional("text", "exchange cusip location"),
    ),
    clean_holdings,
)
FILINGS = Kind(
    tables.FILINGS,
    (
        _TICKER,
        Column("accession", "text", aliases="accessionnumber"),
        Column("form", "text"),
        Column("filed", "date", aliases="filingdate"),
        Column("accepted", "moment", is_required=False),
        *_optional("text", "items document"),
    ),
    cleaning.clean_filings,
)
FILING_TEXTS = Kind(
    tables.FILING_TEXTS,
    (
        *(_TICKER, Column("form", "text"), Column("filed", "date", aliases="filingdate")),
        Column("text", "text", aliases="content body"),
        Column("section", "text", is_required=False, aliases="item"),
        Column("accepted", "moment", is_required=False),
        Column("accession", "text", is_required=False, aliases="accessionnumber"),
        _URL,
    ),
    cleaning.clean_filing_texts,
)
SEGMENTS = Kind(
    tables.SEGMENTS,
    (
        *(_TICKER, Column("period_end", "date"), Column("filed", "date")),
        *(Column("dimension", "text"), Column("label", "text"), Column("revenue", "number", aliases="value")),
    ),
    cleaning.clean_segments,
)
FX = Kind(
    tables.FX,
    (_DATE, Column("usd_per_eur", "number", aliases="usd eurusd rate")),
    cleaning.clean_fx,
    "eurofxref",
    told_by="usdpereur eurusd jpy",
)
MACRO_EVENTS = Kind(
    tables.MACRO_EVENTS,
    (_DATE, Column("event", "text", aliases="name kind type"), *_optional("text", "time")),
    cleaning.clean_macro_events,
    file_names="macro",
    told_by="event",
)
LISTINGS = Kind(
    tables.LISTINGS, (_TICKER, _DATE, Column("is_tradable", "text", aliases="tradable")), cleaning.clean_listings
)
TICKER_CHANGES = Kind(
    tables.TICKER_CHANGES,
    (
        Column("ticker", "ticker", aliases="oldticker oldsymbol"),
        Column("new_ticker", "ticker", aliases="newsymbol"),
        _EX_DATE,
    ),
    cleaning.clean_ticker_changes,
    is_strict=True,
)
REFERENCE_CLOSES = Kind(
    tables.REFERENCE_CLOSES, (_TICKER, _DATE, Column("close", "number")), cleaning.on_closed_sessions, told_by=""
)
QUOTES = Kind(
    tables.QUOTES,
    (_TICKER, Column("feed", "text"), Column("quoted_at", "moment"), *_optional("number", "bid ask")),
    cleaning.clean_quotes,
)


class _Memberships(Kind):
    def is_told_by(self, header: Sequence[str]) -> bool:
        return memberships.is_told_by(header)


MEMBERSHIPS = _Memberships(
    tables.MEMBERSHIPS,
    tuple(
        Column(name, "date" if name in memberships.DATES else "ticker" if name == "ticker" else "text", False, aliases)
        for name, aliases in memberships.HEADINGS.items()
    ),
    memberships.clean_memberships,
    file_names="membership",
    is_strict=True,
)
SIGNALS = Kind(
    tables.SIGNALS,
    (
        Column("ticker", "ticker", aliases=signals.HEADINGS["ticker"]),
        Column("date", "date", aliases=signals.HEADINGS["date"]),
        Column("name", "text", aliases=signals.HEADINGS["name"]),
        Column("value", "number", aliases=signals.HEADINGS["value"]),
        Column("known_at", "moment", is_required=False, aliases=signals.HEADINGS["known_at"]),
    ),
    signals.clean_signals,
    file_names="signal",
)

KINDS = {
    kind.name: kind
    for kind in (
        *(BARS, SPLITS, DIVIDENDS, COMPANIES, FUNDAMENTALS, EARNINGS, NEWS, VIX, HOLDINGS, FILINGS, SEGMENTS, FX),
        *(MACRO_EVENTS, LISTINGS, TICKER_CHANGES, REFERENCE_CLOSES, QUOTES),
        *(MEMBERSHIPS, FILING_TEXTS, SIGNALS),
    )
}
