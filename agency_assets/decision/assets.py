"""The CIO's decision in Dagster."""

import dagster as dg

from agency_assets import stages
from agency_assets.asset_factory import chain_asset


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    # Outcomes are read from the ledger, and the council's group must not seem to see the account.
    groups = ((stages.DECISION, "council"), (stages.SHADOW, "council"), (stages.OUTCOME, "account"))
    return [one for stage, group in groups for one in chain_asset(stage, group, partitions)]
