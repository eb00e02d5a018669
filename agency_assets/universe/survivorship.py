"""What a report on past sessions must say about the tickers that its universe may lack."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, positions_in, values
from agency_assets.core.calendar import nyse
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Lake
from agency_assets.market.market import QUIET_SESSIONS
from agency_assets.universe.membership import Membership, UnknownIndexError

_TICKERS_NAMED = 5


class Survivorship(NamedTuple):
    members: int | None
    """Tickers that were in the index in any session. None without `member_of`."""
    members_without_prices: int | None
    is_free: bool
    label: str
    index_notes: list[str]

    def caveats(self, mode: Mode) -> list[str]:
        """The demo's market is invented, and says so itself."""
        return self.index_notes if mode == "demo" else [self.label, *self.index_notes]


def require_members(lake: Lake, policy: Policy, sessions: Sequence[date]) -> None:
    if policy.universe.member_of and sessions:
        Membership(lake, policy.universe.member_of).require_members(days(sessions))


def survivorship(lake: Lake, runs: Iterable[tuple[Policy, Sequence[date]]], archived: int = 0) -> Survivorship:
    """Takes each policy that chose the universe with its sessions, and how many of them came from the archive."""
    total, by_index, reviewed = 0, defaultdict[str, list[date]](list), set[str]()
    for policy, sessions in runs:
        total += len(sessions)
        if index := policy.universe.member_of:
            by_index[index] += sessions
            reviewed |= {*policy.candidates.reviews, *policy.candidates.exclusions}
    members, unpriced, notes = set[str](), set[str](), list[str]()
    for index, sessions in by_index.items():
        try:
            coverage = _Coverage(lake, Membership(lake, index), sorted(sessions))
        except UnknownIndexError:
            notes.append(f"The memberships of {index} are no longer in this home, so its members cannot be counted.")
            continue
        members, unpriced = members | set(coverage.members), unpriced | set(coverage.unpriced)
        notes += coverage.notes(reviewed)
    label = _label(total, archived, sum(map(len, by_index.values())))
    counts = (len(members), len(unpriced)) if members else (None, None)
    return Survivorship(counts[0], counts[1], archived == total, label, notes)


def _label(total: int, archived: int, indexed: int) -> str:
    if archived == total:
        return "Free of survivorship bias: each session has the universe that was archived on its day."
    rest = f"{total - archived:,} of {total:,} sessions; the others have the universe that was archived on their day"
    which = rest if archived else "every session"
    if not indexed:
        return f"Survivorship-biased: today's tickers, reviews and industry codes are applied to {which}."
    when = "" if indexed == total else f" in {indexed:,} of {total:,} sessions"
    return (
        f"Partly survivorship-biased: only the index's members of the day were admitted{when}, "
        f"but today's reviews and industry codes are applied to {which}."
    )


def _named(tickers: Sequence[str]) -> str:
    more = ", ..." * (len(tickers) > _TICKERS_NAMED)
    return f" ({', '.join(tickers[:_TICKERS_NAMED])}{more})" * bool(tickers)


class _Coverage:
    def __init__(self, lake: Lake, index: Membership, sessions: Sequence[date]) -> None:
        self._index, self._days = index, days(sessions)
        self._is_member = index.on(self._days, index.tickers)
        bars = lake.known(tables.BARS, nyse().close_of(sessions[-1]), sessions[0])
        is_wanted = np.isin(values(bars, "date"), self._days)
        has_bar = np.zeros((len(sessions), len(index.tickers) + 1), bool)
        rows = np.searchsorted(self._days, values(bars, "date")[is_wanted])
        has_bar[rows, positions_in(bars["ticker"], index.tickers)[is_wanted]] = True
        priced, lacking = ((self._is_member & found[:, :-1]).sum(axis=0) for found in (has_bar, ~has_bar))
        self.members, self.unpriced = self._where(priced + lacking > 0), self._where((priced == 0) & (lacking > 0))
        self._patchy = self._where((priced > 0) & (lacking > QUIET_SESSIONS))

    def _where(self, holds: Array) -> list[str]:
        return [self._index.tickers[place] for place in np.flatnonzero(holds)]

    def notes(self, reviewed: set[str]) -> Iterator[str]:
        name, dates = self._index.name, self._index.dates
        yield (
            f"Members of {name} that had no prices: {len(self.unpriced):,} of {len(self.members):,}"
            f"{_named(self.unpriced)}."
        )
        if self._patchy:
            yield f"Others that lacked over {QUIET_SESSIONS} bars: {len(self._patchy):,}{_named(self._patchy)}."
        if waiting := sorted(set(self.members) - set(self.unpriced) - reviewed):
            yield f"Members with prices but no review, which were never bought: {len(waiting):,}{_named(waiting)}."
        is_empty = ~self._is_member.any(axis=1)
        if is_empty.any():
            yield f"Sessions in which {name} had no known member, so that nothing was bought: {is_empty.sum():,}."
        if len(dates) and (early := ((self._days < dates[0]) & ~is_empty).sum()):
            yield f"The dates of {name} begin on {dates[0]}. Earlier sessions, taken to have seen no change: {early:,}."
