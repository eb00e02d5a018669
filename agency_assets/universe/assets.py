"""The universe, its size alarm and its drift scan in Dagster."""

from collections import Counter

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.pipeline.asset_factory import chain_asset, sessions_of
from agency_assets.replay import chain
from agency_assets.universe.size import size_alarm
from resources.runtime.dagster_home import HomeResource


@dg.asset_check(asset=tables.UNIVERSE.name, description="Enough tickers are approved. It warns, and blocks nothing.")
def minimum_size(context: dg.AssetCheckExecutionContext, home: HomeResource) -> dg.AssetCheckResult:
    with home.open() as opened:
        sessions = sessions_of(context.op_execution_context, opened)
        rows = opened.lake.read(tables.UNIVERSE, sessions)
        approved = Counter(rows["session"].filter(is_among(rows["status"], "APPROVED")).to_pylist())
        fewest = min(approved[session] for session in sessions)
        alarm = size_alarm(fewest, opened.policy().universe)
    severity = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        passed=alarm is None, severity=severity, description=alarm, metadata={"approved": fewest}
    )


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    return [
        *chain_asset(chain.UNIVERSE, "market", partitions),
        minimum_size,
        *chain_asset(chain.DRIFT, "market", partitions),
    ]
