"""The screen and the debate in Dagster."""

import dagster as dg

from agency_assets import stages
from agency_assets.asset_factory import chain_asset


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    return [
        one
        for stage in (stages.SCREEN, stages.SENTIMENT, stages.DEBATE)
        for one in chain_asset(stage, "council", partitions)
    ]
