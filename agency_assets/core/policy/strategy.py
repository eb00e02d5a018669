"""The strategy as data: its features, its rank, and the voices of the screen and the debate."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agency_assets.core import expression
from agency_assets.core.contracts.council import Seat
from agency_assets.core.expression import COLUMNS, RESERVED, Node, nearest, parse, tidied
from agency_assets.core.policy.default_voices import DEBATERS, PERSONAS
from agency_assets.core.policy.setting import added_setting
from agency_assets.core.policy.voices import Debater, Line, Voice
from agency_assets.core.schema import Model

DEFAULT_RANK = "trend_strength"
MAX_FEATURES, MAX_PERSONAS = 50, 50
_IN_PROMPTS = ("days_to_earnings", "sentiment_score")
"""Numbers that a model is shown beside the snapshot's."""
_Expression = Annotated[str, AfterValidator(tidied)]
_PersonaName = Annotated[Line, Field(min_length=1, max_length=40)]


def _by_lower_name(features: Any) -> Any:
    """`features:` with nothing under it is read as empty text. The order means nothing, so it is in no hash."""
    if not isinstance(features, dict):
        return features or {}
    named = {str(name).lower(): text for name, text in features.items()}
    if len(named) < len(features):
        raise ValueError("Two names differ only in their capitals. Rename one")
    return dict(sorted(named.items()))


def _default_in_its_order(personas: dict[str, Voice]) -> dict[str, Voice]:
    """The default is in no hash, so it must give the same rows in whatever order a file lists it."""
    return PERSONAS if personas == PERSONAS else personas


def _over_the_defaults(seats: Any) -> Any:
    """The debate always has its three seats, so a file needs to give only what it changes."""
    if not isinstance(seats, dict):
        return seats
    defaults: dict[str, Any] = {seat: dict(voice) for seat, voice in DEBATERS.items()}
    return defaults | {
        seat: defaults.get(seat, {}) | given if isinstance(given, dict) else given for seat, given in seats.items()
    }


class Strategy(Model):
    """What is ranked, and who votes on it. Try an idea with agency signal and agency compare before you write it
    here: a change restarts a paper home's clock. A key that is left out keeps its default."""

    features: Annotated[dict[str, _Expression], BeforeValidator(_by_lower_name)] = added_setting(
        {},
        "Your own numbers, each a name with an expression, such as `pullback: close / highest(high, 20) - 1`. An "
        "expression can name open, high, low, close, volume, a number of feature_snapshot, another feature or an "
        f"imported signal. Its functions are {', '.join(expression.FUNCTIONS)}.",
        max_length=MAX_FEATURES,
    )
    rank_by: _Expression = added_setting(
        DEFAULT_RANK,
        "The personas see the tickers with the highest values of this expression, such as "
        "`rank(momentum_12_1) + rank(-pullback)`.",
    )
    max_signal_age_days: int = added_setting(
        35,
        "An imported signal's value counts for this many days after its date, enough for a monthly one.",
        ge=1,
        le=366,
    )
    personas: Annotated[dict[_PersonaName, Voice], AfterValidator(_default_in_its_order)] = added_setting(
        PERSONAS,
        "Who votes in the screen. In the rule council, each criterion scores a snapshot column or a feature from -1 "
        "at `bad` to +1 at `good`, and `{field: rsi_14, bad: 80, good: 55}` is a whole one. A model is given the "
        "character and the method notes instead. Those listed here are all that vote.",
        min_length=1,
        max_length=MAX_PERSONAS,
    )
    seats: Annotated[dict[Seat, Debater], BeforeValidator(_over_the_defaults)] = added_setting(
        DEBATERS,
        "The debate's bull, bear and risk seats, written like personas. In the rule council, `bias` is added to a "
        "seat's opening score: the bull wants to buy, and the other two must be convinced.",
    )

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        for name in self.features:
            if name in RESERVED or name in _IN_PROMPTS:
                raise ValueError(f"features.{name}: that name is built in. Choose another")
            if not re.fullmatch(r"(?!d\d+$)[a-z][a-z0-9_]{0,39}", name):
                raise ValueError(
                    f"features: {name[:60]!r} cannot be a name. Use up to 40 letters, digits and _, the first a "
                    "letter, and not one like d1, which names a document. Put each feature on a line of its own"
                )
        self.trees()
        for group, voices in (("personas", self.personas.items()), ("seats", self.seats.items())):
            for name, voice in voices:
                self._require_known_fields(f"{group}.{name}", voice)
        return self

    def _require_known_fields(self, key: str, voice: Voice) -> None:
        known = [*COLUMNS, *self.features]
        for place, criterion in enumerate(voice.criteria):
            if criterion.field not in known:
                raise ValueError(
                    f"{key}.criteria.{place}: {criterion.field!r} is no number of the snapshot, and no feature."
                    + (nearest(criterion.field, known) or " Define it under features.")
                )

    def trees(self) -> list[Node]:
        """Each feature's, and then that of rank_by."""
        return [*(parse(name, self.features) for name in self.features), parse(self.rank_by, self.features, "rank_by")]

    def require_known_names(self, signals: Collection[str], expressions: Iterable[str] = ()) -> None:
        """Of the strategy, and of further expressions that may use its features. `signals` are the imported ones."""
        trees = [*self.trees(), *(parse(text, self.features) for text in expressions)]
        expression.require_known_names(trees, self.features, signals)
