"""One call through LiteLLM."""

import os
import re
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

from pydantic import BaseModel

from agency_assets.core.gateway import Question
from agency_assets.core.policy.models import ModelPin
from resources.models.capacity import require_uncut
from resources.models.errors import CallError, call_error, without_keys

_VERSION_DATE = re.compile(r"(20\d\d)-?(\d\d)-?(\d\d)")


class Completion(NamedTuple):
    text: str
    problem: str | None
    input_tokens: int | None
    output_tokens: int | None
    is_cut_while_thinking: bool = False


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
        "reasoning_effort": None if pin.reasoning_effort == "unset" else pin.reasoning_effort,
        "response_format": formats.get(pin.response_format),
    }
    return {name: value for name, value in request.items() if value is not None}


def key_of(pin: ModelPin) -> str | None:
    """Left to itself, LiteLLM would send OPENAI_API_KEY to any server that speaks OpenAI's protocol."""
    return os.environ.get(pin.key_variable) or ("none" if pin.base_url else None)


def complete(pin: ModelPin, request: dict[str, Any], timeout_seconds: float) -> Completion:
    litellm = load()
    options: dict[str, Any] = {"api_base": pin.base_url or None, "api_key": key_of(pin)} | request
    if pin.base_url and request["model"].startswith("openai/") and "reasoning_effort" in request:
        options["allowed_openai_params"] = ["reasoning_effort"]  # LiteLLM refuses it for a model that it does not know.
    try:
        response = litellm.completion(**options, timeout=timeout_seconds, max_retries=0)
        choice, usage = response.choices[0], getattr(response, "usage", None)
    except litellm.Timeout:
        raise CallError("no answer in time", may_pass=True, may_be_billed=True) from None
    except Exception as error:  # LiteLLM raises a class of its own for each provider's every mishap.
        raise call_error(error, pin) from None
    require_uncut(pin, request, getattr(response, "system_fingerprint", None))
    text = without_keys(choice.message.content or "", pin)
    problem = None if text and choice.finish_reason != "content_filter" else "refused or empty"
    is_cut = choice.finish_reason == "length"
    has_thought = bool(getattr(choice.message, "reasoning_content", None)) or text.lstrip().startswith("<think>")
    is_cut_while_thinking = is_cut and (has_thought or not text.strip())
    if is_cut:
        advice = " while thinking; lower reasoning_effort or raise thinking_tokens"
        problem = (
            f"cut off at {request['max_tokens']:,} tokens{advice if is_cut_while_thinking else '; raise max_tokens'}"
        )
    return Completion(
        text,
        _other_version(pin, str(response.model)) or problem,
        getattr(usage, "prompt_tokens", None) or None,
        getattr(usage, "completion_tokens", None) or None,
        is_cut_while_thinking,
    )


def _other_version(pin: ModelPin, served: str) -> str | None:
    """Providers spell one model's name in many ways, so only the dates are compared."""
    pinned, answered = (_VERSION_DATE.search(name) for name in (pin.name, served))
    if pinned and answered and pinned.groups() != answered.groups():
        return f"answered by the version of {answered[0]}, not the pinned one"
    return None
