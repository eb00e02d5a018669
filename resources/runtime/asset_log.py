"""What Dagster's event log says of the assets, and how it is told of those that were made without a run."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import dagster as dg
from dagster._core.definitions import data_version
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import StepMaterializationData
from dagster._core.instance.utils import RUNLESS_JOB_NAME, RUNLESS_RUN_ID
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.schema import AssetEventTagsTable, SqlEventLogStorageTable
from dagster_shared.record import replace

UNVERSIONED = data_version.DEFAULT_DATA_VERSION
"""For a table that grows. A version of its whole content would make every past session look stale each day."""
_MADE = dg.DagsterEventType.ASSET_MATERIALIZATION


class LastCheck(NamedTuple):
    """The defaults stand for a check with no result for the last materialization: "Not evaluated" in Dagit."""

    at: float = 0
    passed: bool = False
    is_of_a_run: bool = False


def version_tags(version: str, inputs: Mapping[str, tuple[str, int] | None]) -> dict[str, str]:
    """As a run sets them. Each input has its version and event id, or None if it is unversioned."""
    tags = {
        data_version.DATA_VERSION_TAG: version,
        data_version.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        data_version.CODE_VERSION_TAG: "runless",
    }
    for name, found in inputs.items():
        input_version, event_id = found or (UNVERSIONED.value, data_version.NULL_EVENT_POINTER)
        tags[data_version.get_input_data_version_tag(dg.AssetKey(name))] = input_version
        tags[data_version.get_input_event_pointer_tag(dg.AssetKey(name))] = str(event_id)
    return tags


class AssetLog:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self.instance, self._storage = instance, cast(SqliteEventLogStorage, instance.event_log_storage)

    def partitions(self, asset: str) -> dict[str, tuple[str, int]]:
        """The data version and the event id of each materialized partition."""
        key, tag = dg.AssetKey(asset), data_version.DATA_VERSION_TAG
        ids = self._storage.get_latest_storage_id_by_partition(key, _MADE)
        tags = self._storage.get_latest_tags_by_partition(key, _MADE, [tag])
        return {partition: (tags.get(partition, {}).get(tag, ""), event_id) for partition, event_id in ids.items()}

    def failures(self, asset: str) -> dict[str, float]:
        """When each partition whose last run did not make it saw that run end."""
        tries = self._storage.get_latest_asset_partition_materialization_attempts_without_materializations(
            dg.AssetKey(asset)
        )
        run_ids = sorted({run_id for run_id, _ in tries.values()})
        runs = self.instance.get_run_records(dg.RunsFilter(run_ids=run_ids)) if run_ids else []
        ends = {run.dagster_run.run_id: run.end_time for run in runs if run.dagster_run.is_failure}
        return {partition: end for partition, (run_id, _) in tries.items() if (end := ends.get(run_id))}

    def newest(self, asset: str) -> dg.EventLogEntry | None:
        """Its last materialization or observation."""
        key = dg.AssetKey(asset)
        found = [
            record.event_log_entry
            for fetch in (self.instance.fetch_materializations, self.instance.fetch_observations)
            for record in fetch(key, limit=1).records
        ]
        return max(found, key=lambda entry: entry.timestamp, default=None)

    def last_check(self, asset: str, check: str) -> LastCheck:
        key = dg.AssetCheckKey(dg.AssetKey(asset), check)
        made = self._last_materialization(key.asset_key)
        for record in self._storage.get_asset_check_execution_history(key, limit=1):
            if record.event and isinstance(result := record.evaluation, dg.AssetCheckEvaluation):
                is_shown = not made or made.run_id == record.run_id or made == result.target_materialization_data
                return LastCheck(record.event.timestamp if is_shown else 0, result.passed, bool(record.run_id))
        return LastCheck()

    def _last_materialization(self, key: dg.AssetKey) -> AssetCheckEvaluationTargetMaterializationData | None:
        for record in self.instance.fetch_materializations(key, limit=1).records:
            return AssetCheckEvaluationTargetMaterializationData(
                storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
            )
        return None

    def forget(self, asset: str) -> None:
        """Dagster cannot forget single partitions. It also leaves their tags, and SQLite reuses their event ids."""
        key = dg.AssetKey(asset)
        with self._storage.index_connection() as connection:
            connection.execute(AssetEventTagsTable.delete().where(AssetEventTagsTable.c.asset_key == key.to_string()))
        self.instance.wipe_assets([key])

    def report(self, event: dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation) -> None:
        if isinstance(event, dg.AssetCheckEvaluation):
            # Without its target, Dagit hides a result that came within a second of a run's materialization.
            event = replace(event, target_materialization_data=self._last_materialization(event.asset_key))
        self.instance.report_runless_asset_event(event)

    def report_many(self, materializations: Sequence[dg.AssetMaterialization]) -> list[int]:
        """Returns their event ids. `report` opens two databases for each event, which takes ten times as long."""
        entries = [_entry(one) for one in materializations]
        rows: list[dict[str, Any]] = [self._storage._event_to_row(entry) for entry in entries]
        with self._storage.index_transaction() as connection:
            insert = SqlEventLogStorageTable.insert()
            ids = [connection.execute(insert, row).lastrowid for row in rows]
            self._storage._store_asset_event_tags(connection, entries, ids)
            lasts = {row["asset_key"]: place for place, row in enumerate(rows)}
            for place in lasts.values():
                self._storage._store_asset_event(connection, entries[place], ids[place])
        return ids


def _entry(materialization: dg.AssetMaterialization) -> dg.EventLogEntry:
    data = StepMaterializationData(materialization)
    return dg.EventLogEntry(  # type: ignore[no-untyped-call]
        error_info=None,
        level=logging.INFO,
        user_message="",
        run_id=RUNLESS_RUN_ID,
        timestamp=time.time(),
        job_name=RUNLESS_JOB_NAME,
        dagster_event=dg.DagsterEvent(_MADE.value, RUNLESS_JOB_NAME, event_specific_data=data),
    )
