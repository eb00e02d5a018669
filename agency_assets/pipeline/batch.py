"""Builds and judges the chain's tables for some sessions of one year.

A stage reads only sessions for which every table upstream has passed its checks on exactly the rows
that are there now, and was built from exactly the inputs, raw rows and policy that are there now. That
is what enforces checks when Dagster is asked for a downstream asset alone.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar, cast

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import ids, tables
from agency_assets.core.arrays import RowFinder, without_sessions
from agency_assets.core.errors import AgencyError
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.gateway import Gateway
from agency_assets.core.hashing import session_hashes
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.protocols import Lake, Ledger
from agency_assets.core.schema import Table
from agency_assets.pipeline.raw_rows import RawRows, ReadOnce

T = TypeVar("T")
BUILT_FROM = "built_from"
"""Stored among the verdicts, with an `Origin` as its detail."""


class Origin(NamedTuple):
    """What a session's rows were built from."""

    inputs: str
    """A hash of the policy and of the stages that it reads."""
    raw_rows: str = ""
    pinned_at: str = ""


class Check(NamedTuple):
    name: str
    description: str
    find_faults: Callable[["Batch", pa.Table], Iterable[Fault]]


class CheckResult(NamedTuple):
    session: date
    asset: str
    check_name: str
    passed: bool
    content_hash: str
    detail: str | None


class Alarm(NamedTuple):
    """Shown in Dagit beside the checks, but it blocks nothing."""

    name: str
    description: str
    look: Callable[[pa.Table, Sequence[date], Policy], tuple[str | None, dict[str, int]]]
    """Gives the warning, if there is one, and the figures behind it."""


@dataclass(frozen=True, eq=False)
class Stage:
    table: Table
    group: str
    build: Callable[["Batch"], pa.Table]
    inputs: tuple["Stage", ...] = ()
    sources: tuple[Table, ...] = ()
    """The other tables that it reads or must come after. No check result of theirs is asked for."""
    checks: tuple[Check, ...] = ()
    alarms: tuple[Alarm, ...] = ()
    reads_ledger: bool = False
    is_projection: bool = False
    """It only restates the ledger, so in a paper home it grows until its session is closed."""
    archive: Table | None = None
    """Keeps every version of a paper session's rows."""

    @cached_property
    def raw_tables(self) -> frozenset[Table]:
        """Its inputs' too, since it may use what they have read, such as prices and company names."""
        own = frozenset(table for table in self.sources if table in tables.RAW_TABLES)
        return own.union(*(source.raw_tables for source in self.inputs))

    @property
    def all_checks(self) -> tuple[Check, ...]:
        description = "Types, required values, bounds and keys are as the pydantic contract says."
        return Check("contract", description, lambda _, rows: contract_faults(self.table, rows)), *self.checks


def per_batch(make: Callable[["Batch"], T]) -> Callable[["Batch"], T]:
    """What several stages need, such as the market's prices, is made once for each batch."""

    def once(batch: "Batch") -> T:
        if once not in batch.shared:
            batch.shared[once] = make(batch)
        return cast(T, batch.shared[once])

    return once


def _no_gateway(_: ModelPolicy) -> Gateway:
    raise AgencyError("Models cannot be asked here. Set council: rules in models.yaml.")


def verdict_table(verdicts: Sequence[CheckResult]) -> pa.Table:
    return tables.VERDICTS.from_columns(
        {name: [verdict[index] for verdict in verdicts] for index, name in enumerate(CheckResult._fields)}
    )


class Batch:
    def __init__(
        self,
        sessions: Sequence[date],
        conditions: Conditions,
        lake: Lake,
        ledger: Ledger,
        gateway: Callable[[ModelPolicy], Gateway] = _no_gateway,
        identify_files: Callable[[Table], Hashable] | None = None,
    ) -> None:
        self.sessions, self.conditions, self.policy = sessions, conditions, conditions.policy
        self.lake = ReadOnce(lake, identify_files)
        self.ledger, self.gateway = ledger, gateway
        self.call_library: Callable[..., Any] | None = None
        """Set for Dagster's checks, which can wait for Great Expectations to be imported."""
        self.raw_rows = RawRows(self.lake, sessions, conditions.columns[1], conditions.policy)
        self._heeds_raw_rows = True
        self.shared: dict[object, object] = {}
        self.verdicts: dict[str, list[CheckResult]] = {}
        self.left: dict[Stage, dict[date, str]] = {}
        """The sessions that storing a stage left as they were, and why."""
        self._rows: dict[Table, pa.Table] = {}
        self._hashes: dict[Table, dict[date, str]] = {}
        self._finders: dict[Stage, RowFinder] = {}
        self._unverified: dict[Stage, dict[date, str]] = {}
        self._stale: dict[Stage, dict[date, str]] = {}

    def despite_new_data(self) -> "Batch":
        """For a reader such as an exit, which is better off with checked rows from older raw data than with none."""
        self._heeds_raw_rows = False
        return self

    def take_over(self, stage: Stage, verdicts: list[CheckResult], rows: pa.Table | None = None) -> None:
        """A stage that another process has built and judged for the same sessions."""
        self.verdicts[stage.table.name] = verdicts
        self._hashes[stage.table] = {verdict.session: verdict.content_hash for verdict in verdicts}
        if rows is not None:
            self._rows[stage.table] = rows

    def part(self, session: date) -> "Batch":
        """One of its sessions, with what has been built and read so far. What the part builds stays in the part."""
        part = Batch([session], self.conditions, self.lake, self.ledger, self.gateway)
        part.raw_rows, part.shared = self.raw_rows, dict(self.shared)
        part._rows = {table: rows.filter(pc.field("session") == session) for table, rows in self._rows.items()}
        part.verdicts = {name: [one for one in own if one.session == session] for name, own in self.verdicts.items()}
        return part

    def rows(self, table: Table) -> pa.Table:
        """What this batch built, or else what is stored."""
        if table not in self._rows:
            self._rows[table] = self.lake.read(table, self.sessions)
        return self._rows[table]

    def hashes(self, table: Table) -> dict[date, str]:
        if table not in self._hashes:
            self._hashes[table] = self.hashes_of(table, self.rows(table))
        return self._hashes[table]

    def hashes_of(self, table: Table, rows: pa.Table) -> dict[date, str]:
        return session_hashes(rows, self.sessions, self.conditions.columns[1].get(table.name))

    def keeps(self, stage: Stage) -> bool:
        """Whether its rows were made under earlier rules, so that they are neither built nor checked again."""
        return self.conditions.has_earlier_rules and not stage.is_projection

    def stored_verdicts(self, stage: Stage) -> list[CheckResult]:
        return [one for one in self._stored_verdicts if one.asset == stage.table.name]

    def built_hashes(self, stage: Stage) -> dict[date, str]:
        """The hash that each stored session's rows had when they were built."""
        return {one.session: one.content_hash for one in self.stored_verdicts(stage) if one.check_name == BUILT_FROM}

    def kept_verdicts(self, stage: Stage) -> list[CheckResult]:
        """As stored, but failed where the rows are no longer those that were checked."""
        hashes, changed = self.hashes(stage.table), "the rows have changed since they were checked"
        return [
            one if one.content_hash == hashes[one.session] else one._replace(passed=False, detail=changed)
            for one in self.stored_verdicts(stage)
        ]

    def verified(self, stage: Stage) -> pa.Table:
        return without_sessions(self.rows(stage.table), self.unverified(stage))

    def finder(self, stage: Stage) -> RowFinder:
        if stage not in self._finders:
            self._finders[stage] = RowFinder(self.verified(stage))
        return self._finders[stage]

    def unverified(self, stage: Stage) -> dict[date, str]:
        if stage not in self._unverified:
            self._unverified[stage] = self._without_passing_verdicts(stage) | self.refusals(stage)
        return self._unverified[stage]

    def refusals(self, stage: Stage) -> dict[date, str]:
        """The sessions for which the stage gets no input, and why."""
        return {session: why for source in stage.inputs for session, why in self.unverified(source).items()}

    def stale(self, stage: Stage) -> dict[date, str]:
        """The sessions that were built from something that has changed since, or from a stage that was, and why."""
        if stage not in self._stale:
            upstream = {session: why for source in stage.inputs for session, why in self.stale(source).items()}
            self._stale[stage] = self._outdated(stage) | upstream
        return self._stale[stage]

    def _outdated(self, stage: Stage) -> dict[date, str]:
        if self.keeps(stage):
            return {}
        found, raw_rows = {}, cache(lambda: self.raw_rows.hashes(stage.raw_tables))
        for verdict in (one for one in self._verdicts_of(stage) if one.check_name == BUILT_FROM):
            session, then = verdict.session, Origin(*(verdict.detail or "").split(" ", 2))
            # A pin fixes the raw rows, so no later sync and no damage to them can undo a pinned plan.
            is_fixed = bool(then.pinned_at) and then.pinned_at == self._pinned_at
            if then.inputs != self._inputs_hash(stage, session):
                found[session] = f"{stage.table.name} was not built from the present inputs and policy"
            elif stage.raw_tables and self._heeds_raw_rows and not is_fixed and then.raw_rows != raw_rows()[session]:
                found[session] = f"the raw data has changed since {stage.table.name} was built"
        return found

    def _verdicts_of(self, stage: Stage) -> list[CheckResult]:
        """Later ones replace earlier ones."""
        own = self.verdicts.get(stage.table.name, [])
        return own if any(one.check_name == BUILT_FROM for one in own) else [*self.stored_verdicts(stage), *own]

    def _without_passing_verdicts(self, stage: Stage) -> dict[date, str]:
        name, hashes = stage.table.name, self.hashes(stage.table)
        judged = {(verdict.session, verdict.check_name): verdict for verdict in self._verdicts_of(stage)}
        problems, checks = self._outdated(stage), [check.name for check in stage.all_checks]
        for session in self.sessions:
            found = [judged.get((session, check)) for check in checks]
            origin = judged.get((session, BUILT_FROM))
            if self.keeps(stage):  # It had the checks and the inputs of its own time.
                found = [origin, *filter(None, found)]
            if origin is None or None in found:
                problems[session] = f"{name} has not been materialized and checked"
            elif any(verdict and verdict.content_hash != hashes[session] for verdict in found):
                problems[session] = f"{name} has changed since it was checked"
            elif failed := next((verdict for verdict in found if verdict and not verdict.passed), None):
                problems[session] = f"{name} failed its {failed.check_name} check ({failed.detail})"
        return problems

    def _inputs_hash(self, stage: Stage, session: date) -> str:
        inputs = [self.conditions.policy_hash, *(self.hashes(source.table)[session] for source in stage.inputs)]
        return ids.digest(" ".join(inputs))

    @property
    def _pinned_at(self) -> str:
        return self.conditions.arrived_by.isoformat() if self.conditions.arrived_by else ""

    def _origins(self, stage: Stage) -> list[CheckResult]:
        hashes, raw_rows, found = self.hashes(stage.table), self.raw_rows.hashes(stage.raw_tables), []
        for session in self.sessions:
            raw = (raw_rows[session], self._pinned_at) if stage.raw_tables else ()
            detail = " ".join(Origin(self._inputs_hash(stage, session), *raw)).rstrip()
            found.append(CheckResult(session, stage.table.name, BUILT_FROM, True, hashes[session], detail))
        return found

    @cached_property
    def _stored_verdicts(self) -> list[CheckResult]:
        return [CheckResult(**row) for row in self.lake.read(tables.VERDICTS, self.sessions).to_pylist()]

    def build(self, stage: Stage, rows: pa.Table | None = None) -> pa.Table:
        """Builds the stage's rows, or takes over ones that a replay made session by session."""
        made = without_sessions(stage.build(self) if rows is None else rows, self.refusals(stage))
        self.forget(stage)
        self._rows[stage.table] = made
        self.verdicts[stage.table.name] = self._origins(stage)
        return self._rows[stage.table]

    def trust_inputs(self, stage: Stage) -> None:
        """Takes its stored inputs even if they are out of date. Only for a rebuild that must match a known hash."""
        self._unverified |= {source: {} for source in stage.inputs}

    def ignore_stored_verdicts(self) -> None:
        self._stored_verdicts = []

    def forget(self, stage: Stage) -> None:
        """What was built or read of it, so that what is stored counts again."""
        self._rows.pop(stage.table, None)
        self._hashes.pop(stage.table, None)
        self._finders.pop(stage, None)
        self._unverified.pop(stage, None)
        self._stale.clear()
        self.verdicts.pop(stage.table.name, None)

    def reread_verdicts(self) -> None:
        vars(self).pop("_stored_verdicts", None)

    def assume(self, stage: Stage, rows: pa.Table | None = None) -> None:
        """Builds the stage's rows and lets them pass unchecked. Only for studies, which store and send nothing."""
        self._rows[stage.table] = stage.build(self) if rows is None else rows
        self._hashes[stage.table], self._unverified[stage] = dict.fromkeys(self.sessions, "unchecked"), {}

    def judge_unless_judged(self, stage: Stage) -> list[CheckResult]:
        """Takes the stored verdicts if every check has passed on exactly these rows."""
        hashes, names = self.hashes(stage.table), {check.name for check in stage.all_checks}
        stored = {
            (one.session, one.check_name): one
            for one in self._stored_verdicts
            if one.asset == stage.table.name and one.check_name in names and one.content_hash == hashes[one.session]
        }
        if len(stored) < len(names) * len(self.sessions) or not all(one.passed for one in stored.values()):
            return self.judge(stage)
        self.verdicts[stage.table.name].extend(stored.values())
        return list(stored.values())

    def judge(self, stage: Stage) -> list[CheckResult]:
        rows, hashes, verdicts = self.rows(stage.table), self.hashes(stage.table), list[CheckResult]()
        malformed: dict[date, str] = {}
        for check in stage.all_checks:
            # The other checks rely on the contract, so they cannot judge a session that breaks it.
            found = list(check.find_faults(self, without_sessions(rows, malformed)))
            faults = dict(reversed(found)) | malformed
            if check.name == "contract":
                malformed = dict.fromkeys(faults, "not evaluated: the rows break their contract")
            verdicts += [
                CheckResult(day, stage.table.name, check.name, day not in faults, hashes[day], faults.get(day))
                for day in self.sessions
            ]
        self.verdicts.setdefault(stage.table.name, []).extend(verdicts)
        return verdicts
