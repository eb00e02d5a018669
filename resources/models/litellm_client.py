"""One call through LiteLLM, and what a model's tokens cost."""

import json
import os
import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, cast

from pydantic import BaseModel

from agency_assets.core.gateway import Question
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from resources.runtime.secrets import REDACTED

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_SHORTEST_KEY = 8
_VERSION_DATE = re.compile(r"(20\d\d)-?(\d\d)-?(\d\d)")


class Price(NamedTuple):
    input_usd: float
    output_usd: float
    is_guess: bool

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input_usd + output_tokens * self.output_usd) / 1e6


class Completion(NamedTuple):
    text: str
    problem: str | None
    input_tokens: int | None
    output_tokens: int | None


class CallError(Exception):
    """Its text is ours: a provider's own can quote the key."""

    def __init__(self, reason: str, may_pass: bool, may_be_billed: bool) -> None:
        super().__init__(reason)
        self.may_pass, self.may_be_billed = may_pass, may_be_billed


@cache
def _price_list() -> dict[str, Any]:
    """LiteLLM's own table, read without the seconds that importing it takes."""
    spec = find_spec("litellm")
    return dict(
        json.loads(
            Path(spec.origin if spec and spec.origin else "")
            .with_name("model_prices_and_context_window_backup.json")
            .read_bytes()
        )
    )


def price_of(pin: ModelPin, policy: ModelPolicy) -> Price:
    # Another server's model of the same name has another price.
    listed = {} if pin.base_url else _price_list().get(pin.name) or _price_list().get(pin.name.partition("/")[2], {})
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
    return pin.base_url or str(_price_list().get(pin.name, {}).get("litellm_provider") or pin.name.partition("/")[0])


@cache
def load() -> Any:
    """Importing takes seconds, and by default downloads a price table and reads .env."""
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true", LITELLM_MODE="PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True
    return litellm


def missing_keys(pin: ModelPin) -> list[str]:
    if pin.key_variable or pin.base_url:
        return [pin.key_variable] if pin.key_variable and not os.environ.get(pin.key_variable) else []
    return list(load().validate_environment(pin.name)["missing_keys"])


@lru_cache(maxsize=256)
def json_schema(model: type[BaseModel], is_hosted: bool) -> dict[str, Any]:
    """Inlined and without titles: the same rules in fewer tokens. No provider's strict mode lists maxLength."""
    full, left_out = model.model_json_schema(), ("title", "$defs", *["maxLength"] * is_hosted)

    def compact(node: Any) -> Any:
        if isinstance(node, list):
            return [compact(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return compact(full["$defs"][node["$ref"].rpartition("/")[2]])
        return {name: compact(value) for name, value in node.items() if name not in left_out}

    return dict(compact(full))


def request_for(question: Question[Any]) -> dict[str, Any]:
    """All that decides the answer, and no key."""
    pin, schema = (
        question.model,
        {
            "name": question.schema.__name__,
            "strict": True,
            "schema": json_schema(cast(Any, question.schema), not question.model.base_url),
        },
    )
    formats = {"json_schema": {"type": "json_schema", "json_schema": schema}, "json_object": {"type": "json_object"}}
    request = {
        "model": pin.name,
        "messages": [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.prompt},
        ],
        "max_tokens": pin.max_tokens,
        "temperature": None if pin.temperature == "unset" else pin.temperature,
        "response_format": formats.get(pin.response_format),
    }
    return {name: value for name, value in request.items() if value is not None}


def complete(pin: ModelPin, request: dict[str, Any], timeout_seconds: float) -> Completion:
    litellm = load()
    # Left to itself, LiteLLM would send OPENAI_API_KEY to any server that speaks OpenAI's protocol.
    key = os.environ.get(pin.key_variable) or ("none" if pin.base_url else None)
    try:
        response = litellm.completion(
            **request, api_base=pin.base_url or None, api_key=key, timeout=timeout_seconds, max_retries=0
        )
        choice, usage = response.choices[0], getattr(response, "usage", None)
    except litellm.Timeout:
        raise CallError("no answer in time", may_pass=True, may_be_billed=True) from None
    except Exception as error:  # LiteLLM raises a class of its own for each provider's every mishap.
        status = getattr(error, "status_code", None)
        raise CallError(
            f"{type(error).__name__} ({status})", status in _PASSING_STATUSES, may_be_billed=status is None
        ) from None
    text = _without_keys(choice.message.content or "", pin)
    problem = None if text and choice.finish_reason != "content_filter" else "refused or empty"
    problem = "cut off" if choice.finish_reason == "length" else problem
    problem = _other_version(pin, str(response.model)) or problem
    return Completion(
        text, problem, getattr(usage, "prompt_tokens", None) or None, getattr(usage, "completion_tokens", None) or None
    )


def _other_version(pin: ModelPin, served: str) -> str | None:
    """Providers spell one model's name in many ways, so only the dates are compared."""
    pinned, answered = (_VERSION_DATE.search(name) for name in (pin.name, served))
    if pinned and answered and pinned.groups() != answered.groups():
        return f"answered by the version of {answered[0]}, not the pinned one"
    return None


def _without_keys(text: str, pin: ModelPin) -> str:
    """A server can echo the key that it was sent."""
    for variable, value in os.environ.items():
        if len(value) >= _SHORTEST_KEY and (variable == pin.key_variable or variable.endswith("_API_KEY")):
            text = text.replace(value, REDACTED)
    return text
