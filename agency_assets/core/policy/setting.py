"""The kinds of value that policy files hold."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker

Ticker = Annotated[
    str, StringConstraints(pattern=TICKER_PATTERN), BeforeValidator(lambda text: canonical_ticker(str(text)))
]


def setting(default: Any, reason: str, **bounds: Any) -> Any:
    """The reason becomes the comment above the value in a home's policy file."""
    return Field(default=default, description=reason, **bounds)


def added_setting(default: Any, reason: str, **bounds: Any) -> Any:
    """For a setting that released homes lack. At its default it is in no hash, id or signature, so those all hold."""
    return setting(default, reason, exclude_if=lambda value: value == default, **bounds)


def fraction(default: float, reason: str) -> Any:
    return setting(default, reason, gt=0, le=1)
