"""One ticker's prices in one file, and what they show of the vendor's adjustments.

A vendor adjusts for everything up to the day of the download, which may be years after the file's last row.
Each later split or dividend is therefore a candidate for the last one that it adjusted for. Two things can
tell: the join with prices that are already settled, and which candidate gives whole cents.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.ingest import whole_cents
from agency_assets.ingest.price_adjustment import Split

ROWS_EXAMINED, _STRETCHES, _SESSIONS_COMPARED = 30, 2, 5
_LONGEST_GAP = np.timedelta64(10, "D")
_ORDINARY_MOVE, _IMPLAUSIBLE_MOVE = 0.15, np.log(1.9)
_NEGLIGIBLE_CHANCE = 0.01
_MORE_THAN_CHANCE = 0.7
"""Halving prices leaves half of them at whole cents."""
_PRICES_AGAINST_HABIT = 40
_ROUNDING_USD = 0.006


class Closes(NamedTuple):
    days: Array
    prices: Array


class Dividend(NamedTuple):
    date: Any
    amount: float
    is_as_written: bool = False
    """From the file's own column, and so adjusted for splits as its prices are."""


class Verdict(NamedTuple):
    through: Any
    is_sure: bool = True


@dataclass
class PriceSeries:
    days: Array
    opens: Array
    closes: Array
    last: Any
    """The file's last day, up to which an adjusted file is certainly adjusted."""
    splits: list[Split]
    """Those that the file can be adjusted for."""
    dividends: list[Dividend]
    """Oldest first."""
    settled: Closes
    """As traded, from other sources."""
    is_rounded: bool = False
    """By its vendor, so that whole cents show nothing."""
    may_be_rounded: bool = False
    """Its vendor adjusts and then drops digits, so prices that never come out in whole cents are not simulated."""
    is_gross_by_habit: bool = False
    """Its vendor seldom adjusts for dividends, which decides where the values do not."""

    def split_factor(self, days: Array, through: Any) -> Array:
        factor = np.ones(len(days))
        for split in self.splits:
            if split.date <= through:
                factor[days < split.date] *= split.ratio
        return factor

    def factor(self, through: Any, is_net: bool, start: int = 0) -> Array:
        """Undoes the splits and then, newest first, the scaling of earlier prices by 1 - dividend / close before."""
        days, closes = self.days[start:], self.closes[start:]
        factor = self.split_factor(days, through)
        for dividend in reversed(self.dividends if is_net else []):
            if not days[0] < dividend.date <= through:
                continue
            count, amount = int(days.searchsorted(dividend.date)), self._per_share_before(dividend, through)
            if count < len(days) or _eve_of(dividend.date) == days[-1]:
                factor[:count] *= 1 + amount / (closes[count - 1] * factor[count - 1])
            elif (close := self._settled_close_before(dividend.date)) > amount:
                factor *= close / (close - amount)
        return factor

    def _per_share_before(self, dividend: Dividend, through: Any) -> float:
        until = through if dividend.is_as_written else dividend.date
        return dividend.amount * float(
            np.prod([one.ratio for one in self.splits if dividend.date <= one.date <= until])
        )

    def _settled_close_before(self, day: Any) -> float:
        return float(self.settled.prices[self.settled.days == _eve_of(day)].sum())

    def candidates(self, is_net: bool) -> list[Any]:
        """A dividend can be added back only where the close before it is known."""
        later = {split.date for split in self.splits}
        for dividend in self.dividends if is_net else []:
            if dividend.date > self.last:
                if _eve_of(dividend.date) != self.days[-1] and not self._settled_close_before(dividend.date):
                    break
                later.add(dividend.date)
        return [self.last, *sorted(day for day in later if day > self.last)]

    def _examined(self, through: Any, is_net: bool, end: int) -> tuple[Array, Array]:
        """The opens and closes of the rows before `end`, and their factors."""
        start = max(end - ROWS_EXAMINED, 0)
        factor = self.factor(through, is_net, start)[: end - start]
        return np.concatenate([self.opens[start:end], self.closes[start:end]]), np.tile(factor, 2)

    def _before_last_dividend(self) -> int:
        within = [one.date for one in self.dividends if self.days[0] < one.date <= self.days[-1]]
        return int(self.days.searchsorted(within[-1])) if within else len(self.days)

    @property
    def spans_dividend(self) -> bool:
        return self._before_last_dividend() < len(self.days)

    def is_net_of_dividends(self) -> bool | None:
        if self.is_rounded:
            return self._is_net_though_rounded()
        end = self._before_last_dividend()
        gross = [self._examined(through, False, end) for through in self.candidates(False)]
        if whole_cents.are_exact(gross[0][0]) or any(whole_cents.are_exact(*reading) for reading in gross):
            return False
        if whole_cents.are_divided(*gross[0]):
            return False
        is_net = any(whole_cents.prove(*self._examined(through, True, end)) for through in self.candidates(True))
        if is_net and not any(whole_cents.are_near(*reading) for reading in gross):
            return True
        return False if self._never_were_cents() else None

    def _is_net_though_rounded(self) -> bool | None:
        """Only the traded closes of the same days can show it."""
        newest = self.candidates(True)[-1]
        is_scaled = self.factor(newest, True) != self.factor(newest, False)
        if not is_scaled.any():
            return False
        _, ours_at, theirs_at = np.intersect1d(self.days[is_scaled], self.settled.days, return_indices=True)
        ours_at, traded = np.flatnonzero(is_scaled)[ours_at], self.settled.prices[theirs_at]

        def fits(through: Any, is_net: bool) -> bool:
            factor = self.factor(through, is_net)[ours_at]
            return bool(np.mean(np.abs(self.closes[ours_at] - traded / factor) <= _ROUNDING_USD) > _MORE_THAN_CHANCE)

        for is_net in (False, True) if len(traded) else ():
            if any(fits(through, is_net) for through in self.candidates(is_net)):
                return is_net
        return False if self.is_gross_by_habit else None

    def _is_in_cents_before(self, end: int) -> bool:
        return whole_cents.are_exact(self._examined(self.last, False, end)[0])

    @property
    def is_in_cents(self) -> bool:
        """At both ends, since a vendor that keeps its digits shows them before any split or dividend within."""
        return all(map(self._is_in_cents_before, (min(ROWS_EXAMINED, len(self.days)), len(self.days))))

    @property
    def is_in_cents_before_dividend(self) -> bool:
        return self._is_in_cents_before(self._before_last_dividend())

    @property
    def is_divided_within(self) -> bool:
        return bool(self.split_factor(self.days[:ROWS_EXAMINED], self.last).min() > 1)

    def _never_were_cents(self) -> bool:
        """Such prices are simulated or averaged. No vendor has adjusted them, so they are taken as written."""
        if self.is_rounded or self.may_be_rounded or len(self.days) < ROWS_EXAMINED:
            return False
        readings = (self._examined(through, False, len(self.days)) for through in self.candidates(False))
        # In short stretches, since an unknown dividend may change the factor.
        stretches = (np.hsplit(np.multiply(*reading).reshape(2, -1), _STRETCHES) for reading in readings)
        return not any(whole_cents.may_be_scaled(prices.ravel()) for prices in chain.from_iterable(stretches))

    def skip_dividends_left_in(self) -> None:
        """Stooq leaves some of the newest dividends out. The prices before those are still whole cents."""
        within = [one for one in self.dividends if one.date <= self.days[-1]]
        for place in reversed(range(0 if self.is_rounded else len(within))):
            written, factor = self._examined(self.last, False, int(self.days.searchsorted(within[place].date)))
            if not (whole_cents.prove(written, factor) and whole_cents.are_exact(written, factor)):
                if place + 1 < len(within):
                    self.dividends = within[: place + 1]
                return

    def belies_being_net(self) -> bool:
        written, _ = self._examined(self.last, False, self._before_last_dividend())
        is_telling = self.spans_dividend and len(np.unique(written)) >= _PRICES_AGAINST_HABIT
        return is_telling and self.is_net_of_dividends() is False

    def may_still_be_net(self, through: Any) -> bool:
        if self.is_rounded and self.may_be_rounded:
            return any(dividend.date > max(self.candidates(True)) for dividend in self.dividends)
        return not whole_cents.are_near(*self._examined(through, True, len(self.days)))

    def adjusted_through(self, is_net: bool, *, vendor_adjusts: bool) -> Verdict:
        candidates = self.candidates(is_net)
        if len(candidates) == 1:
            return Verdict(self.last)
        joining, overlaps = self._joining(candidates, is_net)
        by_cents = None if self.is_rounded else self._by_cents(candidates, is_net, vendor_adjusts)
        if by_cents is not None and (by_cents in joining or not joining):
            return Verdict(by_cents)
        if len(joining) == 1:
            # Whole cents may come from rounding, and a small step at a join may be a real move.
            step = abs(np.log(self.factor(joining[0], is_net, -1)[0]))
            if by_cents is None or (by_cents == self.last and (overlaps or step >= _IMPLAUSIBLE_MOVE)):
                return Verdict(joining[0])
        return Verdict(self.last, is_sure=not (vendor_adjusts or is_net) and self._never_were_cents())

    def _joining(self, candidates: list[Any], is_net: bool) -> tuple[list[Any], bool]:
        """The candidates with which these prices run on into the settled ones, and whether the two overlap."""
        theirs = self.settled
        _, ours_at, theirs_at = np.intersect1d(self.days, theirs.days, return_indices=True)
        ours_at, theirs_at = ours_at[-_SESSIONS_COMPARED:], theirs_at[-_SESSIONS_COMPARED:]
        if not (overlaps := bool(len(ours_at))):
            after, before = theirs.days.searchsorted(self.days[-1]), theirs.days.searchsorted(self.days[0]) - 1
            if after < len(theirs.days) and theirs.days[after] - self.days[-1] <= _LONGEST_GAP:
                ours_at, theirs_at = np.array([len(self.days) - 1]), np.array([after])
            elif before >= 0 and self.days[0] - theirs.days[before] <= _LONGEST_GAP:
                ours_at, theirs_at = np.array([0]), np.array([before])
            else:
                return [], False
        newest = candidates[-1]
        between = self.split_factor(self.days[ours_at], newest) / self.split_factor(theirs.days[theirs_at], newest)
        needed = theirs.prices[theirs_at] * between / self.closes[ours_at]

        def misfit(through: Any) -> float:
            factor = self.factor(through, is_net, int(ours_at[0]))[ours_at - ours_at[0]]
            return float(abs(np.median(np.log(factor / needed))))

        tolerance = _ORDINARY_MOVE / 10 if overlaps else _ORDINARY_MOVE
        misfits = {through: misfit(through) for through in candidates}
        close_fits = [through for through in candidates if misfits[through] < tolerance]
        return close_fits or [through for through in candidates if misfits[through] < _ORDINARY_MOVE], overlaps

    def _by_cents(self, candidates: list[Any], is_net: bool, vendor_adjusts: bool) -> Any:
        readings = {through: self._examined(through, is_net, len(self.days)) for through in candidates}
        ratios = {through: float(self.split_factor(np.array([self.last]), through)[0]) for through in candidates}
        written, factor = readings[self.last]
        share = whole_cents.share_exact(written[factor == 1]) if (factor == 1).any() else 0.0
        if share > _MORE_THAN_CHANCE:
            rivals = [(ratios[one], *readings[one]) for one in candidates if ratios[one] != 1]
            is_contested = any(_may_be_adjusted(*rival, vendor_adjusts) for rival in rivals)
            if whole_cents.are_exact(written[factor == 1]):
                return None if is_contested else self.last
            return None if any(whole_cents.prove(*readings[one]) for one in candidates[1:]) else self.last
        proven = [through for through in candidates if whole_cents.prove(*readings[through])]

        def rank(through: Any) -> tuple[float, float]:
            """Any multiple of whole cents is whole cents too, so the lowest prices win."""
            return ratios[through], float(whole_cents.distance(np.multiply(*readings[through])).mean())

        return min(proven, key=rank, default=None)


def _may_be_adjusted(ratio: float, written: Array, factor: Array, vendor_adjusts: bool) -> bool:
    """Whether prices in whole cents may be adjusted for later splits of this ratio all the same."""
    rows = len(written) / 2
    if ratio > 1:
        return vendor_adjusts and float(Fraction(ratio).limit_denominator(100).numerator) ** -rows > _NEGLIGIBLE_CHANCE
    if not whole_cents.are_exact(written, factor):
        return False
    if whole_cents.are_near(written, factor):
        return vendor_adjusts or whole_cents.prove(written, factor)
    # The shares would have traded below a dollar, in hundredths of a cent.
    return vendor_adjusts and (gcd(round(1 / ratio), 100) / 100) ** rows > _NEGLIGIBLE_CHANCE


def _eve_of(day: Any) -> Any:
    sessions = nyse().days
    return sessions[max(int(sessions.searchsorted(day.astype("datetime64[D]"))) - 1, 0)]
