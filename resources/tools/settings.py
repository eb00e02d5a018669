"""A home's `mcp.yaml`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import StringConstraints, model_validator

from agency_assets.core.policy.setting import setting
from agency_assets.core.schema import Model
from resources.providers.settings import Url
from resources.storage import policy_files

TOOLS_FILE = "mcp.yaml"
ServerCapability = Literal["web_search", "web_extract", "edgar", "fetch", "time"]
_Host = Annotated[str, StringConstraints(pattern=r"^([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?$")]


class ServerSettings(Model):
    enabled: bool = False
    command: list[str] = setting([], "A program and its arguments, spoken to over stdio.")
    env: dict[str, str] = setting({}, "Variables for that program.")
    url: Url = setting("", "Or else an address, spoken to over streamable HTTP.")
    headers: dict[str, str] = setting({}, "Headers for that address.")
    tools: dict[str, ServerCapability] = setting({}, "The server's tools that may be called, and as what.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("It should have either a command or a url")
        if (self.url and self.env) or (self.command and self.headers):
            raise ValueError("It should have env only with a command, and headers only with a url")
        if not self.tools:
            raise ValueError("It should map at least one of its tools to a capability, under tools")
        return self


def _examples() -> dict[str, ServerSettings]:
    return {
        "tavily": ServerSettings(
            url="https://mcp.tavily.com/mcp",
            headers={"Authorization": "Bearer ${TAVILY_API_KEY}"},
            tools={"tavily_search": "web_search", "tavily_extract": "web_extract"},
        ),
        "edgar": ServerSettings(
            command=["uvx", "sec-edgar-mcp"],
            env={"SEC_EDGAR_USER_AGENT": "${SEC_EDGAR_USER_AGENT}"},
            tools=dict.fromkeys(("get_recent_filings", "get_filing_content", "get_filing_sections"), "edgar"),
        ),
        "fetch": ServerSettings(command=["uvx", "mcp-server-fetch"], tools={"fetch": "fetch"}),
        "time": ServerSettings(command=["uvx", "mcp-server-time"], tools={"get_current_time": "time"}),
    }


class ToolSettings(Model):
    """The outside tools of the research agents; see docs/tools.md. All are off until you enable them. Keys do not
    belong here: write ${NAME} under env or headers, and set that variable."""

    servers: dict[str, ServerSettings] = setting(
        {},
        "Each has a command (stdio) or a url (streamable HTTP). A command runs as you, and uvx downloads it first. "
        "Under tools, a server's own tool names map to web_search, web_extract, edgar, fetch or time; "
        "no other tool of that server can be called.",
    )
    jina_url: Url = setting("", "The fall-back for fetch, such as https://r.jina.ai. It learns each address asked for.")
    read_pdfs: bool = setting(False, "Whether parse_pdf may download and read PDF files.")
    allowed_hosts: list[_Host] = setting([], "Hosts, or host:port, that a model may fetch though they are not public.")
    start_seconds: float = setting(60, "A server that is not ready by then counts as dead.", gt=0, le=600)
    call_seconds: float = setting(45, "The limit for one call, one download, or reading one PDF.", gt=0, le=600)
    max_result_chars: int = setting(20_000, "A longer result is cut.", ge=100, le=1_000_000)
    max_download_mb: float = setting(25, "A larger PDF, or page from Jina, is refused.", gt=0, le=200)
    max_pdf_pages: int = setting(40, "The most pages that one call reads.", ge=1, le=1000)

    @model_validator(mode="after")
    def _one_server_per_capability(self) -> Self:
        owners: dict[str, str] = {}
        for name, server in self.enabled.items():
            for capability in server.tools.values():
                if owners.setdefault(capability, name) != name:
                    raise ValueError(f"{owners[capability]} and {name} both provide {capability}. Enable only one")
        return self

    @property
    def enabled(self) -> dict[str, ServerSettings]:
        return {name: server for name, server in self.servers.items() if server.enabled}


def write_examples(root: Path) -> None:
    policy_files.write_section(root / TOOLS_FILE, ToolSettings(servers=_examples()))


def read_tool_settings(root: Path) -> ToolSettings:
    path = root / TOOLS_FILE
    content = policy_files.read_yaml(path) if path.is_file() else {}
    return policy_files.validated(Path(TOOLS_FILE), ToolSettings, content)  # A report may quote the error.
