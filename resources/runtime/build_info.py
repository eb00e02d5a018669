"""Which code and which dependencies are running."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import agency_assets
from agency_assets.core.records import Build


def versions_in(folders: Iterable[str]) -> dict[str, str]:
    """Of every package but Agency itself. The names of the metadata folders tell them, which spares reading each."""
    paths, found = {Path(folder).resolve() for folder in folders}, dict[str, set[str]]()
    sites = {path for path in paths if path.name in ("site-packages", "dist-packages")}
    # Importing setuptools puts its own copies of other packages on the path.
    for folder in (path for path in paths if sites.isdisjoint(path.parents)):
        for info in folder.glob("*.*-info"):
            name, _, version = info.stem.partition("-")
            if info.suffix == ".egg-info":
                version = metadata.PathDistribution(info).version or ""
            found.setdefault(re.sub(r"[-_.]+", "-", name).lower(), set()).add(version)
    return {name: ", ".join(sorted(found[name])) for name in sorted(found) if name != "agency"}


@cache
def installed_versions() -> dict[str, str]:
    return versions_in(sys.path)


def dependency_hash(versions: dict[str, str]) -> str:
    return sha256(" ".join(f"{name}=={versions[name]}" for name in sorted(versions)).encode()).hexdigest()[:16]


@cache
def current_build() -> Build:
    source = sha256()
    for package in (Path(agency_assets.__file__).parent, Path(__file__).parents[1]):
        for path in sorted(package.rglob("*.py")):
            source.update(path.read_bytes())
    return Build(
        code_version=f"{metadata.version('agency')}+{source.hexdigest()[:12]}",
        dependency_hash=dependency_hash(installed_versions()),
    )
