"""The validator in Dagster. Its replay has a ledger and a broker of its own, so it sends nothing."""

from datetime import date

import dagster as dg

from agency_assets.core import tables
from agency_assets.core.schema import Model, Table
from agency_assets.pipeline.asset_factory import LEDGER, sessions_of, table_asset
from agency_assets.pipeline.metadata import describe_partitions
from resources.runtime.dagster_home import HomeResource
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

KEYS = [dg.AssetKey(tables.BACKTEST.name), dg.AssetKey(tables.GO_NO_GO.name)]
_FIGURES = ("sessions", "trades", "n_trials_logged", "edge_vs_d", "pbo", "dsr", "whites_rc_pvalue")


def _last_session(context: dg.AssetExecutionContext, lake: ParquetLake) -> date:
    """Each report covers all history, so a backfill makes one, for its last session."""
    return sessions_of(context, lake)[-1]


def _store(home: Home, table: Table, session: date, row: Model) -> None:
    with home.locked():
        home.lake.writer.write(table, [session], table.from_rows([row]))


def assets(partitions: dg.PartitionsDefinition[str]) -> list[dg.AssetsDefinition]:
    sources = [LEDGER, tables.BARS.name, tables.SNAPSHOT.name, tables.OUTCOME.name]

    @table_asset(tables.BACKTEST, sources, "validation", partitions)
    def backtest_report(context: dg.AssetExecutionContext, home: HomeResource) -> None:
        from agency_assets.validation.backtest import backtest

        with home.open() as opened:
            report = backtest(opened, _last_session(context, opened.lake))
            _store(opened, tables.BACKTEST, report.session, report)
            describe_partitions(context, opened.lake, tables.BACKTEST, sessions_of(context, opened.lake))
        figures = report.model_dump(include={*_FIGURES}) | {"caveats": " ".join(report.caveats)}
        context.add_asset_metadata(figures, partition_key=str(report.session))

    @table_asset(tables.GO_NO_GO, [LEDGER, tables.BACKTEST.name], "validation", partitions)
    def go_no_go(context: dg.AssetExecutionContext, home: HomeResource) -> None:
        from agency_assets.validation.go_no_go import judge, stored_report, write_page

        with home.open() as opened:
            found = judge(opened, report := stored_report(opened, _last_session(context, opened.lake)))
            _store(opened, tables.GO_NO_GO, found.session, found)
            describe_partitions(context, opened.lake, tables.GO_NO_GO, sessions_of(context, opened.lake))
            page = write_page(opened, report, found)
        gates = [dg.TableRecord(gate.model_dump(exclude={"kind"})) for gate in found.gate_checks]
        summary = found.model_dump(include={"verdict", "finding", "summary"})
        shown = {"gates": dg.MetadataValue.table(gates), "report": dg.MetadataValue.path(page)}
        context.add_asset_metadata(summary | shown, partition_key=str(found.session))

    return [backtest_report, go_no_go]
