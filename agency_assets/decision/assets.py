"""The CIO's decision, the same by the models' successors, and each decision's outcome."""

from datetime import date

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.records import Calibration
from agency_assets.decision.calibration import label_outcomes
from agency_assets.decision.cio import Cio
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.assets import (
    DEBATE,
    SCREEN,
    SENTIMENT,
    council_of,
    debate_by,
    library_of,
    screen_by,
    seat_council,
    sentiment_by,
)
from agency_assets.llm.council import Council
from agency_assets.llm.screen import put_to_personas
from agency_assets.pipeline.batch import Batch, Stage
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.universe.assets import DRIFT, UNIVERSE, ethics_check, ethics_of, prices_of


def compare(
    screened: pa.Table, decisions: pa.Table, shadow_screen: pa.Table, shadow_decisions: pa.Table, successors: str
) -> pa.Table:
    screened = put_to_personas(screened)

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


def _cio(batch: Batch, council: Council, models: ModelPolicy, sentiments: pa.Table) -> Cio:
    fitted = batch.ledger.between(Calibration, date.min, batch.sessions[-1]) if models.council == "llm" else []
    curves = [curve for curve in fitted if curve.model_set == models.model_set]
    snapshots, hashes = batch.finder(SNAPSHOT), batch.hashes(tables.SNAPSHOT)
    return Cio(snapshots, hashes, ethics_of(batch), batch.conditions, council, library_of(batch), sentiments, curves)


def _decide(batch: Batch) -> pa.Table:
    cio = _cio(batch, council_of(batch), batch.policy.models, batch.verified(SENTIMENT))
    return cio.decide(batch.verified(SCREEN), batch.verified(DEBATE))


def _successors(batch: Batch) -> pa.Table:
    seated, successors = batch.policy.models, batch.policy.models.with_successors()
    if seated.council == "rules" or successors == seated:
        return tables.SUCCESSORS.schema.empty_table()
    council, screened = seat_council(batch, successors, "shadow_"), batch.verified(SCREEN)
    names = {successors.pin(role).name for role, alias in seated.seats.items() if successors.seats[role] != alias}
    sentiments = sentiment_by(council, batch)
    debates = debate_by(council, batch, screened, sentiments)
    decisions = _cio(batch, council, successors, sentiments).decide(screened, debates)
    return compare(screened, batch.verified(DECISION), screen_by(council, batch), decisions, " + ".join(sorted(names)))


DECISION = Stage(
    tables.DECISION,
    "council",
    _decide,
    inputs=(DEBATE, SENTIMENT, SCREEN, SNAPSHOT),
    checks=(ethics_check("action", "buy", "ESCALATE_HITL"),),
)
SUCCESSORS = Stage(tables.SUCCESSORS, "council", _successors, inputs=(DECISION, SENTIMENT, SCREEN, SNAPSHOT))
OUTCOME = Stage(
    tables.OUTCOME,
    "account",
    lambda batch: label_outcomes(batch.ledger, batch.sessions, prices_of(batch)),
    sources=(tables.BARS, tables.SPLITS),
    reads_ledger=True,
)
FEATURES = (UNIVERSE, DRIFT, SNAPSHOT)
"""These do not depend on the account, so a replay builds them ahead of trading."""
DELIBERATION = (PORTFOLIO, SCREEN, SENTIMENT, DEBATE, DECISION, SUCCESSORS)
ANALYSIS = (*FEATURES, *DELIBERATION)
