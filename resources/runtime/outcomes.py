"""How each recurring task last ended. Each has a small file, since the ledger may be what is broken."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from resources.runtime import clock
from resources.runtime.secrets import redacted
from resources.storage.files import write_text

FOLDER = "health"
Kind = Literal["fault", "outage", "refusal"]
"""The last two are the broker's: it gave no answer, or it said no."""
_SUCCESS_IS_NEWS_AFTER = timedelta(seconds=10)


class Outcome(BaseModel):
    at: AwareDatetime
    cause: str | None = None
    """None after a success."""
    kind: Kind = "fault"
    failures: int = 0
    """In a row."""
    since: AwareDatetime
    """The first of those failures, or this success."""

    def age(self, now: datetime) -> timedelta:
        """A clock that was set back makes nothing fresh."""
        return abs(now - self.at)


def _path(root: Path, task: str) -> Path:
    return root / FOLDER / f"{task}.json"


def last(root: Path, task: str) -> Outcome | None:
    try:
        return Outcome.model_validate_json(_path(root, task).read_bytes())
    except (OSError, ValueError):
        return None


def starting_with(root: Path, prefix: str) -> dict[str, Outcome]:
    """By the rest of their names."""
    tasks = sorted(path.stem for path in (root / FOLDER).glob(f"{prefix}*.json"))
    return {task.removeprefix(prefix): found for task in tasks if (found := last(root, task))}


def record(root: Path, task: str, cause: str | None = None, kind: Kind = "fault") -> None:
    """Without a cause, a success. It never raises."""
    now, before = clock.now(), last(root, task)
    if cause is None:
        if before and not before.cause and before.age(now) < _SUCCESS_IS_NEWS_AFTER:
            return
        outcome = Outcome(at=now, since=now)
    else:
        since, failures = (before.since, before.failures) if before and before.cause else (now, 0)
        outcome = Outcome(at=now, cause=redacted(cause) or "?", kind=kind, failures=failures + 1, since=since)
    try:
        write_text(_path(root, task), outcome.model_dump_json())
    except OSError:
        if cause is not None:
            with suppress(OSError):  # On a full disk, the last success must not go on standing.
                _path(root, task).unlink()
