"""Where the outside services are."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from agency_assets.core.policy.setting import EACH_TICKER_ONCE, Ticker, setting
from agency_assets.core.schema import Model

ALPACA_KEYS = ("alpaca_key", "alpaca_secret")
_PAPER_HOST = "paper-api.alpaca.markets"
_ARK = "https://assets.ark-funds.com/fund-documents/funds-etf-csv/ARK_{}_HOLDINGS.csv"
_GLOBAL_X = "https://assets.globalxetfs.com/funds/holdings/{}_full-holdings_{{date}}.csv"
_FIRST_TRUST = "https://www.ftportfolios.com/Retail/Etf/EtfHoldings.aspx?Ticker={}"
_ISHARES = "https://www.ishares.com/us/products/{}/latest-holdings.csv"
_STATE_STREET = (
    "https://www.ssga.com/us/en/intermediary/library-content/products/fund-data/etfs/us/holdings-daily-us-en-{}.xlsx"
)
_ARKW = _ARK.format("NEXT_GENERATION_TECHNOLOGY_ETF_ARKW")
_MOVED = {_ARK.format("NEXT_GENERATION_INTERNET_ETF_ARKW"): _ARKW}
"""Former defaults, which the files of older homes still hold."""


def is_loopback(url: str) -> bool:
    parts = urlsplit(url)
    # Parsers disagree on which host is meant by an address with a user name or a backslash.
    host = "" if {"@", "\\"} & set(parts.netloc) else parts.hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_paper_host(url: str) -> bool:
    return url == f"https://{_PAPER_HOST}" or is_loopback(url)


def _encrypted(url: str) -> str:
    if url and not (url.startswith("https://") or (url.startswith("http://") and is_loopback(url))):
        raise ValueError("It should start with https://, unless it is on this machine")
    return url.rstrip("/")


Url = Annotated[str, AfterValidator(_encrypted)]


class ProviderSettings(Model):
    """What `agency sync` asks, and where. An empty address switches that provider off. Keys do not belong
    here: set ALPACA_API_KEY and ALPACA_SECRET_KEY, and optionally FINNHUB_API_KEY and FINANCIAL_DATASETS_API_KEY."""

    sec_contact: str = setting(
        "",
        "Your name and email address. The SEC and the BLS get them, and refuse requests without.",
        pattern=r"^[ -~]*$",
    )
    history_years: int = setting(
        5, "How far back a new ticker's bars are fetched. The validator needs almost four.", ge=2, le=30
    )
    timeout_seconds: float = setting(20, "A provider that is silent for this long has failed that try.", gt=0, le=300)
    retries: int = setting(4, "Further tries after a timeout, a 429 or a server error.", ge=0, le=10)
    backoff_seconds: float = setting(2, "The wait between tries grows from this.", ge=0, le=60)
    requests_per_minute: dict[str, Annotated[float, Field(gt=0)]] = setting(
        {"alpaca": 180, "sec": 480, "financialdatasets": 120, "finnhub": 50, "public_files": 120, "second_source": 120},
        "Under Alpaca's 200 a minute and the SEC's 10 a second; going over the latter blocks you for ten minutes.",
        within=(1, 100_000),
    )
    refresh_days: int = setting(7, "How often holdings and quiet companies' filings are asked for.", ge=1, le=90)
    max_holdings_age_days: int = setting(14, "An issuer's file that is older has stopped being updated.", ge=1, le=366)
    alpaca_data_url: Url = setting("https://data.alpaca.markets", "Bars, corporate actions, news and quotes.")
    alpaca_trading_url: Url = setting(f"https://{_PAPER_HOST}", "Assets and orders. Only the paper host is allowed.")
    telegram_url: Url = setting("https://api.telegram.org", "Approval cards and alerts, once a bot is paired.")
    sec_url: Url = setting("https://www.sec.gov", "The map from tickers to filers.")
    sec_data_url: Url = setting("https://data.sec.gov", "Filings and company facts.")
    financialdatasets_url: Url = setting("https://api.financialdatasets.ai", "Fundamentals and segments, with a key.")
    finnhub_url: Url = setting(
        "https://finnhub.io/api/v1", "Coming earnings dates, with a key; else they are estimated."
    )
    ecb_url: Url = setting("https://www.ecb.europa.eu/stats/eurofxref", "Euro reference rates.")
    vix_url: Url = setting(
        "https://cdn.cboe.com/api/global/us_indices/daily_prices/VIX_History.csv", "Cboe's public file."
    )
    fed_url: Url = setting("https://www.federalreserve.gov", "The Fed's calendar, for the FOMC's decisions.")
    bls_url: Url = setting("https://www.bls.gov", "The BLS's calendar, for CPI and payrolls. It needs sec_contact.")
    second_price_url: Url = setting(
        "",
        "Any price file that agency import reads, to check closes against. {ticker} and {key}, from "
        "SECOND_PRICE_API_KEY, are filled in.",
    )
    holdings_urls: Annotated[dict[Ticker, Url], EACH_TICKER_ONCE] = setting(
        {
            "ICLN": _ISHARES.format("239738/ishares-global-clean-energy-etf"),
            "SOXX": _ISHARES.format("239705/ishares-phlx-semiconductor-etf"),
            "BOTZ": _GLOBAL_X.format("botz"),
            "BUG": _GLOBAL_X.format("bug"),
            "CIBR": _FIRST_TRUST.format("CIBR"),
            "QCLN": _FIRST_TRUST.format("QCLN"),
            "ARKK": _ARK.format("INNOVATION_ETF_ARKK"),
            "ARKW": _ARKW,
            "ARKG": _ARK.format("GENOMIC_REVOLUTION_ETF_ARKG"),
            "ARKX": _ARK.format("SPACE_%26_DEFENSE_INNOVATION_ETF_ARKX"),
            "AIQ": _GLOBAL_X.format("aiq"),
            "ROBT": _FIRST_TRUST.format("ROBT"),
            "IBB": _ISHARES.format("239699/ishares-biotechnology-etf"),
            "XBI": _STATE_STREET.format("xbi"),
            "ROKT": _STATE_STREET.format("rokt"),
        },
        "Per reference fund or reviewed fund; {date} becomes the last session, as YYYYMMDD. Issuers move these "
        "addresses, and some have none: download such a file yourself and use agency import.",
    )

    @field_validator("holdings_urls")
    @classmethod
    def _follow_moves(cls, urls: dict[str, str]) -> dict[str, str]:
        return {fund: _MOVED.get(url, url) for fund, url in urls.items()}

    @field_validator("alpaca_trading_url")
    @classmethod
    def _is_paper(cls, url: str) -> str:
        if url and not is_paper_host(url):
            raise ValueError(f"It should be https://{_PAPER_HOST}; there is no live mode")
        return url
