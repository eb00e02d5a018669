"""A persona or a seat as one value, which serves the rule council and the models alike."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from agency_assets.core.policy.setting import added_setting, setting
from agency_assets.core.schema import Model

NoteName = Literal["trend_template", "valuation", "liquidity", "earnings", "drift", "co_movement"]
Name = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, max_length=60)]
_Level = Annotated[float, Field(ge=-1e15, le=1e15)]


def _on_one_line(text: str) -> str:
    if not (line := " ".join(text.split())).isprintable():
        raise ValueError("It has a control character. Remove that")
    return line


Line = Annotated[str, AfterValidator(_on_one_line)]


class Criterion(Model):
    """Scores one snapshot column or own feature from -1 at `bad` to +1 at `good`."""

    field: Name
    bad: _Level
    good: _Level
    weight: float = added_setting(1.0, "Its share in the voice's score.", ge=0.001, le=1000)
    against: Line = added_setting("", "What the rule council says of a bad value.", max_length=200)
    in_favour: Line = added_setting("", "What it says of a good one.", max_length=200)

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if self.bad == self.good:
            raise ValueError("bad and good are the same number. Make them differ")
        return self

    def opinion(self, is_in_favour: bool) -> str:
        worded = self.in_favour if is_in_favour else self.against
        return worded or f"{self.field} is {'high' if is_in_favour == (self.good > self.bad) else 'low'}"


class Voice(Model):
    character: Line = added_setting("", "Who a model is told to be.", max_length=2000)
    notes: tuple[NoteName, ...] = added_setting((), "The methods that a model is given.", max_length=6)
    criteria: tuple[Criterion, ...] = Field(min_length=1, max_length=50)
    """What the rule council weighs."""


class Debater(Voice):
    """Every field is always written, since one that is left out would read as that of the default seat."""

    character: Line = Field(max_length=2000)
    notes: tuple[NoteName, ...] = Field(max_length=6)
    bias: float = setting(0.0, "Added to the seat's opening score in the rule council.", ge=-2, le=2)
