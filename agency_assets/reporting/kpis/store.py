"""Lays a home's lake, ledger and run history side by side, and measures the key figures on them."""

from typing import Any

import duckdb
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.reporting.kpis.measure import RECORD_KINDS, measure_all
from resources.runtime import clock
from resources.runtime.dagster_home import finished_runs
from resources.storage import views
from resources.storage.home import Home

_RECORDS = pa.schema({"seq": pa.int64(), "kind": pa.string(), "trace_id": pa.string(), "body": pa.string()})


def store_kpis(home: Home) -> pa.Table:
    """Takes no lock: it only reads, and then replaces one file that nothing else depends on."""
    records = [row._asdict() for row in home.ledger.rows() if row.kind in RECORD_KINDS]
    with views.connect(home.lake.root) as connection:
        connection.register("records", pa.Table.from_pylist(records, _RECORDS))
        connection.register("runs", pa.table({"succeeded": pa.array(finished_runs(home), pa.bool_())}))

        def ask(query: str, parameters: dict[str, Any]) -> tuple[Any, ...]:
            return connection.execute(query, parameters).fetchall()[0]

        try:
            rows = tables.KPIS.from_rows(measure_all(ask, home.policy(), clock.now()))
        except duckdb.Error as error:
            raise AgencyError(f"The key figures cannot be measured: {error}. Run agency verify.") from error
    home.lake.replace(tables.KPIS, rows)
    return rows
