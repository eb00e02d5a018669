"""What a sync fetches about companies: from the SEC, and from the providers that need a key."""

from datetime import date, timedelta
from typing import Any

import pandas as pd

from agency_assets.core.calendar import nyse
from agency_assets.ingest import kinds, replies, sec_submissions
from agency_assets.ingest.sec_facts import company_facts
from agency_assets.ingest.sec_results import announces_results
from agency_assets.ingest.sync.downloads import Downloads
from resources.providers.http import ProviderError

_REPORT_SEASON = range(75, 135)
"""Days after a quarterly report in which the next is expected, and EDGAR is asked daily."""
_KEPT_FORMS = (*sec_submissions.PERIODIC_REPORTS, "8-K", "6-K")
_CALENDAR_WEEKS = 6
_RECENT, _SAME_RESULTS = timedelta(days=500), timedelta(days=45)
_QUARTERS, _YEARS = 12, 2


def fetch_filings(downloads: Downloads) -> None:
    researched = set(downloads.researched)

    def is_due(ticker: str) -> bool:
        reported = downloads.reached(f"reported/{ticker}")
        if reported and ticker in researched:
            # A foreign filer's only periodic report is the annual one.
            since = (downloads.session - (downloads.reached(f"results/{ticker}") or reported)).days
            is_expected = since in _REPORT_SEASON or (downloads.session - reported).days in _REPORT_SEASON
            if downloads.reached(f"facts/{ticker}") != reported or (
                is_expected and downloads.reached(f"sec/{ticker}") != downloads.session
            ):
                return True
        return downloads.is_due(f"sec/{ticker}")

    if not (due := [ticker for ticker in downloads.priced if ticker not in downloads.known_funds and is_due(ticker)]):
        return
    with downloads.attempt(due):
        if not (filers := downloads.providers.sec_ticker_map()):
            raise ProviderError("the SEC's list of tickers is empty")
        downloads.done(*(f"sec/{ticker}" for ticker in due if ticker not in filers))
        downloads.each_ticker(
            [ticker for ticker in due if ticker in filers],
            lambda ticker: _fetch_filer(downloads, ticker, filers[ticker]),
        )


def _fetch_filer(downloads: Downloads, ticker: str, cik: int) -> None:
    document = downloads.providers.sec_submissions(f"CIK{cik:010d}.json")
    since = str(downloads.session - timedelta(days=366 * (downloads.providers.settings.history_years + 1)))
    # A busy filer's newest page may not reach back to its last reports, so later syncs need older pages too.
    pages_since = str(downloads.session - _RECENT) if downloads.reached(f"sec/{ticker}") else since
    older = [
        page["name"]
        for page in document["filings"].get("files", [])
        if page["filingTo"] >= pages_since and ticker in downloads.researched
    ]
    filings = sec_submissions.filings(
        [document["filings"]["recent"], *map(downloads.providers.sec_submissions, older)], ticker
    )
    filings = filings[
        filings["form"].str.startswith(_KEPT_FORMS) & filings["filed"].between(since, str(downloads.now.date()))
    ]
    downloads.deliver(kinds.COMPANIES, sec_submissions.company(document, ticker))
    reports = filings[filings["form"].str.startswith(sec_submissions.PERIODIC_REPORTS)]
    if len(reports):
        downloads.progress[f"reported/{ticker}"] = reports["filed"].max()
    if ticker in downloads.researched:
        downloads.deliver(kinds.FILINGS, filings)
        downloads.deliver(kinds.EARNINGS, sec_submissions.earnings(filings))
        if len(reports) and downloads.progress.get(f"facts/{ticker}") != reports["filed"].max():
            _fetch_facts(downloads, ticker, cik, since, reports["filed"].max())
        _find_foreign_releases(downloads, ticker, cik, filings[filings["form"] == "6-K"])
    downloads.done(f"sec/{ticker}")


def _find_foreign_releases(downloads: Downloads, ticker: str, cik: int, filings: pd.DataFrame) -> None:
    """Reads each new 6-K, but for those so soon after a release that they could only repeat it."""
    read, results = f"6-K/{ticker}", f"results/{ticker}"
    unread = filings[filings["filed"] >= str(downloads.reached(read) or downloads.session - _RECENT)]
    for _, filing in unread.sort_values("accepted").iterrows():
        downloads.progress[read], last = filing["filed"], downloads.reached(results)
        if last and filing["filed"] < str(last + _SAME_RESULTS):
            continue
        try:
            is_release = announces_results(downloads.providers.sec_submission_start(cik, filing["accession"]))
        except ProviderError as error:
            if error.status != 404:  # A filing that was taken down. If it was a release, its estimate stays pending.
                raise
            continue
        if is_release:
            downloads.deliver(kinds.EARNINGS, sec_submissions.as_releases(unread.loc[[filing.name]]))
            downloads.progress[results] = filing["filed"]


def _fetch_facts(downloads: Downloads, ticker: str, cik: int, since: str, newest_report: str) -> None:
    try:
        reports = company_facts(downloads.providers.sec_facts(cik), ticker)
    except ProviderError as error:
        if error.status != 404:  # A filer without XBRL has no facts.
            raise
    else:
        downloads.deliver(kinds.FUNDAMENTALS, reports[reports["filed"] >= since])
        # The facts can lag the filing, and are then asked for again.
        is_new = downloads.session - date.fromisoformat(newest_report) < timedelta(
            days=downloads.providers.settings.refresh_days
        )
        if is_new and not (reports["filed"] >= newest_report).any():
            return
    downloads.progress[f"facts/{ticker}"] = newest_report


def fetch_statements(downloads: Downloads) -> None:
    def pages(path: str, ticker: str, period: str, limit: int) -> list[Any]:
        try:
            return list(downloads.providers.financial_datasets(path, ticker, period, limit))
        except ProviderError as error:
            if error.status != 404:  # A ticker that it does not cover.
                raise
            return []

    def fetch(ticker: str) -> None:
        # Dated today, an undated report would restate the SEC's figures for its period.
        sec_has_none = downloads.reached(f"sec/{ticker}") and not downloads.reached(f"reported/{ticker}")
        seen_on = downloads.session if sec_has_none else None
        quarters = replies.statements(pages("/financials", ticker, "quarterly", _QUARTERS), ticker, seen_on)
        parts = replies.segments(pages("/financials/segments", ticker, "annual", _YEARS), ticker, downloads.session)
        for kind, rows in ((kinds.FUNDAMENTALS, quarters), (kinds.SEGMENTS, parts)):
            # A period that is delivered again would be dated again, as if it had only now been filed.
            seen = f"financialdatasets/{kind.name}/{ticker}"
            if len(new := rows[rows["period_end"] > downloads.progress.get(seen, "")]):
                ends = downloads.deliver(kind, new)["period_end"]
                if len(ended := ends[ends <= pd.Timestamp(downloads.session)]):
                    downloads.progress[seen] = str(ended.max().date())
        downloads.done(f"financialdatasets/{ticker}")

    downloads.each_ticker(
        [ticker for ticker in downloads.researched_companies if downloads.is_due(f"financialdatasets/{ticker}")], fetch
    )


def fetch_earnings_calendar(downloads: Downloads) -> None:
    """A week at a time, since a long reply is cut off without notice."""
    with downloads.attempt(downloads.researched_companies):
        first = nyse().shift(downloads.session, 1)
        weeks = [first + timedelta(weeks=week) for week in range(_CALENDAR_WEEKS)]
        entries = [
            entry
            for start in weeks
            for entry in downloads.providers.earnings_calendar(start, start + timedelta(days=6))
        ]
        if not entries:
            raise ProviderError("the earnings calendar is empty")
        releases = replies.earnings_dates(entries)
        for ticker in sorted(set(releases["ticker"][releases["date"].isna()]) & set(downloads.researched)):
            downloads.outcome.fail([ticker], f"{ticker}'s release has no readable date")
        downloads.deliver(
            kinds.EARNINGS,
            releases.dropna(),
            downloads.researched,
            lambda stored: stored["date"] >= pd.Timestamp(first),
        )
