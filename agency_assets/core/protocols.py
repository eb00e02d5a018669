"""What the rules need from storage. Resources implement these."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from typing import Protocol, TypeVar

import pyarrow as pa

from agency_assets.core.records import Record
from agency_assets.core.schema import Table

R = TypeVar("R", bound=Record)


class Lake(Protocol):
    def known(self, table: Table, as_of: datetime, since: date | None = None) -> pa.Table:
        """Raw rows that were available at that moment, and dated `since` or later."""

    def read(self, table: Table, sessions: Sequence[date]) -> pa.Table: ...

    def span(self, table: Table) -> tuple[date, date] | None: ...


class LakeWriter(Protocol):
    def write(self, table: Table, sessions: Sequence[date], rows: pa.Table) -> None:
        """Replaces those sessions' rows."""

    def write_verdicts(self, verdicts: pa.Table) -> None:
        """Replaces earlier verdicts of the same session, asset and check."""


class Ledger(Protocol):
    def append(self, record: Record, at: datetime) -> None:
        """Raises if the record cannot be kept, so that the action behind it does not happen."""

    def remember(self, key: str, value: str) -> None: ...

    def recall(self, key: str) -> str | None: ...

    def transaction(self) -> AbstractContextManager[None]: ...

    def between(self, kind: type[R], first: date, last: date) -> list[R]: ...

    def last(self, kind: type[R], before: date = date.max) -> R | None: ...

    def last_of_trace(self, kind: type[R], trace_id: str) -> R | None: ...

    def still_open(self, kind: type[R]) -> list[R]: ...

    def closed_between(self, kind: type[R], first: date, last: date) -> list[R]: ...
