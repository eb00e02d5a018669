"""llm.sqlite and the files of lake/llm_calls hold the same calls, so each can be rebuilt from the other."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from agency_assets.core import tables
from agency_assets.core.contracts.council import ModelCall
from agency_assets.core.errors import DamagedFileError
from agency_assets.core.gateway import OWN_BUDGETS
from resources.models.call_log import SCHEMA, CallLog, day_of, file_name, write_calls
from resources.storage import database, locks
from resources.storage.copies import keep_aside
from resources.storage.damage import Repair
from resources.storage.database import DamagedDatabaseError
from resources.storage.lake import ParquetLake
from resources.storage.layout import CALLS_FILE

CALLS_FOLDER = f"lake/{tables.LLM_CALLS.name}/"
Calls = dict[int, dict[str, Any]]
_CALLS = f"select day, is_published, {', '.join(ModelCall.model_fields)} from calls"
_AMONG = "call_id in (select value from json_each(?))"


class _Log(NamedTuple):
    calls: Calls
    damage: str | None


def open_call_log(root: Path, announce: Callable[[Repair], None], purpose: str | None = None) -> CallLog:
    """A log that lacks published calls would spend their money again, so it is rebuilt first."""
    if not _has_published_calls(root):
        for repair in _mend_log(root, may_lose=False):
            announce(repair)
    return CallLog(root / CALLS_FILE, purpose)


def mend_call_log(root: Path) -> list[Repair]:
    """Checks every call, and mends whichever side is damaged. For use under the home's lock."""
    return [] if calls_agree(root) else _mend_log(root, may_lose=True) + publish_again(root)


def _files(root: Path) -> list[Path]:
    return ParquetLake(root / "lake").files(tables.LLM_CALLS)


def _read_calls(root: Path, path: Path) -> list[ModelCall]:
    rows = ParquetLake(root / "lake").read_files(tables.LLM_CALLS, [path])
    return [ModelCall.model_validate(row) for row in rows.to_pylist()]


def _whole_files(root: Path) -> dict[str, list[ModelCall]]:
    found = {}
    for path in _files(root):
        with suppress(DamagedFileError):
            found[path.name] = _read_calls(root, path)
    return found


def _has_published_calls(root: Path) -> bool:
    first_ids = [int(path.stem) for path in _files(root) if path.stem.isdecimal()]
    with suppress(DamagedDatabaseError), database.snapshot(root / CALLS_FILE) as db:
        found = db.execute(f"select count(*) from calls where is_published and {_AMONG}", (json.dumps(first_ids),))
        return bool(found.fetchone()[0] == len(first_ids))
    return not first_ids and not (root / CALLS_FILE).exists()


def calls_agree(root: Path) -> bool:
    """Whether the log is intact and has every published call. It holds one file at a time in memory."""
    paths = _files(root)
    with suppress(DamagedDatabaseError, DamagedFileError), database.snapshot(root / CALLS_FILE) as db:
        database.require_sound(db)
        db.row_factory = sqlite3.Row
        for published in (_read_calls(root, path) for path in paths):
            rows = db.execute(f"{_CALLS} where {_AMONG}", (json.dumps([call.call_id for call in published]),))
            logged = {row["call_id"]: dict(row) for row in rows}
            if not all(_has(logged, call) for call in published):
                return False
        return True
    return not paths and not (root / CALLS_FILE).exists()


def _read_log(root: Path) -> _Log:
    log = _Log({}, None)
    try:
        with database.snapshot(root / CALLS_FILE) as db:
            db.row_factory = sqlite3.Row
            if not db.execute("select 1 from sqlite_master").fetchone():  # Emptied, or just being created.
                return log
            log.calls.update((row["call_id"], dict(row)) for row in db.execute(_CALLS))
            database.require_sound(db)
    except DamagedDatabaseError as error:
        return log._replace(damage=str(error))
    return log


def _call_in(calls: Calls, call_id: int) -> ModelCall | None:
    with suppress(KeyError, ValidationError):
        return ModelCall.model_validate({name: calls[call_id][name] for name in ModelCall.model_fields})
    return None


def _has(calls: Calls, published: ModelCall) -> bool:
    """A call may be published while it is under way, and be settled in the log afterwards."""
    if (logged := _call_in(calls, published.call_id)) is None:
        return False
    is_settled_since = published.latency_ms is None and logged.prompt_hash == published.prompt_hash
    return (logged == published or is_settled_since) and calls[logged.call_id]["day"] == day_of(logged.called_at)


def _mend_log(root: Path, *, may_lose: bool) -> list[Repair]:
    with locks.MENDING_CALLS.held(root):
        paths, whole, log = _files(root), _whole_files(root), _read_log(root)
        logged = {file_name(call_id) for call_id in log.calls}
        if not may_lose and (lost := [path for path in paths if path.name not in whole and path.name not in logged]):
            raise DamagedFileError(f"{CALLS_FILE} and {lost[0]} are both damaged. Run agency repair.")
        lacking = [call for calls in whole.values() for call in calls if not _has(log.calls, call)]
        if not lacking and (log.damage is None or (log.damage == "missing" and not paths)):
            return []
        rows = {call_id: call for call_id, call in log.calls.items() if _call_in(log.calls, call_id)}
        for call in lacking:
            times = {"day": day_of(call.called_at), "called_at": call.called_at.isoformat()}
            rows[call.call_id] = call.model_dump(mode="json") | times
        for call in (call for calls in whole.values() for call in calls):
            rows[call.call_id]["is_published"] = 1
        with database.rebuilding(root, root / CALLS_FILE) as scratch, closing(database.connect(scratch)) as db:
            db.executescript(SCHEMA)
            db.execute("begin")
            for row in rows.values():
                db.execute(
                    f"insert into calls ({', '.join(row)}) values ({', '.join('?' * len(row))})", [*row.values()]
                )
            db.execute("commit")
    damage = log.damage or ("altered" if any(call.call_id in log.calls for call in lacking) else "older than the lake")
    outcome = f"It was rebuilt from lake/llm_calls, with {len(rows):,} calls."
    return [Repair(CALLS_FILE, damage, True, f"{outcome} The calls of a run that was killed may be missing.")]


def publish_again(root: Path) -> list[Repair]:
    """Writes each damaged file of lake/llm_calls whose calls llm.sqlite has. For use under the home's lock."""
    lake, repairs = ParquetLake(root / "lake"), []
    if not (damage := lake.checksums.damage(CALLS_FOLDER)):
        return []
    log = _read_log(root)
    wanted = _runs_of_calls(log.calls, {path.name for path in _files(root)})
    for file, what in damage.items():
        call_ids = wanted.get(file.removeprefix(CALLS_FOLDER), [])
        if call_ids and all(_call_in(log.calls, call_id) for call_id in call_ids):
            keep_aside(root, file)
            write_calls(lake, [log.calls[call_id] for call_id in call_ids])
            repairs.append(Repair(file, what, True, f"Written again from {CALLS_FILE}."))
    return repairs


def _runs_of_calls(calls: Calls, names: set[str]) -> dict[str, list[int]]:
    """Each file holds the published calls of one budget, up to the first call of that budget's next file."""
    files, running = dict[str, list[int]](), dict[str | None, list[int]]()
    for call_id, call in sorted(calls.items()):
        budget = call["purpose"] if call["purpose"] in OWN_BUDGETS else None
        if file_name(call_id) in names:
            running[budget] = files[file_name(call_id)] = []
        if call["is_published"]:
            running.get(budget, []).append(call_id)
    return files
