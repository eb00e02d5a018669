"""The raw tables: what the world published, and when it could be known."""

import datetime as dt
from typing import Literal

from agency_assets.core.schema import Model, col


class RawRow(Model):
    source: str = col("The file that the row came from.")
    available_at: dt.datetime = col("When the world could know the row.")


class TickerRow(Model):
    ticker: str = col("The symbol, with a hyphen before a share class.")


class Bar(RawRow, TickerRow):
    """One ticker's trading day, as traded: not adjusted for any later split."""

    date: dt.date = col("The session.")
    open: float = col("First price, in USD.")
    high: float = col("Highest price, in USD.")
    low: float = col("Lowest price, in USD.")
    close: float = col("Last price, in USD.")
    volume: int = col("Shares traded.")


class Split(RawRow, TickerRow):
    """One split or spin-off."""

    date: dt.date = col("The ex-date.")
    ratio: float = col("What earlier prices are divided by; for a split, new shares per old share.")
    kind: Literal["split", "spinoff"] = col("A spin-off changes prices, but no share count.")


class Dividend(RawRow, TickerRow):
    """One cash dividend, as paid."""

    date: dt.date = col("The ex-date.")
    amount: float = col("USD per share held on that day.")


class Company(RawRow, TickerRow):
    """One company as it is today. Its codes apply to every session."""

    name: str | None = col("The company's name.")
    gics_sector: str | None = col("GICS sector.")
    gics_sub_industry: str | None = col("GICS sub-industry, by name or code.")
    sic: int | None = col("SIC code.")
    cik: int | None = col("SEC filer number.")
    exchange: str | None = col("Listing exchange.")
    market_cap: float | None = col("Today's market cap in USD. Only settles share counts; never a feature.")
    last_sale: float | None = col("The price behind market_cap.")
    delisted: dt.date | None = col("The first day without trading.")


class Filing(RawRow, TickerRow):
    """One reported quarter or year, known from the day after it was filed."""

    period: Literal["quarter", "year"] = col("Length of the period.")
    period_end: dt.date = col("Last day of the period.")
    filed: dt.date = col("Day of filing.")
    revenue: float | None = col("Revenue, in USD.")
    gross_profit: float | None = col("Gross profit, in USD.")
    net_income: float | None = col("Net income, in USD.")
    free_cash_flow: float | None = col("Free cash flow, in USD.")
    total_debt: float | None = col("Debt, in USD.")
    equity: float | None = col("Shareholders' equity, in USD.")
    total_assets: float | None = col("Assets, in USD.")
    shares: float | None = col("Shares on the split basis of the filing day; null if that is unsettled.")


class EarningsDate(RawRow, TickerRow):
    """One earnings release."""

    date: dt.date = col("Day of the release. It is taken to come before the open.")


class Headline(RawRow, TickerRow):
    """One news headline about one ticker."""

    doc_id: str = col("Derived from ticker, time and text.")
    published: dt.datetime = col("Time of publication.")
    headline: str = col("The text.")
    publisher: str | None = col("Who published it.")


class VixClose(RawRow):
    """One day's close of the Cboe volatility index."""

    date: dt.date = col("The day.")
    close: float = col("The index level.")
