"""Judges a home's backtest report and paper record, and writes the page."""

import traceback
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days
from agency_assets.core.bracket import spacing_of
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.core.suspect_bars import HINDSIGHT
from agency_assets.market.history import Histories
from agency_assets.market.market import Market
from agency_assets.market.what_if import Exits, follow
from agency_assets.pipeline.batches import new_gateway
from agency_assets.replay.account_history import account_history
from agency_assets.reporting.pages.validation import validation_page
from agency_assets.validation import baseline, verdict
from agency_assets.validation.against_replay import paper_result, replay_gap
from agency_assets.validation.backtest import stored_years
from agency_assets.validation.measures import cost_rates
from agency_assets.validation.paper_record import model_spend_usd, operating_record, paper_span
from agency_assets.validation.signals import panel_of
from resources.runtime import clock
from resources.runtime.logs import log
from resources.runtime.secrets import redacted
from resources.storage.files import write_text
from resources.storage.home import Home


def stored_report(home: Home, session: date) -> BacktestReport:
    rows = home.lake.read(tables.BACKTEST, [session]).to_pylist()
    if not rows or rows[0]["policy_hash"] != home.conditions().policy_hash:
        raise AgencyError(f"There is no backtest_report for {session} under the present policy. Materialize it first.")
    return BacktestReport.model_validate(rows[0])


def judge(home: Home, report: BacktestReport) -> GoNoGo:
    policy = home.policy()
    limits, priced = policy.validation, home.lake.span(tables.BARS)
    span = paper_span(home, policy, report.session)
    sessions = [session for session in span.sessions if priced and session <= priced[1]]
    paper = verdict.PaperEvidence(None, np.empty(0), 0, span.attempts)
    profit, unsent = None, {"rejected": np.empty(0), "missed": np.empty(0)}
    judged = set(sessions)
    years = stored_years(home.lake, [session for session in span.planned if session in judged], policy)
    if any(len(year.eligible) for year in years):
        record, panel = account_history(home.ledger, sessions), panel_of(years, home.lake, sessions[-1])
        edges = record.run.edge(baseline.momentum(panel), cost_rates(policy).conservative)
        paper = paper._replace(since=sessions[0], edges=edges, trades=len(record.trades))
        profit, unsent = record.profit_usd - model_spend_usd(home, sessions), _unsent_cards(home, sessions, policy)
    gates = verdict.all_gates(report, paper, operating_record(home, policy, paper.since or date.min), limits)
    decided, finding, summary = verdict.decide(gates, report)
    found = GoNoGo(
        session=report.session,
        verdict=decided,
        finding=finding,
        summary=summary,
        gate_checks=gates,
        blocking_reasons=[gate.name for gate in gates if gate.outcome != "pass"],
        paper_since=paper.since,
        paper_trades=paper.trades,
        earliest_decision_date=verdict.next_review(paper, nyse().on_or_before(clock.today()), limits),
        profit_after_model_costs_usd=profit,
        rejected_cards=len(unsent["rejected"]),
        rejected_cards_pnl_usd=round(float(np.nansum(unsent["rejected"])), 2),
        missed_cards=len(unsent["missed"]),
        missed_cards_pnl_usd=round(float(np.nansum(unsent["missed"])), 2),
        model_review=[],
    )
    found = _with_replay(home, policy, found)
    if not limits.model_review:
        return found
    gateway = new_gateway(home, policy.models, "the kill switch is set" if home.is_halted() else None)
    return verdict.reviewed(found, report, gateway, policy.models, report.session)


def _with_replay(home: Home, policy: Policy, found: GoNoGo) -> GoNoGo:
    """The verdict does not rest on this, so no failure here may lose it."""
    try:
        if paper := paper_result(home, found.session):
            found = found.model_copy(update={"paper_result": paper})
            found = found.model_copy(update={"replay_gap": replay_gap(home, policy, paper)})
    except Exception as error:
        log(home.root, "paper_against_replay", "error", reason=redacted(traceback.format_exc()))
        why = str(error) if isinstance(error, AgencyError) else "The home's log has the unexpected error."
        return found.model_copy(update={"replay_failure": redacted(why)})
    return found


def _unsent_cards(home: Home, sessions: Sequence[date], policy: Policy) -> dict[str, Array]:
    entries = {entry.trace_id: entry for entry in home.ledger.between(Entry, sessions[0], sessions[-1])}
    histories = Histories(Market(home.lake, [sessions[0], nyse().shift(sessions[-1], 1)]), HINDSIGHT)
    return {
        name: np.array(
            [_would_have_made(one.order, histories, policy) for one in entries.values() if one.block_reason in reasons]
        )
        for name, reasons in {"rejected": ("rejected",), "missed": ("no_answer", "away")}.items()
    }


def _would_have_made(order: EntryOrder, histories: Histories, policy: Policy) -> float:
    """In dollars, if bought at that day's open under the card's exits, or until today."""
    history, limit = histories.of(order.ticker), order.limit_price
    row, last = history.days.searchsorted(days([order.session, order.max_hold_exit_date])).tolist()
    holding = min(last, len(history.days) - 1) - row
    exits = Exits(spacing_of(order.atr, order.exit_plan), holding)
    trade = follow(history, row, exits, policy.simulation)
    return trade.net_return * order.qty * limit if trade else np.nan


def page_path(home: Home, session: date) -> Path:
    return home.reports_folder / f"validation-{session}.html"


def write_page(home: Home, report: BacktestReport, found: GoNoGo) -> Path:
    write_text(path := page_path(home, report.session), validation_page(report, found))
    return path
