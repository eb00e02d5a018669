"""Tells Dagster about the last sessions of a replay. Telling it of all would take minutes."""

from collections.abc import Sequence
from datetime import date

import dagster as dg

from agency_assets.core import tables
from agency_assets.decision.shadow_cio.assets import LEAVES
from agency_assets.execution.assets import CHAIN
from agency_assets.pipeline.asset_factory import check_outcome, column_schema, describe
from agency_assets.pipeline.batch import CheckResult
from resources.runtime.dagster_home import dagster_instance
from resources.storage import views
from resources.storage.home import Home

REGISTERED_SESSIONS = 3


def register_sessions(home: Home, replayed: Sequence[date], forget_earlier: bool) -> None:
    sessions = replayed[-REGISTERED_SESSIONS:]
    verdicts = [CheckResult(**row) for row in home.lake.read(tables.VERDICTS, sessions).to_pylist()]
    with dagster_instance(home) as instance, views.connect(home.lake.root, ()) as connection:
        if forget_earlier:
            instance.wipe_assets([dg.AssetKey(table.name) for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES)])
        for stage in (*CHAIN, *LEAVES):
            table = stage.table
            views.create_view_of_months(connection, home.lake.root, table, sessions)
            for session in sessions:
                metadata = describe(connection, table, [session]) | column_schema(table)
                instance.report_runless_asset_event(dg.AssetMaterialization(table.name, None, metadata, str(session)))
            for check in stage.all_checks:
                own = [one for one in verdicts if (one.asset, one.check_name) == (table.name, check.name)]
                passed, metadata = check_outcome(own)
                instance.report_runless_asset_event(
                    dg.AssetCheckEvaluation(dg.AssetKey(table.name), check.name, passed, metadata)
                )
