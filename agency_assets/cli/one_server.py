"""Seats one model, on one OpenAI-compatible server, everywhere."""

import re
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy, Role


def one_server(url: str | None, model: str | None) -> ModelPolicy:
    if url is None and model is None:
        return ModelPolicy()
    if not model or not url or not re.fullmatch(r"https?://[^@\s/?#\[]+(/[^\s?#]*)?|http://\[::1\]\S*", url):
        raise AgencyError("Give both --llm-model NAME and an --llm-base-url such as http://localhost:11434/v1.")
    base = url.rstrip("/") + "/v1" * (urlsplit(url).path in ("", "/"))
    # Only a server of one's own is known to be free. Any other is charged at a high guess until it has a price.
    price: float | Literal["listed"] = 0.0 if _is_own(url) else "listed"
    pin = ModelPin(
        name=f"openai/{model}",
        family=model,
        base_url=base,
        temperature=0.0,
        usd_per_million_input=price,
        usd_per_million_output=price,
    )
    seats: dict[Role, str] = {role: "local" for role in ROLES if role != "judge"}
    return ModelPolicy(council="llm", models={"local": pin}, seats=seats, concurrent_calls=4, timeout_seconds=180)


def _is_own(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith(".local")
