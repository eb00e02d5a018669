"""What a sync fetches as whole files. They go through the same reader as imported ones."""

from collections.abc import Callable
from datetime import timedelta

import numpy as np
import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest import kinds, macro_calendars, replies
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.sync.downloads import Downloads
from agency_assets.ingest.table_reader import unzipped


def _rows(downloads: Downloads, kind: Kind, content: bytes, **stated: str) -> pd.DataFrame:
    options = ImportOptions(kind.name, stated.get("ticker"), stated.get("fund"))
    [parsed] = parse_file(InputFile("reply", content), options, downloads.now, {})
    if not len(parsed.rows):
        raise AgencyError("it has no rows.")
    return parsed.rows


def fetch_holdings(downloads: Downloads) -> None:
    settings = downloads.providers.settings
    for fund in dict.fromkeys([*downloads.funds, *downloads.reviewed]):
        # A fund that may be traded is asked each day, since an excluded holding sells it.
        is_traded = fund in downloads.reviewed and downloads.reached(f"holdings/{fund}") != downloads.session
        if not settings.holdings_urls.get(fund) or not (is_traded or downloads.is_due(f"holdings/{fund}")):
            continue
        downloads.on_item(fund)
        with downloads.attempt([fund]):
            rows = _rows(downloads, kinds.HOLDINGS, downloads.providers.holdings(fund, downloads.session), fund=fund)
            if (rows["fund"] != fund).any() or not rows["is_complete"].all():
                raise AgencyError(f"it is not the whole list of {fund}.")
            if (day := rows["as_of"].max().date()) < downloads.session - timedelta(days=settings.max_holdings_age_days):
                raise AgencyError(f"{fund}'s list is of {day}.")
            downloads.deliver_parsed(kinds.HOLDINGS, rows)
            downloads.priced = sorted({*downloads.priced, *rows["ticker"]})
            downloads.done(f"holdings/{fund}")


def fetch_vix(downloads: Downloads) -> None:
    if downloads.reached("vix") != downloads.session:
        with downloads.attempt([]):
            rows = downloads.deliver_parsed(kinds.VIX, _rows(downloads, kinds.VIX, downloads.providers.vix_history()))
            downloads.progress["vix"] = str(rows["date"].max().date())


def fetch_fed_calendar(downloads: Downloads) -> None:
    _fetch_calendar(downloads, "fed", lambda: macro_calendars.fomc_decisions(downloads.providers.fed_calendar()))


def fetch_bls_calendar(downloads: Downloads) -> None:
    _fetch_calendar(downloads, "bls", lambda: macro_calendars.bls_releases(downloads.providers.bls_calendar()))


def _fetch_calendar(downloads: Downloads, key: str, read: Callable[[], pd.DataFrame]) -> None:
    """It replaces the stored dates from its first one on, and all that are ahead. So a moved date is withdrawn."""
    if downloads.reached(key) != downloads.session:
        with downloads.attempt([]):
            first = min(pd.Timestamp((events := read())["date"].min()), pd.Timestamp(downloads.session + timedelta(1)))
            downloads.deliver(kinds.MACRO_EVENTS, events, forget=lambda stored: stored["date"] >= first)
            downloads.done(key)


def fetch_euro_rates(downloads: Downloads) -> None:
    """The whole history is fetched only when the day's small file would leave a gap."""
    with downloads.attempt([]):
        reached = downloads.reached("fx")
        rows = downloads.deliver(kinds.FX, replies.newest_euro_rate(downloads.providers.newest_euro_rates()))
        newest = rows["date"].max().date()
        if reached is None or np.busday_count(reached, newest) > 1:
            downloads.deliver_parsed(
                kinds.FX, _rows(downloads, kinds.FX, unzipped(downloads.providers.euro_rate_history()))
            )
        downloads.progress["fx"] = str(newest)


def fetch_second_prices(downloads: Downloads) -> None:
    """Only the newest close is kept: it is the one that no vendor has adjusted yet."""

    def fetch(ticker: str) -> None:
        rows = _rows(downloads, kinds.BARS, downloads.providers.second_prices(ticker), ticker=ticker)
        newest = rows.loc[rows["date"] == pd.Timestamp(downloads.session), ["ticker", "date", "close"]]
        if len(downloads.deliver(kinds.REFERENCE_CLOSES, newest, [ticker])):
            downloads.done(f"second/{ticker}")
        else:
            downloads.outcome.fail([ticker], f"it has no close of {ticker} for {downloads.session}")

    trading = [ticker for ticker in downloads.reviewed if downloads.progress.get(f"listed/{ticker}") != "False"]
    downloads.each_ticker(
        [ticker for ticker in trading if downloads.reached(f"second/{ticker}") != downloads.session], fetch
    )
