"""The CIO's decision, and the shadow CIO's opinion, in Dagster."""

from datetime import date

import dagster as dg
from dagster_duckdb import DuckDBResource

from agency_assets.core import tables
from agency_assets.decision.shadow_cio import assets as leaves
from agency_assets.decision.shadow_cio import war_room
from agency_assets.pipeline.asset_factory import (
    LEDGER,
    chain_asset,
    column_schema,
    describe,
    inputs_of,
    sessions_of,
    stage_checks,
    table_asset,
)
from agency_assets.pipeline.batch import Stage
from agency_assets.pipeline.batches import batches, require_inputs
from agency_assets.replay import chain
from resources.runtime.dagster_home import HomeResource
from resources.storage import views


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    # Outcomes are read from the ledger, and the council's group must not seem to see the account.
    groups = ((chain.DECISION, "council"), (chain.SUCCESSORS, "council"), (chain.OUTCOME, "account"))
    return [
        *(one for stage, group in groups for one in chain_asset(stage, group, partitions)),
        # It does not read sized_order, but must come after it in any run that has both.
        _leaf(leaves.OPINION, [tables.SIZED_ORDER.name, LEDGER], partitions),
        _leaf(leaves.OUTCOME, [tables.CIO_SHADOW.name], partitions),
        *map(stage_checks, leaves.LEAVES),
    ]


def _leaf(stage: Stage, also_after: list[str], partitions: dg.PartitionsDefinition[str]) -> dg.AssetsDefinition:
    table = stage.table

    @table_asset(table, [*inputs_of(stage), *also_after], "war_room", partitions)
    def materialize(
        context: dg.AssetExecutionContext, home: HomeResource, duckdb: DuckDBResource
    ) -> dg.MaterializeResult[None]:
        with home.open() as opened, duckdb.get_connection() as connection:
            sessions, refusals = sessions_of(context.op_execution_context, opened), dict[date, str]()
            skipped = war_room.skipped_before(opened, sessions[0]) if stage is leaves.OUTCOME else []
            for batch in batches(opened, [*skipped, *sessions]):
                war_room.materialize(opened, batch, stage)
                refusals |= batch.refusals(stage)
            require_inputs(table, refusals)
            views.create_view_of_months(connection, opened.lake.root, table, sessions)
            return dg.MaterializeResult(metadata=describe(connection, table, sessions) | column_schema(table))

    return materialize
