"""A gate passes, fails or cannot be evaluated, and keeps the value and the limit."""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

Outcome = Literal["pass", "fail", "not_evaluated"]
Mode = Literal["demo", "replay", "paper"]


class Gate(NamedTuple):
    name: str
    outcome: Outcome
    value: float | None = None
    limit: float | None = None

    def explain(self) -> str:
        if self.outcome == "not_evaluated":
            return f"{self.name} could not be evaluated"
        if self.value is None or self.limit is None:
            return self.name
        return f"{self.name}: {self.value:,.6g} against a limit of {self.limit:,.6g}"


@cache
def require(name: str, holds: bool | None) -> Gate:
    return Gate(name, "not_evaluated" if holds is None else "pass" if holds else "fail")


@cache
def require_each(**holds: bool | None) -> tuple[Gate, ...]:
    """In their order. A replay meets the same few answers over and over, so it shares their gates."""
    return tuple(require(name, answer) for name, answer in holds.items())


def at_most(name: str, value: float | None, limit: float) -> Gate:
    if value is None:
        return Gate(name, "not_evaluated", None, limit)
    return Gate(name, "pass" if value <= limit else "fail", value, limit)


def at_least(name: str, value: float, limit: float) -> Gate:
    return Gate(name, "pass" if value >= limit else "fail", value, limit)


def blocks_when_unknown(mode: Mode) -> bool:
    """History has no quotes and only some calendars, so a replay lists what it could not judge."""
    return mode == "paper"


def first_refusal(gates: Iterable[Gate], mode: Mode) -> Gate | None:
    for gate in gates:
        if gate.outcome != "pass" and (gate.outcome == "fail" or blocks_when_unknown(mode)):
            return gate
    return None


def not_evaluated(gates: Iterable[Gate]) -> list[str]:
    return [gate.name for gate in gates if gate.outcome == "not_evaluated"]
