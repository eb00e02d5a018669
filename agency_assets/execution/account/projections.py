"""The tables that only restate the ledger."""

from collections.abc import Sequence
from datetime import date
from statistics import fmean
from typing import Any

from agency_assets.core import ids
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import CashFlow, ExecutionResult, PositionHealthReport, Trade
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Entry, Mark, MissedSplit, Position, Posting
from agency_assets.core.schema import Model
from agency_assets.portfolio import drawdown


def _fields_for(model: type[Model], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in model.model_fields if name in fields}


def execution_results(ledger: Ledger, sessions: Sequence[date]) -> list[ExecutionResult]:
    """Each entry as it stood at the end of its own session."""
    entries = ledger.between(Entry, sessions[0], sessions[-1])
    newest = {entry.trace_id: entry for entry in entries if entry.session == entry.order.session}
    return [_execution_result(entry) for entry in newest.values()]


def _execution_result(entry: Entry) -> ExecutionResult:
    order, paid = entry.order, entry.avg_fill_price
    return ExecutionResult.model_validate(
        _fields_for(ExecutionResult, vars(entry) | vars(order))
        | {"requested_qty": order.qty, "slippage_bps": (paid / order.limit_price - 1) * 10_000 if paid else None}
    )


def health_reports(ledger: Ledger, sessions: Sequence[date]) -> list[PositionHealthReport]:
    return [_health(mark) for mark in ledger.between(Mark, sessions[0], sessions[-1])]


def _health(mark: Mark) -> PositionHealthReport:
    holdings = mark.holdings
    unprotected = [f"{held.ticker}: no stop" for held in holdings if not held.has_server_stop]
    overdue = [f"{held.ticker}: past its last day" for held in holdings if held.max_hold_exit_date <= mark.session]
    exposed = [f"{held.ticker}: earnings are near" for held in holdings if held.has_earnings_risk]
    severe = unprotected + overdue + ["the ledger and the broker disagree"] * (not mark.agrees_with_broker)
    mild = exposed + mark.notes + [f"drawdown: {mark.risk.tier}"] * (mark.risk.tier in drawdown.LATCHED_TIERS)
    exposure = float(1 - mark.cash_usd / mark.nav_usd) if mark.nav_usd else 0.0
    to_stop = [1 - held.current_stop_price / held.last_price for held in holdings]
    return PositionHealthReport(
        session=mark.session,
        portfolio_exit_health="red" if severe else "yellow" if mild else "green",
        nav_usd=float(mark.nav_usd),
        cash_usd=float(mark.cash_usd),
        exposure_pct_nav=exposure,
        positions_without_server_stop=len(unprotected),
        positions_past_max_hold=len(overdue),
        positions_with_earnings_risk_48h=len(exposed),
        avg_distance_to_stop_pct=fmean(to_stop) if to_stop else None,
        weekend_exposure_pct_nav=exposure if nyse().precedes_break(mark.session) else None,
        agrees_with_broker=mark.agrees_with_broker,
        exceptions=severe + mild,
        positions=holdings,
        other_positions=mark.other_holdings,
    )


def trades(ledger: Ledger, sessions: Sequence[date]) -> list[Trade]:
    missed = ledger.between(MissedSplit, date.min, sessions[-1])
    return [
        _trade(position, [split for split in missed if split.trace_id == position.trace_id])
        for position in ledger.closed_between(Position, sessions[0], sessions[-1])
    ]


def _trade(position: Position, missed: list[MissedSplit]) -> Trade:
    false_loss = sum(split.false_loss_usd for split in missed if split.session <= position.session)
    income, pnl = position.income_usd + false_loss, position.result_usd() + false_loss
    place = nyse().position
    return Trade.model_validate(
        _fields_for(Trade, vars(position))
        | {
            "exit_session": position.session,
            "holding_sessions": place[position.session] - place[position.entry_session],
            "shares": position.shares_bought,
            "income_usd": income,
            "pnl_usd": pnl,
            "return_pct": pnl / position.bought_usd,
        }
    )


def cash_flows(ledger: Ledger, sessions: Sequence[date]) -> list[CashFlow]:
    postings = ledger.between(Posting, sessions[0], sessions[-1])
    return [
        CashFlow.model_validate(
            vars(one) | {"entry_session": ids.decision_session(one.trace_id, one.ticker, one.session)}
        )
        for one in postings
    ]
