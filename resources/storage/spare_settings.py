"""The last version of each settings file that could be read, for when the file is lost.

People edit these files, so a change is no damage, and they have no checksums.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import yaml

from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.policy.bundle import Policy
from resources.storage.checksums import SPARE_FOLDER
from resources.storage.damage import Repair, set_aside
from resources.storage.files import replacing
from resources.storage.layout import (
    DAGSTER_FILE,
    OPERATIONS_FILE,
    PROVIDERS_FILE,
    RESEARCH_FILE,
    SETTINGS_FILE,
    SHADOW_FILE,
)
from resources.storage.policy_files import read_yaml
from resources.tools.settings import TOOLS_FILE

_MISTYPED = "not valid YAML"
_FILES = (
    *(SETTINGS_FILE, PROVIDERS_FILE, OPERATIONS_FILE, RESEARCH_FILE, SHADOW_FILE, TOOLS_FILE, DAGSTER_FILE),
    *(f"policy/{section}.yaml" for section in Policy.model_fields),
)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _copy(content: bytes, target: Path) -> None:
    with replacing(target) as scratch:
        scratch.write_bytes(content)


def _damage(path: Path) -> str | None:
    try:
        read_yaml(path)
    except DamagedFileError:
        return "truncated"
    except AgencyError as error:
        is_mistyped = isinstance(error.__cause__, yaml.MarkedYAMLError) and path.name != SETTINGS_FILE
        return _MISTYPED if is_mistyped else "unreadable" if path.exists() else "missing"
    return None


def keep_spare_settings(root: Path) -> None:
    for name in _FILES:
        with suppress(OSError):  # A full disk or a read-only home must not stop a command.
            content, spare = _content(root / name), _content(root / SPARE_FOLDER / name)
            if content and content != spare and not _damage(root / name):
                _copy(content, root / SPARE_FOLDER / name)


def damaged_settings(root: Path) -> dict[str, str]:
    kept = (name for name in _FILES if (root / SPARE_FOLDER / name).is_file())
    return {name: what for name in kept if (what := _damage(root / name))}


def mend_settings(root: Path) -> Iterator[Repair]:
    for name, what in damaged_settings(root).items():
        spare = root / SPARE_FOLDER / name
        if what == _MISTYPED:  # Going back would undo the rest of that edit, which may have tightened a limit.
            advice = "agency doctor names the line. Correct it, or move the file away to get its last readable version."
            yield Repair(name, what, False, advice)
            continue
        if (root / name).exists():
            set_aside(root, root / name)
        _copy(spare.read_bytes(), root / name)
        saved = f"{datetime.fromtimestamp(spare.stat().st_mtime, UTC):%Y-%m-%d %H:%M} UTC"
        yield Repair(name, what, True, f"Restored as it was on {saved}. Make any later edit again.")
