"""What a sync fetches as whole files. They go through the same reader as imported ones."""

from datetime import timedelta

import numpy as np
import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest import kinds, replies
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.sync.downloads import Harvest
from agency_assets.ingest.table_reader import unzipped


def _rows(harvest: Harvest, kind: Kind, content: bytes, **stated: str) -> pd.DataFrame:
    options = ImportOptions(kind.name, stated.get("ticker"), stated.get("fund"))
    [parsed] = parse_file(InputFile("reply", content), options, harvest.now, {})
    if not len(parsed.rows):
        raise AgencyError("it has no rows.")
    return parsed.rows


def fetch_holdings(harvest: Harvest) -> None:
    settings = harvest.providers.settings
    for fund in harvest.funds:
        if not settings.holdings_urls.get(fund) or not harvest.is_due(f"holdings/{fund}"):
            continue
        harvest.on_item(fund)
        with harvest.attempt([fund]):
            rows = _rows(harvest, kinds.HOLDINGS, harvest.providers.holdings(fund, harvest.session), fund=fund)
            if (rows["fund"] != fund).any() or not rows["is_complete"].all():
                raise AgencyError(f"it is not the whole list of {fund}.")
            if (day := rows["as_of"].max().date()) < harvest.session - timedelta(days=settings.max_holdings_age_days):
                raise AgencyError(f"{fund}'s list is of {day}.")
            harvest.deliver_parsed(kinds.HOLDINGS, rows)
            harvest.priced = sorted({*harvest.priced, *rows["ticker"]})
            harvest.done(f"holdings/{fund}")


def fetch_vix(harvest: Harvest) -> None:
    if harvest.reached("vix") != harvest.session:
        with harvest.attempt([]):
            rows = harvest.deliver_parsed(kinds.VIX, _rows(harvest, kinds.VIX, harvest.providers.vix_history()))
            harvest.progress["vix"] = str(rows["date"].max().date())


def fetch_euro_rates(harvest: Harvest) -> None:
    """The whole history is fetched only when the day's small file would leave a gap."""
    with harvest.attempt([]):
        reached = harvest.reached("fx")
        rows = harvest.deliver(kinds.FX, replies.newest_euro_rate(harvest.providers.newest_euro_rates()))
        newest = rows["date"].max().date()
        if reached is None or np.busday_count(reached, newest) > 1:
            harvest.deliver_parsed(kinds.FX, _rows(harvest, kinds.FX, unzipped(harvest.providers.euro_rate_history())))
        harvest.progress["fx"] = str(newest)


def fetch_second_prices(harvest: Harvest) -> None:
    """Only the newest close is kept: it is the one that no vendor has adjusted yet."""

    def fetch(ticker: str) -> None:
        rows = _rows(harvest, kinds.BARS, harvest.providers.second_prices(ticker), ticker=ticker)
        newest = rows.loc[rows["date"] == pd.Timestamp(harvest.session), ["ticker", "date", "close"]]
        if len(harvest.deliver(kinds.REFERENCE_CLOSES, newest, [ticker])):
            harvest.done(f"second/{ticker}")
        else:
            harvest.outcome.fail([ticker], f"it has no close of {ticker} for {harvest.session}")

    trading = [ticker for ticker in harvest.reviewed if harvest.progress.get(f"listed/{ticker}") != "False"]
    harvest.each_ticker([ticker for ticker in trading if harvest.reached(f"second/{ticker}") != harvest.session], fetch)
