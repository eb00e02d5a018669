"""Proposes a council from the providers' keys in the environment, and the newest models in LiteLLM's table."""

import os
import re
from datetime import date
from itertools import cycle
from typing import Literal, NamedTuple

from agency_assets.core.policy.models import DEBATERS, ModelPin, Role
from agency_assets.core.policy.pins import is_pin
from resources.models.catalog import RETIREMENT_NOTICE, listed_models, retirement_of


class Family(NamedTuple):
    """The patterns name a middle and a small tier, so that the choice follows the table as it is updated."""

    name: str
    key_variables: tuple[str, ...]
    debater: str
    quick: str


FAMILIES = (
    Family("anthropic", ("ANTHROPIC_API_KEY",), r"claude-sonnet-[\d-]+", r"claude-haiku-[\d-]+"),
    Family("openai", ("OPENAI_API_KEY",), r"gpt-[\d.]+-terra", r"gpt-[\d.]+-luna"),
    Family(
        "google",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        r"gemini/gemini-[\d.]+-flash",
        r"gemini/gemini-[\d.]+-flash-lite",
    ),
    Family("mistral", ("MISTRAL_API_KEY",), r"mistral/mistral-medium-\d{4}", r"mistral/mistral-small-\d{4}"),
)
_QUICK_ROLES: tuple[Role, ...] = ("screen", "sentiment", "classifier")


def propose_seats(today: date) -> dict[Role, ModelPin]:
    """Empty without a key. With fewer than three, a family holds more than one debater's seat."""
    keyed = [one for one in FAMILIES if any(os.environ.get(name, "").strip() for name in one.key_variables)]
    tiers = [(_newest(one, one.debater, today), _newest(one, one.quick, today)) for one in keyed]
    debaters = [pin for debater, quick in tiers if (pin := debater or quick)]
    if not debaters:
        return {}
    quick = next((quick for _, quick in tiers if quick), debaters[0])
    return dict.fromkeys(_QUICK_ROLES, quick) | dict(zip(DEBATERS, cycle(debaters)))


def _newest(family: Family, pattern: str, today: date) -> ModelPin | None:
    names = [name for name in listed_models() if re.fullmatch(pattern, name) and is_pin(name)]
    for name in sorted(names, key=lambda name: [int(part) for part in re.findall(r"\d+", name)], reverse=True):
        listed = listed_models()[name]
        thinks = listed.get("supports_reasoning") and "low" in listed.get("reasoning_effort_levels", ["low"])
        effort: Literal["low", "unset"] = "low" if thinks else "unset"
        # A fixed version that exists today was trained by today. With no cutoff, no paper session would count.
        pin = ModelPin(name=name, family=family.name, training_cutoff=today, reasoning_effort=effort)
        is_usable = all(map(listed.get, ("input_cost_per_token", "output_cost_per_token", "supports_response_schema")))
        if is_usable and (retirement_of(pin) or date.max) - RETIREMENT_NOTICE > today:
            return pin
    return None
