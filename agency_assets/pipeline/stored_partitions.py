"""Tells Dagster of the sessions that the lake holds, where its event log says otherwise.

Nothing is kept between two passes but the lake and the log, so a pass can stop after any month, and the next goes on.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.pipeline.asset_factory import LEDGER, check_outcome
from agency_assets.pipeline.batch import BUILT_FROM, CheckResult, Stage
from agency_assets.pipeline.batches import batches
from agency_assets.pipeline.checking import UP_TO_DATE, stale_sessions
from agency_assets.pipeline.metadata import describe_sessions
from resources.runtime.asset_log import AssetLog, version_tags
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

_MOST_SESSIONS_REPLACED = 252
"""Beyond that the asset's history is dropped, or each replay would add its whole size to Dagster's storage."""


def changed_at(lake: ParquetLake, table: Table) -> float:
    """When a file of the table was last written, altered or removed."""
    folder = lake.root / table.name
    return max(
        path.stat().st_ctime for path in [folder if folder.exists() else lake.root, *folder.glob("[!.]*.parquet")]
    )


def _by_month(sessions: Sequence[date]) -> list[list[date]]:
    return [list(run) for _, run in groupby(sessions, key=lambda session: (session.year, session.month))]


class StoredPartitions:
    def __init__(self, lake: ParquetLake, log: AssetLog, stages: Sequence[Stage]) -> None:
        """Each stage must follow those that it reads."""
        self._lake, self._log, self._stages = lake, log, stages
        self._verdicts = lake.everything(tables.VERDICTS)
        self._held = {stage.table.name: self._content_hashes(stage) for stage in stages}
        self._told: dict[str, dict[str, tuple[str, int]]] = {}

    def _verdicts_of(self, stage: Stage, check: str) -> pa.Table:
        return self._verdicts.filter((pc.field("asset") == stage.table.name) & (pc.field("check_name") == check))

    def _content_hashes(self, stage: Stage) -> dict[date, str]:
        built = self._verdicts_of(stage, BUILT_FROM).sort_by("session")
        return dict(zip(built["session"].to_pylist(), built["content_hash"].to_pylist(), strict=True))

    def tell(self) -> Iterator[None]:
        """The newest month first. Yields wherever it may be stopped."""
        due: dict[str, set[date]] = {}
        for stage in self._stages:
            due[stage.table.name] = self._due(stage, due)
            yield
        for month in reversed(_by_month(sorted(set[date]().union(*due.values())))):
            for stage in self._stages:
                self._report(stage, [session for session in month if session in due[stage.table.name]])
            yield
        for stage in self._stages:
            self._end_with_newest(stage)
            yield from self._report_checks(stage, bool(due[stage.table.name]))

    def _due(self, stage: Stage, due_upstream: Mapping[str, set[date]]) -> set[date]:
        name = stage.table.name
        held, told = self._held[name], self._log.partitions(name)
        replaced = sum(told[str(day)][0] != version for day, version in held.items() if str(day) in told)
        if told.keys() - map(str, held) or replaced > _MOST_SESSIONS_REPLACED:
            self._log.forget(name)
            told = {}
        self._told[name] = told
        due = {day for day, version in held.items() if told.get(str(day), ("",))[0] != version}
        # Rows that came out the same on a new input would look stale beside it.
        due = due.union(*(due_upstream.get(parent, ()) for parent in _parents(stage)))
        return (due | self._mended(stage)) & held.keys()

    def _mended(self, stage: Stage) -> set[date]:
        """The sessions whose last run failed, if the table was written since by something other than a run."""
        failures = self._log.failures(stage.table.name)
        if not failures:
            return set()
        written, newest = changed_at(self._lake, stage.table), self._log.newest(stage.table.name)
        if newest and newest.timestamp > written:
            return set()
        return {date.fromisoformat(partition) for partition, ended in failures.items() if ended < written}

    def _report(self, stage: Stage, sessions: Sequence[date]) -> None:
        name = stage.table.name
        try:
            described = describe_sessions(self._lake, stage.table, sessions)
        except AgencyError:  # Its checks name the file.
            return
        events = []
        for session, metadata in described.items():
            inputs = {parent: self._told.get(parent, {}).get(str(session)) for parent in _parents(stage)}
            tags = version_tags(self._held[name][session], inputs)
            events.append(dg.AssetMaterialization(name, None, metadata, str(session), tags))
        for session, event_id in zip(described, self._log.report_many(events) if events else (), strict=True):
            self._told[name][str(session)] = self._held[name][session], event_id

    def _end_with_newest(self, stage: Stage) -> None:
        """An asset's overview shows its last event, which would otherwise be of the oldest month."""
        last, newest = self._log.newest(stage.table.name), max(self._held[stage.table.name], default=None)
        made = last.asset_materialization if last and not last.run_id else None
        if made and newest and made.partition != str(newest):
            self._report(stage, [newest])

    def _report_checks(self, stage: Stage, has_new_sessions: bool) -> Iterator[None]:
        """The stored verdicts on all sessions, once the files have changed. A file that cannot be read fails."""
        name, written = stage.table.name, changed_at(self._lake, stage.table)
        lasts = {check.name: self._log.last_check(name, check.name) for check in stage.all_checks}
        is_told = all(last.at > written and not last.is_of_a_run for last in lasts.values())
        if (is_told and not has_new_sessions) or not self._held[name]:
            return
        damage: dict[date, str] = {}
        for month in _by_month(list(self._held[name])):
            try:
                self._lake.read(stage.table, month)
            except AgencyError as error:
                damage |= dict.fromkeys(month, str(error))
            yield
        for check, last in lasts.items():
            stored = [CheckResult(**row) for row in self._verdicts_of(stage, check).to_pylist()]
            verdicts = [
                one._replace(passed=False, detail=damage[one.session]) if one.session in damage else one
                for one in stored
            ]
            passed, metadata = check_outcome(verdicts)
            # A run may have judged only its own partition, so its result stands unless it hides another's failure.
            if verdicts and (last.at < written or not last.is_of_a_run or (last.passed and not passed)):
                self._log.report(dg.AssetCheckEvaluation(dg.AssetKey(name), check, passed, metadata, blocking=True))


def tell_of_staleness(home: Home, log: AssetLog, stages: Sequence[Stage], changed: float) -> Iterator[None]:
    """The `up_to_date` check on all stored sessions, unless it was told after the last change."""
    verdicts = home.lake.everything(tables.VERDICTS).filter(pc.field("check_name") == BUILT_FROM)
    held = {stage: verdicts.filter(pc.field("asset") == stage.table.name)["session"].to_pylist() for stage in stages}
    lasts = (log.last_check(stage.table.name, UP_TO_DATE) for stage in stages if held[stage])
    if all(last.at > changed and not last.is_of_a_run for last in lasts):
        return
    stale = {stage: dict[date, str]() for stage in stages}
    for batch in batches(home, sorted(pc.unique(verdicts["session"]).to_pylist())):
        for stage in stages:
            try:
                stale[stage] |= stale_sessions(batch, stage)
            except AgencyError as error:
                stale[stage] |= dict.fromkeys(batch.sessions, f"not evaluated: {error}")
            yield
    for stage in (stage for stage in stages if held[stage]):
        name, why = stage.table.name, stale[stage]
        results = [CheckResult(day, name, UP_TO_DATE, day not in why, "", why.get(day)) for day in held[stage]]
        outcome, warning = check_outcome(results), dg.AssetCheckSeverity.WARN
        log.report(dg.AssetCheckEvaluation(dg.AssetKey(name), UP_TO_DATE, *outcome, severity=warning))


def _parents(stage: Stage) -> list[str]:
    read = (*(source.table for source in stage.inputs), *stage.sources)
    return [table.name for table in read] + [LEDGER] * stage.reads_ledger
