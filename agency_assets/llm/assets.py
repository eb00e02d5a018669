"""The screen and the debate in Dagster."""

import dagster as dg

from agency_assets.pipeline.asset_factory import chain_asset
from agency_assets.replay import chain


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    return [
        one
        for stage in (chain.SCREEN, chain.SENTIMENT, chain.DEBATE)
        for one in chain_asset(stage, "council", partitions)
    ]
