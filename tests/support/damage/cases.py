"""One case: a file is damaged, the home is used and repaired, and each answer is held against an undamaged home's."""

import re
import sqlite3
from contextlib import suppress
from datetime import date
from functools import cache
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Mark, Plan, Position, Posting
from agency_assets.operations.repair import repair_home
from agency_assets.reporting.lookups import user_query
from resources.storage import archive
from resources.storage.home import Home

DAMAGES = ("delete", "truncate", "alter", "roll_back")
REFUSALS = (AgencyError, sqlite3.DatabaseError)
"""What the command line shows as a message."""
_TIMED = {"tried_at"}
"""A replay home runs on the real clock."""


class Case(NamedTuple):
    file: str
    damage: str
    write: str
    """What is done with the damaged home, after it has been read and before it is repaired."""


class Result(NamedTuple):
    wrong: list[str]
    """Answers that were given, and differ from the undamaged home's."""
    rows_lost: int
    orders: int
    not_mended: list[str]
    refusals: int


def _kind(name):
    """Files of one kind differ only in a date, a hash or a number."""
    if name.endswith("_schema.parquet") or name.startswith(("replies/", "spare/")):
        return name.split("/")[0]
    return re.sub(r"/[0-9a-f][0-9a-fT-]+(?=[-.])", "/", name)


def _content(path):
    return path.read_bytes() if path.is_file() else None


def cases(saved):
    """For each kind of file, the newest that has an earlier version, or else the newest."""
    names = [path.relative_to(saved.saved).as_posix() for path in sorted(saved.saved.rglob("*")) if path.is_file()]
    stored = [name for name in names if not re.search(r"(^|/)\.|^(logs|health)/|-wal$|-shm$|kill", name)]

    def has_changed(name):
        return _content(saved.earlier / name) not in (None, _content(saved.saved / name))

    files = {_kind(name): name for name in sorted(stored, key=has_changed)}.values()
    # An earlier version of a settings file is an edit like any other.
    pairs = [
        (name, damage)
        for name in sorted(files)
        for damage in DAMAGES
        if damage != "roll_back" or (has_changed(name) and not name.endswith(".yaml"))
    ]
    return [Case(*pair, saved.writes[number % len(saved.writes)]) for number, pair in enumerate(pairs)]


def do_damage(saved, name, damage):
    path = saved.root / name
    content = bytearray(path.read_bytes())
    # In a database, most bytes are padding.
    middle = (
        max(content.rfind(b'"qty"'), content.rfind(b"read_parquet")) if path.suffix in (".sqlite", ".duckdb") else -1
    )
    middle = middle + 1 if middle > 0 else len(content) // 2
    if damage == "delete":
        path.unlink()
    elif damage == "truncate":
        # A text cut at the end of a line is an edit like any other.
        cut = next(place for place in range(len(content) // 2, 0, -1) if b"\n" not in content[place - 1 : place + 1])
        path.write_bytes(content[:cut])
    elif damage == "alter":
        content[middle] ^= 0x80 if path.suffix == ".yaml" else 0x01
        path.write_bytes(content)
    else:
        path.write_bytes((saved.earlier / name).read_bytes())


def _rows(home, table):
    columns = ", ".join(f'"{name}"' for name in table.columns if name not in _TIMED)
    with user_query(home.lake, f"select hash({columns}) from {table.name} order by 1") as (_, rows):
        return [row for (row,) in rows]


def _records(home, kind):
    return [record.model_dump_json() for record in home.ledger.between(kind, date.min, date.max)]


def _backed_up(saved):
    """The rows of a home that is restored from a new backup."""
    (target := saved.root.with_name("backup.zip")).unlink(missing_ok=True)
    archive.write_archive(saved.root, target)
    with suppress(InterruptedError), archive.unpacked(target, saved.root.with_name("restored")) as folder:
        found = {name: ask() for name, ask in _questions(folder).items()}
        raise InterruptedError  # So that the folder is not kept.
    return [found]


def _questions(root):
    home = cache(lambda: Home(root))
    stored = (table for table in tables.ALL_TABLES if table is not tables.KPIS)
    return {
        **{table.name: lambda table=table: _rows(home(), table) for table in stored},
        **{kind.__name__: lambda kind=kind: _records(home(), kind) for kind in (Plan, Position, Posting, Mark)},
        "policy": lambda: [home().policy().model_dump_json()],
        "operations": lambda: [home().operations().model_dump_json()],
    }


def _answers(questions):
    """Without those that are refused."""
    found = {}
    for name, ask in questions.items():
        with suppress(*REFUSALS):
            found[name] = ask()
    return found


def _write(saved, name):
    with suppress(*REFUSALS):
        if name != "nothing":
            getattr(saved, name)()
        return True
    return False


@cache
def _undamaged(saved, write):
    saved.reset()
    saved.trade()
    assert _write(saved, write), f"{write} fails on an undamaged home"
    return {name: ask() for name, ask in _questions(saved.root).items()}


def run_case(saved, case, repair=repair_home):
    before, after = _undamaged(saved, "nothing"), _undamaged(saved, case.write)
    saved.reset()
    orders = saved.orders
    do_damage(saved, case.file, case.damage)
    answers = _answers(_questions(saved.root))
    refusals = len(before) - len(answers)
    wrong = [name for name, answer in answers.items() if answer != before[name]]
    if case.write == "nothing":
        wrong += ["backup" for found in _answers({"": lambda: _backed_up(saved)}).values() if found != [before]]
    with suppress(*REFUSALS):
        saved.trade()
    is_written = _write(saved, case.write)
    not_mended = [one.sentence for one in repair(saved.root) if not one.is_mended]
    if not is_written:
        _write(saved, case.write)
    with suppress(*REFUSALS):
        saved.trade()
    answers = _answers(_questions(saved.root))
    wrong += [f"{name}, after the repair" for name, answer in answers.items() if answer != after[name]]
    lost = sum(len(set(rows) - set(answers.get(name, ()))) for name, rows in after.items())
    return Result(wrong, lost, saved.orders - orders, not_mended, refusals + (not is_written))
