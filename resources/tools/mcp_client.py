"""The research agents' outside tools: MCP servers, the Jina fall-back and PDF reading, behind one guard."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.types import Tool

from agency_assets.core.errors import AgencyError
from agency_assets.core.tools import OutsideTools, ToolError, ToolSpec
from resources.runtime.logs import log
from resources.runtime.secrets import Secrets
from resources.tools.download import UnreachableError, download
from resources.tools.guard import Guard, Resolver, system_resolver
from resources.tools.pdf import PdfError, pdf_text
from resources.tools.server import Server, silence_sdk
from resources.tools.settings import TOOLS_FILE, ToolSettings, read_tool_settings
from resources.tools.variables import Variables

_MAX_ARGUMENT_CHARS = 10_000
_MAX_MESSAGE_CHARS = 600
_OPERATION = "operation"
_URL = {"url": {"type": "string", "description": "A public http(s) address."}}
_JINA = ToolSpec("fetch", "Read a web page as text.", {"type": "object", "properties": _URL, "required": ["url"]})
_PDF = ToolSpec(
    "parse_pdf",
    "Download a PDF and read its text. A long one is read in parts: call again with a later first_page.",
    {"type": "object", "properties": _URL | {"first_page": {"type": "integer", "minimum": 1}}, "required": ["url"]},
)


@contextmanager
def outside_tools(root: Path, secrets: Secrets, resolve: Resolver = system_resolver) -> Iterator[OutsideTools]:
    """Usable from several threads. A faulty mcp.yaml gives no tools and a problem, not an exception."""
    silence_sdk()
    with start_blocking_portal() as portal:
        tools = _Tools(root, secrets, resolve, portal)
        try:
            yield tools
        finally:
            tools.stop()


def setup_problems(secrets: Secrets, settings: ToolSettings) -> Iterator[str]:
    """What can be told without starting or asking a server."""
    for name, server in settings.enabled.items():
        try:
            values = Variables(secrets).filled(server.env | server.headers)
        except ToolError as error:
            yield f"{name}: {error}"
            continue
        if server.command and not shutil.which(server.command[0], path=values.get("PATH")):
            yield f"{name}: {server.command[0]} is not installed"


def _spec(capability: str, tools: list[Tool]) -> ToolSpec:
    """Several tools behind one capability are told apart by one more argument."""
    if len(tools) == 1:
        return ToolSpec(capability, (tools[0].description or "")[:_MAX_MESSAGE_CHARS], tools[0].input_schema)
    lines, properties, definitions = [f"Choose an {_OPERATION}."], dict[str, Any](), dict[str, Any]()
    for tool in tools:
        own = tool.input_schema.get("properties", {})
        lines.append(f"{tool.name}({', '.join(own)}): {' '.join((tool.description or '').split())[:300]}")
        properties |= own
        definitions |= tool.input_schema.get("$defs", {})
    properties[_OPERATION] = {"type": "string", "enum": [tool.name for tool in tools]}
    schema = {"type": "object", "properties": properties, "required": [_OPERATION]}
    return ToolSpec(capability, "\n".join(lines), schema | ({"$defs": definitions} if definitions else {}))


def _mapped(server: Server, capability: str) -> list[Tool]:
    return [tool for name, tool in server.tools().items() if server.settings.tools.get(name) == capability]


def _url_of(arguments: Mapping[str, Any]) -> str:
    if not isinstance(url := arguments.get("url"), str):
        raise ToolError("Give the address as url.")
    return url


class _Tools:
    def __init__(self, root: Path, secrets: Secrets, resolve: Resolver, portal: BlockingPortal) -> None:
        def log_stderr(server: str, text: str) -> None:
            log(root, "mcp_server_stderr", server=server, text=text)

        try:
            settings, problems = read_tool_settings(root), []
        except AgencyError as error:
            settings, problems = ToolSettings(), [str(error)]
        self._settings, self._problems, self._resolve = settings, problems, resolve
        self._guard, self._variables = Guard(resolve, settings.allowed_hosts), Variables(secrets)
        self._servers = [
            Server(name, server, settings, self._variables, portal, partial(log_stderr, name))
            for name, server in settings.enabled.items()
        ]
        self._providers: dict[str, Server] = {
            capability: server for server in self._servers for capability in server.settings.tools.values()
        }
        self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        for server in self._servers:
            server.stop()

    def available(self) -> list[ToolSpec]:
        if self._is_stopped:
            return []
        for server in self._servers:
            server.start()
        specs = {
            name: _spec(name, tools) for name, server in self._providers.items() if (tools := _mapped(server, name))
        }
        for spec, is_on in ((_JINA, self._settings.jina_url), (_PDF, self._settings.read_pdfs)):
            if is_on:
                specs.setdefault(spec.name, spec)
        return list(specs.values())

    def problems(self) -> list[str]:
        lines = [*self._problems, *(server.failure for server in self._servers if server.failure)]
        lines += [
            f"Server {server.name} has no tool {', '.join(server.lacking)}. Correct its tools in {TOOLS_FILE}"
            for server in self._servers
            if server.lacking
        ]
        return list(dict.fromkeys(map(self._message, lines)))

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        try:
            text = self._variables.redacted(self._call(name, arguments))
        except (ToolError, PdfError) as error:
            raise ToolError(self._message(str(error))) from None
        # Cut after redacting, or half of a key could remain.
        limit = self._settings.max_result_chars
        notice = f"\n[Cut to {limit:,} characters.]"
        return text if len(text) <= limit else text[: limit - len(notice)] + notice

    def _message(self, text: str) -> str:
        return " ".join(self._variables.redacted(text).split())[:_MAX_MESSAGE_CHARS]

    def _call(self, name: str, arguments: Mapping[str, Any]) -> str:
        has_jina = name == "fetch" and bool(self._settings.jina_url)
        is_pdf = name == "parse_pdf" and self._settings.read_pdfs
        if self._is_stopped or not (name in self._providers or has_jina or is_pdf):
            raise ToolError(f"The tool {name!r} is not available.")
        self._check(name, arguments)
        if is_pdf:
            return self._read_pdf(arguments)
        if name not in self._providers:
            return self._ask_jina(arguments)
        try:
            return self._ask_server(name, dict(arguments))
        except ToolError as error:
            # A site's refusal stands; the fall-back is not a way around it.
            if not has_jina or "robots.txt" in str(error):
                raise
            try:
                return self._ask_jina(arguments)
            except ToolError as second:
                raise ToolError(f"{error}. Then Jina: {second}") from None

    def _check(self, name: str, arguments: Mapping[str, Any]) -> None:
        try:
            size = len(json.dumps(dict(arguments), ensure_ascii=False, allow_nan=False).encode())
        except (TypeError, ValueError, RecursionError):
            raise ToolError("The arguments must be a JSON object.") from None
        if size > _MAX_ARGUMENT_CHARS:
            raise ToolError(f"The arguments are longer than {_MAX_ARGUMENT_CHARS:,} characters.")
        if not self._guard.check_arguments(arguments) and name in ("fetch", "web_extract", "parse_pdf"):
            raise ToolError("Give a whole address, starting with https://.")

    def _ask_server(self, capability: str, arguments: dict[str, Any]) -> str:
        server = self._providers[capability]
        if not (names := [tool.name for tool in _mapped(server, capability)]):
            raise ToolError(server.failure or f"Server {server.name} has no tool for {capability}.")
        tool = names[0] if len(names) == 1 else arguments.pop(_OPERATION, None)
        if tool not in names:
            raise ToolError(f"{_OPERATION} must be one of {', '.join(names)}.")
        return server.call(tool, arguments)

    def _ask_jina(self, arguments: Mapping[str, Any]) -> str:
        url, base = _url_of(arguments), self._settings.jina_url
        Guard(self._resolve).check(url)  # No allow-list: a third party is not told of private pages.
        if ".." in unquote(url).split("/"):  # Within Jina's path, that could climb out of the host just judged.
            raise ToolError("Give the address without /../ in it.")

        def check(address: str) -> list[str]:
            """Jina's own address is the operator's choice. Where it redirects is not."""
            is_jina = address.startswith(f"{base}/")
            return [urlsplit(base).hostname or ""] if is_jina else self._guard.check(address)

        try:
            return download(f"{base}/{url}", check, self._settings).decode(errors="replace")
        except UnreachableError as error:
            self._problems.append(f"Jina: {error}")
            raise

    def _read_pdf(self, arguments: Mapping[str, Any]) -> str:
        limits, first_page = self._settings, arguments.get("first_page", 1)
        if type(first_page) is not int or first_page < 1:
            raise ToolError("first_page must be a whole number, from 1.")
        content = download(_url_of(arguments), self._guard.check, limits)
        return pdf_text(content, first_page, limits.max_pdf_pages, limits.max_result_chars, limits.call_seconds)
