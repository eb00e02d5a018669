"""The feature snapshot in Dagster."""

import dagster as dg

from agency_assets.pipeline.asset_factory import chain_asset
from agency_assets.replay import chain


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    return chain_asset(chain.SNAPSHOT, "market", partitions)
