"""What a sync fetches about companies: from the SEC, and from the providers that need a key."""

from datetime import date, timedelta
from typing import Any

import pandas as pd

from agency_assets.core.calendar import nyse
from agency_assets.ingest import kinds, replies, sec_submissions
from agency_assets.ingest.sec_facts import company_facts
from agency_assets.ingest.sync.downloads import Harvest
from resources.providers.http import ProviderError

_REPORT_SEASON = range(75, 135)
"""Days after a quarterly report in which the next is expected, and EDGAR is asked daily."""
_KEPT_FORMS = (*sec_submissions.PERIODIC_REPORTS, "8-K", "6-K")
_CALENDAR_WEEKS = 6
_QUARTERS, _YEARS = 12, 2


def fetch_filings(harvest: Harvest) -> None:
    def is_due(ticker: str) -> bool:
        reported = harvest.reached(f"reported/{ticker}")
        if reported and ticker in harvest.reviewed:
            is_expected = (harvest.session - reported).days in _REPORT_SEASON
            if harvest.reached(f"facts/{ticker}") != reported or (
                is_expected and harvest.reached(f"sec/{ticker}") != harvest.session
            ):
                return True
        return harvest.is_due(f"sec/{ticker}")

    if not (due := [ticker for ticker in harvest.priced if is_due(ticker)]):
        return
    with harvest.attempt(due):
        if not (filers := harvest.providers.sec_ticker_map()):
            raise ProviderError("the SEC's list of tickers is empty")
        harvest.done(*(f"sec/{ticker}" for ticker in due if ticker not in filers))
        harvest.each_ticker(
            [ticker for ticker in due if ticker in filers], lambda ticker: _fetch_filer(harvest, ticker, filers[ticker])
        )


def _fetch_filer(harvest: Harvest, ticker: str, cik: int) -> None:
    document = harvest.providers.sec_submissions(f"CIK{cik:010d}.json")
    since = str(harvest.session - timedelta(days=366 * (harvest.providers.settings.history_years + 1)))
    # Estimates look a year back, so later syncs need the older pages of a busy filer too.
    pages_since = str(harvest.session - timedelta(days=500)) if harvest.reached(f"sec/{ticker}") else since
    older = [
        page["name"]
        for page in document["filings"].get("files", [])
        if page["filingTo"] >= pages_since and ticker in harvest.reviewed
    ]
    filings = sec_submissions.filings(
        [document["filings"]["recent"], *map(harvest.providers.sec_submissions, older)], ticker
    )
    filings = filings[
        filings["form"].str.startswith(_KEPT_FORMS) & filings["filed"].between(since, str(harvest.now.date()))
    ]
    harvest.deliver(kinds.COMPANIES, sec_submissions.company(document, ticker))
    reports = filings[filings["form"].str.startswith(sec_submissions.PERIODIC_REPORTS)]
    if len(reports):
        harvest.progress[f"reported/{ticker}"] = reports["filed"].max()
    if ticker in harvest.reviewed:
        harvest.deliver(kinds.FILINGS, filings)
        harvest.deliver(kinds.EARNINGS, sec_submissions.earnings(filings))
        if len(reports) and harvest.progress.get(f"facts/{ticker}") != reports["filed"].max():
            _fetch_facts(harvest, ticker, cik, since, reports["filed"].max())
    harvest.done(f"sec/{ticker}")


def _fetch_facts(harvest: Harvest, ticker: str, cik: int, since: str, newest_report: str) -> None:
    try:
        reports = company_facts(harvest.providers.sec_facts(cik), ticker)
    except ProviderError as error:
        if error.status != 404:  # A filer without XBRL has no facts.
            raise
    else:
        harvest.deliver(kinds.FUNDAMENTALS, reports[reports["filed"] >= since])
        # The facts can lag the filing, and are then asked for again.
        is_new = harvest.session - date.fromisoformat(newest_report) < timedelta(
            days=harvest.providers.settings.refresh_days
        )
        if is_new and not (reports["filed"] >= newest_report).any():
            return
    harvest.progress[f"facts/{ticker}"] = newest_report


def fetch_statements(harvest: Harvest) -> None:
    def pages(path: str, ticker: str, period: str, limit: int) -> list[Any]:
        try:
            return list(harvest.providers.financial_datasets(path, ticker, period, limit))
        except ProviderError as error:
            if error.status != 404:  # A ticker that it does not cover.
                raise
            return []

    def fetch(ticker: str) -> None:
        # Dated today, an undated report would restate the SEC's figures for its period.
        sec_has_none = harvest.reached(f"sec/{ticker}") and not harvest.reached(f"reported/{ticker}")
        seen_on = harvest.session if sec_has_none else None
        quarters = replies.statements(pages("/financials", ticker, "quarterly", _QUARTERS), ticker, seen_on)
        parts = replies.segments(pages("/financials/segments", ticker, "annual", _YEARS), ticker, harvest.session)
        for kind, rows in ((kinds.FUNDAMENTALS, quarters), (kinds.SEGMENTS, parts)):
            # A period that is delivered again would be dated again, as if it had only now been filed.
            seen = f"financialdatasets/{kind.name}/{ticker}"
            if len(new := rows[rows["period_end"] > harvest.progress.get(seen, "")]):
                ends = harvest.deliver(kind, new)["period_end"]
                if len(ended := ends[ends <= pd.Timestamp(harvest.session)]):
                    harvest.progress[seen] = str(ended.max().date())
        harvest.done(f"financialdatasets/{ticker}")

    harvest.each_ticker([ticker for ticker in harvest.reviewed if harvest.is_due(f"financialdatasets/{ticker}")], fetch)


def fetch_earnings_calendar(harvest: Harvest) -> None:
    """A week at a time, since a long reply is cut off without notice."""
    with harvest.attempt(harvest.reviewed):
        first = nyse().shift(harvest.session, 1)
        weeks = [first + timedelta(weeks=week) for week in range(_CALENDAR_WEEKS)]
        entries = [
            entry for start in weeks for entry in harvest.providers.earnings_calendar(start, start + timedelta(days=6))
        ]
        if not entries:
            raise ProviderError("the earnings calendar is empty")
        releases = replies.earnings_dates(entries)
        for ticker in sorted(set(releases["ticker"][releases["date"].isna()]) & set(harvest.reviewed)):
            harvest.outcome.fail([ticker], f"{ticker}'s release has no readable date")
        harvest.deliver(
            kinds.EARNINGS,
            releases.dropna(),
            harvest.reviewed,
            lambda stored: stored["date"] >= pd.Timestamp(first),
        )
