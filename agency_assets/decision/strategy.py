"""Which part of a policy is its strategy. Exclusions, budgets and operating settings are not."""

from collections.abc import Collection

from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import RULES_VERSION, Policy
from agency_assets.core.policy.strategy import Strategy

_UNIVERSE = {"min_price_usd", "min_adv_usd", "min_market_cap_usd", "consensus_issuers", "reference_funds", "member_of"}
_PIN = {"name", "temperature", "reasoning_effort"}
_SWEPT = {"max_hold_trading_days", "initial_stop_atr_mult", "take_profit_r_mult"}
_REVIEW = {"themes", "theme_is_core", "answers"}
_WINDOWS = {"train_sessions", "purge_sessions", "embargo_sessions", "test_sessions"}
_GRID = {"sweep_holding_sessions", "sweep_stop_atr", "sweep_target_r"}


def signal_hash(policy: Policy, rules_version: int = RULES_VERSION) -> str:
    """Of what decides which tickers are buys."""
    models = policy.models
    pins = [
        (role, models.pin(role).model_dump_json(include=_PIN)) for role in sorted(models.seats) if role != "classifier"
    ]
    rules = f"rules-{rules_version}"
    council = rules if models.council == "rules" else str(pins) + rules * (rules_version > 1)
    parts = (
        policy.universe.model_dump_json(include=_UNIVERSE),
        policy.data.model_dump_json(),
        policy.council.model_dump_json(),
    )
    own = [] if policy.strategy == Strategy() else [policy.strategy.model_dump_json()]
    return digest("\n".join([council, *parts, *own]))


def strategy_hash(policy: Policy, without_exits: Collection[str] = (), rules_version: int = RULES_VERSION) -> str:
    """The strategy's id."""
    risk = policy.risk.model_dump_json(exclude={"approval_valid_minutes"})
    exits = policy.exits.model_dump_json(exclude={"ask_before_exits", *without_exits})
    return digest("\n".join([signal_hash(policy, rules_version), risk, exits]))


def sweep_id(policy: Policy, label: str) -> str:
    """The same point of the grid is another trial under other signals, sizes or remaining exits."""
    return digest(f"{strategy_hash(policy, _SWEPT)}/{label}")[:16]


def configuration_id(policy: Policy) -> str:
    """Whatever can change the result is a trial: other tickers, costs or folds too, though they restart no clock."""
    candidates = policy.candidates
    parts = (
        strategy_hash(policy),
        sorted((ticker, review.model_dump_json(include=_REVIEW)) for ticker, review in candidates.reviews.items()),
        sorted((ticker, exclusion.since) for ticker, exclusion in candidates.exclusions.items()),
        policy.universe.model_dump_json(),
        policy.simulation.model_dump_json(),
        policy.validation.model_dump_json(include=_WINDOWS | _GRID),
    )
    return digest("\n".join(map(str, parts)))[:16]
