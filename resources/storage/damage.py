"""What a repair found, and where a damaged file is kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from resources.runtime import clock

DAMAGED_FOLDER = "damaged"
_REPAIRS_NAMED = 3


class Repair(NamedTuple):
    file: str
    """Its path within the home."""
    damage: str
    """Such as "missing" or "altered"."""
    is_mended: bool
    outcome: str
    """A sentence: where it was rebuilt from, or what is lost and what the user can do."""

    @property
    def sentence(self) -> str:
        return f"{self.file} {'was' if self.is_mended else 'is'} {self.damage}. {self.outcome}"


def summary_of(repairs: Sequence[Repair]) -> str:
    more = len(repairs) - _REPAIRS_NAMED
    return " ".join(repair.sentence for repair in repairs[:_REPAIRS_NAMED]) + f" And {more:,} more." * (more > 0)


def set_aside(root: Path, path: Path) -> Path:
    """Nothing damaged is deleted or overwritten, since it may be all that is left."""
    target = root / DAMAGED_FOLDER / f"{clock.now():%Y%m%dT%H%M%S%f}" / path.relative_to(root)
    while target.exists():
        target = target.with_name(f"{target.name}.again")
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.replace(target)


def advice_on(lost: Sequence[Repair]) -> str:
    if all(repair.file.startswith(("lake/", "imports/", "replies/")) for repair in lost):
        return (
            "If you have a backup, run agency repair --from FILE. "
            "Otherwise agency repair --accept-loss gives up what is lost, so that the home works again."
        )
    return "Follow that advice, and run agency repair again."


def missing_or_altered(path: Path) -> str:
    return "altered" if path.exists() else "missing"
