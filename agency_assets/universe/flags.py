"""Ethics flags in the ledger: which are open, which a session was planned with, and the answer that closes one."""

from collections.abc import Collection, Sequence
from datetime import date, datetime

from agency_assets.core.calendar import nyse
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import EthicsFlag, Pin, Plan


def open_flags(ledger: Ledger) -> dict[str, EthicsFlag]:
    return {flag.ticker: flag for flag in ledger.still_open(EthicsFlag)}


def flags_of(ledger: Ledger, ticker: str) -> list[EthicsFlag]:
    """Each as it stands now, oldest first."""
    records = ledger.between(EthicsFlag, date.min, date.max)
    traces = dict.fromkeys(flag.trace_id or "" for flag in records if flag.ticker == ticker)
    return [flag for trace in traces if (flag := ledger.last_of_trace(EthicsFlag, trace))]


def flagged_at_plan_time(ledger: Ledger, sessions: Sequence[date]) -> dict[date, list[str]]:
    """A paper session goes by its pin, so that no later flag or answer rewrites it."""
    if not (records := ledger.between(EthicsFlag, date.min, sessions[-1])):
        return {}

    def flagged(session: date) -> list[str]:
        known = {flag.trace_id: flag for flag in records if flag.raised_on < session and flag.session <= session}
        return sorted(flag.ticker for flag in known.values() if flag.is_open)

    pinned = {pin.session: list(pin.flagged) for pin in ledger.between(Pin, sessions[0], sessions[-1])}
    return {session: pinned[session] if session in pinned else flagged(session) for session in sessions}


def close_flags(ledger: Ledger, tickers: Collection[str], by: str, now: datetime) -> None:
    for flag in open_flags(ledger).values():
        if flag.ticker in tickers:
            _record(ledger, flag, now, is_open=False, answered_by=by, answered_at=now)


def reopen_flags(ledger: Ledger, ticker: str, answered_since: datetime, now: datetime) -> None:
    """A review or an exclusion that is taken back answers nothing."""
    answered = [flag for flag in flags_of(ledger, ticker) if flag.answered_at and flag.answered_at >= answered_since]
    if answered and ticker not in open_flags(ledger):
        _record(ledger, answered[-1], now, is_open=True, answered_by=None, answered_at=None)


def _record(ledger: Ledger, flag: EthicsFlag, now: datetime, **changes: object) -> None:
    planned = max(flag.raised_on, plan.session) if (plan := ledger.last(Plan)) else flag.raised_on
    ledger.append(flag.model_copy(update={"session": nyse().shift(planned, 1), **changes}), now)


def flag_warning(ledger: Ledger) -> str | None:
    if flags := ", ".join(f"{ticker} (since {flag.raised_on})" for ticker, flag in open_flags(ledger).items()):
        return f"An ethics flag blocks entry until you answer it: {flags}. See: agency universe review"
    return None
