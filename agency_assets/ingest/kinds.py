"""The kinds of file: their columns, which rows are unusable, and when a row became known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core import ids, tables
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import new_york_moments, nyse
from agency_assets.core.schema import Table
from agency_assets.features.quality import is_out_of_range
from agency_assets.ingest.holdings import clean_holdings
from agency_assets.ingest.sieve import Sieve

EARNINGS_NOTICE = pd.Timedelta(days=30)
"""How far ahead a release is taken to be known, when the file does not say."""
_VIX_PUBLISHED_HOUR = 17
_ECB_PUBLISHED_HOUR = 12
_MACRO_SPELLINGS = {"FOMC": "FOMC|^FED", "CPI": "CPI|CONSUMER PRICE", "PAYROLLS": "NFP|PAYROLL|JOBS|EMPLOYMENT SIT"}
_LARGEST_VOLUME = 1e15


class Column(NamedTuple):
    name: str
    type: Literal["ticker", "date", "moment", "number", "whole", "ratio", "text"]
    is_required: bool = True
    aliases: str = ""


@dataclass(frozen=True)
class Kind:
    table: Table
    columns: tuple[Column, ...]
    clean: Callable[[pd.DataFrame, Sieve, datetime], pd.DataFrame]
    file_names: str = ""
    is_strict: bool = False
    told_by: str = "*"
    """Headings, any of which shows the kind when the file's name does not. With *, the required ones do."""

    @property
    def name(self) -> str:
        return self.table.name

    def is_told_by(self, header: Sequence[str]) -> bool:
        return self.told_by == "*" or not set(self.told_by.split()).isdisjoint(header)


def _midnight(days: pd.Series, hour: int = 0) -> Array:
    return new_york_moments(days.to_numpy(), hour)


def _on_closed_sessions(rows: pd.DataFrame, sieve: Sieve, now: datetime) -> pd.DataFrame:
    calendar, days = nyse(), rows["date"].to_numpy("datetime64[D]")
    place = np.searchsorted(calendar.days, days).clip(0, len(calendar.days) - 1)
    rows = rows.assign(available_at=calendar.closes[place])
    rows = sieve.drop(rows, calendar.days[place] != days, f"not an NYSE session since {calendar.sessions[0].year}")
    is_open = rows["available_at"].to_numpy() > np.datetime64(now.astimezone(UTC).replace(tzinfo=None))
    return sieve.drop(rows, is_open, "the session has not closed yet")


def _clean_bars(rows: pd.DataFrame, sieve: Sieve, now: datetime) -> pd.DataFrame:
    def prices() -> Array:
        return np.array([rows[name].to_numpy() for name in ("open", "high", "low", "close")])

    rows = _on_closed_sessions(rows, sieve, now)
    rows = sieve.drop(rows, (prices() <= 0).any(axis=0), "a price is zero or negative")
    volume = rows["volume"].to_numpy()
    rows = sieve.drop(rows, (volume < 0) | (volume > _LARGEST_VOLUME), "volume is negative or absurd")
    held = "its ticker is held the next session"
    sieve.flag(rows, is_out_of_range(*prices()), f"open or close outside high and low; {held}")
    sieve.flag(rows, rows["volume"].to_numpy() == 0, f"zero volume; {held}")
    return rows


def _is_simple(ratio: float) -> bool:
    """Splits come in simple fractions. Vendors list spin-offs among them, with odd ratios."""
    size = max(ratio, 1 / ratio)
    nearest = Fraction(size).limit_denominator(5)
    return abs(float(nearest) / size - 1) < (2e-3 if nearest.denominator == 1 and nearest > 1 else 2e-4)


def _clean_splits(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["ratio"].isin([0, 1]), "a ratio of 0 or 1 is no split", is_harmless=True)
    rows = sieve.drop(rows, ~rows["ratio"].between(1e-4, 1e4), "ratio is not between 0.0001 and 10,000")
    stated = rows["kind"].str.lower().str.replace("[^a-z]", "", regex=True)
    is_stated = (stated == "split") | ((stated == "spinoff") & (rows["ratio"] > 1))
    is_odd = ~is_stated & ~rows["ratio"].map(_is_simple).astype(bool)
    kind = stated.where(is_stated, np.where(is_odd & (rows["ratio"] > 1), "spinoff", "split"))
    rows = rows.assign(kind=kind, available_at=_midnight(rows["date"]))
    sieve.flag(rows, is_odd & (rows["ratio"] < 1), "taken as a reverse split, though the odd ratio may hide a spin-off")
    sieve.flag(rows, rows["kind"] == "spinoff", "taken as a spin-off: prices change, share counts do not")
    return rows


def _clean_dividends(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["amount"] <= 0, "amount is zero or negative")
    return rows.assign(available_at=_midnight(rows["date"]))


def _clean_companies(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    sieve.flag(
        rows, rows["sic"].isna() & rows["gics_sub_industry"].isna(), "no industry code; its review alone decides"
    )
    return rows.assign(available_at=np.datetime64(0, "us"))


def _clean_fundamentals(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    spellings = {"quarter": "quarter quarterly q q1 q2 q3 q4", "year": "year yearly annual fy y a"}
    periods = {spelling: period for period, names in spellings.items() for spelling in names.split()}
    rows = rows.assign(period=rows["period"].str.lower().map(periods))
    rows = sieve.drop(rows, rows["period"].isna(), "period is neither quarter nor year")
    rows = sieve.drop(rows, rows["filed"] <= rows["period_end"], "filed on or before its period's end")
    shares = rows["shares"].where(rows["shares"] > 0)
    return rows.assign(shares=shares, available_at=_midnight(rows["filed"] + pd.Timedelta(days=1)))


def _clean_earnings(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    status = rows["status"].str.lower()
    known = _midnight((rows["announced"] + pd.Timedelta(days=1)).fillna(rows["date"] - EARNINGS_NOTICE))
    return rows[["ticker", "date"]].assign(
        status=status.where(status.isin(["reported", "estimated"]), "scheduled"),
        available_at=np.where(rows["reported_at"].isna(), known, rows["reported_at"]),
    )


def _clean_news(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    stories = zip(rows["ticker"], rows["published"].to_numpy("datetime64[s]"), rows["headline"], strict=True)
    doc_ids = [f"news-{ids.digest(f'{ticker}/{moment}/{headline}')[:12]}" for ticker, moment, headline in stories]
    # A headline that was edited is known, in this wording, only from its edit.
    return rows.assign(doc_id=doc_ids, available_at=rows[["published", "updated"]].max(axis=1)).drop(columns="updated")


def _clean_vix(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["close"] <= 0, "close is zero or negative")
    return rows.assign(available_at=_midnight(rows["date"], _VIX_PUBLISHED_HOUR))


def _clean_fx(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["usd_per_eur"] <= 0, "the rate is zero or negative")
    return rows.assign(available_at=_midnight(rows["date"], _ECB_PUBLISHED_HOUR))


def _clean_filings(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    next_day = _midnight(rows["filed"] + pd.Timedelta(days=1))
    return rows.assign(available_at=np.where(rows["accepted"].isna(), next_day, rows["accepted"])).drop(
        columns="accepted"
    )


def _clean_segments(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    return rows.assign(available_at=_midnight(rows["filed"] + pd.Timedelta(days=1)))


def _clean_macro_events(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    event = rows["event"].str.upper()
    for name, pattern in _MACRO_SPELLINGS.items():
        event = event.mask(event.str.contains(pattern), name)
    written = rows["time"].fillna(event.map({"FOMC": "14:00"}).astype("str")).fillna("08:30")
    clock = pd.to_datetime(written.where(written.str.contains(":")), format="mixed", errors="coerce")
    starts_at = _midnight(rows["date"] + (clock - clock.dt.normalize()))
    rows = rows[["date"]].assign(
        event=event, starts_at=starts_at, available_at=_midnight(rows["date"] - EARNINGS_NOTICE)
    )
    return sieve.drop(rows, rows["starts_at"].isna(), "time is not a time of day, such as 08:30")


def _clean_listings(rows: pd.DataFrame, sieve: Sieve, now: datetime) -> pd.DataFrame:
    is_tradable = rows["is_tradable"].str.lower().isin(["true", "yes", "1"])
    return _on_closed_sessions(rows.assign(is_tradable=is_tradable), sieve, now)


def _clean_ticker_changes(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["ticker"] == rows["new_ticker"], "the ticker stays the same", is_harmless=True)
    return rows.assign(available_at=np.datetime64(0, "us"))


def _clean_quotes(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    sides = {side: rows[side].where(rows[side] > 0) for side in ("bid", "ask")}
    return rows.assign(**sides, available_at=rows["quoted_at"])


def _optional(kind: Literal["number", "whole", "text"], names: str) -> list[Column]:
    return [Column(name, kind, is_required=False) for name in names.split()]


_TICKER = Column("ticker", "ticker", aliases="symbol tickersymbol stock")
_DATE = Column("date", "date", aliases="day session tradedate timestamp datetime")
_EX_DATE = Column("date", "date", aliases="exdate exdividenddate effectivedate")

BARS = Kind(
    tables.BARS,
    (
        *(_TICKER, _DATE),
        *(Column(name, "number", aliases=f"{name}price") for name in ("open", "high", "low", "close")),
        Column("volume", "number", aliases="vol"),
    ),
    _clean_bars,
    file_names="prices ohlcv",
)
SPLITS = Kind(
    tables.SPLITS,
    (_TICKER, _EX_DATE, Column("ratio", "ratio", aliases="splitratio stocksplits split"), *_optional("text", "kind")),
    _clean_splits,
    is_strict=True,
)
DIVIDENDS = Kind(
    tables.DIVIDENDS,
    (_TICKER, _EX_DATE, Column("amount", "number", aliases="dividend dividends cashamount")),
    _clean_dividends,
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
    ),
    _clean_companies,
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
    _clean_fundamentals,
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
    _clean_earnings,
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
    ),
    _clean_news,
    file_names="headlines",
)
VIX = Kind(tables.VIX, (_DATE, Column("close", "number", aliases="vixclose vix")), _clean_vix, told_by="vix vixclose")
HOLDINGS = Kind(
    tables.HOLDINGS,
    (
        Column("fund", "ticker", aliases="fundticker etf"),
        Column("as_of", "date", aliases="date asofdate"),
        Column("ticker", "text", is_required=False, aliases="symbol holdingticker stockticker"),
        Column("weight_pct", "number", aliases="weight weighting weightings ofnetassets ofassets portfolioweight"),
        Column("name", "text", is_required=False, aliases="company securityname holding description"),
        Column("market_currency", "text", is_required=False, aliases="localcurrency currency"),
        Column("country", "text", is_required=False, aliases="countrycode countryname countryofrisk domicile"),
        Column("isin", "text", is_required=False, aliases="isincode"),
        *_optional("text", "asset_class exchange cusip location"),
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
    _clean_filings,
)
SEGMENTS = Kind(
    tables.SEGMENTS,
    (
        *(_TICKER, Column("period_end", "date"), Column("filed", "date")),
        *(Column("dimension", "text"), Column("label", "text"), Column("revenue", "number", aliases="value")),
    ),
    _clean_segments,
)
FX = Kind(
    tables.FX,
    (_DATE, Column("usd_per_eur", "number", aliases="usd eurusd rate")),
    _clean_fx,
    "eurofxref",
    told_by="usdpereur eurusd jpy",
)
MACRO_EVENTS = Kind(
    tables.MACRO_EVENTS,
    (_DATE, Column("event", "text", aliases="name kind type"), *_optional("text", "time")),
    _clean_macro_events,
    file_names="macro",
    told_by="event",
)
LISTINGS = Kind(tables.LISTINGS, (_TICKER, _DATE, Column("is_tradable", "text", aliases="tradable")), _clean_listings)
TICKER_CHANGES = Kind(
    tables.TICKER_CHANGES,
    (
        Column("ticker", "ticker", aliases="oldticker oldsymbol"),
        Column("new_ticker", "ticker", aliases="newsymbol"),
        _EX_DATE,
    ),
    _clean_ticker_changes,
    is_strict=True,
)
REFERENCE_CLOSES = Kind(
    tables.REFERENCE_CLOSES, (_TICKER, _DATE, Column("close", "number")), _on_closed_sessions, told_by=""
)
QUOTES = Kind(
    tables.QUOTES,
    (_TICKER, Column("feed", "text"), Column("quoted_at", "moment"), *_optional("number", "bid ask")),
    _clean_quotes,
)

KINDS = {
    kind.name: kind
    for kind in (
        *(BARS, SPLITS, DIVIDENDS, COMPANIES, FUNDAMENTALS, EARNINGS, NEWS, VIX, HOLDINGS, FILINGS, SEGMENTS, FX),
        *(MACRO_EVENTS, LISTINGS, TICKER_CHANGES, REFERENCE_CLOSES, QUOTES),
    )
}
