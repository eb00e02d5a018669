"""Measures each key figure of the catalogue, and judges it against its target."""

import operator
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np

from agency_assets.core import tables
from agency_assets.core.contracts.reports import Kpi
from agency_assets.core.policy.bundle import Policy
from agency_assets.decision.calibration import brier_and_ece
from agency_assets.reporting.kpis.catalogue import CATALOGUE
from agency_assets.reporting.kpis.council import CONFIDENCES
from agency_assets.reporting.kpis.figure import Figure

Ask = Callable[[str, dict[str, Any]], tuple[Any, ...]]
"""Gives the one row of a query over the views, `records` of the ledger and Dagster's `runs`."""

RECORD_KINDS = ("Card", "Entry", "Position", "Posting")
TABLES_READ = (
    *(tables.UNIVERSE, tables.SNAPSHOT, tables.SENTIMENT, tables.DEBATE, tables.DECISION, tables.OUTCOME),
    *(tables.EXECUTION, tables.HEALTH, tables.TRADES, tables.CASH_FLOWS, tables.TAX),
)
_HOLDS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}


def measure_all(ask: Ask, policy: Policy, now: datetime) -> list[Kpi]:
    settings = {
        "excluded_tickers": [*chain(*policy.universe.excluded_tickers.values())],
        "excluded_sic_codes": [*chain(*policy.universe.excluded_sic_codes.values())],
        "daily_budget_usd": policy.models.daily_budget_usd,
        "max_price_divergence_pct": policy.data.max_price_divergence_pct,
        "now": now,
    }

    def measure(figure: Figure) -> tuple[float | None, int]:
        if figure.query is None:
            return None, 0
        found = ask(figure.query, {name: value for name, value in settings.items() if f"${name}" in figure.query})
        if not found[-1]:
            return None, 0
        if figure.query is CONFIDENCES:
            brier, ece = brier_and_ece(np.array(found[0]), np.array(found[1]))
            return {"brier_score": brier, "calibration_error": ece}[figure.name], found[-1]
        return found[0], found[-1]

    return [_judged(role, one, *measure(one), now) for role, figures in CATALOGUE.items() for one in figures]


def _judged(role: str, figure: Figure, value: float | None, sample_size: int, now: datetime) -> Kpi:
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
        {"role": role, "name": figure.name, "unit": figure.unit, "definition": figure.definition}
        | {"comparison": comparison, "target": target, "target_high": target_high, "measured_at": now}
        | {"value": value, "sample_size": sample_size, "is_met": is_met, "reason": reason}
    )
