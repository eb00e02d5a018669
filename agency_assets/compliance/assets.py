"""The tax lines in Dagster. They cover the whole history."""

import dagster as dg

from agency_assets.compliance.tax_report import refresh_tax_report, store_tax_report, stored_tax_faults, tax_history
from agency_assets.core import tables
from agency_assets.ingest.assets import ProvidersResource
from agency_assets.pipeline.asset_factory import LEDGER, table_asset
from agency_assets.pipeline.metadata import Metadata, describe_table
from resources.runtime import outcomes
from resources.runtime.dagster_home import HomeResource
from resources.storage.home import Home
from resources.storage.lake import ParquetLake


class ProvidersThenTax(ProvidersResource):
    """The providers of a home's providers.yaml. Euro rates that arrive reach the tax lines at once."""

    def sync(self, wanted: list[str]) -> dict[str, Metadata]:
        described = super().sync(wanted)
        with self.home.open() as home:
            refresh_tax_report(home, wanted)
        return described


def describe_tax_report(lake: ParquetLake) -> Metadata:
    waiting = sum(status != "OK" for status in lake.everything(tables.TAX)["status"].to_pylist())
    return describe_table(lake, tables.TAX) | {"lines_waiting_for_a_rate": waiting}


@table_asset(tables.TAX, [LEDGER, tables.FX.name, tables.HOLDINGS.name], "reports")
def tax_report(home: HomeResource) -> dg.MaterializeResult[None]:
    with home.open() as opened, opened.locked():
        store_tax_report(opened.lake, tax_history(opened.lake, opened.ledger))
        return dg.MaterializeResult(metadata=describe_tax_report(opened.lake))


@dg.asset_check(asset=tables.TAX.name, name="adds_up")
def tax_report_adds_up(home: HomeResource) -> dg.AssetCheckResult:
    """Every fill of a closed session has a line, converted at its rate, and each euro of cost is deducted once."""
    with home.open() as opened:
        passed, metadata = tax_outcome(opened)
    return dg.AssetCheckResult(passed=passed, metadata=metadata)


def tax_outcome(home: Home) -> tuple[bool, Metadata]:
    faults = stored_tax_faults(home.lake, home.ledger)
    first = {"first_fault": f"{faults[0].session}: {faults[0].detail}"} if faults else {}
    # It covers the whole history, so it has no place among the sessions' verdicts.
    outcomes.record(home.root, f"check.{tables.TAX.name}.adds_up", first.get("first_fault"))
    return not faults, {"faults": len(faults), **first}
