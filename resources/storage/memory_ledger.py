"""A ledger for an account that is thrown away. It keeps the records themselves, and so neither encodes nor chains."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date, datetime
from operator import attrgetter
from typing import Any

from agency_assets.core.protocols import R
from agency_assets.core.records import Record

_SESSION, _NOTHING_TO_COMMIT = attrgetter("session"), nullcontext()


class MemoryLedger:
    """It answers as `SqliteLedger` does within one long transaction."""

    def __init__(self) -> None:
        self._records: dict[type[Record], list[Any]] = defaultdict(list)
        self._newest: dict[type[Record], dict[str | None, Any]] = defaultdict(dict)
        self._stash: dict[str, str] = {}

    def append(self, record: Record, at: datetime) -> None:  # noqa: ARG002
        kind = type(record)
        self._records[kind].append(record)
        self._newest[kind][record.trace_id] = record

    def clear(self) -> None:
        for kept in (self._records, self._newest, self._stash):
            kept.clear()

    def remember(self, key: str, value: str) -> None:
        self._stash[key] = value

    def recall(self, key: str) -> str | None:
        return self._stash.get(key)

    def transaction(self) -> AbstractContextManager[None]:
        return _NOTHING_TO_COMMIT

    def between(self, kind: type[R], first: date, last: date) -> list[R]:
        return sorted([one for one in self._records[kind] if first <= one.session <= last], key=_SESSION)

    def closed_between(self, kind: type[R], first: date, last: date) -> list[R]:
        closed = [one for one in self._records[kind] if not vars(one).get("is_open", True)]
        return sorted([one for one in closed if first <= one.session <= last], key=_SESSION)

    def last(self, kind: type[R], before: date = date.max) -> R | None:
        return max((one for one in reversed(self._records[kind]) if one.session < before), key=_SESSION, default=None)

    def last_of_trace(self, kind: type[R], trace_id: str) -> R | None:
        return self._newest[kind].get(trace_id)

    def still_open(self, kind: type[R]) -> list[R]:
        return [
            one for trace, one in self._newest[kind].items() if trace is not None and getattr(one, "is_open", False)
        ]


@contextmanager
def scratch_ledger() -> Iterator[MemoryLedger]:
    """It is emptied at the end. Until then the garbage collector rests, as it would only scan the records in vain."""
    ledger, was_collecting = MemoryLedger(), gc.isenabled()
    gc.disable()
    try:
        yield ledger
    finally:
        ledger.clear()
        if was_collecting:
            gc.enable()
