"""Connects the chain's rules to a home."""

from collections.abc import Iterator, Sequence
from datetime import date

from agency_assets import stages
from agency_assets.batch import Batch
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions
from agency_assets.llm.rule_council import RuleCouncil
from resources.home import Home


def new_batch(home: Home, sessions: Sequence[date], conditions: Conditions) -> Batch:
    return Batch(sessions, conditions, home.lake, home.ledger, RuleCouncil(), stages.CHAIN)


def batches(home: Home, sessions: Sequence[date]) -> Iterator[Batch]:
    """Each session under the policy of its day, or under today's if it was never traded."""
    return (new_batch(home, run, conditions) for conditions, run in home.conditions_of(sessions))


def plannable_span(home: Home) -> tuple[date, date]:
    """A plan needs the previous session's bar."""
    first, last = home.bar_span()
    return nyse().shift(first, 1), nyse().shift(last, 1)


def require_plannable(home: Home, session: date) -> date:
    first, last = plannable_span(home)
    if not first <= nyse().require_session(session) <= last:
        raise AgencyError(f"There are no prices for {session}. Use a session from {first} to {last}, or import more.")
    return session
