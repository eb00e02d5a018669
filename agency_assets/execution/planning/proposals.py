"""What a paper session puts to the operator: its planned buys, then the CIO's escalations."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from agency_assets.compliance.wording import next_earnings, one_line
from agency_assets.core import tables
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.plain_words import readable
from agency_assets.execution.assets import SIZED_ORDER
from agency_assets.execution.planning.arguments import for_and_against
from agency_assets.execution.planning.sizing import decisions_by_session, plan_orders
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import context_of


class Proposal(NamedTuple):
    plan: SizedOrder
    case: Sequence[str] = ()
    """The best arguments for and against, and the CIO's reason."""
    is_escalation: bool = False
    is_verified: bool = True
    """Otherwise the order gate refuses it, and so records why nothing was bought."""
    company: str | None = None
    earnings: str = next_earnings(None, is_estimated=False, has_calendar=False)


def proposals_of(batch: Batch) -> list[Proposal]:
    """Nothing, unless the plan has passed its checks on exactly the rows that are there now."""
    [session] = batch.sessions
    if batch.unverified(SIZED_ORDER):
        return []
    planned = [SizedOrder.model_construct(**row) for row in batch.rows(tables.SIZED_ORDER).to_pylist()]
    state = PortfolioState.model_validate(batch.rows(tables.PORTFOLIO).to_pylist()[0])
    escalated = [
        plan_orders([decision | {"action": "buy"}], state, context_of(batch, session))[0]
        for decision in decisions_by_session(batch.rows(tables.DECISION))[session]
        if decision["action"] == "ESCALATE_HITL"
    ]
    return [
        _proposal(batch, plan, is_escalation)
        for is_escalation, plans in ((False, planned), (True, escalated))
        for plan in sorted(plans, key=lambda plan: plan.shortlist_rank)
        if plan.action == "buy"
    ]


def _proposal(batch: Batch, plan: SizedOrder, is_escalation: bool) -> Proposal:
    own = pc.field("ticker") == plan.ticker
    snapshot, ballots = batch.rows(tables.SNAPSHOT).filter(own), batch.rows(tables.DEBATE).filter(own).to_pylist()
    [facts], [decision] = snapshot.to_pylist(), batch.rows(tables.DECISION).filter(own).to_pylist()
    cio = f"CIO: {one_line(readable(decision['human_readable_reason']))}"
    return Proposal(
        plan,
        [*for_and_against(ballots, snapshot, batch.policy.strategy), cio],
        is_escalation,
        earnings=next_earnings(
            facts["next_earnings_date"], facts["is_earnings_date_estimated"], facts["has_earnings_calendar"]
        ),
    )
