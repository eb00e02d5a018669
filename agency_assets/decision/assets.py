"""The CIO's decision, and the shadow CIO's opinion, in Dagster."""

from datetime import date

import dagster as dg
from dagster_duckdb import DuckDBResource

from agency_assets import shadow_stages, shadow_wiring, stages
from agency_assets.asset_factory import (
    LEDGER,
    chain_asset,
    column_schema,
    describe,
    inputs_of,
    sessions_of,
    stage_checks,
    table_asset,
)
from agency_assets.batch import Stage
from agency_assets.core import tables
from agency_assets.wiring import batches, require_inputs
from resources import views
from resources.dagster_home import HomeResource


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    # Outcomes are read from the ledger, and the council's group must not seem to see the account.
    groups = ((stages.DECISION, "council"), (stages.SHADOW, "council"), (stages.OUTCOME, "account"))
    return [
        *(one for stage, group in groups for one in chain_asset(stage, group, partitions)),
        # It does not read sized_order, but must come after it in any run that has both.
        _leaf(shadow_stages.OPINION, [tables.SIZED_ORDER.name, LEDGER], partitions),
        _leaf(shadow_stages.OUTCOME, [tables.CIO_SHADOW.name], partitions),
        *map(stage_checks, shadow_stages.LEAVES),
    ]


def _leaf(stage: Stage, also_after: list[str], partitions: dg.PartitionsDefinition[str]) -> dg.AssetsDefinition:
    table = stage.table

    @table_asset(table, [*inputs_of(stage), *also_after], "war_room", partitions)
    def materialize(
        context: dg.AssetExecutionContext, home: HomeResource, duckdb: DuckDBResource
    ) -> dg.MaterializeResult[None]:
        with home.open() as opened, duckdb.get_connection() as connection:
            sessions, refusals = sessions_of(context.op_execution_context, opened), dict[date, str]()
            skipped = shadow_wiring.skipped_before(opened, sessions[0]) if stage is shadow_stages.OUTCOME else []
            for batch in batches(opened, [*skipped, *sessions]):
                shadow_wiring.materialize(opened, batch, stage)
                refusals |= batch.refusals(stage)
            require_inputs(table, refusals)
            views.create_view_of_months(connection, opened.lake.root, table, sessions)
            return dg.MaterializeResult(metadata=describe(connection, table, sessions) | column_schema(table))

    return materialize
