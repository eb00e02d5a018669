"""Which models sit where, and what they may cost."""

from datetime import date
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from agency_assets.core.policy.pins import is_pin
from agency_assets.core.policy.setting import added_setting, setting
from agency_assets.core.schema import Model

Role = Literal["screen", "bull", "bear", "risk", "sentiment", "judge", "classifier"]
ROLES: tuple[Role, ...] = get_args(Role)
ResearchRole = Literal["researcher", "analyst", "strategist", "critic", "risk"]
RESEARCH_ROLES: tuple[ResearchRole, ...] = get_args(ResearchRole)
DEBATERS: tuple[Role, ...] = ("bull", "bear", "risk")
_NEEDED: tuple[Role, ...] = ("screen", *DEBATERS)
_DECIDING: tuple[Role, ...] = (*_NEEDED, "judge")


class ModelPin(Model):
    name: str = Field(min_length=1)
    family: str = Field(min_length=1)
    training_cutoff: date | Literal["unknown"] = "unknown"
    retires_on: date | Literal["unknown"] = "unknown"
    successor: str = ""
    base_url: str = Field(default="", pattern=r"^$|^https?://[^@\s]+$")
    key_variable: str = Field(default="", pattern=r"^$|^[A-Z][A-Z0-9_]*$")
    temperature: float | Literal["unset"] = setting("unset", "Some models refuse any value.", within=(0, 2))
    max_tokens: int = setting(600, "The longest reply, without its thinking.", ge=16, le=100_000)
    reasoning_effort: Literal["unset", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = added_setting(
        "unset", "How long it thinks before it answers. unset leaves that to the provider."
    )
    thinking_tokens: int | Literal["auto"] = added_setting(
        "auto", "The room for thinking, on top of max_tokens. auto goes by reasoning_effort.", within=(0, 100_000)
    )
    context_tokens: int | Literal["auto"] = added_setting(
        "auto", "The most that prompt and reply may take. auto asks LiteLLM's table, or Ollama.", within=(512, 10**8)
    )
    requests_per_minute: float | Literal["auto"] = added_setting(
        "auto", "Calls are spaced out to this rate. auto slows down only after a 429.", within=(0.1, 10**6)
    )
    response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    usd_per_million_input: float | Literal["listed"] = setting("listed", "The price of tokens sent.", within=(0, 1000))
    usd_per_million_output: float | Literal["listed"] = setting(
        "listed", "The price of tokens received.", within=(0, 10_000)
    )

    @model_validator(mode="after")
    def _prices_are_not_negative(self) -> Self:
        if any(
            isinstance(price, float) and price < 0
            for price in (self.usd_per_million_input, self.usd_per_million_output)
        ):
            raise ValueError("A price cannot be negative")
        return self


class ModelPolicy(Model):
    """The model council. Keys do not belong here: LiteLLM reads them from the environment."""

    council: Literal["rules", "llm"] = setting(
        "rules", "Who screens and debates. A model that fails is a hold, never the rules."
    )
    models: dict[str, ModelPin] = setting(
        {},
        "By a short name of your own: name (LiteLLM's, of a fixed version), family, training_cutoff, retires_on, "
        "successor, base_url, key_variable, temperature, max_tokens, reasoning_effort, thinking_tokens, "
        "context_tokens, requests_per_minute, response_format, usd_per_million_input and usd_per_million_output.",
    )
    seats: dict[Role, str] = setting(
        {}, "Which of those holds screen, bull, bear and risk, and optionally sentiment, judge and classifier."
    )
    research_seats: dict[ResearchRole, str] = setting(
        {},
        "Which of those holds researcher, analyst, strategist, critic and risk in research reports; rules hold the "
        "rest. The critic's family must differ from the strategist's. These seats have no say in a trade.",
    )
    shadow_seats: dict[str, str] = setting(
        {}, "Which votes for the shadow CIO as trader, risk, analyst, macro, institutional or news. Rules do the rest."
    )
    allow_single_family: bool = setting(
        False, "Models of one family share their blind spots, so a paper home needs three, or this."
    )
    hide_identity: bool = setting(
        False, "In a replay, hides tickers, names and dates, which a model may remember the future of."
    )
    daily_budget_usd: float = setting(
        5.0,
        "At 70 % a warning; from 90 % no debate; at 100 % no call; at 150 % the kill switch.",
        within=(0, 5000),
        gt=0,
    )
    monthly_budget_usd: float = setting(100.0, "The same ladder, for the calendar month.", within=(0, 50_000), gt=0)
    unlisted_usd_per_million: float = setting(
        75.0, "Charged for a model with no known price: dear, so as never to undercount.", within=(0.1, 1000), gt=0
    )
    timeout_seconds: float = setting(60.0, "A model that is silent for this long has failed that try.", gt=0, le=3600)
    retries: int = setting(
        2,
        "Further tries after a timeout or a server error. Waiting out a rate limit uses none, and needs at least 1. "
        "A bad reply is never retried.",
        ge=0,
        le=5,
    )
    backoff_seconds: float = setting(1.0, "The wait before the first of them; it doubles.", ge=0, le=60)
    concurrent_calls: int = setting(16, "At once, per provider or server.", ge=1, le=128)
    min_calibration_decisions: int = setting(
        100, "With this many outcomes, a fitted curve replaces the fixed shrinkage.", within=(20, 100_000), ge=20
    )

    @model_validator(mode="after")
    def _seats_are_filled_with_pins(self) -> Self:
        successors = {f"the successor of {alias}": pin.successor for alias, pin in self.models.items() if pin.successor}
        for user, alias in (*self.seats.items(), *self.research_seats.items(), *successors.items()):
            if alias not in self.models:
                raise ValueError(f"{user} is {alias!r}, which is not among the models")
        if self.council == "llm" and (empty := [role for role in _NEEDED if role not in self.seats]):
            raise ValueError(f"the model council needs seats for {', '.join(empty)}")
        deciding = [self.models[alias] for role, alias in self.seats.items() if role in _DECIDING]
        for pin in (*deciding, *(self.models[pin.successor] for pin in deciding if pin.successor)):
            # On a server of one's own, a name changes only when one changes it.
            if not pin.base_url and not is_pin(pin.name):
                raise ValueError(
                    f"{pin.name} is a name that its provider can move. Use a dated version, or a fixed name such as "
                    "claude-sonnet-4-6, gpt-5.6-terra or gemini/gemini-3.5-flash"
                )
        return self

    def pin(self, role: Role) -> ModelPin:
        return self.models[self.seats[role]]

    @property
    def seated(self) -> dict[str, ModelPin]:
        """By short name, each model that holds a seat of any kind."""
        aliases = (*self.seats.values(), *self.research_seats.values(), *self.shadow_seats.values())
        return {alias: self.models[alias] for alias in aliases if alias in self.models}

    @property
    def debate_families(self) -> int:
        return len({self.pin(role).family.casefold() for role in DEBATERS})

    @property
    def model_set(self) -> str:
        return " + ".join(sorted({self.pin(role).name for role in DEBATERS}))

    def may_remember(self, session: date) -> bool:
        """Whether a seated model's training may include that session's future."""
        cutoffs = [self.models[alias].training_cutoff for role, alias in self.seats.items() if role != "classifier"]
        return any(cutoff == "unknown" or session <= cutoff for cutoff in cutoffs)

    def with_successors(self) -> "ModelPolicy":
        """The classifier decides nothing, so it has no shadow."""
        successors = {role: self.models[alias].successor or alias for role, alias in self.seats.items()}
        seats = self.seats | {role: alias for role, alias in successors.items() if role != "classifier"}
        return self.model_copy(update={"seats": seats})
