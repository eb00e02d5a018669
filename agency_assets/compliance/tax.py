"""Austrian tax on private shares at a foreign broker. This is no tax advice.

Each security has one pool of shares and their cost in euros. A purchase adds to it at its own day's rate; a sale takes
its share of the cost out. Buy 10 at $100 (1.10 dollars per euro) and 10 at $120 (1.20), and sell 10 at $130 (1.25):
the proceeds are EUR 1,040.00, the cost is half of 1,909.09, and the gain is 85.45.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from math import prod
from typing import NamedTuple

from dateutil.easter import easter

from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.ids import decision_session
from agency_assets.core.money import ZERO, cents
from agency_assets.core.records import MissedSplit, Posting

TAX_RATE, TREATY_RATE = Decimal("0.275"), Decimal("0.15")
_SALES, _CAPITAL_MEASURES = ("sell", "delisting"), ("split", "spinoff")
PAYMENTS = ("dividend", "withholding")
_TAXED = ("buy", *_SALES, *_CAPITAL_MEASURES, *PAYMENTS)
PAID_WITHIN = timedelta(days=75)
_ECB_CLOSED_YEARLY = ((1, 1), (5, 1), (12, 25), (12, 26))
_ECB_CLOSED_ONCE = (date(1999, 12, 31), date(2001, 12, 31))


def _ecb_publishes_on(day: date) -> bool:
    is_good_friday_or_easter_monday = (day - easter(day.year)).days in (-2, 1)
    is_holiday = (day.month, day.day) in _ECB_CLOSED_YEARLY or day in _ECB_CLOSED_ONCE
    return day.weekday() < 5 and not is_holiday and not is_good_friday_or_easter_monday


def rate_date(day: date, rates: Mapping[date, float]) -> date:
    """Steps back over the ECB's holidays only: a rate that is merely late is waited for."""
    while day not in rates and not _ecb_publishes_on(day):
        day -= timedelta(days=1)
    return day


def taxed(postings: Iterable[Posting], *, own: bool = True) -> list[Posting]:
    """The agency's postings that belong on a worksheet, or those of others that would."""
    return [posting for posting in postings if posting.kind in _TAXED and (posting.trace_id is not None) == own]


def with_late_payments(postings: Sequence[Posting], ex_dates: Mapping[str, Sequence[date]]) -> list[Posting]:
    """A dividend is paid weeks after its ex-date, and then belongs to the position that earned it, though closed."""
    return [
        one.model_copy(update={"trace_id": _earned_by(one, postings, ex_dates.get(one.ticker, ()))})
        if one.kind in PAYMENTS and one.ticker and one.trace_id is None
        else one
        for one in postings
    ]


def _earned_by(payment: Posting, postings: Sequence[Posting], ex_dates: Sequence[date]) -> str | None:
    """Without a known ex-date, any recent holding counts: income is rather listed than left out."""
    earliest, paid_on = payment.traded_on - PAID_WITHIN, payment.traded_on
    trades = [one for one in postings if one.ticker == payment.ticker and one.trace_id and one.qty]
    known = max((day for day in ex_dates if earliest <= day <= paid_on), default=None)
    sale_days = sorted({one.traded_on for one in trades if one.qty < 0 and earliest <= one.traded_on <= paid_on})
    for day in [known] if known else reversed(sale_days):
        before = [one for one in trades if one.traded_on < day]
        if sum(one.qty for one in before) > 0:
            return before[-1].trace_id
    return None


@dataclass
class _Pool:
    shares: int = 0
    cost_eur: Decimal | None = ZERO
    """Unknown from a purchase without a rate until the last share is sold."""

    def add(self, shares: int, paid_eur: Decimal | None) -> None:
        self.shares += shares
        self.cost_eur = None if paid_eur is None or self.cost_eur is None else self.cost_eur + paid_eur

    def take(self, shares: int) -> Decimal | None:
        """Returns their cost."""
        if shares >= self.shares:
            taken, self.shares, self.cost_eur = self.cost_eur, 0, ZERO
            return taken
        taken = None if self.cost_eur is None else cents(self.cost_eur * shares / self.shares)
        self.add(-shares, None if taken is None else -taken)
        return taken

    def pay_out(self, new_shares: int, ratio: float | None) -> Decimal | None:
        """Cash replaces the value that the shares no longer carry. Returns the same part of their cost."""
        taken = None
        if ratio and self.cost_eur is not None and self.shares:
            kept = (self.shares + new_shares) / (self.shares * Decimal(str(ratio)))
            taken = cents(self.cost_eur * max(1 - kept, ZERO))
        self.add(new_shares, None if taken is None else -taken)
        return taken


def tax_lines(
    postings: Iterable[Posting],
    missed: Sequence[MissedSplit],
    rates: Mapping[date, float],
    ratios: Mapping[tuple[str | None, date], float] | None = None,
) -> list[TaxLine]:
    """`ratios` are those of the splits and spin-offs, by ticker and ex-date."""
    pools, lines = defaultdict[str | None, _Pool](_Pool), []
    # A split takes effect before its day's first trade, however late it was booked.
    for posting in sorted(taxed(postings), key=lambda one: (one.traded_on, one.kind != "split")):
        own = [one for one in missed if one.trace_id == posting.trace_id and one.ex_date <= posting.traded_on]
        if posting.kind == "split":  # The broker has caught up.
            missed = [one for one in missed if one not in own]
        ratio = prod(one.ratio for one in own) if posting.kind in _SALES else 1
        action_ratio = (ratios or {}).get((posting.ticker, posting.traded_on))
        lines.append(_line(posting, pools[posting.ticker], ratio, rates, action_ratio))
    return lines


def _line(
    posting: Posting, pool: _Pool, missed_ratio: float, rates: Mapping[date, float], action_ratio: float | None
) -> TaxLine:
    rate = rates.get(rated_on := rate_date(posting.traded_on, rates))
    usd = cents(posting.amount_usd * Decimal(str(missed_ratio)))
    eur = cents(usd / Decimal(str(rate))) if rate else None if usd else ZERO
    note = f"Proceeds times {missed_ratio:g}, for a split that the broker missed." if missed_ratio != 1 else None
    is_disposal, cost = False, None
    if posting.kind == "buy":
        pool.add(posting.qty, None if eur is None else -eur)
    elif posting.kind in _SALES or (posting.kind == "split" and pool.shares + posting.qty <= 0):
        is_disposal, cost = True, pool.take(-posting.qty)
    elif posting.kind in _CAPITAL_MEASURES and usd:
        is_disposal, cost = True, pool.pay_out(posting.qty, action_ratio)
        note = f"Cash in place of shares, {'with its share of the cost' if action_ratio else 'at an unknown ratio'}."
    elif posting.kind in _CAPITAL_MEASURES:
        pool.add(posting.qty, ZERO)
    status = "EUR_RATE_MISSING" if eur is None else "COST_PROVISIONAL" if is_disposal and cost is None else "OK"
    return TaxLine.model_validate(
        {name: getattr(posting, name) for name in ("session", "ticker", "trace_id", "traded_on", "activity_id", "kind")}
        | {
            "year": posting.traded_on.year,
            "qty": posting.qty,
            "amount_usd": usd,
            "fee_usd": posting.cost_usd,
            "usd_per_eur": rate,
            "rate_date": rated_on,
            "amount_eur": eur,
            "cost_eur": cost,
            "gain_eur": None if eur is None or cost is None else eur - cost,
            "shares_after": pool.shares,
            "average_cost_eur": pool.cost_eur / pool.shares if pool.shares and pool.cost_eur is not None else None,
            "status": status,
            "note": note,
            "entry_session": decision_session(posting.trace_id, posting.ticker, posting.session),
        }
    )


class Totals(NamedTuple):
    """In euros. Losses and withholding are positive."""

    gains: Decimal
    losses: Decimal
    dividends: Decimal
    withheld: Decimal
    creditable: Decimal
    taxable: Decimal
    tax: Decimal


def _total(amounts: Iterable[float | None]) -> Decimal:
    return sum((cents(amount) for amount in amounts if amount), ZERO)


def totals(lines: Sequence[TaxLine]) -> Totals:
    """Of one year's lines, since a loss is never carried forward. Losses offset gains first, and then dividends."""
    gains = _total(line.gain_eur for line in lines if (line.gain_eur or 0) > 0)
    losses = -_total(line.gain_eur for line in lines if (line.gain_eur or 0) < 0)
    paid, held_back = (_by_ticker(lines, kind) for kind in ("dividend", "withholding"))
    dividends = sum(paid.values(), ZERO)
    taxable = max(ZERO, gains - losses + dividends)
    by_treaty = sum((min(-held, cents(paid.get(one, ZERO) * TREATY_RATE)) for one, held in held_back.items()), ZERO)
    creditable = max(ZERO, min(by_treaty, cents(min(dividends, taxable) * TAX_RATE)))
    withheld = -sum(held_back.values(), ZERO)
    return Totals(gains, losses, dividends, withheld, creditable, taxable, cents(taxable * TAX_RATE) - creditable)


def known_totals(lines: Sequence[TaxLine]) -> Totals | None:
    """A sum that leaves lines out would pass for the whole, so there is none until every line is complete."""
    return totals(lines) if all(line.status == "OK" for line in lines) else None


def _by_ticker(lines: Sequence[TaxLine], kind: str) -> dict[str, Decimal]:
    own = [line for line in lines if line.kind == kind]
    return {one: _total(line.amount_eur for line in own if line.ticker == one) for one in {line.ticker for line in own}}


def why_provisional(year: int, lines: Sequence[TaxLine], books_closed_through: date | None) -> Iterator[str]:
    if books_closed_through is None:
        yield "No session has been closed yet."
    elif books_closed_through < nyse().on_or_before(date(year, 12, 31)):
        yield f"The year is unfinished: the books end on {books_closed_through}."
    if days := sorted({line.rate_date for line in lines if line.status == "EUR_RATE_MISSING"}):
        which = f"of {days[0]}" if len(days) == 1 else f"of {len(days)} days from {days[0]} to {days[-1]}"
        yield f"The ECB's euro rate {which} is missing."
    if count := sum(line.status == "COST_PROVISIONAL" for line in lines):
        yield f"Sales whose cost is unknown, since a purchase lacks its rate or a spin-off its ratio: {count}."
