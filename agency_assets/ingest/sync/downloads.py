"""What the steps of one sync share: whom to fetch, how far each has got, and what has come in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import canonical_ticker
from agency_assets.core.schema import Table
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.parse import parse_records
from resources.providers.clients import Providers
from resources.providers.http import InvalidSymbolError, ProviderError
from resources.providers.replies import ReplyStore
from resources.runtime.secrets import redacted

Reply = TypeVar("Reply")
Forget = Callable[[pd.DataFrame], pd.Series]
"""Picks the provider's stored rows that a delivery withdraws, such as a release that was moved."""
TICKERS_PER_REQUEST = 200
_OUTAGES_IN_A_ROW = 3
_LONGEST_PROBLEM = 300
MISUNDERSTANDINGS = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    SyntaxError,
    RecursionError,
)


@dataclass
class Outcome:
    problem: str | None = None
    affected: set[str] = field(default_factory=set)
    rows: int = 0

    def fail(self, tickers: Sequence[str], problem: str) -> None:
        """The first few problems are kept, so that a lasting one does not hide a new one."""
        problem, earlier = redacted(problem)[:_LONGEST_PROBLEM], self.problem or ""
        if problem not in earlier and len(earlier) < 2 * _LONGEST_PROBLEM:
            self.problem = f"{earlier}; {problem}" if earlier else problem
        self.affected.update(tickers)


@dataclass
class Downloads:
    providers: Providers
    replies: ReplyStore
    progress: dict[str, str]
    session: date
    """The last one that has closed."""
    now: datetime
    funds: list[str]
    reviewed: list[str]
    priced: list[str]
    """The reviewed tickers, the holdings, the watchlists, the benchmark and the funds' constituents."""
    on_item: Callable[[str], None]
    stored: Callable[[Table], pa.Table] = lambda table: table.schema.empty_table()
    """A raw table as it was before this sync."""
    imported_splits: Collection[tuple[str, date]] = ()
    """The tickers and days for which a file gives the ratio."""
    watched: Collection[str] = ()
    """The watchlists' tickers. They get what research needs, and no review."""
    excluded: Collection[str] = ()
    """The tickers that the operator has excluded, and that are not held."""
    known_funds: Collection[str] = ()
    """They have no statements and no earnings dates to ask for."""
    invalid_symbols: set[str] = field(default_factory=set)
    """The tickers that Alpaca has refused in this sync, and that are left out of its later requests."""
    remarks: list[str] = field(default_factory=list)
    provider: str = ""
    outages_in_a_row: int = 0
    outcome: Outcome = field(default_factory=Outcome)
    deliveries: dict[tuple[str, str], list[tuple[pd.DataFrame, Forget | None]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @property
    def researched(self) -> list[str]:
        return sorted({*self.reviewed, *self.watched})

    @property
    def researched_companies(self) -> list[str]:
        return [ticker for ticker in self.researched if ticker not in self.known_funds]

    def deliver(
        self, kind: Kind, records: pd.DataFrame, only: Sequence[str] | None = None, forget: Forget | None = None
    ) -> pd.DataFrame:
        if only is not None:
            records = records[records["ticker"].map(canonical_ticker).isin(only)]
        return self.deliver_parsed(kind, parse_records(records, kind, self.now).rows, forget)

    def deliver_parsed(self, kind: Kind, rows: pd.DataFrame, forget: Forget | None = None) -> pd.DataFrame:
        if len(rows) or forget:
            self.deliveries[self.provider, kind.name].append((rows, forget))
            self.outcome.rows += len(rows)
        return rows

    def reached(self, key: str) -> date | None:
        return date.fromisoformat(self.progress[key]) if key in self.progress else None

    def is_due(self, key: str) -> bool:
        reached = self.reached(key)
        return reached is None or self.session - reached >= timedelta(days=self.providers.settings.refresh_days)

    def done(self, *keys: str) -> None:
        self.progress.update(dict.fromkeys(keys, str(self.session)))

    @contextmanager
    def attempt(self, tickers: Sequence[str]) -> Iterator[None]:
        """A failure inside is noted against these tickers, and the sync goes on."""
        name = f"{tickers[0]}: " if len(tickers) == 1 else ""
        outages, self.outages_in_a_row = self.outages_in_a_row, 0
        try:
            yield
        except ProviderError as error:
            self.outages_in_a_row = outages + 1 if error.is_outage else 0
            self.outcome.fail(tickers, f"{name}{error}")
        except AgencyError as error:
            self.replies.distrust_last()
            self.outcome.fail(tickers, f"{name}the reply cannot be used: {error}")
        except MISUNDERSTANDINGS as error:
            self.replies.distrust_last()
            self.outcome.fail(tickers, f"{name}the reply is not what was expected ({type(error).__name__}: {error})")

    def each(self, groups: Sequence[Sequence[str]], fetch: Callable[[Sequence[str]], object]) -> None:
        """Gives up on the rest when the provider itself seems down, instead of waiting out each timeout."""
        self.outages_in_a_row = 0
        for number, group in enumerate(groups, 1):
            if self.outages_in_a_row >= _OUTAGES_IN_A_ROW:
                self.outcome.affected.update(group)
                continue
            self.on_item(f"{number} of {len(groups)}")
            with self.attempt(group):
                fetch(group)

    def ask_for_valid(self, tickers: Sequence[str], ask: Callable[[Sequence[str]], Reply]) -> list[Reply]:
        """The replies for all but the invalid symbols. One that the refusal does not name is found by halving."""
        replies, waiting = [], [tickers]
        while waiting:
            if not (group := [ticker for ticker in waiting.pop() if ticker not in self.invalid_symbols]):
                continue
            try:
                replies.append(ask(group))
            except InvalidSymbolError as error:
                if error.tickers or len(group) == 1:
                    self.invalid_symbols.update(error.tickers or group)
                    waiting.append(group)
                else:
                    waiting += [group[len(group) // 2 :], group[: len(group) // 2]]
        return replies

    def each_ticker(self, tickers: Sequence[str], fetch: Callable[[str], None]) -> None:
        self.each([[ticker] for ticker in tickers], lambda group: fetch(group[0]))


def in_batches(tickers: Sequence[str]) -> list[Sequence[str]]:
    return [tickers[start : start + TICKERS_PER_REQUEST] for start in range(0, len(tickers), TICKERS_PER_REQUEST)]
