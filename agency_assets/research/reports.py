"""Researching tickers in a home, and reading the reports back. The command, the asset and the desk call these."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.research import ResearchReport
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker, checked_tickers
from agency_assets.core.policy.bundle import Conditions
from agency_assets.pipeline.batches import (
    new_batch,
    own_budget_gateway,
    require_begun,
)
from agency_assets.reporting.pages.research import research_page
from agency_assets.research.case import World, gather
from agency_assets.research.coordinator import Outcome, investigate
from resources.runtime import clock
from resources.storage.files import write_text
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.watchlists import read_research_settings, read_watchlists


def run_research(
    home: Home, tickers: Sequence[str], session: date | None = None, *, skip_unknown: bool = False
) -> list[ResearchReport]:
    """Stores a row and a page for each ticker. The home is locked only to store, so trading never waits for a model."""
    tickers, session = checked_tickers(tickers), require_begun(home.lake, session)
    batch = new_batch(home, [session], home.conditions())
    cases = gather(batch, tickers, read_watchlists(home.root).values()) if tickers else {}
    if (unknown := [ticker for ticker in tickers if ticker not in cases]) and not skip_unknown:
        raise AgencyError(" ".join(_why_unknown(home.lake, unknown, session)))
    reports = []
    if cases:
        with _world(home, session, batch.conditions) as world:
            for case in (cases[ticker] for ticker in tickers if ticker in cases):
                _store(home, outcome := investigate(case, world))
                reports.append(outcome.report)
    return reports


def tickers_and_typos(texts: Iterable[str]) -> tuple[list[str], str]:
    """The tickers among these texts, and a word on the rest. One typo must not cost the other reports."""
    words = [word for text in texts for word in text.replace(",", " ").split()]
    good = [word for word in words if re.fullmatch(TICKER_PATTERN, canonical_ticker(word))]
    typos = ", ".join(word[:40] for word in words if word not in good)
    return checked_tickers(good or words), f"Skipped, since it is no ticker: {typos}." if typos else ""


def reported_and_skipped(lake: ParquetLake, tickers: Sequence[str], session: date) -> tuple[list[str], str]:
    """After a run: the tickers with a report, and a word on the rest. Fails if none has one."""
    stored = lake.read(tables.RESEARCH, [session])["ticker"].to_pylist()
    reported, skipped = [one for one in tickers if one in stored], [one for one in tickers if one not in stored]
    if not reported:
        raise AgencyError(" ".join(_why_unknown(lake, skipped, session)))
    return reported, f"Skipped, with no recent prices before {session}: {', '.join(skipped)}." if skipped else ""


def _why_unknown(lake: ParquetLake, tickers: Sequence[str], session: date) -> Iterator[str]:
    yield f"There are no recent prices for {', '.join(tickers)} before {session}."
    own = lake.everything(tables.BARS).filter(pc.field("ticker").isin(tickers))
    spans = own.group_by("ticker").aggregate([("date", "min"), ("date", "max")]).to_pylist()
    for span in spans:
        yield f"Those of {span['ticker']} run from {span['date_min']} to {span['date_max']}: choose such a session."
    if len(spans) < len(tickers):
        yield "Check the spelling, or import its prices."


@contextmanager
def _world(home: Home, session: date, conditions: Conditions) -> Iterator[World]:
    gateway = None
    if conditions.policy.models.research_seats:
        gateway = own_budget_gateway(conditions, read_research_settings(home.root), home.research_call_log)
    is_current = session == nyse().on_or_before(clock.today())
    if conditions.is_halted or not is_current:
        yield World(gateway, None, clock.now, is_current)
        return
    from resources.tools.mcp_client import outside_tools

    with outside_tools(home.root, home.secrets) as outside:
        yield World(gateway, outside, clock.now, is_current)


def _store(home: Home, outcome: Outcome) -> None:
    report, run = outcome.report, f"{clock.now():%Y%m%dT%H%M%S}-{uuid4().hex[:8]}"
    calls = [call.model_copy(update={"call_id": f"{run}/{call.call_id}"}) for call in outcome.calls]
    with home.locked():
        # The evidence goes first, so that no crash leaves a report without it.
        home.lake.archive(tables.TOOL_CALLS, run, tables.TOOL_CALLS.from_rows(calls))
        if outcome.documents:
            home.lake.archive(tables.RESEARCH_DOCUMENTS, run, tables.RESEARCH_DOCUMENTS.from_rows(outcome.documents))
        if report.label == "llm":
            home.research_call_log.publish(home.lake)
        others = home.lake.read(tables.RESEARCH, [report.session]).filter(pc.field("ticker") != report.ticker)
        rows = pa.concat_tables([others, tables.RESEARCH.from_rows([report])]).sort_by("ticker")
        home.lake.writer.write(tables.RESEARCH, [report.session], rows)
        write_text(page_path(home, report), research_page(report))


def page_path(home: Home, report: ResearchReport) -> Path:
    return home.reports_folder / f"research-{report.session}-{report.ticker}.html"


def stored_report(home: Home, ticker: str, session: date | None = None) -> ResearchReport:
    """Without a session, the newest."""
    [ticker] = checked_tickers([ticker])
    rows = home.lake.read(tables.RESEARCH, [session]) if session else home.lake.everything(tables.RESEARCH)
    if not len(own := rows.filter(pc.field("ticker") == ticker)):
        of = f" for {session}" if session else ""
        raise AgencyError(f"There is no report on {ticker}{of}. Research it first.")
    return ResearchReport.model_validate(own.slice(len(own) - 1).to_pylist()[0])
