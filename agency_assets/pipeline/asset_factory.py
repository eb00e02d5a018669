"""Turns a stage of the chain into a Dagster asset with its checks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from itertools import groupby
from typing import Any

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.pipeline.batch import Alarm, Batch, CheckResult, Stage
from agency_assets.pipeline.batches import check_stage, require_plannable, stored_sessions
from agency_assets.pipeline.checking import UP_TO_DATE
from agency_assets.pipeline.metadata import Metadata, column_schema, describe_partitions, describe_sessions
from resources.runtime.dagster_home import HomeResource
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

LEDGER = "ledger"
_NOTHING_STORED = "There is nothing to check yet. Materialize a partition first."
_UP_TO_DATE = "Each session was built from the present inputs, raw data and policy. It warns, and blocks nothing."
Store = Callable[[Home, Sequence[date], Stage], Iterator[Batch]]
"""Builds and stores a stage's sessions, and yields each batch once it is stored."""


def session_partitions(first: date, last: date | None) -> dg.TimeWindowPartitionsDefinition:
    holidays = [datetime.combine(day, time(), NEW_YORK) for day in nyse().holidays(first)]
    return dg.TimeWindowPartitionsDefinition(
        start=str(first),
        end=str(nyse().shift(last, 1)) if last else None,
        fmt="%Y-%m-%d",
        cron_schedule="0 0 * * 1-5",
        timezone=NEW_YORK.key,
        end_offset=1,
        exclusions=[day for day in holidays if day.year <= date.today().year + 5],
    )


def table_asset(
    table: Table, deps: Sequence[str], group: str, partitions: dg.PartitionsDefinition[str] | None = None
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Declares the asset of a lake table, with the table's own name, description and columns."""
    return dg.asset(
        name=table.name,
        description=table.description,
        deps=deps,
        partitions_def=partitions,
        backfill_policy=None if partitions is None else dg.BackfillPolicy.single_run(),
        group_name=group,
        kinds={"parquet", "duckdb"},
        metadata=column_schema(table),
    )


def check_outcome(verdicts: Sequence[CheckResult]) -> tuple[bool, dict[str, Any]]:
    failed = sorted(verdict for verdict in verdicts if not verdict.passed)
    metadata: dict[str, Any] = {"sessions_checked": len(verdicts), "sessions_failed": len(failed)}
    if failed:
        metadata["first_fault"] = f"{failed[0].session}: {failed[0].detail}"
        metadata["failed_sessions"] = _as_ranges([verdict.session for verdict in failed])
    return not failed, metadata


def _as_ranges(sessions: Sequence[date]) -> str:
    numbered = groupby(enumerate(sessions), key=lambda pair: nyse().position[pair[1]] - pair[0])
    runs = ([session for _, session in run] for _, run in numbered)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _names_partitions(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> bool:
    """Dagit's button that runs checks alone names none."""
    return context.op_execution_context.has_partition_key or context.op_execution_context.has_partition_key_range


def sessions_of(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, lake: ParquetLake) -> list[date]:
    if _names_partitions(context):
        keys = context.op_execution_context.partition_key_range
        return nyse().between(*(require_plannable(lake, date.fromisoformat(key)) for key in (keys.start, keys.end)))
    if (span := lake.span(tables.VERDICTS)) is None:
        raise AgencyError(_NOTHING_STORED)
    return [span[1]]


def stage_assets(stage: Stage, partitions: dg.PartitionsDefinition[str], store: Store) -> list[dg.AssetsDefinition]:
    table = stage.table
    deps = [one.name for one in (*(source.table for source in stage.inputs), *stage.sources)]

    @table_asset(table, deps + [LEDGER] * stage.reads_ledger, stage.group, partitions)
    def materialize(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult[None]]:
        with home.open() as opened:
            sessions, left, hashes = sessions_of(context, opened.lake), dict[date, str](), dict[date, str]()
            for batch in store(opened, sessions, stage):
                if batch.keeps(stage):
                    context.log.info(f"{batch.sessions[0]} was traded under earlier rules, and keeps its rows.")
                else:
                    left |= batch.left[stage]
                if not left:
                    hashes |= batch.hashes(table)
            if left:
                first, why = min(left.items())
                others = f" and {len(left) - 1} more" if len(left) > 1 else ""
                raise AgencyError(f"{table.name} was left as it was for {first}{others}: {why}")
            described = describe_sessions(opened.lake, table, sessions)
        yield from _published(context, described, hashes)

    return [materialize, _checks(stage), *(_alarm(table, alarm) for alarm in stage.alarms)]


def _published(
    context: dg.AssetExecutionContext, described: dict[date, Metadata], hashes: dict[date, str]
) -> Iterator[dg.MaterializeResult[None]]:
    """A partition's data version is its content hash."""
    if len(described) == 1:
        [(session, metadata)] = described.items()
        yield dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(hashes[session]))
        return
    # Dagster gives a result's one version to every partition of a range. So it claims none, and each follows by itself.
    yield dg.MaterializeResult(data_version=dg.DataVersion("NULL"))
    for session, metadata in described.items():
        tags = {"dagster/data_version": hashes[session], "dagster/data_version_is_user_provided": "true"}
        context.log_event(dg.AssetMaterialization(context.asset_key, None, metadata, str(session), tags))


def _checks(stage: Stage) -> dg.AssetsDefinition:
    name = stage.table.name
    specs = [
        *(
            dg.AssetCheckSpec(one.name, asset=name, description=one.description, blocking=True)
            for one in stage.all_checks
        ),
        dg.AssetCheckSpec(UP_TO_DATE, asset=name, description=_UP_TO_DATE),
    ]

    @dg.multi_asset_check(name=f"{name}_checks", specs=specs, can_subset=True)
    def judge(context: dg.AssetCheckExecutionContext, home: HomeResource) -> Iterator[dg.AssetCheckResult]:
        with home.open() as opened:
            is_alone = not _names_partitions(context)
            sessions = stored_sessions(opened, stage.table) if is_alone else sessions_of(context, opened.lake)
            if not sessions:
                raise AgencyError(_NOTHING_STORED)
            verdicts = check_stage(opened, sessions, stage)
        for key in sorted(context.selected_asset_check_keys):
            passed, metadata = check_outcome([verdict for verdict in verdicts if verdict.check_name == key.name])
            severity = dg.AssetCheckSeverity.WARN if key.name == UP_TO_DATE else dg.AssetCheckSeverity.ERROR
            yield dg.AssetCheckResult(
                passed=passed, asset_key=key.asset_key, check_name=key.name, metadata=metadata, severity=severity
            )

    return judge


def _alarm(table: Table, alarm: Alarm) -> dg.AssetsDefinition:
    @dg.asset_check(asset=table.name, name=alarm.name, description=alarm.description)
    def look(context: dg.AssetCheckExecutionContext, home: HomeResource) -> dg.AssetCheckResult:
        with home.open() as opened:
            try:
                sessions = sessions_of(context, opened.lake)
                warning, figures = alarm.look(opened.lake.read(table, sessions), sessions, opened.policy())
            except AgencyError as error:
                warning, figures = f"Not evaluated: {error}", {}
        severity = dg.AssetCheckSeverity.WARN
        return dg.AssetCheckResult(passed=not warning, severity=severity, description=warning, metadata=figures)

    return look


def ledger_step(
    name: str, after: Stage, partitions: dg.PartitionsDefinition[str], append: Callable[[Home, Sequence[date]], None]
) -> dg.AssetsDefinition:
    """A step that writes to the ledger, once a stage has passed its checks. The function's docstring describes it."""

    @dg.asset(
        name=name,
        description=append.__doc__,
        deps=[after.table.name],
        partitions_def=partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        group_name=after.group,
    )
    def step(context: dg.AssetExecutionContext, home: HomeResource) -> None:
        with home.open() as opened:
            append(opened, sessions := sessions_of(context, opened.lake))
            describe_partitions(context, opened.lake, after.table, sessions)

    return step
