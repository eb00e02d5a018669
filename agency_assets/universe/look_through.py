"""What a fund held, as each session could know it, and what in that stands in its way."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.universe.names import FUND_NAME

_MOST_NAMED = 12
IS_HOLDING = pc.field("ticker") != pc.field("fund")
"""A list without a US share is stored as one row under the fund's own ticker."""


class FundList(NamedTuple):
    as_of: date
    is_complete: bool
    unscreened: str | None
    derivatives: str | None
    tickers: pa.ListScalar
    """The largest first."""
    names: pa.ListScalar
    are_surely_us: pa.ListScalar


class FundLists:
    """A list is known from the day after its date."""

    def __init__(self, holdings: pa.Table, max_age_days: int) -> None:
        self._max_age = timedelta(days=max_age_days)
        self._lists = defaultdict[str, list[FundList]](list)
        ordered = holdings.sort_by([("as_of", "ascending"), ("weight_pct", "descending"), ("ticker", "ascending")])
        by_row = "ticker", "name", "is_surely_us"
        lists = ordered.group_by(["fund", "as_of"], use_threads=False).aggregate(
            [
                ("is_complete", "all"),
                ("unscreened", "max"),
                ("derivatives", "max"),
                *((name, "list") for name in by_row),
            ]
        )
        lists = lists.sort_by("as_of")
        facts = (lists[name].to_pylist() for name in ("as_of", "is_complete_all", "unscreened_max", "derivatives_max"))
        for fund, *fields in zip(
            lists["fund"].to_pylist(), *facts, *(lists[f"{name}_list"] for name in by_row), strict=True
        ):
            self._lists[fund].append(FundList(*fields))
        funds = ordered.filter(pc.match_substring_regex(ordered["name"], FUND_NAME))
        self.held_funds = {row["ticker"]: row for row in reversed(funds.select(["as_of", *by_row]).to_pylist())}
        """Holdings that an issuer names as funds, each with the first such row."""

    @property
    def funds(self) -> set[str]:
        return set(self._lists)

    def turning_days(self) -> set[date]:
        """Those on which a list becomes known, or stale."""
        dated = {one.as_of for lists in self._lists.values() for one in lists}
        return {day + timedelta(days=1) + age for day in dated for age in (timedelta(), self._max_age)}

    def in_force(self, fund: str, session: date) -> list[FundList]:
        """The newest first, back to the last whole one: a partial list does not show that anything was sold."""
        lists, found = self._lists.get(fund, []), list[FundList]()
        for place in reversed(range(bisect_left(lists, session, key=lambda one: one.as_of))):
            found.append(lists[place])
            if lists[place].is_complete:
                break
        return found

    def held(self, fund: str, session: date) -> list[str]:
        tickers = (ticker for one in self.in_force(fund, session) for ticker in one.tickers.as_py())
        return [ticker for ticker in dict.fromkeys(tickers) if ticker != fund]

    def unproven_names(self, fund: str, session: date) -> dict[str, str]:
        """The issuer's names for the holdings whose listing in the US its file does not show."""
        found = {
            ticker: None if is_surely_us else name
            for one in reversed(self.in_force(fund, session))
            for ticker, name, is_surely_us in zip(
                one.tickers.as_py(), one.names.as_py(), one.are_surely_us.as_py(), strict=True
            )
        }
        return {ticker: name for ticker, name in found.items() if name}

    def doubts(self, fund: str, session: date, lacks: Callable[[str], str | None]) -> Iterator[str]:
        """Why the fund is not known to be clean. `lacks` says what keeps one holding from counting as reviewed."""
        if not (lists := self.in_force(fund, session)):
            yield "no list of its holdings is known: agency sync, or agency import its issuer's file"
            return
        newest, lacking = lists[0], defaultdict[str, list[str]](list)
        if newest.tickers.as_py() == [fund]:
            yield f"its list of {newest.as_of} has no US share"
        if newest.derivatives:
            yield f"it holds derivatives or is leveraged: {newest.derivatives}"
        if session - newest.as_of > self._max_age:
            yield f"its list of {newest.as_of} is over {self._max_age.days} days old"
        if not newest.is_complete:
            yield f"its list of {newest.as_of} is partial, as the weights do not add up to 100 %"
        if newest.unscreened is None:
            yield f"an earlier release kept only a part of its list of {newest.as_of}: import it again with --replace"
        elif newest.unscreened:
            yield f"foreign, unlisted, disputed or unreadable holdings cannot be reviewed: {newest.unscreened}"
        for ticker in self.held(fund, session):
            if what := lacks(ticker):
                lacking[what].append(ticker)
        yield from (f"holdings {what}: {named(tickers)}" for what, tickers in lacking.items())


def named(holdings: Sequence[str]) -> str:
    more = len(holdings) - _MOST_NAMED
    return ", ".join(holdings[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
