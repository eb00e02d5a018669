"""What a repair found, and where a damaged file is kept."""

from pathlib import Path
from typing import NamedTuple

from resources.runtime import clock

DAMAGED_FOLDER = "damaged"


class Repair(NamedTuple):
    file: str
    """Its path within the home."""
    damage: str
    """Such as "missing" or "altered"."""
    is_mended: bool
    outcome: str
    """A sentence: where it was rebuilt from, or what is lost and what the user can do."""


def set_aside(root: Path, path: Path) -> Path:
    """Nothing damaged is deleted or overwritten, since it may be all that is left."""
    target = root / DAMAGED_FOLDER / f"{clock.now():%Y%m%dT%H%M%S%f}" / path.relative_to(root)
    while target.exists():
        target = target.with_name(f"{target.name}.again")
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.replace(target)
