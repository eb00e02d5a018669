"""Turns a stage of the chain into a Dagster asset with its checks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from typing import Any

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table
from agency_assets.pipeline.batch import Alarm, Batch, CheckResult, Stage
from agency_assets.pipeline.batches import check_stage, require_plannable
from agency_assets.pipeline.metadata import column_schema, describe_partitions
from resources.runtime.dagster_home import HomeResource
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

LEDGER = "ledger"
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
    failed = [verdict for verdict in verdicts if not verdict.passed]
    metadata: dict[str, Any] = {"sessions_checked": len(verdicts), "sessions_failed": len(failed)}
    return not failed, metadata | ({"first_fault": f"{failed[0].session}: {failed[0].detail}"} if failed else {})


def sessions_of(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, lake: ParquetLake) -> list[date]:
    step = context.op_execution_context
    if step.has_partition_key or step.has_partition_key_range:
        keys = step.partition_key_range
        return nyse().between(*(require_plannable(lake, date.fromisoformat(key)) for key in (keys.start, keys.end)))
    # Dagit's button that runs checks alone names no partition.
    if (span := lake.span(tables.VERDICTS)) is None:
        raise AgencyError("There is nothing to check yet. Materialize a partition first.")
    return [span[1]]


def stage_assets(stage: Stage, partitions: dg.PartitionsDefinition[str], store: Store) -> list[dg.AssetsDefinition]:
    table = stage.table
    deps = [one.name for one in (*(source.table for source in stage.inputs), *stage.sources)]

    @table_asset(table, deps + [LEDGER] * stage.reads_ledger, stage.group, partitions)
    def materialize(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult[None]:
        with home.open() as opened:
            sessions, left = sessions_of(context, opened.lake), dict[date, str]()
            for batch in store(opened, sessions, stage):
                if batch.keeps(stage):
                    context.log.info(f"{batch.sessions[0]} was traded under earlier rules, and keeps its rows.")
                else:
                    left |= batch.left[stage]
            if left:
                first, why = min(left.items())
                others = f" and {len(left) - 1} more" if len(left) > 1 else ""
                raise AgencyError(f"{table.name} was left as it was for {first}{others}: {why}")
            describe_partitions(context, opened.lake, table, sessions)
        return dg.MaterializeResult()

    return [materialize, _checks(stage), *(_alarm(table, alarm) for alarm in stage.alarms)]


def _checks(stage: Stage) -> dg.AssetsDefinition:
    specs = [
        dg.AssetCheckSpec(check.name, asset=stage.table.name, description=check.description, blocking=True)
        for check in stage.all_checks
    ]

    @dg.multi_asset_check(name=f"{stage.table.name}_checks", specs=specs, can_subset=True)
    def judge(context: dg.AssetCheckExecutionContext, home: HomeResource) -> Iterator[dg.AssetCheckResult]:
        with home.open() as opened:
            verdicts = check_stage(opened, sessions_of(context, opened.lake), stage)
        for key in sorted(context.selected_asset_check_keys):
            passed, metadata = check_outcome([verdict for verdict in verdicts if verdict.check_name == key.name])
            yield dg.AssetCheckResult(passed=passed, asset_key=key.asset_key, check_name=key.name, metadata=metadata)

    return judge


def _alarm(table: Table, alarm: Alarm) -> dg.AssetsDefinition:
    @dg.asset_check(asset=table.name, name=alarm.name, description=alarm.description)
    def look(context: dg.AssetCheckExecutionContext, home: HomeResource) -> dg.AssetCheckResult:
        with home.open() as opened:
            sessions = sessions_of(context, opened.lake)
            warning, figures = alarm.look(opened.lake.read(table, sessions), sessions, opened.policy())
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
