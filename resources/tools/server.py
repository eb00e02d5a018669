"""One MCP server: started when first needed, given up when it dies or hangs, and always stopped."""

import json
import logging
import math
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED, CallToolResult, Tool

from agency_assets.core.tools import ToolError
from resources.providers.settings import is_loopback
from resources.tools.settings import ServerSettings, ToolSettings
from resources.tools.variables import Variables

_KEPT_STDERR_BYTES = 64_000
_LOGGED_STDERR_CHARS = 4000


def silence_sdk() -> None:
    """Its log quotes what a server wrote, unredacted."""
    for logger in map(logging.getLogger, ("mcp.client", "mcp.shared", "client")):
        logger.handlers, logger.propagate = [logging.NullHandler()], False


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _text_of(result: CallToolResult) -> str:
    parts = (getattr(getattr(block, "resource", block), "text", "") for block in result.content)
    text = "\n".join(filter(None, parts))
    return text or (json.dumps(result.structured_content) if result.structured_content else "")


class Server:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        limits: ToolSettings,
        variables: Variables,
        portal: BlockingPortal,
        log: Callable[[str], None],
    ) -> None:
        self.name, self.settings, self._limits, self._variables = name, settings, limits, variables
        self._portal, self._log = portal, log
        self.failure: str | None = None
        self._tools: dict[str, Tool] = {}
        self._client: Client | None = None
        self._scope = portal.call(anyio.CancelScope)
        self._life: Future[None] | None = None
        self._lock, self._settled = threading.Lock(), threading.Event()

    def start(self) -> None:
        with self._lock:
            self._life = self._life or self._portal.start_task_soon(self._live)

    def stop(self) -> None:
        self._portal.call(self._scope.cancel)

    def tools(self) -> dict[str, Tool]:
        """All that it offers, mapped or not. Nothing once it has failed."""
        self.start()
        self._settled.wait()
        return {} if self.failure else self._tools

    @property
    def lacking(self) -> list[str]:
        return [tool for tool in self.settings.tools if self._client and tool not in self._tools]

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        try:
            result = self._portal.call(self._call, tool, arguments)
        except TimeoutError:
            raise self._give_up(f"gave no answer within {self._limits.call_seconds:g} s") from None
        except Exception as error:  # The SDK passes on whatever its transports and parsers raise.
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise ToolError(f"{self.name}: {error}") from None
            raise self._give_up(f"stopped working: {_describe(error)}") from None
        if result.is_error:
            raise ToolError(f"{self.name}: {_text_of(result)}")
        return _text_of(result)

    def _give_up(self, reason: str) -> ToolError:
        """For the rest of the run, so that a hanging server costs its time limit once."""
        self.failure = self.failure or f"Server {self.name} {reason}"
        self.stop()
        return ToolError(self.failure)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        assert self._client
        with anyio.fail_after(self._limits.call_seconds):
            return await self._client.call_tool(tool, arguments)

    async def _live(self) -> None:
        try:
            with self._scope, anyio.fail_after(self._limits.start_seconds) as starting:
                async with self._connected() as client:
                    cursor = None
                    while True:
                        page = await client.list_tools(cursor=cursor)
                        self._tools |= {tool.name: tool for tool in page.tools}
                        if not (cursor := page.next_cursor):
                            break
                    starting.deadline, self._client = math.inf, client
                    self._settled.set()
                    await anyio.sleep_forever()
        except TimeoutError:
            self.failure = f"Server {self.name} was not ready within {self._limits.start_seconds:g} s"
        except Exception as error:
            if not self._scope.cancel_called:
                how = "stopped working" if self._client else "did not start"
                self.failure = f"Server {self.name} {how}: {_describe(error)}"
        finally:
            self._settled.set()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        settings = self.settings
        async with AsyncExitStack() as stack:
            if settings.url:
                headers, uses_proxy = self._variables.filled(settings.headers), not is_loopback(settings.url)
                http = httpx2.AsyncClient(headers=headers, timeout=self._limits.call_seconds * 2, trust_env=uses_proxy)
                transport = streamable_http_client(settings.url, http_client=await stack.enter_async_context(http))
            else:
                # The SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER. The folder is empty, since
                # servers read any .env file that they find in theirs.
                parameters = StdioServerParameters(
                    command=settings.command[0],
                    args=settings.command[1:],
                    env=self._variables.filled(settings.env),
                    cwd=stack.enter_context(TemporaryDirectory(prefix="agency-", ignore_cleanup_errors=True)),
                )
                transport = stdio_client(parameters, stack.enter_context(self._stderr()))
            yield await stack.enter_async_context(Client(transport))

    @contextmanager
    def _stderr(self) -> Iterator[TextIO]:
        """A pipe, so that nothing reaches a disk or a terminal before it is redacted."""
        reading, writing = os.pipe()
        tail = bytearray()

        def drain() -> None:
            while chunk := os.read(reading, _KEPT_STDERR_BYTES):
                tail[:] = (tail + chunk)[-_KEPT_STDERR_BYTES:]
            os.close(reading)

        reader = threading.Thread(target=drain, daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as pipe:
                yield pipe
        finally:
            reader.join(0.5)
            if tail:
                self._log(self._variables.redacted(bytes(tail).decode(errors="replace"))[-_LOGGED_STDERR_CHARS:])
