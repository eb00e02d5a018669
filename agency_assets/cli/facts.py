"""--json. A command works once: it prints for a person, and records the same facts here for a script."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from decimal import Decimal
from typing import Any, NamedTuple

from agency_assets.cli.exit_codes import problem_of

_facts: ContextVar[dict[str, Any] | None] = ContextVar("facts", default=None)


def are_wanted() -> bool:
    return _facts.get() is not None


def record(**facts: object) -> None:
    if (known := _facts.get()) is not None:
        known.update(facts)


def append(name: str, item: object) -> None:
    if (known := _facts.get()) is not None:
        known.setdefault(name, []).append(item)


def without(result: NamedTuple, *names: str) -> dict[str, Any]:
    return {name: value for name, value in result._asdict().items() if name not in names}


@contextmanager
def as_json() -> Iterator[None]:
    """Standard output gets one object and nothing else, also if the command fails."""
    facts: dict[str, Any] = {"error": None, "warnings": []}
    token = _facts.set(facts)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except BaseException as error:
        facts["error"] = problem_of(error).message
        raise
    finally:
        _facts.reset(token)
        print(json.dumps(jsonable(facts)))


def jsonable(value: Any) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if hasattr(value, "model_dump"):  # Which itself would drop the names of a tuple's fields.
        return jsonable(dict(value))
    for unwrap in ("_asdict", "tolist", "isoformat"):  # Named tuples, NumPy and dates
        if hasattr(value, unwrap):
            return jsonable(getattr(value, unwrap)())
    return [jsonable(item) for item in value] if isinstance(value, list | tuple) else str(value)
