"""The price of each rule: what the shares that it sold, or kept from being bought, would have made."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.contracts.attribution import OrderLimit, RulePrice
from agency_assets.core.records import Entry
from agency_assets.execution.planning.sizing import DRAWDOWN_CUT, WEEKEND_CUT, shares_kept
from agency_assets.lab.attribution.paths import Paths, close_of
from agency_assets.lab.attribution.positions import Account, Held
from agency_assets.lab.newey_west import MIN_SESSIONS, estimate

AFTER_LAST_DAY = 5
"""For how many sessions the shares that the holding limit sold are followed."""
_UNTIL_LAST_DAY = "held to the close of the position's planned last day, with no stop or target"
_BOUGHT_WHOLE = "bought at full size, and sold in the same proportions"
_COUNTERFACTUALS = {
    "MAX_HOLD": f"held for {AFTER_LAST_DAY} more sessions, with no stop or target",
    "DELISTED": "none, since the shares could not be kept",
    WEEKEND_CUT: _BOUGHT_WHOLE,
    DRAWDOWN_CUT: _BOUGHT_WHOLE,
}


class Case(NamedTuple):
    """One sale or cut, and what doing without it would have made."""

    rule: str
    trace_id: str
    row: int
    sessions: int
    amount_usd: float
    forgone_usd: float | None
    beyond_universe_usd: float | None = None
    is_trim: bool = False


def held_on(account: Account, paths: Paths, universe: Array) -> Iterator[Case]:
    """Nothing is followed beyond the range."""
    growth = np.insert((1 + universe).cumprod(), 0, 1)
    for held in account.positions:
        planned = bisect_right(paths.sessions, held.last_day) - 1 if held.last_day else 0
        for sale in held.sales.values():
            until = sale.row + AFTER_LAST_DAY if sale.reason == "MAX_HOLD" else max(planned, sale.row)
            until = min(until, account.last_row)
            change = paths.held_on(held.ticker, sale.row, sale.usd / sale.shares, until)
            made = beyond = None
            if change is not None and sale.reason != "DELISTED":
                alike = growth.item(close_of(until)) / growth.item(held.point_of(sale, paths)) - 1
                made, beyond = sale.usd * change, sale.usd * (change - alike)
            yield Case(sale.reason, held.trace_id, sale.row, until - sale.row + 1, sale.usd, made, beyond, sale.is_trim)


def cut_entries(account: Account, orders: Sequence[OrderLimit], entries: Mapping[str, Entry]) -> Iterator[Case]:
    cuts = {order.trace_id: order.cuts.split(",") for order in orders if order.cuts}
    for held in account.positions:
        for cut in cuts.get(held.trace_id, ()) if held.bought and held.trace_id in entries else ():
            more = 1 / shares_kept(cut, entries[held.trace_id].order.exit_plan) - 1
            yield Case(cut, held.trace_id, min(held.rows), span_of(held), more * held.stake_usd, more * held.gross_usd)


def span_of(held: Held) -> int:
    return max(held.rows) - min(held.rows) + 1


def interval_of(daily_usd: Array, horizon: int) -> tuple[float | None, float | None]:
    """Of the total. Sessions on which nothing happened say nothing about the spread."""
    found = estimate(daily_usd, horizon)
    if found.low is None or found.high is None or (np.abs(daily_usd) >= 0.005).sum() < MIN_SESSIONS:
        return None, None
    return round(found.low * len(daily_usd), 2), round(found.high * len(daily_usd), 2)


def rule_prices(cases: Sequence[Case], account: Account) -> list[RulePrice]:
    """The dearest first."""
    by_rule = defaultdict[str, list[Case]](list)
    for case in cases:
        by_rule[case.rule].append(case)
    prices = [_price(rule, own, account) for rule, own in sorted(by_rule.items())]
    return sorted(prices, key=lambda one: (one.forgone_usd is None, -(one.forgone_usd or 0)))


def _price(rule: str, cases: Sequence[Case], account: Account) -> RulePrice:
    daily = np.bincount([one.row for one in cases], [one.forgone_usd or 0 for one in cases], account.last_row + 1)
    low, high = interval_of(daily[account.rows], max(one.sessions for one in cases))
    forgone = round(float(daily.sum()), 2) if any(one.forgone_usd is not None for one in cases) else None
    beyond = [one.beyond_universe_usd for one in cases if one.beyond_universe_usd is not None]
    return RulePrice(
        first_session=account.first,
        last_session=account.last,
        rule=rule,
        count=len(cases),
        trims=sum(one.is_trim for one in cases),
        amount_usd=round(sum(one.amount_usd for one in cases), 2),
        counterfactual=_COUNTERFACTUALS.get(rule, _UNTIL_LAST_DAY),
        forgone_usd=forgone,
        points=None if forgone is None else 100 * forgone / account.capital_usd,
        low_usd=low,
        high_usd=high,
        beyond_universe_usd=round(sum(beyond), 2) if beyond else None,
    )
