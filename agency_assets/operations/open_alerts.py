"""The problems that the last round of alerts saw, and when each was told."""

from contextlib import suppress
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, TypeAdapter

from resources.runtime import outcomes
from resources.storage.files import write_text

_FILE = Path(outcomes.FOLDER, "open-alerts.json")


class OpenAlert(BaseModel):
    seen_at: AwareDatetime
    text: str
    told_at: AwareDatetime | None = None


_BY_KEY = TypeAdapter(dict[str, OpenAlert])


def read_open_alerts(root: Path) -> dict[str, OpenAlert]:
    """If the file is damaged, what is still wrong is told again."""
    with suppress(OSError, ValueError):
        return _BY_KEY.validate_json((root / _FILE).read_bytes())
    return {}


def write_open_alerts(root: Path, opened: dict[str, OpenAlert]) -> None:
    write_text(root / _FILE, _BY_KEY.dump_json(opened).decode())
