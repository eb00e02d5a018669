"""The manual's commands and queries run, its links lead somewhere, and its references are current."""

import json
import re
import shlex
import shutil
from functools import reduce
from pathlib import Path

import duckdb
import pytest

from agency_assets.cli.demo import make_demo_home
from agency_assets.compliance.cards import Cards
from agency_assets.execution.day.paper import perform
from agency_assets.ingest import demo_market
from docs.reference import PAGES as REFERENCES
from resources.storage.home import Home
from resources.storage.queries import Views
from tests.support.command_line import ROOT, commands, parse
from tests.support.homes import set_policy
from tests.support.paper_world import TUESDAY

CHECKOUT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md")))}
PAPER_PAGES = ("first-paper-trade.md", "operation.md", "incidents.md")
ONLY_PARSED = {"up", "--install-completion"}
"""One blocks, and one edits the user's shell. So is whatever needs Docker, another user, Dask or a model's key."""
_COMMAND = re.compile(r"(?P<wrapper>.*?)(?:^|\s|bin/)agency (?P<line>[-a-z].*?)(?: \| jq (?P<path>\S+))?(?:\s+#.*)?")
_STAND_INS = {"DEMO-01": "NVDA", "DEMO-02": "ENPH", "DEMO-03": "AMD", "DEMO-04": "MSFT", demo_market.BENCHMARK: "SPY"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


def commands_in(page):
    return [
        (one["wrapper"] or "_API_KEY=..." in block, shlex.split(one["line"]), one["path"])
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if not line.startswith("install ") and (one := _COMMAND.fullmatch(line))
    ]


def follow(page, run):
    for needs_more, arguments, json_path in commands_in(page):
        if not needs_more and arguments[0] not in ONLY_PARSED:
            outcome = run(*arguments)
            assert outcome.code == 0, (page, arguments, outcome)
            if json_path:
                assert reduce(dict.get, json_path.split(".")[1:], json.loads(outcome.out)), (page, arguments)


@pytest.mark.parametrize("page", PAGES)
def test_each_command_parses_and_each_one_in_the_prose_exists(page):
    for _, arguments, _ in commands_in(page):
        parse(arguments)
    known = {" ".join(path): command for path, command in commands() if path}
    for span in re.findall(r"`agency ([a-z][^`]*)`", PAGES[page].read_text()):
        name = max((name for name in known if f"{span} ".startswith(f"{name} ")), key=len, default=None)
        assert name, span
        options = {one for each in known[name].params for one in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", span)) <= options, span


def test_the_page_of_commands_names_each_one_and_each_with_json():
    table, with_json = PAGES["commands.md"].read_text().split("## Exit codes")[0].split("## JSON")
    assert [name for name in ROOT.commands if f"`{name}" not in table] == []
    offering = {path[0] for path, command in commands() if any("--json" in one.opts for one in command.params)}
    assert set(re.findall(r"^\| `(\w+)", with_json, re.MULTILINE)) == offering


def test_the_commands_run_on_a_replay_home(agency, tmp_path, monkeypatch):
    """The user's files are a slice of the demo market, under the names that the manual uses."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "market-data").mkdir()
    market = demo_market.demo_market()
    bars = market["bars"].query(f"ticker in {list(_STAND_INS)} and date <= '2024-03-08'")
    bars.replace({"ticker": _STAND_INS}).to_csv(folder / "bars.csv", index=False)
    market["fx"].to_csv(folder / "fx.csv", index=False)
    (tmp_path / "sp500_ticker_start_end.csv").write_text("ticker,start_date,end_date\nNVDA,2001-11-30,\n")

    facts = {}

    def run(name, *rest):
        if name == "validate":
            set_policy(Home(tmp_path / "home"), "validation", sweep_holding_sessions=[3])
        as_json = ["--json"] * (name in ("validate", "compare"))  # Too slow to run again for their JSON alone.
        outcome = agency(name, *(one.replace("~", str(tmp_path)) for one in rest), *as_json)
        facts.update(json.loads(outcome.out) if as_json else {})
        return outcome

    for page in dict.fromkeys(["validation.md", *PAGES]):
        if page not in (*PAPER_PAGES, "tutorial.md"):
            follow(page, run)
    assert {type(one["total_return"]) for one in facts["variants"]} == {float}
    assert facts["go_no_go"]["verdict"] == "NO_GO"


def test_the_tutorial_takes_an_idea_to_its_verdict(agency, tmp_path, monkeypatch):
    """On a demo whose prices end with the tutorial's range, and with a small grid for the validator."""
    monkeypatch.chdir(tmp_path)
    market = demo_market.demo_market()
    short = {kind: market[kind].query("date <= '2024-03-28'") for kind in ("bars", "fx")}
    monkeypatch.setattr(demo_market, "demo_market", lambda: short)
    Path("dip.yaml").write_text(blocks("tutorial.md", "yaml")[0])
    [copied] = re.findall(r"^cp (\S+) agency-home/(\S+)$", PAGES["tutorial.md"].read_text(), re.MULTILINE)
    home, said = make_demo_home(tmp_path / "home"), {}
    set_policy(home, "validation", sweep_holding_sessions=[3])
    demo, *steps = (arguments for _, arguments, _ in commands_in("tutorial.md"))
    assert demo == ["demo"]
    for name, *rest in steps:
        if name == "replay":
            shutil.copy(copied[0], home.root / copied[1])
        outcome = agency(name, *rest)
        assert outcome.code == 0, outcome
        said[name] = outcome.out
    assert list(said) == ["signal", "compare", "replay", "attribution", "validate"]
    assert "dip.yaml" in said["compare"]
    assert "pullback" in Views(home.lake).value("select max(rank_by) from feature_snapshot")
    assert "NO_GO" in said["validate"]


def test_the_python_examples_run(traded_home, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("agency-home").symlink_to(traded_home.root)
    Path("examples").symlink_to(CHECKOUT / "examples")
    exec("\n".join(blocks("python.md", "python")), names := {})
    assert len(names["trades"])
    assert names["ideas"].ic.notna().all()
    assert names["holds"].nav_usd.nunique() > 1
    assert (names["classics"].trades > 0).tolist() == [True] * 4
    assert names["bridge"].usd.sum() == pytest.approx(names["bridge"].tables["totals"].profit_usd[0], abs=0.01)
    assert "<svg" in Path("dip.html").read_text()


def test_the_first_paper_trades_commands_run(agency, paper):
    def run(*arguments):
        if arguments[0] != "init":
            return agency(*arguments)
        if "--dry-run" in arguments:
            return agency(*arguments, *paper.init_arguments[1:], "--home", paper.folder / "dry-run")
        outcome = agency(*arguments, *paper.init_arguments[1:])  # The answers that a terminal would ask for.
        paper.connect()
        paper.set_time(TUESDAY, "08:01")
        return outcome

    follow("first-paper-trade.md", run)
    assert paper.home.lake.bar_span()


def test_the_operators_commands_run_on_a_paper_home(agency, planned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    perform(planned.home, "request_approvals")
    card = Cards(planned.home.ledger).open()[0]
    follow("operation.md", lambda *arguments: agency(*(card.id if one == "3f9a1c" else one for one in arguments)))
    assert [one.id for one in Cards(planned.home.ledger).open("approved")] == [card.id]
    follow("incidents.md", agency)
    assert (tmp_path / "restored" / "home.yaml").exists()


def test_the_example_queries_give_rows_on_the_demo(agency, demo_history, tmp_path, monkeypatch):
    queries = blocks("queries.md", "sql")
    assert len(queries) > 10
    with duckdb.connect(demo_history.database, read_only=True) as analyst:
        assert [query for query in queries if not analyst.execute(query).fetchall()] == []
    for query in queries[1:]:
        assert json.loads(agency("sql", query, "--format", "json", "--home", demo_history.root).out)
    monkeypatch.chdir(tmp_path)
    Path("agency-home").symlink_to(demo_history.root)
    exec(blocks("queries.md", "python")[0], names := {})
    assert len(names["trades"])


@pytest.mark.parametrize("page", REFERENCES)
def test_a_reference_is_current(page):
    assert PAGES[page].read_text() == REFERENCES[page](), "Run: make docs"


@pytest.mark.parametrize("page", PAGES)
def test_links_and_source_paths_lead_somewhere(page):
    text = PAGES[page].read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    paths = re.findall(r"`((?:agency_assets|resources|sensors|tests)/[\w/.]+)`", text)
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []
    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"].read_text()
