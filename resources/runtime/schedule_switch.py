"""A schedule's switch in Dagit, read from Dagster's own database, since importing Dagster takes seconds."""

import sqlite3
from contextlib import closing
from pathlib import Path


def is_switched_on(dagster_folder: Path, name: str) -> bool | None:
    """None if nobody has touched the switch, so that its default holds."""
    if not (path := dagster_folder / "schedules" / "schedules.db").exists():
        return None
    query = "select status from instigators where instigator_body like ? order by update_timestamp desc"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        found = database.execute(query, [f'%"{name}"%']).fetchone()
    return {"RUNNING": True, "STOPPED": False}.get(found[0]) if found else None
