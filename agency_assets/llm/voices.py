"""A persona or a seat as one value, which serves the rule council and the models alike."""

from collections.abc import Mapping
from typing import NamedTuple

from agency_assets.core.contracts.council import Seat


class Criterion(NamedTuple):
    """Scores one snapshot field from -1 at `bad` to +1 at `good`."""

    field: str
    bad: float
    good: float
    against: str
    in_favour: str
    weight: float = 1.0


class Note(NamedTuple):
    """A method that a model is given. A changed text gets a new version."""

    name: str
    version: int
    text: str


class Voice(NamedTuple):
    name: str
    criteria: tuple[Criterion, ...]
    """What the rule council weighs."""
    character: str
    """Who a model is told to be."""
    notes: tuple[Note, ...] = ()
    bias: float = 0.0
    """Added to a seat's opening score in the rule council."""

    def brief(self) -> str:
        return self.character + "".join(f"\n[{note.name} v{note.version}] {note.text}" for note in self.notes)


class Voices(NamedTuple):
    """Any number of personas vote in the screen. The debate has its three seats, one for each model family."""

    personas: tuple[Voice, ...]
    seats: Mapping[Seat, Voice]
