"""Ctrl-C, odd paths, full disks, locks and copied homes."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing

import duckdb
import pytest

from agency_assets.core import tables
from resources.runtime.helper_process import HelperProcess
from resources.storage import locks
from resources.storage.home import Home
from tests.support.homes import bars, load, set_policy, sql

PRESSING_CTRL_C = """
import os, signal, sys, time
from importlib import import_module
from agency_assets.cli.start import start

class Finalized:
    def __del__(self):
        os.killpg(0, signal.SIGINT)
        time.sleep(20)

def press(*_, **__):
    time.sleep(0.3)  # For any helper process to be under way.
    Finalized() if "backup" in sys.argv else os.killpg(0, signal.SIGINT)
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)
module, name = sys.argv.pop(1).split(":")
setattr(import_module(module), name, press)
start()
"""


@pytest.mark.parametrize(
    ("during", "command"),
    [
        ("pyarrow.parquet:write_table", "run --json"),
        ("pyarrow.parquet:write_table", "validate"),
        ("resources.storage.archive:copy_home", "backup"),
    ],
)
def test_ctrl_c_ends_a_command_without_a_traceback(untraded_home, tmp_path, during, command):
    set_policy(untraded_home, "validation", sweep_holding_sessions=[])
    arguments = [sys.executable, "-c", PRESSING_CTRL_C, during, *command.split(), "--home", untraded_home.root]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, start_new_session=True, check=False)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")
    assert ('"error": "Interrupted."' in done.stdout) == ("--json" in command)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_helper_process_outlives_a_ctrl_c_during_its_start():
    with closing(HelperProcess()) as helper:
        os.kill(helper._process.pid, signal.SIGINT)
        assert list(helper.iterate(range, 1, 3)) == [1, 2]


@pytest.mark.parametrize("name", ["what?", "a\\b", "a%41", "two\nlines", os.fsdecode(b"caf\xe9")])
def test_a_path_that_would_be_misread_is_refused_at_once(agency, tmp_path, name):
    outcome = agency("init", "--mode", "replay", "--home", tmp_path / name / "home")
    assert (outcome.code, "cannot be a home" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_any_other_path_works(agency, demo_data, tmp_path):
    root = shutil.copytree(demo_data.root, tmp_path / "#1 100% *[x] 'a' \"b\" $c {d}é;:")
    assert agency("run", "--home", root).code == 0
    with duckdb.connect(root / "agency.duckdb", read_only=True) as analyst:
        assert analyst.sql("select count(distinct session) from universe_db").fetchall() == [(1,)]
    assert list(tmp_path.iterdir()) == [root]


def test_a_latin_1_file_name_is_imported_and_can_be_taken_back(agency, empty_home, tmp_path):
    (folder := tmp_path / os.fsdecode(b"donn\xe9es")).mkdir()
    bars("AAA", [10, 11]).to_csv(path := folder / os.fsdecode(b"caf\xe9.csv"), index=False)
    (folder / os.fsdecode(b"\xe9.pdf")).touch()
    assert agency("import", folder).code == 0
    assert sql(empty_home, "select source, count(*) from bars group by 1") == [("caf\\xe9.csv", 2)]
    assert agency("import", "--forget", path).code == 0
    assert sql(empty_home, "from bars") == []


@pytest.mark.parametrize("files_written", [0, 5, 13, 14, 30])
def test_init_can_be_tried_again_after_a_full_disk(agency, tmp_path, monkeypatch, files_written):
    room = iter(range(files_written))

    def fill_up(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "No space left" in agency("init", "--mode", "replay").err
    assert agency("init", "--mode", "replay").code == 0
    assert Home(tmp_path / "home").policy().candidates.reviews
    (tmp_path / "home" / "home.yaml").unlink()
    assert "holds other files" in agency("init", "--mode", "replay").err


def test_a_wait_for_a_lock_is_announced_once(agency, empty_home, monkeypatch):
    monkeypatch.setattr(locks, "_SILENT_SECONDS", 0.1)
    with (empty_home.root / locks.WRITING.file).open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        threading.Timer(1.5, other.close).start()
        outcome = agency("watchlist", "set", "chips", "NVDA")
    assert outcome.code == 0
    assert outcome.err == "Another import or replay is writing to this home. Waiting up to 120 seconds.\n"


def test_a_copied_homes_views_refuse_until_a_command_has_opened_it(empty_home, tmp_path, monkeypatch):
    load(empty_home, "bars.csv", bars("AAA", [10, 11]))
    copy = shutil.copytree(empty_home.root, tmp_path / "copy")
    load(empty_home, "later.csv", bars("BBB", [10]))
    queries = ["select count(*) from {}bars", "from {}bars where date < '1990-01-01'", "from {}bars limit 1"]
    queries += [f"from {{}}{table.name}" for table in tables.ALL_TABLES]
    (tmp_path / "link").symlink_to(empty_home.root)
    monkeypatch.chdir(copy)
    for original, copied in ((empty_home.root, copy), ("../link", ".")):
        with duckdb.connect(f"{original}/agency.duckdb", read_only=True) as analyst:
            assert analyst.sql("select count(*) from bars").fetchall() == [(3,)]
        with duckdb.connect(f"{copied}/agency.duckdb", read_only=True) as analyst:
            for query in queries:
                with pytest.raises(duckdb.Error, match="is a copy"):
                    analyst.sql(query.format("")).fetchall()
    with duckdb.connect() as analyst, pytest.raises(duckdb.Error, match="is a copy"):
        analyst.execute("attach 'agency.duckdb' as other; from other.bars").fetchall()
    Home(copy)
    with duckdb.connect() as analyst:
        analyst.execute("attach 'agency.duckdb' as copy; attach '../home/agency.duckdb' as original")
        assert [analyst.sql(queries[0].format(name)).fetchall() for name in ("copy.", "original.")] == [[(2,)], [(3,)]]
