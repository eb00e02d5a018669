"""`agency universe classify`. The assistant's proposals reach the review queue, and nothing else."""

from collections.abc import Sequence
from pathlib import Path

import lxml.html

from agency_assets.cli.terminal import heading, progress, say, show_table
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import listed_tickers
from agency_assets.ingest.importer import name_of
from agency_assets.ingest.source import blaming
from agency_assets.ingest.table_reader import as_text, require_readable_size
from agency_assets.llm.classifier import classify
from agency_assets.pipeline.batches import new_gateway
from agency_assets.universe.candidates import themes_in_question
from agency_assets.universe.reviewing import segments_of
from resources.providers.clients import Providers
from resources.providers.http import ProviderError
from resources.runtime import clock
from resources.storage.home import Home

_ANNUAL_REPORTS = ("10-K", "20-F", "40-F")


def classify_tickers(home: Home, given: Sequence[str], filing: Path | None) -> None:
    tickers, models = listed_tickers(given), home.policy().models
    if "classifier" not in models.seats:
        raise AgencyError("No model holds the classifier seat. Add it under seats in policy/models.yaml.")
    if filing and len(tickers) > 1:
        raise AgencyError("--filing is for one ticker.")
    for ticker in tickers:
        with progress(f"Reading {ticker}'s filing"), blaming(ticker):
            source, text = _from_file(filing) if filing else _from_edgar(home, ticker)
            with home.locked():
                now = clock.now()
                proposals = classify(
                    ticker,
                    text,
                    source,
                    models.pin("classifier"),
                    new_gateway(home, models),
                    clock.today(),
                    now,
                    segments_of(home.lake, ticker),
                    themes_in_question(home.policy(), ticker),
                )
                if isinstance(proposals, str):
                    raise AgencyError(f"the model gave no usable answer ({proposals}). Nothing was proposed.")
                home.lake.archive(
                    tables.PROPOSALS, f"{ticker}-{now:%Y%m%dT%H%M%S%f}", tables.PROPOSALS.from_rows(proposals)
                )
        heading(f"{ticker}: model-labelled proposal from {source}")
        show_table(["Topic", "Answer", "Quotation"], [[one.topic, one.answer, one.quote] for one in proposals])
    say("These change nothing until you review them: agency universe review TICKER")


def _plain(content: bytes) -> str:
    """Filings are HTML; wrapped in a tag, plain text comes through the same way."""
    return " ".join(lxml.html.document_fromstring(f"<div>{as_text(content)}</div>").itertext())


def _from_file(path: Path) -> tuple[str, str]:
    require_readable_size(path.stat().st_size)
    return name_of(path), _plain(path.read_bytes())


def _from_edgar(home: Home, ticker: str) -> tuple[str, str]:
    if home.mode == "demo" or (providers := Providers(home.provider_settings(), home.secrets, None)).why_off("sec"):
        raise AgencyError("this home does not ask the SEC. Pass the annual report with --filing FILE.")
    try:
        cik = providers.sec_ticker_map()[ticker]
        recent = providers.sec_submissions(f"CIK{cik:010d}.json")["filings"]["recent"]
        listed = zip(
            recent["filingDate"], recent["form"], recent["accessionNumber"], recent["primaryDocument"], strict=True
        )
        filed, form, accession, document = max(one for one in listed if one[1] in _ANNUAL_REPORTS)
        return f"{form} of {filed}", _plain(providers.sec_document(cik, accession, document))
    except ProviderError as error:
        raise AgencyError(f"{error}. Pass the annual report with --filing FILE.") from error
    except (LookupError, ValueError, TypeError) as error:
        raise AgencyError("EDGAR lists no annual report for it. Pass one with --filing FILE.") from error
