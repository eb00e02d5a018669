"""`agency mcp`, as a subprocess of the SDK's own client."""

import json
import os
import sys
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from agency_assets.cli import mcp_server
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.reporting.confined_query import confined_rows
from resources.storage.queries import Views


@contextmanager
def assistant(home):
    """Gives the tools on offer, and a function that calls one."""
    command = ["-c", "from agency_assets.cli.main import main; main()", "mcp", "--home", str(home.root)]
    env = {"PYTHONPATH": str(Path(__file__).parents[2]), "AGENCY_SECRETS_DIR": os.environ["AGENCY_SECRETS_DIR"]}
    strays = []

    async def note(message):
        strays.append(message)  # A line on stdout that is not protocol arrives here.

    server = StdioServerParameters(command=sys.executable, args=command, env=env | {"FORCE_COLOR": "1"})
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, message_handler=note)) as client,
    ):

        def call(name, fails=False, **arguments):
            result = portal.call(client.call_tool, name, arguments)
            text = result.content[0].text
            assert bool(result.is_error) == fails, text
            return text if fails or name == "why" else json.loads(text)

        yield portal.call(client.list_tools).tools, call
    assert strays == []


def contents(home):
    return {path: path.read_bytes() for path in home.root.rglob("*") if path.is_file() and "sqlite-" not in path.name}


def test_an_assistant_reads_what_the_commands_show_and_changes_nothing(traded_home, agency):
    views = Views(traded_home.lake)
    ticker, day = views.rows("select ticker, entry_session::varchar from trades order by all")[0].values()
    closes = views.rows("select close from bars where ticker = ? and date <= ? order by date desc limit 3", ticker, day)
    rsi = views.value("select rsi_14 from feature_snapshot where ticker = ? and session = ?", ticker, day)
    story = agency("why", ticker, "--session", day).out
    (traded_home.root / ".views-of").write_text("elsewhere")  # Any other command would now rewrite the views.
    before = contents(traded_home)
    with assistant(traded_home) as (tools, call):
        reading = [tool.name for tool in tools if tool.annotations.read_only_hint]
        assert reading == ["prices", "snapshot", "decisions", "why", "reports", "sql", "attribution"]
        assert call("sql", query="select count(*) n from trades")["rows"] == views.rows("select count(*) n from trades")
        assert call("attribution", end="2024-03-08")["rows"][0]["name"] == "benchmark"
        prices = call("prices", ticker=ticker.lower(), end=day, limit=3)
        assert [{"close": row["close"]} for row in prices["rows"]] == closes
        assert (prices["has_more"], prices["is_synthetic"]) == (True, True)
        assert call("snapshot", ticker=ticker, session=day)["rows"][0]["rsi_14"] == rsi
        assert call("snapshot", ticker=ticker)["rows"][0]["session"] > day
        assert [row["action"] for row in call("decisions", ticker=ticker, session=day)["rows"]] == ["buy"]
        many = call("decisions", limit=500)
        assert many["has_more"]
        assert len(json.dumps(many)) < mcp_server.MAX_CHARS * 1.02
        assert call("why", ticker=ticker, session=day) == story
        assert "not an NYSE session" in call("why", fails=True, ticker=ticker, session="2024-03-03")
        assert "ZZZZ has no prices" in call("prices", fails=True, ticker="ZZZZ")
        assert "ticker" in call("prices", fails=True, ticker="' or 1=1 --")
        assert "limit" in call("prices", fails=True, ticker=ticker, limit=10**6)
        assert call("reports")["rows"] == []
        assert "agency validate" in call("reports", fails=True, kind="validation")
        assert "Give the ticker" in call("reports", fails=True, kind="research")
    assert contents(traded_home) == before


def test_an_assistants_tries_are_on_record_and_change_no_policy(untraded_home):
    policy, span = untraded_home.policy(), {"start": "2024-02-01", "end": "2024-02-29"}
    with assistant(untraded_home) as (tools, call):
        assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["signal", "sweep"]
        assert [row["sessions"] for row in call("signal", expressions=["rsi_14"], **span)["rows"]] == [1, 5, 20]
        assert "rsi_14" in call("signal", fails=True, expressions=["rsi_15"])
        assert len(call("sweep", changes={"max_hold_trading_days": [3]}, **span)["rows"]) == 2
        assert "at most" in call("sweep", fails=True, changes={"max_hold_trading_days": list(range(1, 30))})
        assert "not a setting" in call("sweep", fails=True, changes={"strategy": ["mine.yaml"]})
        assert call("sql", query="select expression from signal_looks")["rows"] == [{"expression": "rsi_14"}]
        assert call("sql", query="select count(*) n from trials")["rows"] == [{"n": 2}]
    assert untraded_home.policy() == policy


def test_an_assistants_query_reaches_only_the_views(untraded_home, tmp_path):
    (outside := tmp_path / "own.csv").write_text("word\nprivate\n")
    lake, before = untraded_home.lake, contents(untraded_home)
    for query, reason in {
        f"from '{outside}'": "Permission",
        f"from '{lake.root}/../../own.csv'": "Permission",
        f"select (select content from read_text('{outside}'))": "read_text is not available",
        f"explain analyze copy (select 1) to '{lake.root}/new.csv'": "read-only",
        "select 1; select 2": "one SELECT",
        "selec 1": "syntax error",
    }.items():
        with pytest.raises(AgencyError, match=reason):
            confined_rows(lake, query, 1)
    assert {"name": "bars"} in confined_rows(lake, "show tables", 500)
    assert confined_rows(lake, "describe bars", 1)
    assert contents(untraded_home) == before


def store(home, table, **columns):
    """Rows with only these columns filled."""
    fields = [field.with_nullable(True) for field in home.lake.everything(table).schema]
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    home.lake.put({f"{table.name}/2024-03.parquet": pa.Table.from_pylist(rows, pa.schema(fields))})


def test_reports_are_listed_and_an_overlong_one_stays_valid(empty_home):
    days = [date(2024, 3, 4), date(2024, 3, 5)]
    store(empty_home, tables.GO_NO_GO, session=days, verdict=["NO_GO", "CONDITIONAL_GO"], summary=["x" * 200_000, "ok"])
    with assistant(empty_home) as (_, call):
        assert [row["session"] for row in call("reports")["rows"]] == ["2024-03-05", "2024-03-04"]
        assert call("reports", kind="validation")["rows"][0]["verdict"] == "CONDITIONAL_GO"
        [row] = call("reports", kind="validation", session="2024-03-04")["rows"]
        assert (row["verdict"], row["summary"][:9]) == ("NO_GO", "[Left out")
        assert "research" in call("reports", fails=True, kind="research", ticker="NVDA")


def test_a_missing_home_is_an_error_on_stderr(agency):
    outcome = agency("mcp")
    assert (outcome.code, outcome.out) == (1, "")
    assert "There is no home" in outcome.err


def test_the_newest_research_report_is_served(empty_home):
    store(empty_home, tables.RESEARCH, session=[date(2024, 3, 4), date(2024, 3, 5)], ticker=["NVDA", "NVDA"])
    with assistant(empty_home) as (_, call):
        assert call("reports", ticker="nvda")["rows"][1] == {
            "kind": "research",
            "session": "2024-03-04",
            "ticker": "NVDA",
        }
        assert [row["session"] for row in call("reports", kind="research", ticker="NVDA")["rows"]] == ["2024-03-05"]
