"""What research needs from the tools that reach outside this machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class ToolSpec:
    name: str
    """A capability, whatever the server behind it calls its tool."""
    description: str
    input_schema: Mapping[str, Any]
    """JSON Schema of the arguments. It is the server's own, so it differs between servers."""


class ToolError(Exception):
    """Why a call has no result, in words fit for a model and a report."""


class OutsideTools(Protocol):
    def available(self) -> list[ToolSpec]:
        """What can be called now. This starts the servers; one that fails is left out, and is in `problems`."""

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """The result, as untrusted text of bounded size. Raises ToolError."""

    def problems(self) -> list[str]:
        """One line for each server found dead or misconfigured so far."""
