"""Keys and tokens: one file each, outside the home, read only by the code that needs that one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from platformdirs import user_config_path

from resources.storage.files import BACKUP_PREFIX, BACKUP_SCRATCH_PREFIX, replacing

VARIABLES = {
    "alpaca_key": ("ALPACA_API_KEY", "APCA_API_KEY_ID"),
    "alpaca_secret": ("ALPACA_SECRET_KEY", "APCA_API_SECRET_KEY"),
    "financialdatasets": ("FINANCIAL_DATASETS_API_KEY",),
    "finnhub": ("FINNHUB_API_KEY",),
    "second_source": ("SECOND_PRICE_API_KEY",),
    "telegram_token": ("TELEGRAM_BOT_TOKEN",),
    "alert_addresses": ("AGENCY_ALERT_ADDRESSES",),
    "heartbeat_url": ("AGENCY_HEARTBEAT_URL",),
    "signing_secret": (),
}
"""By file name. A variable that is set wins over the file."""
FOLDERS_VARIABLE = "AGENCY_SECRETS_DIR"
_SHORTEST_TELLING_SECRET = 12
"""A shorter one would turn up by chance."""
REDACTED = "[REDACTED]"
_seen: set[str] = set()


def from_environment(name: str) -> str | None:
    return next((found for variable in VARIABLES[name] if (found := os.environ.get(variable, "").strip())), None)


def spellings(secret: str) -> list[str]:
    return [form for part in (secret, *secret.split()) for form in (part, quote(part, safe=""), repr(part)[1:-1])]


def redacted(text: str) -> str:
    """By value, since libraries quote addresses and headers in their errors."""
    for secret in filter(None, (*map(from_environment, VARIABLES), *_seen)):
        for spelling in spellings(secret):
            text = text.replace(spelling, REDACTED)
    return text


class Secrets:
    def __init__(self, home_id: str) -> None:
        named = os.environ.get(FOLDERS_VARIABLE)
        self._folders = [*map(Path, named.split(os.pathsep))] if named else [user_config_path("agency") / home_id]
        self.folder, self._on_trial = self._folders[-1], dict[str, str]()

    def trying(self, **values: str | None) -> "Secrets":
        """These, with new values that are not stored yet."""
        trial = copy(self)
        trial._on_trial = {name: value.strip() for name, value in values.items() if value}
        _seen.update(trial._on_trial.values())
        return trial

    def get(self, name: str) -> str | None:
        if found := self._on_trial.get(name) or from_environment(name):
            return found
        for path in (folder / name for folder in self._folders):
            if path.is_file() and (found := path.read_text("utf-8").strip()):
                _seen.add(found)
                return found
        return None

    def has(self, *names: str) -> bool:
        """Without reading them."""
        return all(
            name in self._on_trial or from_environment(name) or any((one / name).is_file() for one in self._folders)
            for name in names
        )

    def put(self, name: str, value: str) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(self.folder / name) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_text(value.strip(), "utf-8")

    @contextmanager
    def environment_without_secrets(self) -> Iterator[dict[str, str]]:
        """For child processes. Secrets set as variables become files, so that no process merely inherits one."""
        with TemporaryDirectory(prefix="agency-") as folder:
            for name in VARIABLES:
                if value := from_environment(name):
                    (Path(folder) / name).write_text(value, "utf-8")
            hidden = {variable for variables in VARIABLES.values() for variable in variables}
            folders = os.pathsep.join([folder, *(str(one.resolve()) for one in self._folders)])
            yield {name: value for name, value in os.environ.items() if name not in hidden} | {
                FOLDERS_VARIABLE: folders
            }


def files_with_a_secret(root: Path, secrets: Secrets, changed_since: float = 0) -> Iterator[Path]:
    known = [secret for name in VARIABLES if (secret := secrets.get(name))]
    wanted = {form.encode() for one in known for form in spellings(one) if len(form) >= _SHORTEST_TELLING_SECRET}
    for path in root.rglob("*"):
        # Closing a database file here would drop the locks that this process holds on it.
        if ".sqlite" in path.name or ".db" in path.name or path.name.startswith("."):
            continue
        if path.name.startswith(BACKUP_PREFIX) or path.relative_to(root).parts[0].startswith(BACKUP_SCRATCH_PREFIX):
            continue
        with suppress(OSError):  # It is a folder, or gone by now.
            if path.stat().st_mtime >= changed_since and _holds_any(path, wanted):
                yield path


def _holds_any(path: Path, wanted: set[bytes]) -> bool:
    content = path.read_bytes()
    return any(secret in content for secret in wanted)
