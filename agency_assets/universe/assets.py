"""The universe and its drift scan, and the point-in-time reads that they share with later stages."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.core.calendar import as_of
from agency_assets.core.policy.bundle import Policy
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.market import Market
from agency_assets.market.prices import PriceHistory
from agency_assets.pipeline.batch import Alarm, Batch, Check, Stage, per_batch
from agency_assets.universe.build import build_universe
from agency_assets.universe.checks import ethics_faults, size_alarm
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.funds import ReferenceFunds, scan_drift


@per_batch
def funds_of(batch: Batch) -> ReferenceFunds:
    return ReferenceFunds(batch.lake.known(tables.HOLDINGS, as_of(batch.sessions[-1])), batch.policy.universe)


@per_batch
def market_of(batch: Batch) -> Market:
    named = batch.policy.candidates
    others = [*named.reviews, *named.exclusions, *funds_of(batch).tickers, batch.policy.data.benchmark]
    return Market(batch.lake, batch.sessions, others)


@per_batch
def fundamentals_of(batch: Batch) -> Fundamentals:
    return Fundamentals(market_of(batch), batch.policy.data.max_filing_age_days)


@per_batch
def prices_of(batch: Batch) -> PriceHistory:
    return PriceHistory(market_of(batch))


@per_batch
def ethics_of(batch: Batch) -> EthicsScreen:
    companies, changes, holdings = (
        batch.lake.known(table, as_of(batch.sessions[-1]))
        for table in (tables.COMPANIES, tables.TICKER_CHANGES, tables.HOLDINGS)
    )
    return EthicsScreen(batch.policy, companies, changes, holdings, batch.conditions.mode)


def ethics_check(column: str, *advancing: str) -> Check:
    return Check(
        "ethics",
        f"No ticker that the ethics gate refuses has {column} {' or '.join(advancing)}.",
        lambda batch, rows: ethics_faults(rows, is_among(rows[column], *advancing), ethics_of(batch)),
    )


def _build(batch: Batch) -> pa.Table:
    return build_universe(market_of(batch), fundamentals_of(batch), ethics_of(batch), funds_of(batch), batch.conditions)


def _minimum_size(rows: pa.Table, sessions: Sequence[date], policy: Policy) -> tuple[str | None, dict[str, int]]:
    approved = Counter(rows["session"].filter(is_among(rows["status"], "APPROVED")).to_pylist())
    fewest = min(approved[session] for session in sessions)
    return size_alarm(fewest, policy.universe), {"approved": fewest}


_COMPANY_FACTS = tables.COMPANIES, tables.FUNDAMENTALS, tables.HOLDINGS, tables.LISTINGS, tables.TICKER_CHANGES
UNIVERSE = Stage(
    tables.UNIVERSE,
    "market",
    _build,
    sources=(tables.BARS, tables.SPLITS, tables.MEMBERSHIPS, *_COMPANY_FACTS),
    checks=(ethics_check("status", "APPROVED"),),
    alarms=(Alarm("minimum_size", "Enough tickers are approved. It warns, and blocks nothing.", _minimum_size),),
    archive=tables.ARCHIVE,
)
DRIFT = Stage(
    tables.DRIFT,
    "market",
    lambda batch: scan_drift(batch.finder(UNIVERSE), funds_of(batch), market_of(batch)),
    inputs=(UNIVERSE,),
    sources=(tables.HOLDINGS,),
)
