"""The kinds of file: their columns, which rows are unusable, and when a row became known."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core import ids, tables
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import new_york_moments, nyse
from agency_assets.core.schema import Table
from agency_assets.features.quality import is_out_of_range
from agency_assets.ingest.sieve import Sieve

EARNINGS_NOTICE = pd.Timedelta(days=30)
"""How far ahead a release is taken to be known, when the file does not say."""
_VIX_PUBLISHED_HOUR = 17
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

    @property
    def name(self) -> str:
        return self.table.name


def _midnight(days: pd.Series, hour: int = 0) -> Array:
    return new_york_moments(days.to_numpy(), hour)


def _clean_bars(rows: pd.DataFrame, sieve: Sieve, now: datetime) -> pd.DataFrame:
    calendar, prices = nyse(), ["open", "high", "low", "close"]
    place = np.searchsorted(calendar.days, rows["date"].to_numpy("datetime64[D]")).clip(0, len(calendar.days) - 1)
    rows = rows.assign(available_at=calendar.closes[place])
    rows = sieve.drop(
        rows, calendar.days[place] != rows["date"], f"not an NYSE session since {calendar.sessions[0].year}"
    )
    rows = sieve.drop(rows, rows["available_at"] > now.replace(tzinfo=None), "the session has not closed yet")
    rows = sieve.drop(rows, (rows[prices] <= 0).any(axis=1), "a price is zero or negative")
    rows = sieve.drop(rows, ~rows["volume"].between(0, _LARGEST_VOLUME), "volume is negative or absurd")
    held = "its ticker is held the next session"
    sieve.flag(rows, is_out_of_range(*rows[prices].to_numpy().T), f"open or close outside high and low; {held}")
    sieve.flag(rows, rows["volume"] == 0, f"zero volume; {held}")
    return rows


def _split_kind(ratio: float) -> str:
    """Splits come in simple fractions. Vendors list spin-offs among them, with odd ratios above 1."""
    is_simple = abs(float(Fraction(ratio).limit_denominator(5)) / ratio - 1) < 2e-4
    return "split" if is_simple or ratio < 1 else "spinoff"


def _clean_splits(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["ratio"].isin([0, 1]), "a ratio of 0 or 1 is no split", is_harmless=True)
    rows = sieve.drop(rows, ~rows["ratio"].between(1e-4, 1e4), "ratio is not between 0.0001 and 10,000")
    stated = rows["kind"].str.lower().str.replace("[^a-z]", "", regex=True)
    is_stated = (stated == "split") | ((stated == "spinoff") & (rows["ratio"] > 1))
    rows = rows.assign(
        kind=stated.where(is_stated, rows["ratio"].map(_split_kind)), available_at=_midnight(rows["date"])
    )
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
    known = (rows["announced"] + pd.Timedelta(days=1)).fillna(rows["date"] - EARNINGS_NOTICE)
    return rows.assign(available_at=_midnight(known)).drop(columns="announced")


def _clean_news(rows: pd.DataFrame, _sieve: Sieve, _: datetime) -> pd.DataFrame:
    stories = zip(rows["ticker"], rows["published"].to_numpy("datetime64[s]"), rows["headline"], strict=True)
    doc_ids = [f"news-{ids.digest(f'{ticker}/{moment}/{headline}')[:12]}" for ticker, moment, headline in stories]
    return rows.assign(doc_id=doc_ids, available_at=rows["published"])


def _clean_vix(rows: pd.DataFrame, sieve: Sieve, _: datetime) -> pd.DataFrame:
    rows = sieve.drop(rows, rows["close"] <= 0, "close is zero or negative")
    return rows.assign(available_at=_midnight(rows["date"], _VIX_PUBLISHED_HOUR))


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
)
FUNDAMENTALS = Kind(
    tables.FUNDAMENTALS,
    (
        *(_TICKER, Column("period", "text"), Column("period_end", "date")),
        Column("filed", "date", aliases="filingdate"),
        *_optional("number", "revenue gross_profit net_income free_cash_flow total_debt equity total_assets shares"),
    ),
    _clean_fundamentals,
)
EARNINGS = Kind(
    tables.EARNINGS,
    (
        _TICKER,
        Column("date", "date", aliases="earningsdate reportdate"),
        Column("announced", "date", is_required=False, aliases="known"),
    ),
    _clean_earnings,
)
NEWS = Kind(
    tables.NEWS,
    (
        _TICKER,
        Column("published", "moment", aliases="publishedat date datetime"),
        Column("headline", "text", aliases="title"),
        *_optional("text", "publisher"),
    ),
    _clean_news,
    file_names="headlines",
)
VIX = Kind(tables.VIX, (_DATE, Column("close", "number", aliases="vixclose vix")), _clean_vix)

KINDS = {kind.name: kind for kind in (BARS, SPLITS, DIVIDENDS, COMPANIES, FUNDAMENTALS, EARNINGS, NEWS, VIX)}
