"""All policy files together, and the conditions that a session runs under."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from pydantic import model_validator

from agency_assets.core.gates import Mode
from agency_assets.core.ids import digest
from agency_assets.core.policy.analysis import CouncilPolicy, DataPolicy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.setting import added_setting
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy, SimulationPolicy
from agency_assets.core.policy.universe import Candidates, UniversePolicy
from agency_assets.core.policy.validation import ValidationPolicy
from agency_assets.core.schema import Columns, Model
from agency_assets.core.tables import hashed_columns

RULES_VERSION = 2
"""Raise it with any change that decides, sizes or exits differently under the same policy and data."""


class Policy(Model):
    """Each field is one file in a home's policy folder."""

    universe: UniversePolicy = UniversePolicy()
    candidates: Candidates = Candidates()
    data: DataPolicy = DataPolicy()
    strategy: Strategy = added_setting(Strategy(), "What is ranked, and who votes.")
    council: CouncilPolicy = CouncilPolicy()
    models: ModelPolicy = ModelPolicy()
    risk: RiskPolicy = RiskPolicy()
    exits: ExitPolicy = ExitPolicy()
    simulation: SimulationPolicy = SimulationPolicy()
    validation: ValidationPolicy = ValidationPolicy()

    @model_validator(mode="after")
    def _reviews_use_known_themes(self) -> Self:
        for ticker, review in self.candidates.reviews.items():
            if unknown := set(review.themes) - set(self.universe.themes):
                raise ValueError(
                    f"{ticker} has the theme {min(unknown)!r}. Use one of {', '.join(self.universe.themes)}, "
                    "or add it to themes in universe.yaml"
                )
        return self


@dataclass(frozen=True)
class Conditions:
    """What a plan depends on besides data. The ledger keeps them, so a past session comes out the same."""

    policy: Policy
    policy_hash: str
    mode: Mode
    is_halted: bool
    arrived_by: datetime | None = None
    """In a paper home, the moment after which new data no longer reaches the session."""
    is_traded: bool = False
    """Such a session uses only the model replies that are stored."""
    rules_version: int = RULES_VERSION
    columns: tuple[str, Columns] = field(default_factory=hashed_columns)
    """The columns that the session's hashes cover, with their id."""

    @property
    def has_earlier_rules(self) -> bool:
        """No code is kept for those, so the session's plan stays as it is stored."""
        return self.rules_version != RULES_VERSION

    @property
    def terms(self) -> dict[str, Any]:
        """As the ledger records them."""
        versions = {"rules_version": self.rules_version, "columns_id": self.columns[0]}
        return {"policy_hash": self.policy_hash, "is_halted": self.is_halted} | versions

    @classmethod
    def of(cls, policy: Policy, mode: Mode, is_halted: bool = False) -> "Conditions":
        return cls(policy, digest(policy.model_dump_json()), mode, is_halted)
