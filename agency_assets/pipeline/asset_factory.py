"""Turns a stage of the chain into a Dagster asset with its checks."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from typing import Any

import dagster as dg
import pyarrow as pa
from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.schema import Table, split_optional
from agency_assets.execution.planning.sessions import check_stage, open_sessions
from agency_assets.pipeline.batch import CheckResult, Stage
from agency_assets.pipeline.batches import batches, differs_from_ledger, require_inputs, require_plannable, store_stage
from agency_assets.replay import chain
from resources.runtime.dagster_home import HomeResource
from resources.storage import views
from resources.storage.home import Home

LEDGER = "ledger"
DIFFERS_FROM_LEDGER = "sessions_that_differ_from_the_ledger"
_PREVIEW_ROWS, _PREVIEW_COLUMNS, _PREVIEW_CELL_WIDTH = 10, 12, 60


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


def column_schema(table: Table) -> dict[str, dg.TableSchema]:
    columns = [
        dg.TableColumn(
            name,
            str(table.schema.field(name).type),
            field.description,
            dg.TableColumnConstraints(nullable=split_optional(field.annotation)[1]),
        )
        for name, field in table.model.model_fields.items()
    ]
    return {"dagster/column_schema": dg.TableSchema(columns)}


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


def inputs_of(stage: Stage) -> list[str]:
    return [source.table.name for source in stage.inputs] + [raw.name for raw in stage.raw_inputs]


def describe(connection: DuckDBPyConnection, table: Table, sessions: Sequence[date]) -> dict[str, Any]:
    """Row count and preview, read back through the view that analysts use."""
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    shown = [name for name in flat if not name.endswith(("_hash", "_id"))]
    shown = sorted(shown, key=lambda name: name not in ("session", "ticker", *table.headline))[:_PREVIEW_COLUMNS]
    rows = f"from {table.name} where session between '{sessions[0]}' and '{sessions[-1]}'"
    [(count,)] = connection.execute(f"select count(*) {rows}").fetchall()
    preview = connection.execute(f"select {', '.join(shown)} {rows} limit {_PREVIEW_ROWS}").fetchall()
    # A table value shows its cells as text, whereas Markdown would act on a review's wording.
    records = [dg.TableRecord(dict(zip(shown, map(_cell, row), strict=True))) for row in preview]
    schema = dg.TableSchema([dg.TableColumn(name) for name in shown])
    counts = {"dagster/row_count": count} | ({"dagster/partition_row_count": count} if len(sessions) == 1 else {})
    return counts | {"preview": dg.MetadataValue.table(records, schema)}


def _cell(value: object) -> str:
    text = f"{value:,.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else "" if value is None else str(value)
    return text[:_PREVIEW_CELL_WIDTH]


def check_outcome(verdicts: Sequence[CheckResult]) -> tuple[bool, dict[str, Any]]:
    failed = [verdict for verdict in verdicts if not verdict.passed]
    metadata: dict[str, Any] = {"sessions_checked": len(verdicts), "sessions_failed": len(failed)}
    return not failed, metadata | ({"first_fault": f"{failed[0].session}: {failed[0].detail}"} if failed else {})


def _newest_checked_session(home: Home) -> date:
    """For Dagit's button that runs checks alone, which names no partition."""
    if (span := home.lake.span(tables.VERDICTS)) is None:
        raise AgencyError("There is nothing to check yet. Materialize a partition first.")
    return span[1]


def sessions_of(context: dg.OpExecutionContext, home: Home) -> list[date]:
    if not (context.has_partition_key or context.has_partition_key_range):
        return [_newest_checked_session(home)]
    span = context.partition_key_range
    first, last = (require_plannable(home, date.fromisoformat(key)) for key in (span.start, span.end))
    return nyse().between(first, last)


def chain_asset(stage: Stage, group: str, partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    table = stage.table
    reads_ledger = stage in (chain.PORTFOLIO, *chain.OUTCOMES)

    @table_asset(table, inputs_of(stage) + [LEDGER] * reads_ledger, group, partitions)
    def materialize(
        context: dg.AssetExecutionContext, home: HomeResource, duckdb: DuckDBResource
    ) -> dg.MaterializeResult[None]:
        with home.open() as opened, opened.locked(), duckdb.get_connection() as connection:
            sessions, refusals = sessions_of(context.op_execution_context, opened), dict[date, str]()
            if stage not in chain.PROJECTIONS:
                open_sessions(opened, sessions)
            rewritten = list[date]()
            for batch in batches(opened, sessions):
                store_stage(opened, batch, stage)
                rewritten += differs_from_ledger(opened, batch, table)
                refusals |= batch.refusals(stage)
            require_inputs(table, refusals)
            views.create_view_of_months(connection, opened.lake.root, table, sessions)
            metadata = describe(connection, table, sessions) | column_schema(table)
            if rewritten:
                context.log.warning(f"{table.name} for {rewritten[0]} differs from what was traded on.")
            return dg.MaterializeResult(
                metadata=metadata | ({DIFFERS_FROM_LEDGER: len(rewritten)} if rewritten else {})
            )

    return [materialize, stage_checks(stage)]


def stage_checks(stage: Stage) -> dg.AssetsDefinition:
    table = stage.table
    specs = [
        dg.AssetCheckSpec(check.name, asset=table.name, description=check.description, blocking=True)
        for check in stage.all_checks
    ]

    @dg.multi_asset_check(name=f"{table.name}_checks", specs=specs, can_subset=True)
    def judge(context: dg.AssetCheckExecutionContext, home: HomeResource) -> Iterator[dg.AssetCheckResult]:
        with home.open() as opened, opened.locked():
            verdicts = check_stage(opened, sessions_of(context.op_execution_context, opened), stage)
        for key in sorted(context.selected_asset_check_keys):
            passed, metadata = check_outcome([verdict for verdict in verdicts if verdict.check_name == key.name])
            yield dg.AssetCheckResult(passed=passed, asset_key=key.asset_key, check_name=key.name, metadata=metadata)

    return judge
