"""Which limit set the size of each order. It is sized at 08:00, and again on a fresh price, which can shrink it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from agency_assets.core import tables
from agency_assets.core.contracts.attribution import OrderLimit
from agency_assets.core.records import Entry
from agency_assets.execution.planning.sizing import DRAWDOWN_CUT, WEEKEND_CUT
from agency_assets.lab.attribution.positions import Account
from agency_assets.lab.attribution.stages import read
from resources.storage.lake import ParquetLake

Plans = Mapping[str, Mapping[str, Any]]


class LimitTotal(NamedTuple):
    limit: str
    orders: int
    share_of_orders: float
    shrunk_at_entry: int
    cut: int
    filled: int
    bought_usd: float


def planned_buys(lake: ParquetLake) -> Plans:
    rows = read(lake, tables.SIZED_ORDER, "trace_id", "shares", "sizing_method", "warnings").to_pylist()
    return {row["trace_id"]: row for row in rows if row["shares"]}


def order_limits(plans: Plans, entries: Mapping[str, Entry], account: Account) -> Iterator[OrderLimit]:
    paid = {held.trace_id: sum(held.bought.values()) for held in account.positions}
    sent = {trace: vars(entry.order) for trace, entry in entries.items() if entry.submitted_at}
    for trace, known in sorted({**sent, **plans}.items(), key=lambda pair: (pair[1]["session"], pair[1]["ticker"])):
        if not account.first <= known["session"] <= account.last:
            continue
        plan, entry = plans.get(trace, {}), entries.get(trace)
        shares = entry.order.qty if entry else plan["shares"]
        limit = plan["sizing_method"] if shares == plan.get("shares") else entry and entry.order.resized_by
        yield OrderLimit(
            first_session=account.first,
            last_session=account.last,
            session=known["session"],
            ticker=known["ticker"],
            trace_id=trace,
            limit_name=limit or "unrecorded",
            planned_limit=plan.get("sizing_method"),
            planned_shares=plan.get("shares"),
            shares=shares,
            cuts=",".join(one for one in plan.get("warnings", ()) if one in (DRAWDOWN_CUT, WEEKEND_CUT)),
            bought_usd=round(paid.get(trace, 0), 2),
        )


def limit_totals(orders: Sequence[OrderLimit]) -> list[LimitTotal]:
    """The commonest first."""
    by_limit = defaultdict[str, list[OrderLimit]](list)
    for order in orders:
        by_limit[order.limit_name].append(order)
    return [
        LimitTotal(
            limit,
            len(own),
            len(own) / len(orders),
            sum(one.shares < (one.planned_shares or 0) for one in own),
            sum(bool(one.cuts) for one in own),
            sum(one.bought_usd > 0 for one in own),
            round(sum(one.bought_usd for one in own), 2),
        )
        for limit, own in sorted(by_limit.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    ]
