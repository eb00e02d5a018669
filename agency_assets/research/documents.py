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
from agency_assets.research.addresses import addresses

_MOST_HEADLINES, _MOST_REPORTS, _MOST_FILINGS, _MOST_FETCHED, _MOST_LINKS = 12, 4, 6, 6, 10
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

    def __init__(self, lake: Lake, session: date) -> None:
        self._since = as_of(session) - _RECENT
        self._news, self._reports, self._filings, self._fetched = (
            lake.known(table, as_of(session))
            for table in (tables.NEWS, tables.FUNDAMENTALS, tables.FILINGS, tables.RESEARCH_DOCUMENTS)
        )

    def on(self, ticker: str, cik: int | None) -> dict[str, Document]:
        return {document.doc_id: document for document in self._documents(ticker, cik)}

    def _documents(self, ticker: str, cik: int | None) -> Iterator[Document]:
        def newest(rows: pa.Table, count: int, tie: str, only_recent: bool = False) -> list[dict[str, Any]]:
            own = rows.filter(pc.field("ticker") == ticker)
            own = own.filter(pc.field("available_at") >= self._since) if only_recent else own
            return list(own.sort_by([("available_at", "descending"), (tie, "descending")])[:count].to_pylist())

        for row in newest(self._news, _MOST_HEADLINES, "doc_id", only_recent=True):
            yield _stored(row, row["doc_id"], "headline", " ".join(row["headline"].split()))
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


def _millions(usd: float) -> str:
    return f"{'-' * (usd < 0)}${abs(usd) / 1e6:,.1f} million"


def _stored(row: dict[str, Any], doc_id: str, kind: str, text: str, *links: str) -> Document:
    origin = row.get("publisher") or row["source"]
    return Document(
        doc_id=doc_id, kind=kind, origin=origin, available_at=row["available_at"], text=text, links=list(links)
    )
