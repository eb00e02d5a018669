"""The MCP client against real subprocesses and loopback servers."""

import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import psutil
import pytest
import uvicorn
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from agency_assets.core.tools import ToolError
from resources.tools.mcp_client import outside_tools
from resources.tools.pdf import PdfError, pdf_text
from resources.tools.settings import read_tool_settings
from tests.support.fake_mcp import make_server
from tests.support.loopback import Loopback

FAKE = [sys.executable, str(Path(__file__).parents[1] / "support" / "fake_mcp.py")]
DEAD = [sys.executable, "-c", "raise SystemExit('no such luck')"]
KEY = "tvly-0123456789abcdef"


def make_pdf(*texts):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer, file = PdfWriter(), BytesIO()
    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page, stream = writer.add_blank_page(300, 300), ContentStream(None, None)
        stream.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        page.replace_contents(stream)
    writer.write(file)
    return file.getvalue()


class Site(Loopback):
    """A page is its bytes, the address that it redirects to, or None if it hangs."""

    def __init__(self, pages):
        super().__init__()
        self.pages, self.asked, self.host = pages, [], self.url.removeprefix("http://")

    def _serve(self, request):
        self.asked.append(request.path)
        self.host_header = request.headers["Host"]
        if (page := self.pages.get(request.path, b"")) is None:
            self._released.wait()
            return
        request.send_response(302 if isinstance(page, str) else 200 if page else 404)
        request.send_header(*(("Location", page) if isinstance(page, str) else ("Content-Type", "text/html")))
        request.end_headers()
        request.wfile.write(page if isinstance(page, bytes) else b"")


def server(command, tools=None, **more):
    return {"enabled": True, "command": command, "tools": tools or {"search": "web_search"}} | more


def children():
    return set(psutil.Process().children(recursive=True))


def names(tools):
    return [spec.name for spec in tools.available()]


def logged(home):
    return "".join(path.read_text() for path in (home.root / "logs").iterdir())


@pytest.fixture
def configured(empty_home):
    """Opens the tools of these settings. Names resolve from a table, and no process may be left over."""

    def open_tools(**settings):
        (empty_home.root / "mcp.yaml").write_text(json.dumps(settings))
        table = {"news.example": ["93.184.216.34"], "own.example": ["127.0.0.1"]}
        return outside_tools(empty_home.root, empty_home.secrets, lambda host: table.get(host, []))

    before = children()
    yield open_tools
    assert children() <= before


def test_a_new_home_has_examples_that_are_all_off_and_a_missing_file_means_none(empty_home):
    assert list(read_tool_settings(empty_home.root).servers) == ["tavily", "edgar", "fetch", "time"]
    for _ in range(2):
        with outside_tools(empty_home.root, empty_home.secrets) as tools:
            assert (tools.available(), tools.problems()) == ([], [])
            with pytest.raises(ToolError, match="not available"):
                tools.call("parse_pdf", {})
        (empty_home.root / "mcp.yaml").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"servers": {"a": server(FAKE, {"run": "shell"})}}, "servers.a.tools.run is 'shell'"),
        ({"servers": {"a": server(FAKE, url="http://127.0.0.1")}}, "either a command or a url"),
        ({"servers": {"a": server(FAKE), "b": server(FAKE)}}, "a and b both provide web_search"),
        ({"read_pdf": True}, "Did you mean read_pdfs?"),
    ],
)
def test_a_faulty_file_is_a_problem_for_research_and_a_warning_of_doctor(configured, agency, settings, complaint):
    with configured(**settings) as tools:
        assert tools.available() == []
        assert complaint in tools.problems()[0]
    assert complaint in agency("doctor").out


def test_doctor_names_what_a_server_lacks(configured, agency, monkeypatch):
    assert "no outside tool is enabled" in agency("doctor").out
    monkeypatch.delenv("SEARCH_KEY", raising=False)
    configured(servers={"a": server(FAKE, env={"KEY": "${SEARCH_KEY}"}), "b": server(["no-such"], {"t": "time"})})
    assert "a: SEARCH_KEY is not set; b: no-such is not installed" in agency("doctor").out


def test_the_official_time_server_starts_lazily_and_serves_threads(configured):
    before, zones = children(), ["Europe/Vienna", "America/New_York", "Asia/Tokyo", "UTC"]
    time = server([sys.executable, "-m", "mcp_server_time"], {"get_current_time": "time"})
    with configured(servers={"time": time}) as tools, ThreadPoolExecutor() as pool:
        assert children() == before
        answers = pool.map(lambda zone: json.loads(tools.call("time", {"timezone": zone})), zones)
        assert [answer["timezone"] for answer in answers] == zones
        assert len(children() - before) == 1
        [spec] = tools.available()
        assert (spec.name, spec.input_schema["required"]) == ("time", ["timezone"])
        with pytest.raises(ToolError, match="not available"):
            tools.call("convert_time", {})
        with pytest.raises(ToolError, match="Nowhere"):
            tools.call("time", {"timezone": "Nowhere"})
        assert tools.problems() == []
    with pytest.raises(ToolError, match="not available"):
        tools.call("time", {"timezone": "UTC"})


def test_the_official_fetch_server_reads_only_an_allowed_page(configured, tmp_path):
    pages = {
        "/": b"<html><body><h1>Results</h1><p>Revenue rose.</p></body></html>",
        "/robots.txt": b"User-agent: *\nDisallow: /private",
    }
    # With Node on its PATH, the server would run npm install.
    command, env = [sys.executable, "-m", "mcp_server_fetch", "--allow-private-ips"], {"PATH": str(tmp_path)}
    servers = {"fetch": server(command, {"fetch": "fetch"}, env=env)}
    with (
        Site(pages) as site,
        Site(pages) as other,
        configured(servers=servers, allowed_hosts=[site.host], jina_url=other.url) as tools,
    ):
        assert "# Results\n\nRevenue rose." in tools.call("fetch", {"url": site.url})
        with pytest.raises(ToolError, match="not public"):
            tools.call("fetch", {"url": other.url})
        with pytest.raises(ToolError, match=r"robots\.txt") as refusal:
            tools.call("fetch", {"url": f"{site.url}/private"})
        assert "Jina" not in str(refusal.value)
        assert other.asked == []


def test_a_server_over_http_gets_its_header_and_only_mapped_calls(configured, monkeypatch):
    calls, keys = [], set()
    app = make_server(calls).streamable_http_app()

    async def recording(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", []) if name == b"authorization")
        await app(scope, receive, send)

    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    listener = socket.create_server(("127.0.0.1", 0))
    web = uvicorn.Server(uvicorn.Config(recording, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
    thread.start()
    entry = {
        "enabled": True,
        "url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp",
        "headers": {"Authorization": "Bearer ${TAVILY_API_KEY}"},
        "tools": {"search": "web_search", "list_filings": "edgar", "read_filing": "edgar", "typo": "time"},
    }
    with configured(servers={"web": entry}, max_result_chars=100) as tools:
        try:
            assert names(tools) == ["web_search", "edgar"]
            assert tools.call("web_search", {"query": KEY}) == "found [REDACTED]"
            long = tools.call("web_search", {"query": "x" * 500})
            assert (len(long), long[-24:]) == (100, "[Cut to 100 characters.]")
            assert tools.call("edgar", {"operation": "read_filing", "accession": "7"}) == "text of 7"
            with pytest.raises(ToolError, match="must be one of list_filings, read_filing"):
                tools.call("edgar", {"operation": "delete_everything"})
            assert tools.problems() == ["Server web has no tool typo. Correct its tools in mcp.yaml"]
        finally:
            web.should_exit = True
            thread.join()
        with pytest.raises(ToolError, match="Server web stopped working"):
            tools.call("web_search", {"query": "again"})
        assert tools.available() == []
    assert (keys, calls) == ({f"Bearer {KEY}".encode()}, [KEY, "x" * 500])


def test_a_child_gets_only_what_is_named_and_its_key_comes_back_nowhere(configured, empty_home, monkeypatch, capfd):
    for name, value in {"TAVILY_API_KEY": KEY, "ALPACA_API_KEY": "PK0123456789", "OPENAI_API_KEY": "sk-other"}.items():
        monkeypatch.setenv(name, value)
    with configured(servers={"s": server(FAKE, env={"KEY": "${TAVILY_API_KEY}"})}) as tools:
        seen = json.loads(tools.call("web_search", {"query": "environment"}))
        assert seen["KEY"] == "[REDACTED]"
        assert set(seen) <= {"KEY", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
        with pytest.raises(ToolError, match=r"bad key \[REDACTED\]"):
            tools.call("web_search", {"query": "fail"})
        with pytest.raises(ToolError, match="stopped working"):
            tools.call("web_search", {"query": "die"})
        assert len(tools.problems()) == 1
    assert "my key is [REDACTED]" in logged(empty_home)
    assert KEY not in logged(empty_home) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "variable", ["ALPACA_SECRET_KEY", "APCA_API_KEY_ID", "TELEGRAM_BOT_TOKEN", "AGENCY_SECRETS_DIR", "COPY", "FOLDER"]
)
def test_own_secrets_are_not_passed_even_when_named(configured, empty_home, monkeypatch, variable):
    empty_home.secrets.put("signing_secret", "a-signing-secret")
    values = {"COPY": "a-signing-secret", "FOLDER": str(empty_home.secrets.folder)}
    monkeypatch.setenv(variable, values.get(variable, "something-secret"))
    with configured(servers={"s": server(FAKE, env={"KEY": f"${{{variable}}}"})}) as tools:
        assert tools.available() == []
        assert "never passed" in tools.problems()[0]


def test_dead_and_silent_servers_are_problems(configured, empty_home):
    with Site({"/mcp": None}) as site:
        servers = {
            "dead": server(DEAD),
            "absent": server(["no-such-program"], {"a": "edgar"}),
            "silent": server([sys.executable, "-c", "import time; time.sleep(600)"], {"a": "time"}),
            "slow": server([], {"a": "fetch"}, url=f"{site.url}/mcp"),
            "wrong": server([], {"a": "web_extract"}, url=f"{site.url}/other"),
        }
        with configured(servers=servers, start_seconds=1) as tools:
            assert tools.available() == []
            with pytest.raises(ToolError, match="Server silent was not ready within 1 s"):
                tools.call("time", {})
            assert sorted(line.split()[1] for line in tools.problems()) == sorted(servers)
    assert "no such luck" in logged(empty_home)


def test_a_call_that_hangs_gives_the_server_up(configured):
    with configured(servers={"s": server(FAKE)}, call_seconds=0.3) as tools:
        for query in ("hang", "anything"):
            with pytest.raises(ToolError, match=r"no answer within 0\.3 s"):
                tools.call("web_search", {"query": query})
        assert (tools.available(), tools.problems()) == ([], ["Server s gave no answer within 0.3 s"])


@pytest.mark.parametrize("servers", [{}, {"fetch": server(DEAD, {"fetch": "fetch"})}])
def test_jina_stands_in_for_fetch_but_learns_no_private_address(configured, servers):
    with (
        Site({"/https://news.example/a?b=1": b"The story."}) as jina,
        configured(servers=servers, jina_url=jina.url, allowed_hosts=[jina.host]) as tools,
    ):
        assert names(tools) == ["fetch"]
        assert tools.call("fetch", {"url": "https://news.example/a?b=1"}) == "The story."
        with pytest.raises(ToolError, match="not public"):
            tools.call("fetch", {"url": jina.url})
        for step in ("..", "%2E%2e"):
            with pytest.raises(ToolError, match="without"):
                tools.call("fetch", {"url": f"https://news.example/{step}/{step}/{jina.url}"})
        assert (len(jina.asked), len(tools.problems())) == (1, len(servers))


def test_a_pdf_is_read_in_parts_from_the_address_that_was_judged(configured):
    with Site({"/a.pdf": make_pdf("Revenue rose", "Costs fell", "Outlook"), "/moved": "/a.pdf"}) as site:
        host = site.host.replace("127.0.0.1", "own.example")  # Only the guard's table knows this name.
        with configured(read_pdfs=True, max_pdf_pages=2, allowed_hosts=[host]) as tools:
            text = tools.call("parse_pdf", {"url": f"http://{host}/moved"})
            assert text == "Pages 1 to 2 of 3.\n\n[page 1]\nRevenue rose\n\n[page 2]\nCosts fell"
            assert tools.call("parse_pdf", {"url": f"http://{host}/a.pdf", "first_page": 3}).endswith("Outlook")
        assert site.host_header == host


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("/away", "not public"),
        ("/loop", "more than 5 times"),
        ("/large", "larger than 0.01 MB"),
        ("/page", "not a PDF"),
        ("/missing", "status 404"),
        ("/slow", "more than 0.5 s"),
    ],
)
def test_a_download_keeps_its_limits(configured, path, complaint):
    with Site({"/": make_pdf("Private")}) as other:
        pages = {"/away": other.url, "/loop": "/loop", "/large": b"x" * 20_000, "/page": b"<html>", "/slow": None}
        limits = {"max_download_mb": 0.01, "call_seconds": 0.5 if path == "/slow" else 30}
        with (
            Site(pages) as site,
            configured(read_pdfs=True, allowed_hosts=[site.host], **limits) as tools,
            pytest.raises(ToolError, match=complaint),
        ):
            tools.call("parse_pdf", {"url": site.url + path})
        assert other.asked == []


@pytest.mark.parametrize(
    ("content", "seconds", "complaint"),
    [(b"%PDF-1.7 broken", 30, "damaged"), (make_pdf(""), 30, "no text"), (make_pdf("Text"), 0.001, "took more than")],
    ids=["damaged", "scanned", "slow"],
)
def test_an_unreadable_pdf_says_why(content, seconds, complaint):
    with pytest.raises(PdfError, match=complaint):
        pdf_text(content, 1, 10, 1000, seconds)
