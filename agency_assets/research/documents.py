"""The documents that a report may cite."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.contracts.research import Document
from agency_assets.core.ids import digest
from agency_assets.core.protocols import Lake
from agency_assets.llm.passages import Passage, Passages
from agency_assets.research.addresses import addresses

_MOST_REPORTS, _MOST_FILINGS, _MOST_FETCHED, _MOST_LINKS = 4, 6, 6, 10
_RECENT = timedelta(days=30)
_AMOUNTS = ("revenue", "gross_profit", "net_income", "free_cash_flow")
_ARCHIVE = "https://www.sec.gov/Archives/edgar/data"


def fetched(tool: str, arguments: Mapping[str, Any], text: str, now: datetime) -> Document:
    asked = " ".join(map(str, arguments.values()))
    return Document(
        doc_id=f"web-{digest(f'{tool}/{asked}/{text}')[:12]}",
        kind=tool,
        origin=asked[:300],
        available_at=now,
        text=text,
        links=list(dict.fromkeys(addresses(text if tool == "web_search" else dict(arguments))))[:_MOST_LINKS],
    )


class Shelf:
    """What was stored and available on one morning."""

    def __init__(self, lake: Lake, session: date, tokens: int) -> None:
        self._as_of, self._since, self._tokens = as_of(session), as_of(session) - _RECENT, tokens
        self._passages = Passages(lake.known(tables.NEWS, self._as_of), lake.known(tables.FILING_TEXTS, self._as_of))
        self._reports, self._filings, self._fetched = (
            lake.known(table, as_of(session))
            for table in (tables.FUNDAMENTALS, tables.FILINGS, tables.RESEARCH_DOCUMENTS)
        )

    def on(self, ticker: str, cik: int | None) -> dict[str, Document]:
        return {document.doc_id: document for document in self._documents(ticker, cik)}

    def _documents(self, ticker: str, cik: int | None) -> Iterator[Document]:
        def newest(rows: pa.Table, count: int, tie: str, only_recent: bool = False) -> list[dict[str, Any]]:
            own = rows.filter(pc.field("ticker") == ticker)
            own = own.filter(pc.field("available_at") >= self._since) if only_recent else own
            return list(own.sort_by([("available_at", "descending"), (tie, "descending")])[:count].to_pylist())

        for passage in self._passages.pick(ticker, self._as_of, _RECENT.days, self._tokens):
            yield _cited(passage)
        for row in newest(self._reports, _MOST_REPORTS, "period_end"):
            amounts = [f"{name.replace('_', ' ')} {_millions(row[name])}" for name in _AMOUNTS if row[name] is not None]
            text = f"{row['period'].capitalize()} to {row['period_end']}, filed {row['filed']}"
            text += f": {'; '.join(amounts)}." if amounts else "."
            yield _stored(row, f"report-{row['period']}-{row['period_end']}-{row['filed']}", "report", text)
        for row in newest(self._filings, _MOST_FILINGS, "accession"):
            text = f"Form {row['form']}, filed {row['filed']}" + (f", items {row['items']}." if row["items"] else ".")
            path = quote(f"{cik}/{row['accession'].replace('-', '')}/{row['document'] or ''}")
            yield _stored(row, f"filing-{row['accession']}", "filing", text, *[f"{_ARCHIVE}/{path}"] * bool(cik))
        for row in newest(self._fetched, _MOST_FETCHED, "doc_id", only_recent=True):
            yield Document(**{name: row[name] for name in Document.model_fields})


def _cited(passage: Passage) -> Document:
    source, is_news = passage.source, passage.kind == "headline"
    return Document(
        doc_id=source.source,
        kind="headline" if is_news else "outlook" if passage.is_outlook else "passage",
        origin=(source.publisher or "publisher unknown") if is_news else f"{source.title}, filed {source.published}",
        available_at=passage.available_at,
        text=passage.text,
        links=[source.url] if source.url else [],
    )


def _millions(usd: float) -> str:
    return f"{'-' * (usd < 0)}${abs(usd) / 1e6:,.1f} million"


def _stored(row: dict[str, Any], doc_id: str, kind: str, text: str, *links: str) -> Document:
    return Document(
        doc_id=doc_id, kind=kind, origin=row["source"], available_at=row["available_at"], text=text, links=list(links)
    )
