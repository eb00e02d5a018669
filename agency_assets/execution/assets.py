"""The plan and the ledger's projections in Dagster. None of them sends an order."""

import dagster as dg

from agency_assets.pipeline.asset_factory import LEDGER, chain_asset
from agency_assets.replay import chain


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    description = "Plans, approvals, orders, fills and exits, hash-chained. Jobs append to it; assets only read it."
    return [
        dg.AssetSpec(LEDGER, description=description, group_name="account", kinds={"sqlite"}),
        *chain_asset(chain.SIZED_ORDER, "plan", partitions),
        *(
            one
            for stage in (chain.PORTFOLIO, chain.EXECUTION, chain.HEALTH, chain.TRADES, chain.CASH_FLOWS)
            for one in chain_asset(stage, "account", partitions)
        ),
    ]
