"""What LiteLLM's bundled table says of a model: price, retirement, context and thinking. A pin's own value wins."""

import json
from datetime import date, timedelta
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from agency_assets.core.policy.models import ModelPin, ModelPolicy

RETIREMENT_NOTICE = timedelta(days=60)
_THINKING_TOKENS = {
    "none": 0,
    "minimal": 2048,
    "low": 4096,
    "unset": 8192,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 32_768,
    "max": 32_768,
}


class Price(NamedTuple):
    input_usd: float
    output_usd: float
    is_guess: bool

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input_usd + output_tokens * self.output_usd) / 1e6


@cache
def listed_models() -> dict[str, dict[str, Any]]:
    """Read without the seconds that importing LiteLLM takes."""
    spec = find_spec("litellm")
    package = Path(spec.origin if spec and spec.origin else "")
    return dict(json.loads(package.with_name("model_prices_and_context_window_backup.json").read_bytes()))


def listing(pin: ModelPin) -> dict[str, Any]:
    """Another server's model of the same name is another model."""
    if pin.base_url:
        return {}
    return listed_models().get(pin.name) or listed_models().get(pin.name.partition("/")[2], {})


def price_of(pin: ModelPin, policy: ModelPolicy) -> Price:
    listed = listing(pin)
    prices = [
        stated if stated != "listed" else listed[name] * 1e6 if listed.get(name) else None
        for stated, name in (
            (pin.usd_per_million_input, "input_cost_per_token"),
            (pin.usd_per_million_output, "output_cost_per_token"),
        )
    ]
    input_usd, output_usd = (policy.unlisted_usd_per_million if price is None else price for price in prices)
    return Price(input_usd, output_usd, None in prices)


def provider_of(pin: ModelPin) -> str:
    return pin.base_url or str(listed_models().get(pin.name, {}).get("litellm_provider") or pin.name.partition("/")[0])


def thinking_tokens(pin: ModelPin, *, is_seen_thinking: bool = False) -> int:
    """Providers count thinking as part of the reply, so it needs room on top of max_tokens."""
    if pin.thinking_tokens != "auto":
        return pin.thinking_tokens
    if is_seen_thinking:  # Some think even when they are told not to.
        return _THINKING_TOKENS[pin.reasoning_effort] or _THINKING_TOKENS["low"]
    thinks = pin.reasoning_effort != "unset" or listing(pin).get("supports_reasoning")
    return _THINKING_TOKENS[pin.reasoning_effort] if thinks else 0


def retirement_of(pin: ModelPin) -> date | None:
    if pin.retires_on != "unknown":
        return pin.retires_on
    listed = listing(pin).get("deprecation_date")
    return date.fromisoformat(listed) if listed else None


def retirement_warnings(models: ModelPolicy, today: date) -> list[str]:
    return [
        f"{pin.name} {'retired' if day < today else 'retires'} on {day}. "
        + (
            f"See how {pin.successor} compares: agency models"
            if pin.successor
            else f"Give {alias} a successor in models.yaml."
        )
        for alias, pin in models.seated.items()
        if (day := retirement_of(pin)) and day - RETIREMENT_NOTICE <= today
    ]
