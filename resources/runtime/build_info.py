"""Which code and which dependencies are running."""

from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import agency_assets
from agency_assets.core.records import Build

_DEPENDENCIES = (
    "duckdb",
    "exchange_calendars",
    "great_expectations",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "ta-lib",
)


@cache
def current_build() -> Build:
    source = sha256()
    for package in (Path(agency_assets.__file__).parent, Path(__file__).parents[1]):
        for path in sorted(package.rglob("*.py")):
            source.update(path.read_bytes())
    pins = " ".join(f"{name}=={metadata.version(name)}" for name in _DEPENDENCIES)
    return Build(
        code_version=f"{metadata.version('agency')}+{source.hexdigest()[:12]}",
        dependency_hash=sha256(pins.encode()).hexdigest()[:16],
    )
