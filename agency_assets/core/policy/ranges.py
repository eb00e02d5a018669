"""Plausible ranges, which catch a slip such as 8 for 0.08.

They judge what a person wrote, and are no part of the models: a ledger record or a kept policy always loads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, get_args

from pydantic.fields import FieldInfo

from agency_assets.core.schema import Model


def _written(number: float) -> str:
    return f"{Decimal(f'{number:.12g}'):f}"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    includes_low: bool = True

    def __contains__(self, number: float) -> bool:
        return self.low < number <= self.high or (self.includes_low and number == self.low)

    def __str__(self) -> str:
        low, high = _written(self.low), _written(self.high)
        return f"from {low} to {high}" if self.includes_low else f"above {low}, up to {high}"


def range_of(field: FieldInfo) -> Range | None:
    """The stated one, or else the field's own bounds if it has both."""
    bounds = {
        name: getattr(rule, name) for rule in field.metadata for name in ("gt", "ge", "le") if hasattr(rule, name)
    }
    low = bounds.get("ge", bounds.get("gt"))
    own = Range(low, bounds["le"]) if low is not None and "le" in bounds else None
    found = next((rule for rule in field.metadata if isinstance(rule, Range)), own)
    return found and Range(found.low, found.high, bounds.get("gt") != found.low)


@cache
def _ranges(model: type[Model]) -> dict[str, Range]:
    return {name: found for name, field in model.model_fields.items() if (found := range_of(field))}


@cache
def entry_models(model: type[Model]) -> dict[str, type[Model]]:
    """For each setting that maps names to models with ranges of their own, that model."""
    return {
        name: kind
        for name, field in model.model_fields.items()
        for kind in get_args(field.annotation)
        if isinstance(kind, type) and issubclass(kind, Model) and _ranges(kind)
    }


def slips(model: type[Model], content: Any) -> Iterator[str]:
    """What is wrong with each number outside its range. Every other fault is left to the model."""
    given = content if isinstance(content, dict) else {}
    for name, allowed in _ranges(model).items():
        is_share = model.model_fields[name].annotation is float and allowed.high <= 2
        for place, value in _numbers(name, given.get(name)):
            if problem := _slip(str(value), allowed, is_share):
                yield f"{place} is {str(value)[:40]!r}. {problem}"
    for name, kind in entry_models(model).items():
        for place, entry in _values(name, given.get(name)):
            yield from (f"{place}.{slip}" for slip in slips(kind, entry))


def _values(name: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        return [(name, value)]
    return [(f"{name}.{key}", one) for key, one in (value.items() if isinstance(value, dict) else enumerate(value))]


def _numbers(name: str, value: Any) -> list[tuple[str, Any]]:
    """Alone, in a list or a mapping, or in a mapping of lists."""
    return [inner for place, one in _values(name, value) for inner in _values(place, one)]


def _slip(text: str, allowed: Range, is_share: bool) -> str | None:
    is_percentage = is_share and text.endswith("%")
    try:
        number = float(text.removesuffix("%") if is_percentage else text)
    except ValueError:
        return None
    if number in allowed and not is_percentage:
        return None
    hint = f" Did you mean {_written(number / 100)}?" if is_share and number / 100 in allowed else ""
    return f"It should be {'a fraction ' * bool(hint or is_percentage)}{allowed}.{hint}"
