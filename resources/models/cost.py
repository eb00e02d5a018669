"""What a session with models is likely to cost at most."""

from typing import NamedTuple

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import DEBATERS, ModelPin, ModelPolicy, Role
from resources.models.catalog import price_of, thinking_tokens

_TYPICAL_TOKENS: dict[Role, tuple[int, int]] = {
    "screen": (950, 80),
    "sentiment": (650, 100),
    "judge": (2200, 60),
    **dict.fromkeys(DEBATERS, (1500, 180)),
}
"""A call's prompt with its schema, and its reply. `make bench NAME=council` measures the screen and the debate."""
_ROUNDS_WITH_BALLOT = 4
_USED_SHARE_OF_THINKING_ROOM = 1 / 8
"""An assumption: no provider says how long a model will think."""


class Estimate(NamedTuple):
    calls: int
    usd: float
    is_guess: bool


def session_estimate(policy: Policy, personas: int) -> Estimate:
    models, listed = policy.models, policy.council.shortlist_size
    calls = {"screen": policy.council.screen_size * personas, "sentiment": listed, "judge": listed}
    calls |= dict.fromkeys(DEBATERS, listed * _ROUNDS_WITH_BALLOT)
    councils = [models, *[models.with_successors()] * (models.with_successors() != models)]
    seats = [(role, one.pin(role)) for one in councils for role in one.seats if role in calls]
    return Estimate(
        sum(calls[role] for role, _ in seats),
        sum(calls[role] * _typical_usd(role, pin, models) for role, pin in seats),
        any(price_of(pin, models).is_guess for _, pin in seats),
    )


def _typical_usd(role: Role, pin: ModelPin, models: ModelPolicy) -> float:
    prompt, reply = _TYPICAL_TOKENS[role]
    return price_of(pin, models).of(prompt, reply + thinking_tokens(pin) * _USED_SHARE_OF_THINKING_ROOM)
