"""Measures the key figures that kpis.yaml lists, and judges each against its target."""

import json
import operator
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import yaml

from agency_assets.core import tables
from agency_assets.core.contracts.reports import Kpi
from agency_assets.core.errors import AgencyError
from agency_assets.core.gateway import OWN_BUDGETS
from agency_assets.core.policy.bundle import Policy
from agency_assets.decision.calibration import brier_and_ece
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.ledger import SqliteLedger
from resources.storage.queries import Views

TABLES_READ = (
    *(tables.UNIVERSE, tables.SNAPSHOT, tables.SENTIMENT, tables.DEBATE, tables.DECISION, tables.OUTCOME),
    *(tables.EXECUTION, tables.HEALTH, tables.TRADES, tables.CASH_FLOWS, tables.TAX),
)
_RECORD_KINDS = ("Card", "Entry", "Position", "Posting")
_RECORDS = pa.schema({"seq": pa.int64(), "kind": pa.string(), "trace_id": pa.string(), "body": pa.string()})
_BODY = {
    **dict.fromkeys(("id", "kind", "status", "approved_by", "submitted_at"), "varchar"),
    **dict.fromkeys(("bracket_order_id", "activity_id", "exit_reason"), "varchar"),
    **dict.fromkeys(("price", "entry_price", "stop_price", "initial_stop_price", "highest_high"), "double"),
    **{"seconds_to_answer": "double", "is_rubber_stamp": "bool", "traded_on": "date", "qty": "int"},
    "order": {"qty": "int"},
}
"""The fields of a record that any figure reads."""
_RECORDS_AT_ONCE = 8192
TIMED_STEPS = {tables.SNAPSHOT.name: "plan_session", tables.BACKTEST.name: "validate"}
"""Each with its job."""
_STEPS = pa.schema({"step": pa.string(), "seconds": pa.float64()})
_HOLDS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
_AGGREGATES = {
    "mean": "avg(({0})::double), count({0})",
    "median": "median({0}), count({0})",
    "count": "count(*) filter ({0}), count(*)",
}


class Figure(NamedTuple):
    role: str
    name: str
    unit: str
    goal: list[Any]
    definition: str
    query: str = ""
    aggregates: str = ""
    rows: str = ""
    """Without a whole query: the value and the size of its sample, and the rows that they are taken over."""
    why_none: str = "Nothing of the kind has been recorded yet."
    min_sample: int = 1


def catalogue() -> Iterator[Figure]:
    listed = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)
    shared = {"own_budgets": str(OWN_BUDGETS)}
    for name, text in listed["shared"].items():
        shared[name] = text.format_map(shared)
    for role, figures in listed["roles"].items():
        for name, given in figures.items():
            fields = given | {key: one.format_map(shared) for key, one in given.items() if isinstance(one, str)}
            for kind in _AGGREGATES.keys() & fields.keys():
                fields |= {"aggregates": _AGGREGATES[kind].format(fields.pop(kind)), "rows": fields.pop("from")}
            unit, *goal = fields.pop("goal")
            yield Figure(role, name, unit, goal, **fields)


def store_kpis(home: Home, connection: duckdb.DuckDBPyConnection | None = None) -> list[Kpi]:
    """Takes no lock: it only reads, and then replaces one file that nothing else depends on."""
    views = Views(home.lake, connection=connection)
    views.connection.execute("set parquet_metadata_cache = true")  # Many figures read the same files.
    runs, steps = _runs_and_steps(home)
    views.connection.register("runs", pa.table({"succeeded": pa.array(runs, pa.bool_())}))
    views.connection.register("steps", pa.Table.from_pylist(steps, _STEPS))
    try:
        _load_records(views.connection, home.ledger)
        kpis = _measure_all(views, home.policy(), clock.now())
    except duckdb.Error as error:
        raise AgencyError(f"The key figures cannot be measured: {error}. Run agency verify.") from error
    home.lake.replace(tables.KPIS, tables.KPIS.from_rows(kpis))
    return kpis


def _load_records(connection: duckdb.DuckDBPyConnection, ledger: SqliteLedger) -> None:
    """Each is parsed once. A long history's JSON is never in memory all at once."""
    parsed = f"select * replace (from_json(body, '{json.dumps(_BODY)}') as body) from unparsed"
    connection.register("unparsed", _RECORDS.empty_table())
    connection.execute(f"create or replace temp table records as {parsed}")
    bodies = ledger.bodies_of(*_RECORD_KINDS)
    while some := list(islice(bodies, _RECORDS_AT_ONCE)):
        connection.register("unparsed", pa.Table.from_struct_array(pa.array(some, pa.struct(_RECORDS))))
        connection.execute(f"insert into records {parsed}")


def _runs_and_steps(home: Home) -> tuple[list[bool], list[dict[str, Any]]]:
    if not (home.dagster_folder / "history").exists():
        return [], []
    from resources.runtime.dagster_home import finished_runs, step_seconds  # Dagster takes a second to import.

    return finished_runs(home), [
        {"step": step, "seconds": one} for step, job in TIMED_STEPS.items() for one in step_seconds(home, step, job)
    ]


def _measure_all(views: Views, policy: Policy, now: datetime) -> list[Kpi]:
    settings = {
        "excluded_tickers": [*chain(*policy.universe.excluded_tickers.values())],
        "excluded_sic_codes": [*chain(*policy.universe.excluded_sic_codes.values())],
        "daily_budget_usd": policy.models.daily_budget_usd,
        "max_price_divergence_pct": policy.data.max_price_divergence_pct,
        "now": now,
    }

    figures = list(catalogue())

    @cache
    def answer(query: str) -> tuple[Any, ...]:
        return views.execute(query, {name: value for name, value in settings.items() if f"${name}" in query})[1][0]

    def aggregated(figure: Figure) -> tuple[Any, ...]:
        """Figures over the same rows share one pass over them."""
        alike = [other.aggregates for other in figures if other.rows == figure.rows]
        return answer(f"select {', '.join(alike)} from {figure.rows}")[2 * alike.index(figure.aggregates) :][:2]

    def measure(figure: Figure) -> tuple[float | None, int]:
        found = answer(figure.query) if figure.query else aggregated(figure)
        if not found[-1]:
            return None, 0
        if isinstance(found[0], list):
            brier, ece = brier_and_ece(np.array(found[0]), np.array(found[1]))
            return {"brier_score": brier, "calibration_error": ece}[figure.name], found[-1]
        return found[0], found[-1]

    return [_judged(figure, *measure(figure), now) for figure in figures]


def _judged(figure: Figure, value: float | None, sample_size: int, now: datetime) -> Kpi:
    comparison, target, target_high = (*figure.goal, None, None, None)[:3]
    is_met, reason = None, None
    if value is None:
        reason = figure.why_none
    elif not figure.goal:
        reason = "It has no target, and is only watched."
    elif sample_size < figure.min_sample:
        reason = f"A verdict needs {figure.min_sample} observations."
    elif figure.goal[0] == "between":
        is_met = figure.goal[1] <= value <= figure.goal[2]
    else:
        is_met = _HOLDS[figure.goal[0]](value, figure.goal[1])
    return Kpi.model_validate(
        {"role": figure.role, "name": figure.name, "unit": figure.unit, "definition": figure.definition}
        | {"comparison": comparison, "target": target, "target_high": target_high, "measured_at": now}
        | {"value": value, "sample_size": sample_size, "is_met": is_met, "reason": reason}
    )
