"""What a server is given of this process's environment, and keeping that out of what comes back."""

import json
import os
import re
from collections.abc import Mapping
from urllib.parse import quote

from agency_assets.core.tools import ToolError
from resources.runtime.secrets import REDACTED, VARIABLES, Secrets, redacted

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_OWN_PREFIXES = ("AGENCY_", "ALPACA_", "APCA_", "TELEGRAM_")
_SHORTEST_SECRET = 6
"""A shorter value, such as `true`, is a switch, and would turn up by chance."""


def _is_own(variable: str) -> bool:
    name = variable.upper()
    return name.startswith(_OWN_PREFIXES) or any(name in names for names in VARIABLES.values())


class Variables:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._passed = secrets, set[str]()

    def filled(self, templates: Mapping[str, str]) -> dict[str, str]:
        """With each ${NAME} replaced. Agency's own secrets are refused by name, and by value under any name."""
        values = {}
        for name, template in templates.items():
            if own := next(filter(_is_own, (name, *_REFERENCE.findall(template))), None):
                raise ToolError(f"{own} is never passed to a server. Remove it")
            values[name] = _REFERENCE.sub(lambda match: self._value(match[1]), template)
            if any(secret in values[name] for secret in self._own_values()):
                raise ToolError(f"{name} holds one of Agency's own secrets, and is never passed. Remove it")
        return values

    def _own_values(self) -> list[str]:
        values = (*map(self._secrets.get, VARIABLES), str(self._secrets.folder.resolve()), str(self._secrets.folder))
        return [value for value in values if value and len(value) >= _SHORTEST_SECRET]

    def _value(self, variable: str) -> str:
        if not (value := os.environ.get(variable, "").strip()):
            raise ToolError(f"{variable} is not set")
        if len(value) >= _SHORTEST_SECRET:
            self._passed |= {value, quote(value, safe=""), json.dumps(value)[1:-1], repr(value)[1:-1]}
        return value

    def redacted(self, text: str) -> str:
        for spelling in sorted(self._passed.copy(), key=len, reverse=True):
            text = text.replace(spelling, REDACTED)
        return redacted(text)
