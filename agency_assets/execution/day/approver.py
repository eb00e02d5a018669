"""Who answers for a trading day's orders."""

import secrets
from collections.abc import Iterator
from typing import Protocol

from agency_assets.compliance.approval import AUTOMATIC, Approval, Signer
from agency_assets.core.broker import Clock
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import EntryOrder, Position, RiskState
from agency_assets.execution.exits.exit_rules import Sale
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.portfolio.session_context import SessionContext

AUTOMATIC_RESUME = "the automatic operator resumed trading after a drawdown halt"


class Approver(Protocol):
    signer: Signer
    answers_at_once: bool

    def ask_to_buy(self, order: EntryOrder, proposal: Proposal, policy: Policy) -> Approval | None:
        """None unless the answer is yes, and comes at once."""

    def may_sell(self, position: Position, sale: Sale, policy: Policy) -> bool:
        """Asked only about a position whose exit plan says so."""

    def awaited_orders(self) -> list[EntryOrder]:
        return []

    def later_approvals(self) -> Iterator[tuple[EntryOrder, Approval]]:
        """Each is used up when the caller asks for the next."""
        return iter(())

    def lapse(self, *, is_stopped: bool) -> None:
        """Ends the requests that can no longer be approved."""
        return

    def why_resume(self, risk: RiskState, context: SessionContext) -> str | None:
        """Asked at each close. A person resumes with a command instead."""
        return None


class AutomaticApprover(Approver):
    """Stands in for the operator of a demo or replay. Only a simulated account accepts it."""

    answers_at_once = True

    def __init__(self, clock: Clock) -> None:
        self.signer, self._clock = Signer(secrets.token_bytes(32)), clock

    def ask_to_buy(self, order: EntryOrder, *_: object) -> Approval:
        return self.signer.sign(order, AUTOMATIC, self._clock.now())

    def may_sell(self, *_: object) -> bool:
        return True

    def why_resume(self, risk: RiskState, context: SessionContext) -> str | None:
        waited = context.policy.simulation.auto_resume_sessions
        return (
            AUTOMATIC_RESUME if risk.latched_on and nyse().shift(risk.latched_on, waited) <= context.session else None
        )


class DryRunApprover(AutomaticApprover):
    """For a paper home on the simulator. Cards from before the dry run began still come to their end."""

    def __init__(self, clock: Clock, operator: Approver) -> None:
        self.signer, self._clock, self._operator = operator.signer, clock, operator

    def later_approvals(self) -> Iterator[tuple[EntryOrder, Approval]]:
        return self._operator.later_approvals()

    def lapse(self, *, is_stopped: bool) -> None:
        self._operator.lapse(is_stopped=is_stopped)
