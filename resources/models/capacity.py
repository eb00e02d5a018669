"""How much a model can read and write, and how one request is fitted to that.

Ollama silently cuts a prompt that is longer than its context, which is 4,096 tokens on most machines. Only its own
protocol can ask for more, so an Ollama is spoken to in that one, whichever address the pin gives.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import requests

from agency_assets.core.policy.models import ModelPin
from resources.models.catalog import listing, thinking_tokens
from resources.models.errors import CallError

FEWEST_BYTES_PER_TOKEN = 1.5
_USUAL_BYTES_PER_TOKEN = 2.5
"""Of prompts that are full of numbers. Prose has about 4."""
_SMALLEST_OLLAMA_CONTEXT = 16_384
_OLLAMA_DEFAULT_CONTEXT = 4096
_OLLAMA_PROTOCOLS = ("ollama", "ollama_chat")
_PROBE_SECONDS = 10


class Capacity(NamedTuple):
    context_tokens: int | None
    is_seen_thinking: bool = False
    ollama_url: str | None = None


def capacity_of(pin: ModelPin, key: str | None) -> Capacity:
    stated = None if pin.context_tokens == "auto" else pin.context_tokens
    protocol, _, name = pin.name.partition("/")
    root = pin.base_url.rstrip("/").removesuffix("/v1")
    if root and protocol in ("openai", *_OLLAMA_PROTOCOLS) and (shown := _shown_by_ollama(root, name, key)):
        trained = [size for field, size in shown["model_info"].items() if field.endswith(".context_length")]
        context = min(filter(None, (stated, max(trained, default=None))), default=None)
        return Capacity(context, "thinking" in (shown.get("capabilities") or ()), root)
    url = root if protocol in _OLLAMA_PROTOCOLS else None
    return Capacity(stated or listing(pin).get("max_input_tokens"), ollama_url=url)


def _shown_by_ollama(root: str, name: str, key: str | None) -> dict[str, Any] | None:
    options: dict[str, Any] = {"timeout": _PROBE_SECONDS, "allow_redirects": False}
    options["headers"] = {"Authorization": f"Bearer {key}"}
    with suppress(requests.RequestException, ValueError, KeyError, TypeError):
        if requests.get(f"{root}/api/version", **options).json()["version"]:
            shown = requests.post(f"{root}/api/show", json={"model": name}, **options).json()
            return dict(shown) if isinstance(shown["model_info"], dict) else None
    return None


def _prompt_bytes(request: Mapping[str, Any]) -> int:
    return sum(len(message["content"].encode(errors="replace")) for message in request["messages"])


def _likely_tokens(request: Mapping[str, Any]) -> int:
    return round(_prompt_bytes(request) / _USUAL_BYTES_PER_TOKEN)


def fitted(pin: ModelPin, request: Mapping[str, Any], capacity: Capacity) -> dict[str, Any]:
    """The request as it is sent: with room to think, and with the context that it needs."""
    prompt_tokens, context = _likely_tokens(request), capacity.context_tokens
    if context and prompt_tokens + pin.max_tokens > context:
        raise CallError(
            f"the prompt of about {prompt_tokens:,} tokens and a reply of {pin.max_tokens:,} "
            f"do not fit the context of {context:,}"
        )
    wanted = pin.max_tokens + thinking_tokens(pin, is_seen_thinking=capacity.is_seen_thinking)
    limits = (wanted, listing(pin).get("max_output_tokens"), context and context - prompt_tokens)
    sent = dict(request) | {"max_tokens": max(pin.max_tokens, min(filter(None, limits)))}
    if capacity.ollama_url is None:
        return sent
    # Ollama loads the model again for each new size, so sizes go in few steps.
    needed = round(_prompt_bytes(request) / FEWEST_BYTES_PER_TOKEN) + sent["max_tokens"]
    size = max(_SMALLEST_OLLAMA_CONTEXT, 1 << needed.bit_length())
    return sent | {
        "model": f"ollama_chat/{pin.name.partition('/')[2]}",
        "api_base": capacity.ollama_url or None,
        "num_ctx": min(size, context or size),
        "extra_body": {"truncate": False, "shift": False},
    }


def require_uncut(pin: ModelPin, sent: Mapping[str, Any], fingerprint: object) -> None:
    """For an Ollama that a proxy lets us reach only through OpenAI's protocol."""
    if fingerprint == "fp_ollama" and pin.context_tokens == "auto" and _likely_tokens(sent) > _OLLAMA_DEFAULT_CONTEXT:
        raise CallError(
            f"Ollama may have cut the prompt of about {_likely_tokens(sent):,} tokens. "
            "Raise OLLAMA_CONTEXT_LENGTH on the server, and give that as context_tokens in models.yaml",
            may_be_billed=True,
        )
