"""The universe in Dagster."""

import dagster as dg

from agency_assets import stages
from agency_assets.asset_factory import chain_asset


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    return chain_asset(stages.UNIVERSE, "market", partitions)
