"""Fetches the text of the filings that the step before has listed. Each filing is read once."""

import time
from datetime import timedelta
from typing import Any

import pandas as pd

from agency_assets.ingest import filing_text, kinds
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.sync.downloads import Downloads
from resources.providers.http import ProviderError

Filing = dict[str, Any]
SECONDS_PER_SYNC = 180
"""A first sync has hundreds of reports to parse, and the day's plan waits for it. Later syncs read the rest."""
_RELEASES_FOR, _EVENTS_FOR, _REPORTS_FOR = (timedelta(days=days) for days in (120, 30, 460))


def fetch_filing_texts(downloads: Downloads) -> None:
    listed, companies = _known(downloads, kinds.FILINGS), _known(downloads, kinds.COMPANIES).dropna(subset="cik")
    ciks = dict(zip(companies["ticker"], companies["cik"], strict=True))
    unread: list[Filing] = []
    for ticker, filings in listed[listed["ticker"].isin({*downloads.researched_companies} & {*ciks})].groupby("ticker"):
        wanted, read = _wanted(downloads, ticker, filings), downloads.progress.get(f"texts/{ticker}", "").split()
        downloads.progress[f"texts/{ticker}"] = " ".join(one["accession"] for one in wanted if one["accession"] in read)
        unread += [one for one in wanted if one["accession"] not in read]
    unread.sort(key=lambda one: (one["form"] in filing_text.REPORTS, -one["filed"].toordinal()))
    by_name = {f"{one['ticker']}'s {one['form']} {one['accession']}": one for one in unread}
    deadline, postponed = time.monotonic() + SECONDS_PER_SYNC, list[str]()

    def fetch(name: str) -> None:
        if time.monotonic() >= deadline:
            postponed.append(name)
            return
        filing = by_name[name]
        try:
            _fetch(downloads, filing, int(ciks[filing["ticker"]]))
        except ValueError as error:  # Asking again would bring the same text.
            downloads.remarks.append(f"No text was kept of {name}: {error}.")
        except ProviderError as error:
            if error.status != 404:  # A filing that was taken down.
                raise
        downloads.progress[f"texts/{filing['ticker']}"] += f" {filing['accession']}"

    downloads.each_ticker(list(by_name), fetch)
    downloads.outcome.affected = {by_name[name]["ticker"] for name in downloads.outcome.affected}
    if postponed:
        downloads.remarks.append(f"The next syncs read the text of {len(postponed):,} more filings. No trade waits.")


def _known(downloads: Downloads, kind: Kind) -> pd.DataFrame:
    stored = downloads.stored(kind.table).to_pandas(date_as_object=False)
    stored["available_at"] = stored["available_at"].dt.tz_convert(None)
    return pd.concat([stored, *(rows for rows, _ in downloads.deliveries.get(("sec", kind.name), []))])


def _wanted(downloads: Downloads, ticker: str, filings: pd.DataFrame) -> list[Filing]:
    """The recent releases and other 8-Ks, and the last 10-K and 10-Q."""
    filings = filings.drop_duplicates("accession", keep="last").sort_values(["filed", "accession"])
    filings = filings.fillna({"items": "", "document": ""})
    age, form = pd.Timestamp(downloads.session) - filings["filed"], filings["form"]
    is_foreign_release = (form == "6-K") & (filings["filed"] == pd.Timestamp(downloads.reached(f"results/{ticker}")))
    filings["has_results"] = is_foreign_release | ((form == "8-K") & filings["items"].str.contains("2.02", regex=False))
    is_current = (filings["has_results"] & (age <= _RELEASES_FOR)) | ((form == "8-K") & (age <= _EVENTS_FOR))
    is_report = form.isin(filing_text.REPORTS) & ~form.duplicated(keep="last") & (age <= _REPORTS_FOR)
    return list(filings[is_current | (is_report & (filings["document"] != ""))].to_dict("records"))


def _fetch(downloads: Downloads, filing: Filing, cik: int) -> None:
    accession, form, providers = filing["accession"], filing["form"], downloads.providers
    if form in filing_text.REPORTS:
        markup = filing_text.decoded(providers.sec_document(cik, accession, name := filing["document"]))
        sections = {section: (text, name) for section, text in filing_text.report_sections(markup, form).items()}
        if not sections:
            raise ValueError("its items were not found")
    else:
        submission = filing_text.decoded(providers.sec_submission_start(cik, accession))
        sections = filing_text.current_sections(submission, filing["has_results"])
    about = {name: filing[name] for name in ("ticker", "form", "filed", "accession")}
    rows = [
        about
        | {"accepted": filing["available_at"], "section": section, "text": text}
        | {"url": filing_text.address(cik, accession, name)}
        for section, (text, name) in sections.items()
    ]
    if rows:
        downloads.deliver(kinds.FILING_TEXTS, pd.DataFrame(rows))
