"""What a session with models is likely to cost at most."""

from typing import NamedTuple

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import DEBATERS, Role
from resources.models.litellm_client import price_of

_TYPICAL_TOKENS: dict[Role, tuple[int, int]] = {
    "screen": (800, 80),
    "sentiment": (450, 100),
    "judge": (1800, 60),
    **dict.fromkeys(DEBATERS, (1500, 180)),
}
_ROUNDS_WITH_BALLOT = 4


class Estimate(NamedTuple):
    calls: int
    usd: float
    is_guess: bool


def session_estimate(policy: Policy, personas: int) -> Estimate:
    models, listed = policy.models, policy.council.shortlist_size
    calls = {"screen": policy.council.screen_size * personas, "sentiment": listed, "judge": listed}
    calls |= dict.fromkeys(DEBATERS, listed * _ROUNDS_WITH_BALLOT)
    councils = [models, *[models.with_successors()] * (models.with_successors() != models)]
    seats = [(role, price_of(one.pin(role), one)) for one in councils for role in one.seats if role in calls]
    return Estimate(
        sum(calls[role] for role, _ in seats),
        sum(calls[role] * price.of(*_TYPICAL_TOKENS[role]) for role, price in seats),
        any(price.is_guess for _, price in seats),
    )
