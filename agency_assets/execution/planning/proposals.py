"""What a paper session puts to the operator: its planned buys, then the CIO's escalations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agency_assets.compliance.wording import one_line
from agency_assets.core import tables
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.execution.assets import SIZED_ORDER
from agency_assets.execution.planning.sizing import decisions_by_session, plan_orders
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import context_of

Row = dict[str, Any]


class Proposal(NamedTuple):
    plan: SizedOrder
    case: Sequence[str] = ()
    """The CIO's reason, and each seat's best argument."""
    is_escalation: bool = False
    is_verified: bool = True
    """Otherwise the order gate refuses it, and so records why nothing was bought."""


def proposals_of(batch: Batch) -> list[Proposal]:
    """Nothing, unless the plan has passed its checks on exactly the rows that are there now."""
    [session] = batch.sessions
    if batch.unverified(SIZED_ORDER):
        return []
    reasons = {row["ticker"]: row["human_readable_reason"] for row in batch.rows(tables.DECISION).to_pylist()}
    ballots = batch.rows(tables.DEBATE).to_pylist()
    planned = [SizedOrder.model_construct(**row) for row in batch.rows(tables.SIZED_ORDER).to_pylist()]
    state = PortfolioState.model_validate(batch.rows(tables.PORTFOLIO).to_pylist()[0])
    escalated = [
        plan_orders([decision | {"action": "buy"}], state, context_of(batch, session))[0]
        for decision in decisions_by_session(batch.rows(tables.DECISION))[session]
        if decision["action"] == "ESCALATE_HITL"
    ]
    return [
        Proposal(
            plan,
            [
                f"CIO: {one_line(reasons[plan.ticker])}",
                *(_best(one) for one in ballots if one["ticker"] == plan.ticker),
            ],
            is_escalation,
        )
        for is_escalation, plans in ((False, planned), (True, escalated))
        for plan in sorted(plans, key=lambda plan: plan.shortlist_rank)
        if plan.action == "buy"
    ]


def _best(ballot: Row) -> str:
    """A seat leads with its best claim. One whose citation does not hold is passed over."""
    seat = ballot["seat"].capitalize()
    if ballot["failure"]:
        return f"{seat}: no ballot."
    supported = [argument for argument in ballot["arguments"] if argument["is_supported"]]
    best = min(supported, key=lambda argument: argument["round"], default=None)
    return f"{seat} ({ballot['final_signal']}): {one_line(best['claim']) if best else 'no supported argument.'}"
