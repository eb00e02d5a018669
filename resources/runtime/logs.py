"""A home's log: one JSON object a line, a file a day, and no secret."""

import json
from contextlib import suppress
from pathlib import Path

from resources.runtime import clock
from resources.runtime.secrets import redacted


def log(root: Path, event: str, level: str = "info", **fields: object) -> None:
    """The ledger is the record, so a log that cannot be written stops nothing."""
    texts = {name: redacted(value) if isinstance(value, str) else value for name, value in fields.items()}
    line = {"ts_utc": clock.now().isoformat(), "level": level, "event": event, "trace_id": None} | texts
    with suppress(OSError):
        (root / "logs").mkdir(exist_ok=True)
        with (root / "logs" / f"{clock.today()}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, default=str) + "\n")
