"""Runs one session's gates without storing anything, to find what would block every trade."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.broker import Quote
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.gates import Gate, first_refusal
from agency_assets.execution.entries.order_gate import spread_gate
from agency_assets.execution.planning.sizing import size
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import PORTFOLIO, context_of
from agency_assets.portfolio.gates import Account
from agency_assets.universe.assets import UNIVERSE

_PASSING_REFUSALS = {
    "already_held",
    "reentry_cooldown",
    "daily_loss_halt",
    "correlation",
    "theme_cap",
    "cash_buffer",
    "invested_cap",
}
"""These end by themselves, as positions close."""


class Blockage(NamedTuple):
    stage: str
    reasons: Counter[str]
    look_at: str
    is_certain: bool = True


def rehearse(batch: Batch, quotes: pa.Table) -> tuple[dict[str, int], list[Blockage]]:
    """Every tradable ticker is sized, and no council is asked: a quiet day is not a broken one."""
    failed = Counter[str]()
    for stage in (UNIVERSE, SNAPSHOT, PORTFOLIO):
        batch.build(stage)
        failed.update(f"{verdict.asset} {verdict.check_name}" for verdict in batch.judge(stage) if not verdict.passed)
    universe, snapshot = batch.rows(tables.UNIVERSE).to_pylist(), batch.rows(tables.SNAPSHOT).to_pylist()
    approved = {entry["ticker"] for entry in universe if entry["status"] == "APPROVED"}
    tradable = [row["ticker"] for row in snapshot if row["tradability_status"] == "OK"]
    context = context_of(batch, batch.sessions[0])
    account = Account.at_plan_time(PortfolioState.model_validate(batch.rows(tables.PORTFOLIO).to_pylist()[0]), context)
    refusals = {ticker: size(ticker, context.facts(ticker).last_price, account, context).refusal for ticker in tradable}
    buyable = [ticker for ticker, refusal in refusals.items() if refusal is None]
    funnel = {
        "candidates": len(universe),
        "approved": len(approved),
        "tradable": len(tradable),
        "could be bought": len(buyable),
    }

    if failed:
        return funnel, [Blockage("asset checks", failed, "agency run")]
    if not approved:
        reviewed = [entry for entry in universe if entry["reviewed_by"]] or universe
        return funnel, [
            Blockage("universe", Counter(entry["reason"] for entry in reviewed), "see agency universe list")
        ]
    if not tradable:
        held = Counter(
            failure for row in snapshot if row["ticker"] in approved for failure in row["data_quality_failures"]
        )
        return funnel, [Blockage("data quality", held, "see policy/data.yaml")]
    if not buyable:
        reasons = Counter(refusal.name for refusal in refusals.values() if refusal)
        return funnel, [Blockage("sizing", reasons, "see policy/risk.yaml", _PASSING_REFUSALS.isdisjoint(reasons))]
    spreads = _spreads(quotes, buyable, batch.policy.risk.max_spread_pct)
    if all(first_refusal([gate], batch.conditions.mode) for gate in spreads):
        # Spreads are wide while the market is closed, so stored quotes prove nothing for certain.
        reasons = Counter("too_wide" if gate.outcome == "fail" else "no_quote" for gate in spreads)
        return funnel, [Blockage("spread", reasons, "agency sync while the market is open", is_certain=False)]
    return funnel, []


def _spreads(quotes: pa.Table, tickers: list[str], limit: float) -> list[Gate]:
    consolidated = [quote for quote in quotes.sort_by("quoted_at").to_pylist() if quote["feed"] == "delayed_sip"]
    newest = {quote["ticker"]: Quote(0, 0, quote["bid"], quote["ask"]) for quote in consolidated}
    return [spread_gate(newest.get(ticker), limit) for ticker in tickers]
