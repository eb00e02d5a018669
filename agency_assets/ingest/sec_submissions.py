"""EDGAR's submissions: the company, its filings, and its past earnings releases."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from agency_assets.core.calendar import NEW_YORK
from agency_assets.ingest.dates import within_years

PERIODIC_REPORTS = ("10-K", "10-Q", "20-F", "40-F")
_COLUMNS = {"accessionNumber": "accession", "form": "form", "filingDate": "filed", "items": "items"}


def company(document: dict[str, Any], ticker: str) -> pd.DataFrame:
    exchange = next(iter(document.get("exchanges") or []), None)
    fields = {"name": document["name"], "sic": document.get("sic"), "cik": str(document["cik"]), "exchange": exchange}
    return pd.DataFrame([{"ticker": ticker} | fields])


def filings(pages: Sequence[dict[str, list[Any]]], ticker: str) -> pd.DataFrame:
    listed = pd.concat([pd.DataFrame(page) for page in pages], ignore_index=True)
    # The time ends in Z, but is New York's for some filers. Taking it so for all never looks ahead.
    local = within_years(pd.to_datetime(listed["acceptanceDateTime"].astype("str").str[:19], format="ISO8601"))
    accepted = local.dt.tz_localize(NEW_YORK, ambiguous=False, nonexistent="shift_forward")
    rows = listed[list(_COLUMNS)].rename(columns=_COLUMNS).astype("str")
    # These dates are compared as text, and a sync remembers the newest.
    rows["filed"] = within_years(pd.to_datetime(rows["filed"], format="%Y-%m-%d")).dt.strftime("%Y-%m-%d")
    return rows.assign(ticker=ticker, accepted=accepted, document=listed.get("primaryDocument")).drop_duplicates(
        "accession"
    )


def earnings(filed: pd.DataFrame) -> pd.DataFrame:
    """Each 8-K with item 2.02 is a release."""
    return as_releases(filed[(filed["form"] == "8-K") & filed["items"].str.contains(r"(?:^|,)\s*2\.02\b")])


def as_releases(filed: pd.DataFrame) -> pd.DataFrame:
    dated = filed.assign(date=pd.to_datetime(filed["filed"]).astype("datetime64[us]")).sort_values("date")
    releases = dated.drop_duplicates("date")[["ticker", "date", "accepted"]]
    return releases.rename(columns={"accepted": "reported_at"}).assign(status="reported").reset_index(drop=True)
