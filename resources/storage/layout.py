"""What lies where in a home, and which format it has."""

import os
import re
from datetime import date
from pathlib import Path
from typing import Literal

from agency_assets.core.errors import AgencyError, DamagedFileError
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.core.policy.setting import setting
from agency_assets.core.schema import Model
from resources.storage import policy_files
from resources.storage.checksums import REMEDY, SPARE_FOLDER

FORMAT_VERSION = 2
SETTINGS_FILE = "home.yaml"
PROVIDERS_FILE = "providers.yaml"
OPERATIONS_FILE = "operations.yaml"
RESEARCH_FILE = "research.yaml"
SHADOW_FILE = "shadow-cio.yaml"
TEMPLATES = Path(__file__).parents[2]
"""Holds dagster.yaml and workspace.yaml: the checkout, or the installed package."""
LEDGER_FILE, CALLS_FILE, DAGSTER_FILE = "ledger.sqlite", "llm.sqlite", "dagster/dagster.yaml"
EARLIER_FORMATS = "before-upgrade"
_UNUSABLE_IN_A_PATH = re.compile(r"[?\\\x00-\x1f\ud800-\udfff]|%[0-9A-Fa-f]{2}")


class Settings(Model):
    """This folder is an Agency home."""

    format_version: int = setting(FORMAT_VERSION, "How the home is stored. Do not change it.")
    rules_version: int = setting(1, "The newest trading rules that have opened it. Do not change it.")
    id: str = setting("default", "Names the folder with this home's keys. Do not change it.", pattern=r"^\w+$")
    mode: Mode = setting("replay", "A home keeps one mode for life. Do not change it.")
    first_session: date | Literal["auto"] = setting("auto", "Dagster's first partition; auto is the first with prices.")


def locate(given: Path | None = None) -> Path:
    root = (given or Path(os.environ.get("AGENCY_HOME") or "agency-home")).expanduser().resolve()
    if found := _UNUSABLE_IN_A_PATH.search(str(root)):
        what = found[0] if found[0].isprintable() else "a control character, or a name that is not UTF-8"
        raise AgencyError(
            f"{root} cannot be a home: DuckDB or Dagster would misread a path with {what}. "
            "Rename that folder, or name another with --home."
        )
    return root


def read_settings(root: Path) -> Settings:
    """Of a home in this format or an earlier one."""
    path = root / SETTINGS_FILE
    if not path.is_file() and (root / SPARE_FOLDER / SETTINGS_FILE).is_file():
        raise DamagedFileError(f"{path} is missing. {REMEDY}")
    if not path.is_file():
        raise AgencyError(f"There is no home at {root}. Run agency init --mode replay, or agency demo, or pass --home.")
    content = policy_files.read_yaml(path)
    known = [str(number + 1) for number in range(FORMAT_VERSION)]
    if isinstance(content, dict) and (found := content.get("format_version")) not in known:
        raise AgencyError(
            f"{root} has format {found}; this release reads up to format {FORMAT_VERSION}. Upgrade Agency."
        )
    if (settings := policy_files.validated(path, Settings, content)).rules_version > RULES_VERSION:
        raise AgencyError(f"{root} has been opened by a release with newer trading rules. Upgrade Agency.")
    return settings
