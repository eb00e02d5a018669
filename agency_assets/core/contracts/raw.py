"""The raw tables: what the world published, and when it could be known."""

import datetime as dt
from typing import Literal

from agency_assets.core.schema import Model, col

EARNINGS_NOTICE_DAYS = 30
"""How long before its day a release is known, where its source does not say."""


class RawRow(Model):
    source: str = col("The file or provider that the row came from.")
    available_at: dt.datetime = col("When the world could know the row.")
    arrived_at: dt.datetime | None = col("When this version of the row reached a paper home; null in other homes.")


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


class SuspectBar(RawRow, TickerRow):
    """One bar that lies far from its neighbours. It is judged with hindsight, so no feature reads this."""

    date: dt.date = col("The session.")
    verdict: Literal["wrong", "undecided", "lasting", "confirmed"] = col(
        "The simulator skips a wrong or undecided bar. It trades a lasting move, and one that its volume confirms."
    )
    cause: Literal["missing_split", "factor_100", "bad_field", "unknown"] = col("The likely cause.")
    factor: float = col("The price divided by that of the bars around it; for a lasting move, by the close before.")


class AdjustedBar(Bar):
    """One row of bars, adjusted for every split and spin-off that is known today. No plan reads it: a later split
    changes its past. It is computed when asked, and has no asset or folder."""

    open: float = col("First price, in USD per share of today.")
    high: float = col("Highest price, in USD per share of today.")
    low: float = col("Lowest price, in USD per share of today.")
    close: float = col("Last price, in USD per share of today. Dividends are not taken out.")
    volume: int = col("Shares traded, in shares of today. A spin-off does not change it.")
    total_return_index: float = col(
        "What 1 USD at the ticker's first close has become, with dividends and spin-offs reinvested."
    )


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
    delisting_cause: Literal["failure", "takeover", "other"] | None = col("Why it was delisted; null if unknown.")


class Report(RawRow, TickerRow):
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
    status: Literal["scheduled", "reported", "estimated"] = col(
        "From a calendar; from the release's own filing; or a guess that a file supplied."
    )


class Headline(RawRow, TickerRow):
    """One news headline about one ticker."""

    doc_id: str = col("Derived from ticker, time and text.")
    published: dt.datetime = col("Time of publication.")
    headline: str = col("The text.")
    publisher: str | None = col("Who published it.")
    summary: str | None = col("Its summary, up to 1,000 characters.", default=None)
    url: str | None = col("Its address; only http and https are kept.", default=None)


class FilingText(RawRow, TickerRow):
    """The prose of one section of a filing, without its tables of figures."""

    doc_id: str = col("Derived from ticker, day, section and text. A cited passage is this id, # and a number.")
    form: str = col("The form, such as 8-K.")
    filed: dt.date = col("Day of filing.")
    section: Literal["release", "event", "business", "risks", "mdna"] = col(
        "An earnings release, another 8-K, or a report's business, risk factors or management's discussion."
    )
    accession: str | None = col("EDGAR's accession number.")
    url: str | None = col("Its address; only http and https are kept.")
    text: str = col("Its beginning, up to the section's limit, with an empty line between paragraphs.")


class VixClose(RawRow):
    """One day's close of the Cboe volatility index."""

    date: dt.date = col("The day.")
    close: float = col("The index level.")


class FundHolding(RawRow, TickerRow):
    """One US-listed share in one fund on one day. Cash, money funds and foreign listings are left out."""

    fund: str = col("The fund's ticker.")
    as_of: dt.date = col("The day of the list.")
    name: str | None = col("The company's name, as the fund writes it.")
    weight_pct: float = col("Share of the fund; 7.5 means 7.5 %.")
    is_complete: bool = col("Whether the list's weights add up. A partial list admits and removes nobody.")
    unscreened: str | None = col(
        "The list's foreign, unlisted and unreadable rows. Empty if it has none; null if its import did not note them."
    )
    derivatives: str | None = col("The list's derivatives, short positions and borrowing, in the same way.")
    is_surely_us: bool | None = col("Whether an exchange or an ISIN in the file shows a US listing.", default=None)


class Filing(RawRow, TickerRow):
    """One filing with the SEC."""

    accession: str = col("EDGAR's accession number.")
    form: str = col("The form, such as 10-Q.")
    filed: dt.date = col("Day of filing.")
    items: str | None = col("An 8-K's items; 2.02 is a release of results.")
    document: str | None = col("Name of the main document.")


class Segment(RawRow, TickerRow):
    """One part of a year's revenue, under the company's own label. Labels are not theme shares."""

    period_end: dt.date = col("Last day of the year.")
    dimension: str = col("product, segment or geography.")
    label: str = col("The company's name for the part.")
    revenue: float = col("Revenue, in USD.")
    filed: dt.date = col("Day of filing, or the day it was first seen.")


class EuroRate(RawRow):
    """One ECB reference rate."""

    date: dt.date = col("The day.")
    usd_per_eur: float = col("Dollars per euro; divide dollars by it.")


class MacroEvent(RawRow):
    """One scheduled event that can move the whole market."""

    date: dt.date = col("The day.")
    event: str = col("FOMC, CPI, PAYROLLS or another name.")
    starts_at: dt.datetime = col("When it happens.")


class Listing(RawRow, TickerRow):
    """A change in whether the broker trades a ticker."""

    date: dt.date = col("The last session before it was seen.")
    is_tradable: bool = col("Whether the broker lists it as active and tradable.")


class TickerChange(RawRow, TickerRow):
    """A company's move from one ticker to another."""

    new_ticker: str = col("The symbol from that day on.")
    date: dt.date = col("The first day under the new symbol.")


class IndexMembership(RawRow, TickerRow):
    """One unbroken period in which a ticker belonged to an index. A session knows neither date before it comes."""

    index_name: str = col("The index, as universe.member_of names it.")
    start_date: dt.date | None = col("The first day as a member; null if that was before the imported changes begin.")
    end_date: dt.date | None = col("The first day on which it was no longer a member; null if it still is.")


class ReferenceClose(RawRow, TickerRow):
    """A close from a second source. It only checks the bars, and is never a feature."""

    date: dt.date = col("The session.")
    close: float = col("Last price, in USD.")


class SignalValue(RawRow, TickerRow):
    """One of your own numbers, such as a model's score. A revision is another row, with a later available_at."""

    date: dt.date = col("The day that the value is for.")
    name: str = col("The signal, as an expression names it.")
    value: float = col("The number; always finite.")


class StoredQuote(RawRow, TickerRow):
    """A quote seen during a sync. No plan uses it; `agency doctor` rehearses the spread gate on it."""

    feed: str = col("delayed_sip has the market's spread; iex has the fresh price.")
    quoted_at: dt.datetime = col("The quote's time.")
    bid: float | None = col("Null when there is none.")
    ask: float | None = col("Null when there is none.")


class SyncStatus(RawRow):
    """How fetching one dataset went, for the plan of the session after `date`."""

    date: dt.date = col("The last session that had closed.")
    dataset: str = col("What was fetched.")
    status: Literal["OK", "FAILED"] = col("Any failure marks the session's batch DEGRADED.")
    detail: str | None = col("The first thing that went wrong.")
    held_tickers: list[str] = col("The tickers that the failure blocks.")


class ProviderReply(Model):
    """One reply from a provider. Its bytes are kept, gzipped, in the home's replies folder under their hash.
    They stay under that provider's terms, which seldom allow passing them on."""

    provider: str = col("Who answered.")
    url: str = col("What was asked, without any key.")
    retrieved_at: dt.datetime = col("When.")
    sha256: str = col("Hash of the body.")
    size: int = col("Bytes in the body.")
