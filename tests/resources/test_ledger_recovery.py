"""The ledger, its mirrors and the model-call log, each rebuilt from the other after an accident."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.errors import CheckFailedError
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Note, Notice, Position
from agency_assets.execution.day.paper import perform
from resources.models.call_log_recovery import mend_call_log
from resources.storage import ledger_recovery
from resources.storage.home import Home
from resources.storage.ledger import SqliteLedger
from resources.storage.ledger_recovery import mend_ledger
from tests.support.daemon import approve_first
from tests.support.homes import day, replay
from tests.support.released_homes import unpack

SESSION = day("2024-03-04")
FILES = LEDGER, AUDIT, STASH = "ledger.sqlite", "audit.jsonl", "stash.jsonl"


def step(home, text):
    with home.ledger.transaction():
        home.ledger.append(Note(session=SESSION, text=text), as_of(SESSION))
        home.ledger.remember("account", text)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def state(root):
    with closing(Home(root)) as home:
        rows = list(home.ledger.rows())
    return rows, sql(root / LEDGER, "select * from stash order by key")


def saved(root):
    return {name: (root / name).read_bytes() for name in FILES}


def make(folder, mode):
    """Four steps, and its files as they were after two."""
    with closing(Home.create(folder / "home", mode, Policy())) as home:
        for text in ("one", "twö"):
            step(home, text)
        earlier = saved(home.root)
        for text in ("three", "four"):
            step(home, text)
    return home.root, earlier


ACCIDENTS = {
    "deleted": lambda path, _: path.unlink(),
    "emptied": lambda path, _: path.write_bytes(b""),
    "truncated": lambda path, _: path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5]),
    "altered": lambda path, _: path.write_bytes(path.read_bytes().replace(b"three", b"tree!")),
    "rolled back": lambda path, earlier: path.write_bytes(earlier),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("name", FILES)
def test_any_one_file_is_rebuilt_from_the_others(tmp_path, name, accident):
    root, earlier = make(tmp_path, "replay")
    before, whole = state(root), saved(root)
    ACCIDENTS[accident](root / name, earlier[name])
    damaged = (root / name).read_bytes() if accident == "altered" else None
    assert [(one.file, one.is_mended) for one in mend_ledger(root)] == [(name, True)]
    assert (state(root), Home(root).audit_break(), mend_ledger(root)) == (before, None, [])
    assert [saved(root)[mirror] for mirror in (AUDIT, STASH)] == [whole[AUDIT], whole[STASH]]
    assert not damaged or [path.read_bytes() for path in root.glob(f"damaged/*/{name}")] == [damaged]


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_paper_home_rebuilds_its_ledger_on_opening_and_says_so(tmp_path, accident):
    root, earlier = make(tmp_path, "paper")
    time.sleep(0.03)
    rows, stash = state(root)
    assert (root / ledger_recovery.CHECKED_FILE).exists()
    ACCIDENTS[accident](root / LEDGER, earlier[LEDGER])
    assert (state(root)[0][:-1], state(root)[1]) == (rows, stash)
    assert "rebuilt from audit.jsonl" in (home := Home(root)).ledger.last(Notice).text
    assert (home.kill_switch.level(), home.audit_break()) == (Level.RUNNING, None)


def test_opening_an_unchanged_ledger_does_not_read_it_again(tmp_path, monkeypatch):
    root, _ = make(tmp_path, "replay")
    time.sleep(0.03)
    before = state(root)
    monkeypatch.setattr(ledger_recovery, "is_whole", None)
    assert state(root) == before


def test_an_edited_stash_is_noticed(tmp_path):
    root, _ = make(tmp_path, "replay")
    sql(root / LEDGER, "update stash set value = 'rich'")
    assert Home(root).audit_break() == "ledger.sqlite is altered in its stash"
    assert Home(root).ledger.recall("account") == "four"


def test_a_value_that_has_not_changed_is_not_mirrored_again(tmp_path):
    root, _ = make(tmp_path, "paper")
    before = saved(root)
    Home(root).ledger.remember("account", "four")
    assert saved(root) == before


@pytest.mark.parametrize("accident", ["deleted", "rolled back"])
def test_a_ledger_that_is_open_goes_on_with_the_rebuilt_file(tmp_path, accident):
    root, earlier = make(tmp_path, "replay")
    step(home := Home(root), "five")
    ACCIDENTS[accident](root / LEDGER, earlier[LEDGER])
    step(home, "six")
    assert (len(state(root)[0]), home.audit_break()) == (6, None)


def test_a_rolled_back_ledger_does_not_buy_again(planned):
    approve_first(planned)
    earlier = (path := planned.home.root / LEDGER).read_bytes()
    perform(planned.home, "place_orders")
    held, orders = planned.home.ledger.still_open(Position), len(planned.alpaca.orders)
    planned.home.close()
    path.write_bytes(earlier)
    for name in ("place_orders", "follow_fills", "manage_exits"):
        perform(planned.home, name)
    assert [one.qty for one in planned.home.ledger.still_open(Position)] == [held[0].qty]
    assert len(planned.alpaca.orders) == orders


@pytest.mark.parametrize(("moved", "kept"), [([LEDGER], "four"), ([AUDIT, STASH], "other")])
def test_two_histories_are_both_kept_and_the_operator_chooses(tmp_path, moved, kept):
    root, earlier = make(tmp_path, "paper")
    twin = shutil.copytree(root, tmp_path / "twin", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    for name, content in earlier.items():
        (twin / name).write_bytes(content)
    step(Home(twin), "other")
    shutil.copyfile(twin / LEDGER, root / LEDGER)
    before = saved(root)
    with pytest.raises(CheckFailedError, match=r"\(3 records\) and its mirror \(4 records\) hold two different"):
        state(root)
    assert [one.is_mended for one in mend_ledger(root)] == [False]
    assert (saved(root), Home(root).kill_switch.level()) == (before, Level.HALTED)
    for name in moved:
        (root / name).rename(tmp_path / name)
    assert all(one.is_mended for one in mend_ledger(root))
    assert (Home(root).ledger.recall("account"), Home(root).audit_break()) == (kept, None)


@pytest.mark.parametrize(("name", "accident"), [(AUDIT, "rolled back"), (AUDIT, "altered"), (STASH, "deleted")])
def test_a_loss_is_refused_until_a_repair_names_it_and_freezes(tmp_path, name, accident):
    root, earlier = make(tmp_path, "paper")
    (root / LEDGER).unlink()
    ACCIDENTS[accident](root / name, earlier[name])
    with pytest.raises(CheckFailedError, match="cannot give back"):
        state(root)
    assert [one.is_mended for one in mend_ledger(root)] == [False]
    assert "It has lost" in mend_ledger(root, accept_loss=True)[-1].outcome
    home = Home(root)
    assert (home.kill_switch.level(), home.audit_break()) == (Level.FROZEN, None)
    assert home.ledger.recall("account") == ("twö" if name == AUDIT else None)


def test_a_mirror_whose_last_line_is_unreadable_does_not_replace_a_lost_ledger(tmp_path):
    root, _ = make(tmp_path, "paper")
    (root / LEDGER).unlink()
    (root / AUDIT).write_bytes((root / AUDIT).read_bytes() + b"once a record\n")
    with pytest.raises(CheckFailedError, match="the records after number 4"):
        state(root)


def test_a_released_ledger_is_rebuilt_from_its_mirror_and_keeps_its_stash(tmp_path):
    root = unpack("replay", tmp_path)
    rows, stash = (sql(root / LEDGER, f"select * from {table} order by 1") for table in ("audit", "stash"))
    sql(root / LEDGER, "delete from audit where seq > 5")
    with pytest.raises(CheckFailedError, match="cannot give back the newest kept policies"):
        Home(root)
    assert [one.is_mended for one in mend_ledger(root, accept_loss=True)] == [True]
    assert [sql(root / LEDGER, f"select * from {table} order by 1") for table in ("audit", "stash")] == [rows, stash]
    assert Home(root).audit_break() is None


def test_a_replaced_history_is_kept_and_never_comes_back(untraded_home, monkeypatch):
    root, last = untraded_home.root, day("2024-03-08")
    replay(untraded_home, SESSION, last)
    old = saved(root)

    def die(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SqliteLedger, "_put_mirrors_away", die)
        with pytest.raises(KeyboardInterrupt):
            replay(untraded_home, SESSION, day("2024-03-05"))
    assert saved(root)[AUDIT] == old[AUDIT]
    assert max(row.session for row in state(root)[0]) == "2024-03-05"
    assert [path.read_bytes() for path in root.glob(f"replaced/*/{AUDIT}")] == [old[AUDIT]]
    new, whole = state(root), saved(root)
    for name in (LEDGER, AUDIT):
        (root / name).write_bytes(old[name])
        with pytest.raises(CheckFailedError, match="two different histories"):
            state(root)
        (root / name).unlink()
        mend_ledger(root)
        assert (state(root), saved(root)[AUDIT]) == (new, whole[AUDIT])


def test_only_the_newest_replaced_histories_are_kept(empty_home):
    for number in range(5):
        step(empty_home, f"history {number}")
        with empty_home.change() as change:
            empty_home.erase_history(change)
    kept = sorted(empty_home.root.glob(f"replaced/*/{AUDIT}"))
    assert [path.read_text().partition("history ")[2][0] for path in kept] == ["2", "3", "4"]


def call(home, cost, log=None, publishes=True):
    log = log or home.call_log
    texts = dict.fromkeys(("agent", "model", "family", "prompt", "reply"), "words") | {"prompt_hash": str(cost)}
    purpose = "screen" if log is home.call_log else "research"
    figures = {"cost_usd": cost, "is_cost_estimated": False, "latency_ms": 5, "status": "ok"}
    log.add({"session": str(SESSION), "ticker": "AAA", "purpose": purpose} | texts | figures)
    if publishes:
        log.publish(home.lake)


@pytest.fixture
def calls(empty_home):
    """Its root, and llm.sqlite after the first call."""
    call(empty_home, 1.0)
    earlier = (empty_home.root / "llm.sqlite").read_bytes()
    call(empty_home, 2.0, publishes=False)
    call(empty_home, 8.0, empty_home.research_call_log)
    call(empty_home, 4.0)
    empty_home.close()
    return empty_home.root, earlier


@pytest.mark.parametrize("accident", ["deleted", "emptied", "truncated", "rolled back"])
def test_money_that_was_spent_stays_spent(calls, accident, caplog):
    root, earlier = calls
    ACCIDENTS[accident](root / "llm.sqlite", earlier)
    home = Home(root)
    assert (home.call_log.spend().today_usd, home.research_call_log.spend().today_usd) == (7, 8)
    assert "rebuilt from lake/llm_calls, with 4 calls" in caplog.text
    assert (home.call_log.newest("2.0")["reply"], mend_call_log(root)) == ("words", [])


def test_an_edited_call_is_taken_from_the_lake(calls):
    sql(calls[0] / "llm.sqlite", "update calls set cost_usd = 0")
    assert [one[:3] for one in mend_call_log(calls[0])] == [("llm.sqlite", "altered", True)]
    assert Home(calls[0]).call_log.spend().today_usd == 7


@pytest.mark.parametrize("accident", ["deleted", "truncated"])
def test_published_calls_are_written_again_file_for_file(calls, accident):
    files = {path: path.read_bytes() for path in Home(calls[0]).lake.files(tables.LLM_CALLS)}
    for path in list(files)[1:]:
        ACCIDENTS[accident](path, None)
    assert [one.is_mended for one in mend_call_log(calls[0])] == [True, True]
    assert {path: path.read_bytes() for path in files} == files


def test_a_process_that_ends_leaves_nothing_only_in_a_wal_file(empty_home, tmp_path):
    program = """
import pathlib, sys
from resources.storage.home import Home
home = Home(pathlib.Path(sys.argv[1]))
home.ledger.remember("key", "value")
home.call_log.add({"cost_usd": 1.5})
"""
    assert (empty_home.ledger.head()[0], empty_home.call_log.spend().today_usd) == (0, 0)  # They stay open.
    subprocess.run([sys.executable, "-c", program, empty_home.root], check=True)
    for name, query, value in ((LEDGER, "value from stash", "value"), ("llm.sqlite", "cost_usd from calls", 1.5)):
        assert sql(shutil.copy(empty_home.root / name, tmp_path), f"select {query}") == [(value,)]
