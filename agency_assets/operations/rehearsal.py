"""Runs one session's gates without storing anything, to find what would block every trade."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.broker import Quote
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.gates import Gate, blocks_when_unknown, first_refusal
from agency_assets.execution.entries.order_gate import spread_gate
from agency_assets.execution.planning.sizing import size
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import PORTFOLIO, context_of
from agency_assets.portfolio.gates import Account
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.checks import size_alarm

FIXES = {
    "review_unconfirmed": "agency universe review",
    "review_overdue": "agency universe review",
    "no_review": "agency universe review",
    "open_ethics_flag": "agency universe review",
    "no_price_data": "agency sync, or agency import",
    "stale_bar": "agency sync",
    "provider_failed": "agency sync",
    "short_history": "import or sync more history",
    "market_cap_usd_unknown": (
        "agency import a companies.csv with ticker, market_cap and last_sale; see Market cap in docs/universe.md"
    ),
    "earnings_window": "agency sync, or set FINNHUB_API_KEY",
    "kill_switch": "agency resume",
    "drawdown_halt": "agency resume",
}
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


class Diagnosis(NamedTuple):
    topic: str
    level: Literal["ok", "off", "WARN", "FAIL"]
    text: str
    fix: str = ""


def rehearse(batch: Batch, quotes: pa.Table) -> Iterator[Diagnosis]:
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
    funnel = f"{len(universe)} candidates, {len(approved)} approved, {len(tradable)} tradable"
    yield Diagnosis(f"rehearsal of {batch.sessions[0]}", "ok", f"{funnel}, {len(buyable)} could be bought")
    if approved and (alarm := size_alarm(len(approved), batch.policy.universe)):
        yield Diagnosis("universe size", "WARN", alarm.partition(". See")[0], "agency universe review")
    unknown = "market_cap_usd_unknown"
    if unsized := [entry["ticker"] for entry in universe if entry["reason"] == unknown]:
        text = f"no usable share count for {' '.join(unsized)}, and too little turnover to prove the size"
        yield Diagnosis("market cap", "WARN", text, FIXES[unknown])
    if undated := [row["ticker"] for row in snapshot if row["ticker"] in tradable and not row["has_earnings_calendar"]]:
        text = f"no release is known or can be estimated for {' '.join(undated)}, which blocks entry"
        if blocks_when_unknown(batch.conditions.mode):
            yield Diagnosis("earnings dates", "WARN", text, "set FINNHUB_API_KEY, or agency import an earnings.csv")

    spreads = _spreads(quotes, buyable, batch.policy.risk.max_spread_pct)
    if failed:
        yield _blockage("asset checks", failed, "agency run")
    elif not approved:
        reviewed = [entry for entry in universe if entry["reviewed_by"]] or universe
        yield _blockage("universe", Counter(entry["reason"] for entry in reviewed), "see agency universe list")
    elif not tradable:
        reasons = Counter(why for row in snapshot if row["ticker"] in approved for why in row["data_quality_failures"])
        yield _blockage("data quality", reasons, "see policy/data.yaml")
    elif not buyable:
        reasons = Counter(refusal.name for refusal in refusals.values() if refusal)
        yield _blockage("sizing", reasons, "see policy/risk.yaml", _PASSING_REFUSALS.isdisjoint(reasons))
    elif all(first_refusal([gate], batch.conditions.mode) for gate in spreads):
        # Spreads are wide while the market is closed, so stored quotes prove nothing for certain.
        reasons = Counter("too_wide" if gate.outcome == "fail" else "no_quote" for gate in spreads)
        yield _blockage("spread", reasons, "agency sync while the market is open", is_certain=False)


def _blockage(stage: str, reasons: Counter[str], look_at: str, is_certain: bool = True) -> Diagnosis:
    commonest = ", ".join(f"{reason} {count}" for reason, count in reasons.most_common(3))
    fix = next((FIXES[reason] for reason, _ in reasons.most_common() if reason in FIXES), look_at)
    return Diagnosis(stage, "FAIL" if is_certain else "WARN", f"nothing passes: {commonest or 'no candidates'}", fix)


def _spreads(quotes: pa.Table, tickers: list[str], limit: float) -> list[Gate]:
    consolidated = [quote for quote in quotes.sort_by("quoted_at").to_pylist() if quote["feed"] == "delayed_sip"]
    newest = {quote["ticker"]: Quote(0, 0, quote["bid"], quote["ask"]) for quote in consolidated}
    return [spread_gate(newest.get(ticker), limit) for ticker in tickers]
