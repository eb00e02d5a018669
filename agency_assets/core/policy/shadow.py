"""The shadow CIO's profile. It is no part of the policy bundle: a mistake in it must not stop a plan."""

from typing import Annotated, Literal, NoReturn, get_args

from pydantic import Field, field_validator

from agency_assets.core.contracts.war_room import VOTERS, Voter
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.setting import fraction, setting
from agency_assets.core.schema import Model

MOST_WEIGHT_SESSIONS = 200
Prohibited = Literal[
    "executeTrade", "modify_risk_rule", "change_global_freeze", "access_broker_credentials", "veto_execution"
]


class ProhibitedActionError(AgencyError):
    """The shadow CIO tried what its profile forbids."""


def refuse(action: Prohibited, attempt: str) -> NoReturn:
    raise ProhibitedActionError(f"The shadow CIO may not {attempt} ({action}).")


class CioProfile(Model):
    """The shadow CIO. Nothing here reaches a plan, an order or the strategy's hash, and no value ends the shadow."""

    agent_id: str = setting("cio_shadow_v1", "Stored with each opinion.", pattern=r"^\w{1,64}$")
    agent_name: str = setting("Chief Investment Officer (Shadow)", "Heads its report.", min_length=1)
    agent_version: int = setting(
        1, "Raise it with a change: readiness counts only this version. It may not fall.", ge=1, le=1_000_000
    )
    mission: str = setting(
        "Record the decision that the combined evidence supports, beside the real one.", "Its purpose.", min_length=1
    )
    responsibilities: list[str] = setting(
        ["Read the analysis", "Read the shortlist", "Fuse six votes", "Record an opinion, linked to the real decision"],
        "What it does.",
        min_length=1,
    )
    prohibited_actions: list[Prohibited] = setting(list(get_args(Prohibited)), "Code enforces these; none may go.")
    inputs: list[str] = setting(
        ["feature_snapshot", "cio_decision", "portfolio_state", "holdings", "news", "bars", "policy"],
        "What it reads.",
        min_length=1,
    )
    activation_policy: Literal["shadow_only"] = setting("shadow_only", "The only value.")
    priority_class: Literal["P1_ANALYSIS"] = setting("P1_ANALYSIS", "It runs after the plan. The only value.")
    analysis_role: Literal["cio"] = setting("cio", "The only value.")
    reliability_profile: dict[Literal["hit_rate", "avg_confidence", "last_evaluated"], str] = setting(
        {}, "Optional: your note of hit_rate, avg_confidence and last_evaluated, which agency shadow measures."
    )
    visibility: Literal["shadow"] = setting("shadow", "Its opinion is on no approval card. The only value.")
    fallback_action: Literal["NO_OPINION"] = setting("NO_OPINION", "What a failure records. The only value.")
    model_profile: str = setting("claude_sonnet_4_6", "The short name of a model in policy/models.yaml.", min_length=1)
    use_model_profile: bool = setting(
        False, "Whether that model votes wherever shadow_seats in models.yaml names none. Otherwise rules do."
    )
    daily_budget_usd: float = setting(
        1.0, "For its model calls, on top of the council's budget.", within=(0, 5000), gt=0
    )
    monthly_budget_usd: float = setting(20.0, "The same, for the calendar month.", within=(0, 50_000), gt=0)
    quorum: int = setting(3, "With fewer votes, or none from risk, there is no opinion.", ge=2, le=len(VOTERS))
    min_consensus: float = fraction(
        0.15, "A BUY or SELL needs this weighted consensus, whatever the head count.", within=(0.01, 1)
    )
    split_size: float = fraction(
        0.67, "A proposal that needed the casting vote is cut to this share.", within=(0.05, 1)
    )
    weights: dict[Voter, Annotated[float, Field(gt=0, le=10)]] = setting(
        {voter: 1.5 if voter == "risk" else 1.0 for voter in VOTERS},
        "Each is scaled by the voter's recent hit rate, except that of risk.",
        within=(0.01, 10),
    )
    weight_sessions: int = setting(30, "The sessions of outcomes behind that hit rate.", ge=1, le=MOST_WEIGHT_SESSIONS)
    min_sessions: int = setting(60, "Sessions with an opinion that readiness asks for.", within=(1, 2500), ge=1)

    @field_validator("prohibited_actions")
    @classmethod
    def _none_is_lifted(cls, actions: list[Prohibited]) -> list[Prohibited]:
        if lifted := [action for action in get_args(Prohibited) if action not in actions]:
            raise ValueError(f"It must include {', '.join(lifted)}")
        return actions

    @field_validator("weights")
    @classmethod
    def _each_voter_has_one(cls, weights: dict[Voter, float]) -> dict[Voter, float]:
        if missing := [voter for voter in VOTERS if voter not in weights]:
            raise ValueError(f"It must include {', '.join(missing)}")
        return weights
