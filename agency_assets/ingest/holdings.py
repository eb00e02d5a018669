"""A fund's holdings: which rows are US-listed shares, and whether the list is whole."""

import re
from datetime import datetime

import numpy as np
import pandas as pd

from agency_assets.core.calendar import new_york_moments
from agency_assets.core.ids import canonical_ticker
from agency_assets.ingest.rejected_rows import RejectedRows

COMPLETE_WEIGHT_PCT = 98, 102
"""Cash, derivatives and rounding keep a whole list's weights within this range."""
_US_CODES = "U|US|UN|UW|UQ|UR|UA|UP"
_US_TICKER = rf"[A-Z]{{1,5}}([./ -][A-C])?( ({_US_CODES}))?"
_US_EXCHANGE = (
    r"(?!.*(omx|nordic|euronext|iceland|baltic|dubai|europe|canada))"
    r"(nasdaq|nyse|new york|cboe|bats|amex|arca|xnys|xnas)"
)
_US_COUNTRY = "us|usa|unitedstates(ofamerica)?"
_SEDOL_WEIGHTS = (1, 3, 1, 7, 3, 9, 1)
_FEWEST_ROWS_OF_FRACTIONS = 5


def _is_sedol(code: object) -> bool:
    """A listing without a CUSIP is foreign, and ARK then gives its SEDOL in that column."""
    if not isinstance(code, str) or not re.fullmatch(r"[0-9B-Z]{5,7}", code):
        return False
    return sum(int(symbol, 36) * weight for symbol, weight in zip(code.zfill(7), _SEDOL_WEIGHTS, strict=True)) % 10 == 0


def _is_foreign(rows: pd.DataFrame, written: pd.Series) -> pd.Series:
    exchange, currency = rows["exchange"].str.lower(), rows["market_currency"].str.upper()
    says_us = written.str.contains(rf" (?:{_US_CODES})$")
    return (
        ~written.str.fullmatch(_US_TICKER)
        | exchange.map(lambda name: isinstance(name, str) and not re.match(_US_EXCHANGE, name)).astype(bool)
        | (currency.notna() & (currency != "USD"))
        | (rows["cusip"].map(_is_sedol).astype(bool) & ~says_us)
    )


def _may_be_foreign(rows: pd.DataFrame) -> pd.Series:
    """A foreign company may be listed in the US, but its home ticker may be another company's there."""
    isin = rows["isin"].fillna(rows["cusip"]).str.upper()
    issued_in = isin.str.extract(r"^([A-Z]{2})[A-Z0-9]{9}\d$", expand=False)
    is_abroad = issued_in.notna()
    for name in ("location", "country"):
        country = rows[name].str.lower().str.replace(r"[\W_]", "", regex=True)
        is_abroad |= country.notna() & ~country.str.fullmatch(_US_COUNTRY)
    says_us = rows["exchange"].notna() | (issued_in == "US") | rows["ticker"].str.contains(rf"(?i) (?:{_US_CODES})$")
    return is_abroad & ~says_us


def clean_holdings(rows: pd.DataFrame, rejected: RejectedRows, now: datetime) -> pd.DataFrame:
    is_total = rows["ticker"].fillna(rows["name"]).str.contains(r"(?i)^totals?:?$") | (
        rows["ticker"].isna() & rows["name"].isna()
    )
    rows = rejected.drop(rows, is_total, "a total, not a holding")
    rows = rejected.drop(rows, rows.duplicated(), "repeats an earlier row")
    rows = rejected.drop(rows, rows["as_of"] > now.replace(tzinfo=None), "dated in the future")
    lists = rows.groupby(["fund", "as_of"])["weight_pct"]
    total = lists.transform("sum")
    # A spreadsheet stores a cell shown as 7.5 % as 0.075.
    are_fractions = (total * 100).between(*COMPLETE_WEIGHT_PCT) & (lists.transform("size") >= _FEWEST_ROWS_OF_FRACTIONS)
    scale = np.where(are_fractions, 100, 1)
    rows = rows.assign(weight_pct=rows["weight_pct"] * scale, is_complete=(total * scale).between(*COMPLETE_WEIGHT_PCT))

    is_share = rows["asset_class"].isna() | rows["asset_class"].str.contains(r"(?i)equity|stock|share|reit|adr")
    is_cash = (
        rows["ticker"].isna()
        | rows["ticker"].str.startswith("$")
        | rows["name"].str.contains(r"(?i)^(?:us dollar|(?:usd )?cash)$")
    )
    rows = rejected.drop(rows, is_cash | ~is_share, "cash, a derivative or an unlisted holding")
    rows = rows.assign(ticker=rows["ticker"].str.normalize("NFKC").str.rstrip("."))
    written = rows["ticker"].str.upper()
    rows = rejected.drop(rows, _is_foreign(rows, written), "not listed in the US")
    rows = rejected.drop(
        rows, _may_be_foreign(rows), "its country or ISIN is foreign, and no exchange shows a US listing"
    )
    rejected.flag(rows, ~rows["is_complete"], "weights do not add up to 100 %, so this list admits and removes nobody")
    tickers = rows["ticker"].str.upper().str.replace(rf" ({_US_CODES})$", "", regex=True).str.replace(" ", "-")
    rows = rows.assign(ticker=tickers.map(canonical_ticker).astype("str"))
    key = ["fund", "as_of", "ticker"]
    rows = rows.assign(weight_pct=rows.groupby(key)["weight_pct"].transform("sum").round(8))
    rows = rejected.drop(rows, rows.duplicated(key), "a further lot, added to the first")
    known = new_york_moments((rows["as_of"] + pd.Timedelta(days=1)).to_numpy())
    return rows[[*key, "name", "weight_pct", "is_complete"]].assign(available_at=known)
