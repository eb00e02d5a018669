"""What the council needs from the one gateway through which every model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel

from agency_assets.core.contracts import research, war_room
from agency_assets.core.policy.models import ModelPin

T = TypeVar("T", bound=BaseModel)
OWN_BUDGETS = (research.CALL_PURPOSE, war_room.CALL_PURPOSE)
"""The purposes that the council's budget does not pay for."""
CHECK_PURPOSE = "doctor"
"""The council's budget pays for it, but it belongs to no plan."""


@dataclass(frozen=True)
class Question(Generic[T]):
    model: ModelPin
    agent: str
    purpose: str
    session: date
    ticker: str
    instructions: str
    prompt: str
    schema: type[T]
    is_deep: bool
    """Deep questions are the first to stop as the budget runs out."""


class Failure(str):
    """Why there is no answer."""

    reply = ""
    is_over_budget = False


class Gateway(Protocol):
    def ask(self, questions: Sequence[Question[T]]) -> list[T | Failure]:
        """Asks them side by side. In place of an answer that is missing or invalid stands the reason."""
