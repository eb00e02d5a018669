"""The plan and the ledger's projections in Dagster. None of them sends an order."""

import dagster as dg

from agency_assets import stages
from agency_assets.asset_factory import LEDGER, chain_asset


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    description = "Plans, approvals, orders, fills and exits, hash-chained. Jobs append to it; assets only read it."
    return [
        dg.AssetSpec(LEDGER, description=description, group_name="account", kinds={"sqlite"}),
        *chain_asset(stages.SIZED_ORDER, "plan", partitions),
        *(
            one
            for stage in (stages.PORTFOLIO, stages.EXECUTION, stages.HEALTH, stages.TRADES, stages.CASH_FLOWS)
            for one in chain_asset(stage, "account", partitions)
        ),
    ]
