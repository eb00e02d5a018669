"""Runs the retiring models' successors on the same snapshots. Nothing reads this but the operator."""

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder


def compare(
    screened: pa.Table, decisions: pa.Table, shadow_screen: pa.Table, shadow_decisions: pa.Table, successors: str
) -> pa.Table:
    def beside(rows: pa.Table, column: str) -> pa.ChunkedArray:
        return RowFinder(rows).take(screened, [column])[column].cast(pa.string())

    return tables.SUCCESSORS.from_columns(
        {
            "session": screened["session"],
            "ticker": screened["ticker"],
            "successors": [successors] * len(screened),
            "recommendation": screened["recommendation"],
            "shadow_recommendation": beside(shadow_screen, "recommendation"),
            "action": beside(decisions, "action"),
            "shadow_action": beside(shadow_decisions, "action"),
            "shadow_reason": beside(shadow_decisions, "reason"),
        }
    )
