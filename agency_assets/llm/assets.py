"""The screen, the news sentiment and the debate, and the council that holds their seats."""

from datetime import date
from functools import partial

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import without_sessions
from agency_assets.core.calendar import as_of
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.models import DEBATERS, ModelPolicy
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.council import Council, Library
from agency_assets.llm.debate import debate, rate_sentiment
from agency_assets.llm.model_council import ModelCouncil
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.screen import Ranking, screen
from agency_assets.pipeline.batch import Batch, Stage, per_batch
from agency_assets.portfolio.assets import PORTFOLIO, accounts_at_plan_time, context_of
from agency_assets.portfolio.buyable import Drops
from agency_assets.universe.assets import ethics_check, ethics_of


def require_independent_debaters(conditions: Conditions) -> None:
    models = conditions.policy.models
    if (
        conditions.mode == "paper"
        and models.council == "llm"
        and models.debate_families < len(DEBATERS)
        and not models.allow_single_family
    ):
        raise AgencyError(
            "The debate's seats are not of three model families. "
            "Seat three, or set allow_single_family: true in policy/models.yaml."
        )


def seat_council(batch: Batch, models: ModelPolicy, purpose_prefix: str = "") -> Council:
    if models.council == "rules":
        return RuleCouncil(batch.policy.strategy)
    require_independent_debaters(batch.conditions)
    return ModelCouncil(batch.gateway(models), models, purpose_prefix, batch.policy.strategy)


@per_batch
def council_of(batch: Batch) -> Council:
    return seat_council(batch, batch.policy.models)


@per_batch
def library_of(batch: Batch) -> Library:
    hide_identity = batch.policy.models.hide_identity and batch.conditions.mode != "paper"
    shown = batch.conditions.columns[1].get(tables.SNAPSHOT.name, {})
    # A closure over the batch would be a cycle, and keep each replayed year in memory.
    known = partial(batch.lake.known, as_of=as_of(batch.sessions[-1]))
    return Library(known, ethics_of(batch).names(), batch.policy, hide_identity, shown)


@per_batch
def drops_of(batch: Batch) -> dict[date, Drops]:
    """The account decides who is asked about. It reaches no prompt."""
    ranking = Ranking(batch.verified(SNAPSHOT))
    return {
        session: ranking.drops(state, context_of(batch, session))
        for session, state in accounts_at_plan_time(batch).items()
    }


def screen_by(council: Council, batch: Batch) -> pa.Table:
    return screen(batch.verified(SNAPSHOT), library_of(batch), council, batch.policy.council, drops_of(batch))


def sentiment_by(council: Council, batch: Batch) -> pa.Table:
    return rate_sentiment(batch.verified(SCREEN), batch.finder(SNAPSHOT), library_of(batch), council)


def debate_by(council: Council, batch: Batch, screened: pa.Table, sentiments: pa.Table) -> pa.Table:
    rated = without_sessions(screened, batch.unverified(SENTIMENT))
    return debate(rated, batch.finder(SNAPSHOT), sentiments, library_of(batch), council)


SCREEN = Stage(
    tables.SCREEN,
    "council",
    lambda batch: screen_by(council_of(batch), batch),
    inputs=(SNAPSHOT, PORTFOLIO),
    checks=(ethics_check("recommendation", "BUY_CANDIDATE", "DEEP_ANALYZE"),),
)
SENTIMENT: Stage = Stage(
    tables.SENTIMENT,
    "council",
    lambda batch: sentiment_by(council_of(batch), batch),
    inputs=(SCREEN, SNAPSHOT),
    sources=(tables.NEWS, tables.FILING_TEXTS),
)
DEBATE = Stage(
    tables.DEBATE,
    "council",
    lambda batch: debate_by(council_of(batch), batch, batch.verified(SCREEN), batch.verified(SENTIMENT)),
    inputs=(SENTIMENT, SCREEN, SNAPSHOT),
    sources=(tables.NEWS, tables.FILING_TEXTS),
)
