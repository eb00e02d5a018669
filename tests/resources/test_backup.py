import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing

import duckdb
import pytest

from agency_assets.core.calendar import as_of
from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Control, Note
from resources.storage.archive import MANIFEST
from resources.storage.audit import first_break
from resources.storage.home import Home
from tests.support.homes import chain_rows, day, differing_tables
from tests.support.paper_world import AGENCY, wait_for

SESSION = day("2024-03-04")


def note(home):
    home.ledger.append(Note(session=SESSION, text="remember"), as_of(SESSION))


@pytest.fixture
def paper_home(tmp_path):
    home = Home.create(tmp_path / "home", "paper", Policy())
    note(home)
    return home


@pytest.fixture
def backup(agency, paper_home, tmp_path):
    assert agency("backup", tmp_path / "backup.zip", "--home", paper_home.root).code == 0
    return tmp_path / "backup.zip"


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_restored_home_is_the_same_and_its_views_point_at_it(agency, traded_home, tmp_path):
    rows, head = chain_rows(traded_home), traded_home.ledger.head()
    assert agency("backup", tmp_path).code == 0
    shutil.rmtree(traded_home.root)
    [file] = tmp_path.glob("agency-backup-*.zip")
    root = tmp_path / "new" / "place"
    assert agency("restore", file, "--home", root).code == 0
    with duckdb.connect(root / "agency.duckdb", read_only=True) as database:
        assert database.execute("select count(*) from trades").fetchall() == [(len(rows["trades"]),)]
    restored = Home(root)
    assert (differing_tables(rows, chain_rows(restored)), restored.ledger.head()) == ([], head)
    assert not restored.is_halted()


def test_a_backup_taken_amid_writes_restores_halted_and_holds_no_key(agency, paper_home, tmp_path):
    paper_home.secrets.put("alpaca_key", "very-secret")
    (paper_home.root / ".env").write_text("KEY=very-secret")
    (paper_home.root / "keys.txt").write_text("very-secret")
    paper_home.call_log.add({"cost_usd": 1.5, "purpose": "screen"})
    done = threading.Event()

    def keep_writing():
        own = Home(paper_home.root)
        while not done.wait(0.002):
            note(own)

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        assert agency("backup", tmp_path / "live.zip").code == 0
    finally:
        done.set()
        writer.join()
    assert not any(b"very-secret" in content for content in contents(tmp_path / "live.zip").values())
    assert "agency resume" in agency("restore", tmp_path / "live.zip", "--home", tmp_path / "new").out
    restored = Home(tmp_path / "new")
    assert (restored.kill_switch.level(), restored.ledger.last(Control).action) == (Level.HALTED, "restore")
    assert first_break(restored.ledger.rows(), restored.ledger.mirror) is None
    assert restored.call_log.spend().month_usd == 1.5
    assert not paper_home.is_halted()


def test_nothing_is_overwritten(agency, paper_home, backup):
    saved, head = backup.read_bytes(), paper_home.ledger.head()
    assert "Name another file" in agency("backup", backup).err
    assert "Name a new folder" in agency("restore", backup).err
    assert (backup.read_bytes(), paper_home.ledger.head()) == (saved, head)


def test_a_ledger_that_was_cut_off_is_rebuilt_before_its_backup(agency, paper_home, tmp_path):
    with closing(sqlite3.connect(paper_home.root / "ledger.sqlite", isolation_level=None)) as database:
        database.execute("delete from audit")
    assert agency("backup", tmp_path / "backup.zip").code == 0
    assert b"remember" in contents(tmp_path / "backup.zip")["ledger.sqlite"]


@pytest.mark.parametrize("name", ["audit.jsonl", "stash.jsonl", "llm.sqlite"])
def test_a_damaged_mirror_or_call_log_is_not_backed_up(agency, paper_home, tmp_path, name):
    (paper_home.root / name).write_bytes(b"junk\n" * 999)
    assert "No backup was made" in agency("backup", tmp_path / "backup.zip").err
    assert not (tmp_path / "backup.zip").exists()


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_a_killed_backup_or_restore_leaves_nothing(backup, paper_home, tmp_path, command):
    program = """
import os, sys
from agency_assets.cli.main import main
from resources.storage import archive
archive.read_settings = lambda _: os.killpg(0, 9)  # When all is unpacked.
main()
"""
    before = set(tmp_path.rglob("*"))
    words = (
        [tmp_path / "second.zip", "--home", paper_home.root]
        if command == "backup"
        else [backup, "--home", tmp_path / "new"]
    )
    assert subprocess.run([sys.executable, "-c", program, command, *words], start_new_session=True).returncode == -9
    wait_for("the clean-up", lambda: not [*tmp_path.glob(".agency*"), *paper_home.root.glob(".agency*")], 10)
    assert {path.name for path in set(tmp_path.rglob("*")) - before} <= {".ledger-checked"}


def test_a_read_only_home_is_verified_and_backed_up(paper_home, tmp_path):
    def run(*words):
        # Without this power the superuser meets permissions as any user does.
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
        return subprocess.run([*as_a_user, AGENCY, *words, "--home", paper_home.root], capture_output=True, text=True)

    paper_home.close()
    for path in (paths := [paper_home.root, *paper_home.root.rglob("*")]):
        path.chmod(path.stat().st_mode & ~0o222)
    assert "1 records" in run("verify").stdout
    assert "1 audit records" in run("backup", tmp_path / "backup.zip").stdout
    assert {paper_home.root, *paper_home.root.rglob("*")} == set(paths)


def test_a_damaged_archive_is_refused_and_leaves_nothing(agency, backup, tmp_path):
    whole, files, bad = backup.read_bytes(), contents(backup), tmp_path / "bad.zip"

    def refusal():
        before = set(tmp_path.iterdir())
        outcome = agency("restore", bad, "--home", tmp_path / "new")
        assert (outcome.code, set(tmp_path.iterdir())) == (1, before)
        return outcome.err

    assert "There is no file" in refusal()
    for damaged in (b"", whole[: len(whole) // 2], whole[:100] + bytes(50) + whole[150:]):
        bad.write_bytes(damaged)
        assert "is damaged" in refusal()
    for changes, is_listed, problem in (
        ({"home.yaml": b"mode: demo"}, False, "does not match its checksum"),
        ({"lake/extra": b""}, False, "not those that it lists"),
        ({"lake/../../../escaped": b""}, True, "no path within a home"),
        ({str(tmp_path / "escaped"): b""}, True, "no path within a home"),
        ({"ledger.sqlite": files["ledger.sqlite"].replace(b"remember", b"forgotte")}, True, "was changed"),
        ({"ledger.sqlite": b"no database" * 99}, True, "ledger.sqlite is unreadable"),
    ):
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in changes.items() if is_listed}
        manifest = {MANIFEST: json.dumps(json.loads(files[MANIFEST]) | checksums)}
        with zipfile.ZipFile(bad, "w") as archive:
            for name, content in (files | changes | manifest).items():
                archive.writestr(name, content)
        assert problem in refusal()
