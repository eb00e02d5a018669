"""The tax lines and the key figures in Dagster. Both cover the whole history, and send nothing."""

import dagster as dg

from agency_assets.compliance.tax_report import store_tax_report, stored_tax_faults
from agency_assets.core import tables
from agency_assets.pipeline.asset_factory import LEDGER, table_asset
from agency_assets.reporting.kpis.measure import TABLES_READ
from agency_assets.reporting.kpis.store import store_kpis
from resources.runtime.dagster_home import HomeResource

REPORT_KEYS = [dg.AssetKey(tables.TAX.name), dg.AssetKey(tables.KPIS.name)]


@table_asset(tables.TAX, [LEDGER, tables.FX.name], "reports")
def tax_report(home: HomeResource) -> dg.MaterializeResult[None]:
    with home.open() as opened:
        rows = store_tax_report(opened)
    waiting = sum(status != "OK" for status in rows["status"].to_pylist())
    return dg.MaterializeResult(metadata={"dagster/row_count": len(rows), "lines_waiting_for_a_rate": waiting})


@dg.asset_check(asset=tables.TAX.name, name="adds_up")
def tax_report_adds_up(home: HomeResource) -> dg.AssetCheckResult:
    """Every fill of a closed session has a line, converted at its rate, and each euro of cost is deducted once."""
    with home.open() as opened:
        faults = stored_tax_faults(opened)
    first = {"first_fault": f"{faults[0].session}: {faults[0].detail}"} if faults else {}
    return dg.AssetCheckResult(passed=not faults, metadata={"faults": len(faults), **first})


@table_asset(tables.KPIS, [LEDGER, *(table.name for table in TABLES_READ)], "reports")
def kpis(home: HomeResource) -> dg.MaterializeResult[None]:
    with home.open() as opened:
        rows = store_kpis(opened).to_pylist()
    missed = ", ".join(row["name"] for row in rows if row["is_met"] is False)
    met = sum(row["is_met"] is True for row in rows)
    return dg.MaterializeResult(metadata={"dagster/row_count": len(rows), "targets_met": met, "targets_missed": missed})


def assets() -> list[dg.AssetsDefinition]:
    return [tax_report, tax_report_adds_up, kpis]
