"""Help, completion and what a quick command may import."""

import json
import os
import shlex
import subprocess
import sys
from importlib import metadata
from itertools import chain
from pathlib import Path

import pytest

from agency_assets.cli.help import SECTIONS
from resources.storage.layout import SETTINGS_FILE
from tests.support.command_line import ROOT, commands, parse

_REPORT_IMPORTS = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))
from agency_assets.cli.main import main
main()
"""


def imports_of(*arguments):
    command = [sys.executable, "-c", _REPORT_IMPORTS, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    return set(json.loads(done.stderr.splitlines()[-1]))


@pytest.mark.parametrize("path", [path for path, _ in commands()], ids=" ".join)
def test_each_commands_help_has_an_example_that_parses(agency, path):
    shown = agency(*path, "--help").out.partition("Example")[2].splitlines()[1:]
    assert shown
    for line in shown:
        assert parse(shlex.split(line)[1:])[: len(path)] == path


@pytest.mark.parametrize("line", ["stats", "status --jsn", "why", "run --session 4.3.2024", "universe drop A"])
def test_a_wrong_example_would_not_parse(line):
    with pytest.raises(Exception, match=r"no command|No such option|[Mm]issing|not a date"):
        parse(line.split())


def test_help_lists_each_command_in_one_section(agency):
    assert sorted(chain(*SECTIONS.values())) == sorted(ROOT.commands)
    assert "Start here:\n  demo " in agency("--help").out


def test_the_version_needs_no_home(agency):
    assert agency("--version") == (0, f"agency {metadata.version('agency')}\n", "")


@pytest.mark.parametrize(("typed", "offered"), [("agency ap", "approvals approve"), ("agency status --j", "--json")])
def test_a_shell_completes_commands_and_options(agency, monkeypatch, typed, offered):
    monkeypatch.setattr(os, "environ", os.environ | {"_AGENCY_COMPLETE": "complete_bash", "COMP_WORDS": typed})
    os.environ["COMP_CWORD"] = str(typed.count(" "))
    assert agency().out.split() == offered.split()


def test_help_imports_no_library_but_typer():
    assert not imports_of("--help") & {"dagster", "duckdb", "numpy", "pandas", "pyarrow", "pydantic", "rich"}


@pytest.mark.parametrize(
    ("line", "heavy"),
    [
        ("status", ""),
        ("status --json", ""),
        ("why DEMO-SPLIT --session 2024-03-11", ""),
        ("why NOPE", ""),
        ("sql 'from trades join execution_result using (trace_id)'", ""),
        ("universe list", "exchange_calendars pandas"),
    ],
)
def test_looking_at_a_replay_home_loads_no_heavy_library(traded_home, line, heavy):
    settings = traded_home.root / SETTINGS_FILE
    settings.write_text(settings.read_text().replace("mode: demo", "mode: replay"))
    assert imports_of(*shlex.split(line)) & {"dagster", "exchange_calendars", "pandas"} == set(heavy.split())
