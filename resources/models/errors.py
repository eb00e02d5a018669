"""Why a call failed, in words that are safe to store and show."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time

from agency_assets.core.policy.models import ModelPin
from resources.runtime.secrets import REDACTED, redacted, spellings

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_SHORTEST_KEY = 8
_LONGEST_REASON = 240
_MESSAGE = re.compile(r'"(?:message|error)":\s*("(?:[^"\\]|\\.)*")')
_WRAPPING = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)(?::| -) *)+")
_LIKE_A_KEY = re.compile(r"\S*\*{3}\S*|\bsk-\S+|(?<=Bearer )\S+|(?<=key=)\S+|(?=[\w-]*\d)[\w-]{32,}")
_DELAY_IN_BODY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_UNREACHED = re.compile(r"Exception - (?:Connection error\.|\[Errno -?\d+\] )")
_NO_MONEY = re.compile(r"insufficient[_ ](quota|balance)|credit balance|credits are depleted|no credits", re.IGNORECASE)


class CallError(Exception):
    def __init__(
        self,
        reason: str,
        *,
        may_pass: bool = False,
        may_be_billed: bool = False,
        is_rate_limit: bool = False,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.may_pass, self.may_be_billed = may_pass, may_be_billed
        self.is_rate_limit, self.retry_after_seconds = is_rate_limit, retry_after_seconds


def call_error(error: Exception, pin: ModelPin) -> CallError:
    status, text = getattr(error, "status_code", None), str(getattr(error, "message", error))
    # OpenAI reports an empty balance as a 429, which no wait mends.
    may_pass = status in _PASSING_STATUSES and not _NO_MONEY.search(f"{text} {getattr(error, 'body', '')}")
    headers = getattr(error, "litellm_response_headers", None) or {}
    # LiteLLM gives the status 500 to a server that it could not even reach.
    what = "the server cannot be reached" if _UNREACHED.search(text) else f"{type(error).__name__} ({status})"
    return CallError(
        f"{what}: {_providers_reason(text, pin)}".removesuffix(": "),
        may_pass=may_pass,
        may_be_billed=status is None,
        is_rate_limit=may_pass and status == 429,
        retry_after_seconds=_retry_after({name.lower(): value for name, value in headers.items()}, text),
    )


def without_keys(text: str, pin: ModelPin) -> str:
    """A server can echo the key that it was sent."""
    for variable, value in os.environ.items():
        if len(value.strip()) >= _SHORTEST_KEY and (variable == pin.key_variable or variable.endswith("_API_KEY")):
            for spelling in spellings(value.strip()):
                text = text.replace(spelling, REDACTED)
    return text


def _providers_reason(text: str, pin: ModelPin) -> str:
    """Providers also quote a key in part, so whatever looks like one goes too."""
    if found := _MESSAGE.search(text):
        with suppress(ValueError):
            text = json.loads(found[1])
    text = _LIKE_A_KEY.sub(REDACTED, redacted(without_keys(_WRAPPING.sub("", text), pin))[: 4 * _LONGEST_REASON])
    return "".join(filter(str.isprintable, " ".join(text.split())))[:_LONGEST_REASON].rstrip(". ")


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """In milliseconds, in seconds or as a date. Google gives it in the body."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time())
    return float(found[1]) if (found := _DELAY_IN_BODY.search(body)) else None
