"""All that the agents may know about one ticker, and what each of them has been shown of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from agency_assets.core.contracts.council import PersonaVote
from agency_assets.core.contracts.research import Document, Stance
from agency_assets.core.gateway import Gateway
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.tools import OutsideTools
from agency_assets.research.prices import Bars, Prices


@dataclass(frozen=True)
class Case:
    session: date
    ticker: str
    company: str | None
    conditions: Conditions
    entry: dict[str, Any]
    """Its row of the universe."""
    snapshot: dict[str, Any]
    numbers: dict[str, float]
    screen_rank: int | None
    votes: list[PersonaVote]
    bars: Bars
    prices: Prices
    documents: dict[str, Document]
    peers: list[str]
    """The tickers that are researched or listed with it."""
    history: list[dict[str, Any]]
    """Its reports of earlier sessions, in brief."""

    def at_most(self, stance: Stance) -> Stance:
        """Whoever proposes it, no report says buy of a ticker that is excluded, or whose data are in doubt."""
        if self.entry["ethics_verdict"] == "fail":
            return "avoid"
        is_doubtful = self.entry["status"] == "EXCLUDED" or self.snapshot["data_quality_failures"]
        return "watch" if stance == "buy" and is_doubtful else stance


@dataclass(frozen=True)
class World:
    gateway: Gateway | None
    outside: OutsideTools | None
    """None for a past session, and while the kill switch is set."""
    now: Callable[[], datetime]
    is_current: bool


@dataclass
class Evidence:
    """Only code writes here, so a citation is checked against the lake and never against a model's word."""

    numbers: dict[str, float] = field(default_factory=dict)
    documents: dict[str, Document] = field(default_factory=dict)

    def add(self, numbers: Mapping[str, float | None]) -> dict[str, float]:
        known = {name: float(value) for name, value in numbers.items() if value is not None}
        self.numbers |= known
        return known

    def __or__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.numbers | other.numbers, self.documents | other.documents)
