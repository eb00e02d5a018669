"""Deletes the Dagster runs that Dagit no longer needs in order to show the state of each asset."""

import re
import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg

RUNS_KEPT_FOR = timedelta(days=30)
_RESULTS = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_CHECK_EVALUATION}
_RUN_FILE = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:\.db(?:-wal|-shm)?)?")
Subject = tuple[dg.AssetKey, str | None, str | None]
"""An asset, one of its checks or none, and a partition or none."""


def prune_runs(dagster_folder: Path, ended_before: datetime) -> int:
    """Returns how many were deleted."""
    if not (dagster_folder / "history").exists():
        return 0
    # Not dagster_instance, which would keep the database of every run open.
    with dg.DagsterInstance.from_config(str(dagster_folder)) as instance:
        old = {
            record.dagster_run.run_id
            for record in instance.get_run_records(dg.RunsFilter(updated_before=ended_before))
            if record.dagster_run.is_finished
        }
        unneeded = old and old - _runs_with_a_newest_result(instance)
        for run_id in unneeded:
            instance.delete_run(run_id)
        _remove_files_of_deleted_runs(instance, dagster_folder)
    return len(unneeded)


def _runs_with_a_newest_result(instance: dg.DagsterInstance) -> set[str]:
    newest: dict[Subject, tuple[float, str]] = {}
    for record in instance.get_run_records():
        for subject, at in _results(instance, run := record.dagster_run):
            newest[subject] = max(newest.get(subject, (0, "")), (at, run.run_id))
    return {run_id for _, run_id in newest.values()}


def _results(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[tuple[Subject, float]]:
    for record in instance.get_records_for_run(run.run_id, of_type=_RESULTS).records:
        entry = record.event_log_entry
        if made := entry.asset_materialization:
            yield (made.asset_key, None, made.partition), entry.timestamp
        elif entry.dagster_event and isinstance(
            check := entry.dagster_event.event_specific_data, dg.AssetCheckEvaluation
        ):
            yield (check.asset_key, check.check_name, check.partition), entry.timestamp


def _remove_files_of_deleted_runs(instance: dg.DagsterInstance, dagster_folder: Path) -> None:
    """Dagster leaves a deleted run's event database, compute logs and outputs. A run is stored before any of them."""
    for path in [*dagster_folder.glob("history/runs/*"), *dagster_folder.glob("storage/*")]:
        if (named := _RUN_FILE.fullmatch(path.name)) and instance.get_run_by_id(named[1]) is None:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
