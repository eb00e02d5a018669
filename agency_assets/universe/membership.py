"""Who belonged to the index that `universe.member_of` names, and when."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, positions_in, values
from agency_assets.core.errors import AgencyError
from agency_assets.core.protocols import Lake

_ANY_TIME = datetime(2200, 1, 1, tzinfo=UTC)


class UnknownIndexError(AgencyError):
    """The setting is misspelt, or the index was never imported."""


def index_key(name: str) -> str:
    """S&P 500 and sp500 are one index."""
    return re.sub(r"[\W_]", "", name.casefold())


class Membership:
    """It holds later periods too, to know every index by name. A day is judged only by the dates up to it."""

    def __init__(self, lake: Lake, index: str) -> None:
        rows = lake.known(tables.MEMBERSHIPS, _ANY_TIME)
        names = sorted(pc.unique(rows["index_name"]).to_pylist())
        if not (own := [name for name in names if index_key(name) == index_key(index)]):
            advice = f"Use one of {', '.join(names)}, or import" if names else "Remove the setting, or import"
            raise UnknownIndexError(
                f"member_of is {index!r}, but this home has no memberships of that index. "
                f"{advice} them: agency import FILE --kind memberships --index NAME"
            )
        self.name: str = own[0]
        self._periods: pa.Table = rows.filter(is_among(rows["index_name"], *own))
        self.tickers: list[str] = sorted(pc.unique(self._periods["ticker"]).to_pylist())
        self._starts, self._ends = (values(self._periods, name) for name in ("start_date", "end_date"))

    def on(self, days: Array, tickers: Sequence[str]) -> Array:
        """Per day and ticker, whether it was a member. A missing date compares as false, and so sets no limit."""
        is_inside = ~(days[:, None] < self._starts) & ~(days[:, None] >= self._ends)
        day, period = np.nonzero(is_inside)
        found = np.zeros((len(days), len(tickers) + 1), bool)
        found[day, positions_in(self._periods["ticker"], tickers)[period]] = True
        return found[:, :-1]

    @property
    def dates(self) -> Array:
        """Every start and end that is known."""
        both = np.concatenate([self._starts, self._ends])
        return np.unique(both[~np.isnat(both)])

    def require_members(self, days: Array) -> None:
        if not self.on(days, self.tickers).any():
            raise AgencyError(
                f"{self.name} has no member from {days[0]} to {days[-1]}: its dates run from {self.dates[0]} to "
                f"{self.dates[-1]}. Import its members of that time, or remove member_of from universe.yaml."
            )
