"""The broker pays one dividend for all of an account's shares. Only the part for the agency's own is taxed here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import accumulate

from agency_assets.compliance.tax import PAID_WITHIN, PAYMENTS
from agency_assets.core.money import cents
from agency_assets.core.records import Posting

_ROUNDING = 1.02
"""Providers round a dividend per share, so a payment just above it is no sign of other shares."""


def with_own_parts(postings: Sequence[Posting], per_share: Mapping[str, Mapping[date, float]]) -> list[Posting]:
    """Divides each payment into the agency's part and the rest. `per_share` is by ticker and ex-date."""
    by_ticker = defaultdict[str | None, list[Posting]](list)
    for one in postings:
        by_ticker[one.ticker].append(one)

    def parts(one: Posting) -> Iterator[Posting]:
        is_payment = one.kind in PAYMENTS and one.trace_id
        share = _own_share(one, by_ticker[one.ticker], per_share.get(one.ticker or "", {})) if is_payment else 1
        if share == 1:
            yield one
            return
        if own_usd := cents(one.amount_usd * share):
            yield one.model_copy(update={"amount_usd": own_usd})
        rest = {"trace_id": None, "activity_id": f"{one.activity_id}/others", "amount_usd": one.amount_usd - own_usd}
        yield one.model_copy(update=rest)

    return [part for one in postings for part in parts(one)]


def _own_share(payment: Posting, postings: Sequence[Posting], per_share: Mapping[date, float]) -> Decimal:
    paid_on = payment.traded_on
    ex_date = _ex_date(paid_on, postings, per_share)
    sale_days = sorted({one.traded_on for one in postings if one.trace_id and one.qty < 0 and one.traded_on < paid_on})
    # Without an ex-date, the last day that the agency went into with shares stands in for it.
    day = ex_date or next((day for day in [paid_on, *reversed(sale_days)] if _shares(postings, day)[0]), paid_on)
    own, others = _shares(postings, day)
    if ex_date and own and not others and per_share[ex_date] > 0:
        # Shares that were never traded in the books show only in the size of the payment.
        gross = [one.amount_usd for one in postings if one.kind == "dividend" and ex_date <= one.traded_on <= paid_on]
        if gross and float(gross[-1]) > own * per_share[ex_date] * _ROUNDING + 0.01:
            return Decimal(str(own * per_share[ex_date])) / gross[-1]
    return Decimal(own) / (own + others) if others else Decimal(1)


def _ex_date(paid_on: date, postings: Sequence[Posting], per_share: Mapping[date, float]) -> date | None:
    """The newest that explains the size of that day's payment, or else the newest. Two can be unpaid at once."""
    paid = [float(one.amount_usd) for one in postings if one.kind == "dividend" and one.traded_on == paid_on]

    def explains(day: date) -> bool:
        due = sum(_shares(postings, day)) * per_share[day]
        return any(due / _ROUNDING - 0.01 <= usd <= due * _ROUNDING + 0.01 for usd in paid)

    days = [day for day in per_share if paid_on - PAID_WITHIN <= day <= paid_on]
    return max(days, key=lambda day: (explains(day), day), default=None)


def _shares(postings: Sequence[Posting], day: date) -> tuple[int, int]:
    """The agency's and everyone else's, going into that day."""
    before = [one for one in postings if one.traded_on < day or (one.traded_on == day and one.kind == "split")]
    # Whoever sells more than they bought had the rest before the books began.
    at_first = -min(accumulate((one.qty for one in postings if not one.trace_id), initial=0))
    own, others = (sum(one.qty for one in before if bool(one.trace_id) == is_own) for is_own in (True, False))
    return max(own, 0), max(at_first + others, 0)
