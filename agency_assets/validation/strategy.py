"""Which part of a policy is its strategy. Exclusions, budgets and operating settings are not."""

from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Policy
from agency_assets.llm import rulebook

_UNIVERSE = {"min_price_usd", "min_adv_usd", "min_market_cap_usd", "consensus_issuers", "reference_funds"}
_PIN = {"name", "temperature"}


def signal_hash(policy: Policy) -> str:
    """Of what decides which tickers are buys."""
    models = policy.models
    pins = [
        (role, models.pin(role).model_dump_json(include=_PIN)) for role in sorted(models.seats) if role != "classifier"
    ]
    council = rulebook.VERSION if models.council == "rules" else str(pins)
    parts = (
        policy.universe.model_dump_json(include=_UNIVERSE),
        policy.data.model_dump_json(),
        policy.council.model_dump_json(),
    )
    return digest("\n".join([council, *parts]))


def strategy_hash(policy: Policy) -> str:
    risk = policy.risk.model_dump_json(exclude={"approval_valid_minutes"})
    return digest("\n".join([signal_hash(policy), risk, policy.exits.model_dump_json(exclude={"ask_before_exits"})]))


def configuration_id(policy: Policy) -> str:
    """Trying other tickers is a trial too, though it restarts no clock."""
    listed = sorted((ticker, review.themes) for ticker, review in policy.candidates.reviews.items())
    return digest(f"{strategy_hash(policy)}\n{listed}")[:16]
