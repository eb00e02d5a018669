"""Builds and judges the chain's tables for some sessions of one year.

A stage reads only sessions for which every table upstream has passed its checks on exactly the rows
that are there now, and was built from exactly the rows and the policy that are there now. That is
what enforces checks when Dagster is asked for a downstream asset alone.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa

from agency_assets.core import ids, tables
from agency_assets.core.arrays import RowFinder, without_sessions
from agency_assets.core.calendar import as_of
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.hashing import session_hashes
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.protocols import Lake, Ledger
from agency_assets.core.schema import Table
from agency_assets.llm.council import Council, Library
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.market import Market
from agency_assets.market.prices import PriceHistory
from agency_assets.portfolio.session_context import FactBook, SessionContext
from agency_assets.universe.ethics import EthicsScreen
from agency_assets.universe.funds import ReferenceFunds

BUILT_FROM = "built_from"
"""Stored among the verdicts, with the hash of the table's inputs and policy as its detail."""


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


class Analysis(NamedTuple):
    """What trading needs of the analysis stages; small enough to pass between processes."""

    decisions: pa.Table
    facts: FactBook
    verdicts: dict[str, list[CheckResult]]


@dataclass(frozen=True, eq=False)
class Stage:
    table: Table
    build: Callable[["Batch"], pa.Table]
    inputs: tuple["Stage", ...] = ()
    raw_inputs: tuple[Table, ...] = ()
    checks: tuple[Check, ...] = ()

    @property
    def all_checks(self) -> tuple[Check, ...]:
        description = "Types, required values, bounds and keys are as the pydantic contract says."
        return Check("contract", description, lambda _, rows: contract_faults(self.table, rows)), *self.checks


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
        seat: Callable[[ModelPolicy, str], Council],
        chain: Sequence[Stage],
        call_slow_import: Callable[..., Any] = operator.call,
    ) -> None:
        self.call_slow_import = call_slow_import
        self.sessions, self.conditions, self.policy = sessions, conditions, conditions.policy
        self.ledger, self.seat = ledger, seat
        self._lake, self._stages = lake, {stage.table: stage for stage in chain}
        self._rows: dict[Table, pa.Table] = {}
        self._hashes: dict[Table, dict[date, str]] = {}
        self._finders: dict[Table, RowFinder] = {}
        self._unverified: dict[Table, dict[date, str]] = {}
        self.verdicts: dict[Table, list[CheckResult]] = {}

    @cached_property
    def market(self) -> Market:
        named = self.policy.candidates
        others = [*named.reviews, *named.exclusions, *self.funds.tickers, self.policy.data.benchmark]
        return Market(self._lake, self.sessions, others)

    @cached_property
    def funds(self) -> ReferenceFunds:
        return ReferenceFunds(self._lake.known(tables.HOLDINGS, as_of(self.sessions[-1])), self.policy.universe)

    @cached_property
    def fundamentals(self) -> Fundamentals:
        return Fundamentals(self.market, self.policy.data.max_filing_age_days)

    @cached_property
    def ethics(self) -> EthicsScreen:
        known = (
            self._lake.known(table, as_of(self.sessions[-1])) for table in (tables.COMPANIES, tables.TICKER_CHANGES)
        )
        return EthicsScreen(self.policy, *known)

    @cached_property
    def council(self) -> Council:
        return self.seat(self.policy.models, "")

    @cached_property
    def library(self) -> Library:
        hide_identity = self.policy.models.hide_identity and self.conditions.mode != "paper"
        # A closure over the batch would be a cycle, and keep each replayed year in memory.
        return Library(partial(self.market.known, tables.NEWS), self.ethics.names(), hide_identity)

    @cached_property
    def prices(self) -> PriceHistory:
        return PriceHistory(self.market)

    @cached_property
    def facts(self) -> FactBook:
        universe, snapshots = self.finder(tables.UNIVERSE), self.finder(tables.SNAPSHOT)
        return FactBook(universe, snapshots, self.prices)

    def context(self, session: date) -> SessionContext:
        return SessionContext(session, self.conditions, self.facts, self.ethics)

    def hand_over(self) -> Analysis:
        verdicts = {table.name: judged for table, judged in self.verdicts.items()}
        return Analysis(self.rows(tables.DECISION), self.facts, verdicts)

    def take_over(self, analysis: Analysis) -> None:
        self._rows[tables.DECISION], self.facts = analysis.decisions, analysis.facts
        self.prices = analysis.facts.prices
        for table in (table for table in self._stages if table.name in analysis.verdicts):
            self.verdicts[table] = analysis.verdicts[table.name]
            self._hashes[table] = {verdict.session: verdict.content_hash for verdict in self.verdicts[table]}

    def rows(self, table: Table) -> pa.Table:
        """What this batch built, or else what is stored."""
        if table not in self._rows:
            self._rows[table] = self._lake.read(table, self.sessions)
        return self._rows[table]

    def hashes(self, table: Table) -> dict[date, str]:
        if table not in self._hashes:
            self._hashes[table] = session_hashes(self.rows(table), self.sessions)
        return self._hashes[table]

    def verified(self, table: Table) -> pa.Table:
        return without_sessions(self.rows(table), self.unverified(table))

    def finder(self, table: Table) -> RowFinder:
        if table not in self._finders:
            self._finders[table] = RowFinder(self.verified(table))
        return self._finders[table]

    def refusals(self, stage: Stage) -> dict[date, str]:
        """The sessions for which the stage gets no input, and why."""
        return {session: why for source in stage.inputs for session, why in self.unverified(source.table).items()}

    def unverified(self, table: Table) -> dict[date, str]:
        if table not in self._unverified:
            stage = self._stages[table]
            self._unverified[table] = self._without_passing_verdicts(stage) | self.refusals(stage)
        return self._unverified[table]

    def _without_passing_verdicts(self, stage: Stage) -> dict[date, str]:
        name, hashes = stage.table.name, self.hashes(stage.table)
        verdicts = self.verdicts.get(stage.table) or self._stored_verdicts
        judged = {(verdict.session, verdict.check_name): verdict for verdict in verdicts if verdict.asset == name}
        problems = {}
        for session in self.sessions:
            found = [judged.get((session, check.name)) for check in stage.all_checks]
            origin = judged.get((session, BUILT_FROM))
            if origin is None or None in found:
                problems[session] = f"{name} has not been materialized and checked"
            elif any(verdict and verdict.content_hash != hashes[session] for verdict in found):
                problems[session] = f"{name} has changed since it was checked"
            elif failed := next((verdict for verdict in found if verdict and not verdict.passed), None):
                problems[session] = f"{name} failed its {failed.check_name} check ({failed.detail})"
            elif origin != self._origin(stage, session):
                problems[session] = f"{name} was not built from the present inputs and policy"
        return problems

    def _origin(self, stage: Stage, session: date) -> CheckResult:
        inputs = [self.conditions.policy_hash, *(self.hashes(source.table)[session] for source in stage.inputs)]
        own = self.hashes(stage.table)[session]
        return CheckResult(session, stage.table.name, BUILT_FROM, True, own, ids.digest(" ".join(inputs)))

    @cached_property
    def _stored_verdicts(self) -> list[CheckResult]:
        return [CheckResult(**row) for row in self._lake.read(tables.VERDICTS, self.sessions).to_pylist()]

    def build(self, stage: Stage, rows: pa.Table | None = None) -> pa.Table:
        """Builds the stage's rows, or takes over ones that a replay made session by session."""
        self._rows[stage.table] = without_sessions(stage.build(self) if rows is None else rows, self.refusals(stage))
        self.verdicts[stage.table] = [self._origin(stage, session) for session in self.sessions]
        return self._rows[stage.table]

    def forget(self, stage: Stage) -> None:
        """So that it can be built anew."""
        self._hashes.pop(stage.table, None)

    def assume(self, stage: Stage, rows: pa.Table | None = None) -> None:
        """Builds the stage's rows and lets them pass unchecked. Only for studies, which store and send nothing."""
        self._rows[stage.table] = stage.build(self) if rows is None else rows
        self._hashes[stage.table], self._unverified[stage.table] = dict.fromkeys(self.sessions, "unchecked"), {}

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
        self.verdicts[stage.table].extend(stored.values())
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
        self.verdicts.setdefault(stage.table, []).extend(verdicts)
        return verdicts
