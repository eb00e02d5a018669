"""--json. A command works once: it prints for a person, and records the same facts here for a script."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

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
    for unwrap in ("model_dump", "_asdict", "tolist", "isoformat"):  # pydantic, named tuples, NumPy and dates
        if hasattr(value, unwrap):
            return jsonable(getattr(value, unwrap)())
    return [jsonable(item) for item in value] if isinstance(value, list | tuple) else str(value)
