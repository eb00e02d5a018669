"""The debate's record: the council's ballots, with every citation checked against the snapshot."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder
from agency_assets.core.contracts.council import SEATS, Ballot
from agency_assets.core.protocols import Council

_QUOTING_TOLERANCE = 0.005


def shortlist(screened: pa.Table) -> pa.Table:
    listed = screened.filter(screened["shortlist_rank"].is_valid())
    return listed.sort_by([("session", "ascending"), ("shortlist_rank", "ascending")])


def divergence(signals: Sequence[str]) -> float:
    return 1 - max(Counter(signals).values()) / len(signals)


def debate(screened: pa.Table, snapshots: RowFinder, council: Council) -> pa.Table:
    evidence = snapshots.take(shortlist(screened), snapshots.rows.column_names)
    debates = council.debate(evidence)
    cited = {argument.source for ballots in debates for ballot in ballots for argument in ballot.arguments}
    facts = evidence.select(sorted({"session", "ticker"} | cited & set(evidence.column_names))).to_pylist()
    rows = [
        _row(ballot, ballots, known) | {"council": council.label}
        for ballots, known in zip(debates, facts, strict=True)
        for ballot in sorted(ballots, key=lambda ballot: SEATS.index(ballot.seat))
    ]
    return pa.Table.from_pylist(rows, tables.DEBATE.schema)


def _row(ballot: Ballot, ballots: list[Ballot], facts: dict[str, Any]) -> dict[str, Any]:
    supported = sum(_matches(argument.data_point, facts.get(argument.source)) for argument in ballot.arguments)
    return ballot.model_dump() | {
        "session": facts["session"],
        "ticker": facts["ticker"],
        "source_coverage_rate": supported / len(ballot.arguments) if ballot.arguments else 0.0,
        "unsupported_claim_count": len(ballot.arguments) - supported,
        "debate_divergence_score": divergence([other.final_signal for other in ballots]),
        "provider_degraded": len(ballots) < len(SEATS),
    }


def _matches(quoted: float, actual: object) -> bool:
    return isinstance(actual, int | float) and math.isclose(quoted, actual, rel_tol=_QUOTING_TOLERANCE)
