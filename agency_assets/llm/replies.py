"""The shapes in which models must answer.

A schema steers, and validation refuses only what is unusable: servers differ in which bounds they enforce.
A source comes before its claim, and reasons before the signal, since a model writes in that order.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from agency_assets.core.contracts.council import Signal

MOST_POINTS = 2
MOST_CHOICES = 250
"""Past this, OpenAI limits the length of an enum's values too."""


def steps(*numbers: float) -> WithJsonSchema:
    """A grammar can hold a fraction to a list, and not to a range."""
    return WithJsonSchema({"type": "number", "enum": list(numbers)})


def about(most: int) -> Any:
    """Anthropic does not enforce a list's length, so one that is somewhat longer stays valid."""
    return Field(min_length=1, max_length=2 * most, json_schema_extra={"maxItems": most})


Sentence = Annotated[str, WithJsonSchema({"type": "string", "maxLength": 240})]
Confidence = Annotated[float, Field(ge=0, le=1), steps(0.2, 0.5, 0.6, 0.7, 0.8, 0.9)]


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Point(Reply):
    source: str
    claim: Sentence


class Vote(Point):
    signal: Literal["buy", "hold", "sell"]
    confidence: Confidence


class Stance(Reply):
    points: list[Point] = about(MOST_POINTS)
    signal: Signal
    confidence: Confidence
    extreme_risk: bool
    ethics_flag: bool


class Span(Reply):
    source: str


class Mood(Reply):
    spans: list[Span] = about(3)
    label: Literal["positive", "neutral", "negative", "mixed"]
    score: Annotated[float, Field(ge=-1, le=1), steps(-1, -0.6, -0.3, 0, 0.3, 0.6, 1)]


class Ruling(Reply):
    explanation: Sentence
    flag: Literal["pass", "source_gap", "contradiction", "ethics_unclear", "quality_fail"]


R = TypeVar("R", bound=Reply)


def choosing(shape: type[R], **choices: Sequence[str]) -> type[R]:
    """The shape, with a schema that lists the choices for each key of that name."""
    return cast(type[R], _choosing(shape, tuple((key, tuple(listed)) for key, listed in choices.items())))


@lru_cache(maxsize=256)
def _choosing(shape: Any, choices: tuple[tuple[str, tuple[str, ...]], ...]) -> type:
    assert all(0 < len(listed) <= MOST_CHOICES for _, listed in choices), "providers refuse such an enum"

    def model_json_schema(**options: Any) -> dict[str, Any]:
        schema: dict[str, Any] = shape.model_json_schema(**options)
        for part in (schema, *schema.get("$defs", {}).values()):
            for key, listed in choices:
                if key in part["properties"]:
                    part["properties"][key] = {"type": "string", "enum": list(listed)}
        return schema

    return type(shape.__name__, (shape,), {"model_json_schema": staticmethod(model_json_schema)})
