"""Why shares were sold. A trade names only the reason for its last share, so trims are counted from the fills."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core.contracts.account import CashFlow, Trade
from agency_assets.core.records import Posting


class Sale(NamedTuple):
    """What one position sold for one reason in one session, in however many fills."""

    session: date
    ticker: str
    exit_reason: str
    sold_usd: float


class ExitTotal(NamedTuple):
    exit_reason: str
    sales: int
    sold_usd: float
    share_of_sold: float
    trades: int
    """Those that it closed."""


def sales_in(flows: Iterable[Posting | CashFlow]) -> list[Sale]:
    """Of the agency's own positions."""
    sold = defaultdict[tuple[date, str, str], float](float)
    for one in flows:
        if one.trace_id and one.ticker and one.kind in ("sell", "delisting"):
            sold[one.session, one.ticker, one.exit_reason or "DELISTED"] += float(one.amount_usd)
    return [Sale(*key, usd) for key, usd in sold.items()]


def exit_totals(sales: Sequence[Sale], trades: Sequence[Trade]) -> list[ExitTotal]:
    """The most dollars first."""
    counts, closed = Counter(one.exit_reason for one in sales), Counter[str](one.exit_reason for one in trades)
    usd = {reason: sum(one.sold_usd for one in sales if one.exit_reason == reason) for reason in counts | closed}
    whole = sum(usd.values()) or 1
    return [
        ExitTotal(reason, counts[reason], round(usd[reason], 2), usd[reason] / whole, closed[reason])
        for reason in sorted(usd, key=lambda reason: (-usd[reason], reason))
    ]
