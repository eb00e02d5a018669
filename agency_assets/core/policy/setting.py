"""The kinds of value that policy files hold."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.core.policy.ranges import Range

Ticker = Annotated[
    str, StringConstraints(pattern=TICKER_PATTERN), BeforeValidator(lambda text: canonical_ticker(str(text)))
]


def _each_ticker_once(entries: Any) -> Any:
    spellings: dict[str, object] = {}
    for key in entries if isinstance(entries, dict) else ():
        if (first := spellings.setdefault(canonical_ticker(str(key)), key)) != key:
            raise ValueError(f"{first} and {key} are the same ticker. Keep one of them")
    return entries


EACH_TICKER_ONCE = BeforeValidator(_each_ticker_once)
"""For a mapping by ticker, in which nvda would silently replace NVDA."""


def setting(default: Any, reason: str, within: tuple[float, float] | None = None, **bounds: Any) -> Any:
    """The reason becomes the comment above the value in a home's policy file.

    `bounds` hold for stored records too, so they may never be tightened. `within` holds only for what a person writes.
    """
    field = Field(default=default, description=reason, **bounds)
    if within:
        field.metadata.append(Range(*within))
    return field


def added_setting(default: Any, reason: str, within: tuple[float, float] | None = None, **bounds: Any) -> Any:
    """For a setting that released homes lack. At its default it is in no hash, id or signature, so those all hold."""
    return setting(default, reason, within, exclude_if=lambda value: value == default, **bounds)


def fraction(default: float, reason: str, within: tuple[float, float]) -> Any:
    return setting(default, reason, within, gt=0, le=1)
