"""All that the agents may know about one ticker, and what each of them has been shown of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.council import PersonaVote
from agency_assets.core.contracts.research import Document, Stance
from agency_assets.core.gateway import Gateway
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.tools import OutsideTools
from agency_assets.core.watchlists import Watchlist
from agency_assets.features.assets import under_strategy
from agency_assets.features.snapshot import build_snapshot
from agency_assets.llm.assets import library_of
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.screen import best_ranked
from agency_assets.pipeline.batch import Batch
from agency_assets.research.documents import Shelf
from agency_assets.research.prices import Bars, Prices
from agency_assets.universe.assets import UNIVERSE, ethics_of, fundamentals_of, market_of

_HISTORY, _MOST_EARLIER_REPORTS = timedelta(days=180), 5


@dataclass(frozen=True)
class Case:
    session: date
    ticker: str
    company: str | None
    conditions: Conditions
    entry: dict[str, Any]
    """Its row of the universe."""
    snapshot: dict[str, Any]
    numbers: dict[str, float]
    screen_rank: int | None
    votes: list[PersonaVote]
    bars: Bars
    prices: Prices
    documents: dict[str, Document]
    peers: list[str]
    """The tickers that are researched or listed with it."""
    history: list[dict[str, Any]]
    """Its reports of earlier sessions, in brief."""

    def at_most(self, stance: Stance) -> Stance:
        """Whoever proposes it, no report says buy of a ticker that is excluded, or whose data are in doubt."""
        if self.entry["ethics_verdict"] == "fail":
            return "avoid"
        is_doubtful = self.entry["status"] == "EXCLUDED" or self.snapshot["data_quality_failures"]
        return "watch" if stance == "buy" and is_doubtful else stance


@dataclass(frozen=True)
class World:
    gateway: Gateway | None
    outside: OutsideTools | None
    """None for a past session, and while the kill switch is set."""
    now: Callable[[], datetime]
    is_current: bool


@dataclass
class Evidence:
    """Only code writes here, so a citation is checked against the lake and never against a model's word."""

    numbers: dict[str, float] = field(default_factory=dict)
    documents: dict[str, Document] = field(default_factory=dict)

    def add(self, numbers: Mapping[str, float | None]) -> dict[str, float]:
        known = {name: float(value) for name, value in numbers.items() if value is not None}
        self.numbers |= known
        return known

    def __or__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.numbers | other.numbers, self.documents | other.documents)


def gather(batch: Batch, tickers: Sequence[str], watchlists: Collection[Watchlist]) -> dict[str, Case]:
    """What was known on the morning of the batch's one session. A ticker without recent prices is left out."""
    [session], conditions = batch.sessions, batch.conditions
    batch.assume(UNIVERSE)
    universe = batch.rows(tables.UNIVERSE)
    snapshots = build_snapshot(universe, market_of(batch), fundamentals_of(batch), conditions, also=tickers)
    snapshots = under_strategy(batch, snapshots, batch.policy.strategy)
    ranked, places = best_ranked(snapshots, len(snapshots))
    rank_of = dict(zip(ranked["ticker"].to_pylist(), places.tolist(), strict=True))
    own = snapshots.filter(is_among(snapshots["ticker"], *tickers))
    if not len(own):
        return {}
    entries = {row["ticker"]: row for row in universe.filter(is_among(universe["ticker"], *tickers)).to_pylist()}
    prices, shelf = (
        Prices(batch.lake, session),
        Shelf(batch.lake, session, batch.policy.council.research_document_tokens),
    )
    earlier = batch.lake.read(tables.RESEARCH, nyse().between(session - _HISTORY, session - timedelta(days=1)))
    filed, votes = (
        market_of(batch).known(tables.FUNDAMENTALS),
        RuleCouncil(batch.policy.strategy).screen(own, None).to_pylist(),
    )
    cases = {}
    for row, context, voted in zip(
        own.to_pylist(), library_of(batch).on(lambda: own, with_documents=False)(), votes, strict=True
    ):
        ticker, company = row["ticker"], ethics_of(batch).company(row["ticker"])
        listed = {peer for one in watchlists if ticker in one.tickers for peer in one.tickers}
        if bars := prices.of(ticker):
            cases[ticker] = Case(
                *(session, ticker, company.get("name"), conditions, entries[ticker], row),
                numbers=context.numbers | _book_multiple(row, filed),
                screen_rank=rank_of.get(ticker),
                votes=[PersonaVote(**vote) for vote in voted],
                bars=bars,
                prices=prices,
                documents=shelf.on(ticker, company.get("cik")),
                peers=sorted({*tickers, *listed} - {ticker}),
                history=_in_brief(earlier, ticker),
            )
    return cases


def _book_multiple(snapshot: dict[str, Any], filed: pa.Table) -> dict[str, float]:
    own = filed.filter((pc.field("ticker") == snapshot["ticker"]) & pc.field("equity").is_valid())
    equity = own.sort_by([("period_end", "ascending"), ("filed", "ascending")])["equity"].to_pylist()
    is_known = snapshot["fundamental_status"] == "PASS" and snapshot["market_cap_usd"] and equity and equity[-1] > 0
    return {"valuation_book_multiple": snapshot["market_cap_usd"] / equity[-1]} if is_known else {}


def _in_brief(reports: pa.Table, ticker: str) -> list[dict[str, Any]]:
    own = reports.filter(pc.field("ticker") == ticker)
    brief = own.select(["session", "last_price", "stance", "rule_text", "adjusted_confidence"])
    return list(brief.to_pylist()[-_MOST_EARLIER_REPORTS:])
