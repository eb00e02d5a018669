"""Identifiers are derived, never drawn, so that doing something again yields the same ones."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from hashlib import sha256

from agency_assets.core.errors import AgencyError

TICKER_PATTERN = r"^[A-Z][A-Z0-9-]{0,9}$"
_LONGEST_TRACE_DAYS = 3660
_began: dict[tuple[str, str], date] = {}


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def canonical_ticker(text: str) -> str:
    """Share classes are spelt with a hyphen: brk.b is BRK-B."""
    return text.strip().rstrip(".").upper().replace(".", "-").replace("/", "-")


def checked_tickers(texts: Iterable[str]) -> list[str]:
    """In their order, each once."""
    tickers = {canonical_ticker(text): text for text in texts}
    for ticker, text in tickers.items():
        if not re.fullmatch(TICKER_PATTERN, ticker):
            raise AgencyError(f"{text[:40]!r} is not a ticker. Write it like NVDA or BRK-B.")
    return list(tickers)


def listed_tickers(texts: Iterable[str]) -> list[str]:
    """Each text may name several, with commas or spaces between them."""
    return checked_tickers(name for text in texts for name in text.replace(",", " ").split() or [text])


def trace_id(session: date, ticker: str) -> str:
    """Spelt as a UUID of version 5."""
    code = digest(f"trace/{session}/{ticker}")
    return f"{code[:8]}-{code[8:12]}-5{code[13:16]}-{'89ab'[int(code[16], 16) % 4]}{code[17:20]}-{code[20:32]}"


def decision_session(trace: str | None, ticker: str | None, latest: date) -> date | None:
    """The session that a trace began in, which is seldom more than a few days back."""
    if not (trace and ticker):
        return None
    if (day := _began.get((trace, ticker))) and 0 <= (latest - day).days < _LONGEST_TRACE_DAYS:
        return day  # Found for an earlier posting of the trade.
    for day in (latest - timedelta(days=back) for back in range(_LONGEST_TRACE_DAYS)):
        if trace_id(day, ticker) == trace:
            _began[trace, ticker] = day
            return day
    return None


def client_order_id(account_id: str, entry_session: date, ticker: str, intent: str) -> str:
    return f"{digest(f'{account_id}/{entry_session}/{ticker}')[:24]}-{intent}"


def is_of_trade(client_id: str, account_id: str, entry_session: date, ticker: str) -> bool:
    return client_id.startswith(client_order_id(account_id, entry_session, ticker, ""))
