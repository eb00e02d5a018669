"""Every model call and what it cost.

It has a database of its own: money that was spent stays spent when a replay is rolled back or replaced.
"""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.contracts.council import ModelCall
from agency_assets.core.gateway import CHECK_PURPOSE, OWN_BUDGETS
from agency_assets.core.policy.models import ModelPolicy
from resources.runtime import clock
from resources.storage import database
from resources.storage.lake import ParquetLake

ANSWERED = ("ok", "invalid")
_COLUMNS = [name for name in ModelCall.model_fields if name != "call_id"]
SCHEMA = f"""
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists calls (
    call_id integer primary key, day text, is_published integer default 0, {", ".join(_COLUMNS)}
);
create index if not exists calls_by_prompt on calls (prompt_hash);
create index if not exists calls_by_day on calls (day, purpose, cost_usd);
create index if not exists calls_to_publish on calls (call_id) where not is_published;
"""
DEEP_SHARE, QUICK_SHARE = 0.9, 1.0
"""The shares of the budget at which deep and quick questions stop."""
_A_STREAK = 10
_LADDER = (
    (1.5, "KILL_150"),
    (QUICK_SHARE, "BLOCKED_100"),
    (DEEP_SHARE, "QUICK_ONLY_90"),
    (0.7, "WARN_70"),
    (0.0, "OK"),
)


class Spend(NamedTuple):
    today_usd: float
    month_usd: float

    def share(self, policy: ModelPolicy, more_usd: float = 0) -> float:
        return max(
            (self.today_usd + more_usd) / policy.daily_budget_usd,
            (self.month_usd + more_usd) / policy.monthly_budget_usd,
        )

    def state(self, policy: ModelPolicy) -> str:
        return next(state for step, state in _LADDER if self.share(policy) >= step)


def day_of(moment: datetime) -> str:
    return str(moment.astimezone(NEW_YORK).date())


def _today() -> str:
    return str(clock.today())


def file_name(first_id: int) -> str:
    """A file is named after its first call, so that a repeat after a crash replaces it."""
    return f"{first_id:012d}.parquet"


def write_calls(lake: ParquetLake, calls: Sequence[Mapping[str, Any]]) -> None:
    name = file_name(calls[0]["call_id"])
    rows = [ModelCall.model_validate({field: call[field] for field in ModelCall.model_fields}) for call in calls]
    lake.put({f"{tables.LLM_CALLS.name}/{name}": tables.LLM_CALLS.from_rows(rows)})


class CallLog:
    def __init__(self, path: Path, purpose: str | None = None) -> None:
        """A purpose with a budget of its own is counted and published apart from all the others."""
        self._is_own = f"purpose = '{purpose}'" if purpose else f"purpose not in {OWN_BUDGETS}"
        self._path, self._db = path, database.connect(path)
        self._db.row_factory, self._lock = sqlite3.Row, threading.RLock()
        self._db.executescript(SCHEMA)
        database.checkpoint_at_exit(path)

    def close(self) -> None:
        self._db.close()

    def spend(self) -> Spend:
        """Calls under way count at the most that they can cost."""
        with self._lock:
            query = "select total(cost_usd) filter (where day = ?), total(cost_usd) from calls where day >= ?"
            return Spend(*self._db.execute(f"{query} and {self._is_own}", (_today(), _today()[:7])).fetchone())

    def newest(self, prompt_hash: str) -> sqlite3.Row | None:
        """An answer if there ever was one, else the last failure."""
        with self._lock:
            query = (
                f"select * from calls where prompt_hash = ? order by status in {ANSWERED} desc, call_id desc limit 1"
            )
            found: sqlite3.Row | None = self._db.execute(query, (prompt_hash,)).fetchone()
            return found

    def unanswered(self, model: str) -> list[sqlite3.Row]:
        """Its failed calls since its last valid reply, unless they are only a few on the day of that reply."""
        own = f"from calls where model = :model and purpose <> '{CHECK_PURPOSE}' and {self._is_own}"
        with self._lock:
            newest = f"select call_id, day {own} and status = 'ok' order by call_id desc limit 1"
            valid_id, valid_day = self._db.execute(newest, {"model": model}).fetchone() or (0, "")
            failed = self._db.execute(
                f"select day, called_at, problem {own} and call_id > :after and latency_ms >= 0 order by call_id",
                {"model": model, "after": valid_id},
            ).fetchall()
        return [] if failed and failed[-1]["day"] == valid_day and len(failed) < _A_STREAK else failed

    def add(self, call: dict[str, Any]) -> int:
        now = clock.now()
        row = call | {"day": day_of(now), "called_at": now.isoformat()}
        with self._lock:
            query = f"insert into calls ({', '.join(row)}) values ({', '.join('?' * len(row))})"
            return self._db.execute(query, list(row.values())).lastrowid or 0

    def reserve(self, call: dict[str, Any], policy: ModelPolicy, share: float) -> int | None:
        """Books the call's highest cost, if that stays within this share of the budget. One step, across processes."""
        with self._lock:
            self._db.execute("begin immediate")
            try:
                spend = self.spend()
                return (
                    self.add(call)
                    if spend.share(policy) < share and spend.share(policy, call["cost_usd"]) <= share
                    else None
                )
            finally:
                self._db.execute("commit")

    def settle(self, call_id: int, outcome: dict[str, Any]) -> None:
        with self._lock:
            self._db.execute(
                f"update calls set {', '.join(f'{name} = ?' for name in outcome)} where call_id = ?",
                [*outcome.values(), call_id],
            )

    def publish(self, lake: ParquetLake) -> None:
        """Copies new calls to the lake, for the llm_calls view. For use under the home's lock."""
        with self._lock:
            rows = self._db.execute(
                f"select call_id, {', '.join(_COLUMNS)} from calls "
                f"where not is_published and {self._is_own} order by call_id"
            ).fetchall()
            if rows:
                write_calls(lake, rows)
                self._db.execute(
                    f"update calls set is_published = 1 where not is_published and {self._is_own} and call_id <= ?",
                    (rows[-1]["call_id"],),
                )
                database.checkpoint(self._db, self._path)
