"""The nightly backup, and the pruning of Dagster's runs."""

import shutil
import threading
import zipfile
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from agency_assets.core.errors import CheckFailedError
from agency_assets.core.operations import Level, Operations
from agency_assets.core.policy.bundle import Policy
from agency_assets.operations import controls, housekeeping, round_problems
from agency_assets.operations.health import health
from agency_assets.operations.housekeeping import Housekeeper
from resources.runtime import clock
from resources.runtime.dagster_home import dagster_instance
from resources.runtime.secrets import files_with_a_secret
from resources.storage import archive
from resources.storage.files import BACKUP_SCRATCH_PREFIX
from resources.storage.home import Home
from resources.storage.layout import OPERATIONS_FILE
from resources.storage.policy_files import write_section
from tests.support.paper_world import wait_for


@pytest.fixture
def home(tmp_path):
    home = Home.create(tmp_path / "home", "paper", Policy())
    controls.record(home, "resume", "test")
    return home


@pytest.fixture
def at(monkeypatch):
    return lambda moment: monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(f"2024-03-{moment}-05:00"))


def configure(home, **settings):
    write_section(home.root / OPERATIONS_FILE, Operations(**settings))


def backups(folder):
    return sorted(folder.glob("agency-backup-nightly-*.zip"))


def problems(home):
    return [one.text for one in health(home).problems if one.key.startswith("housekeeping/")]


def days(folder):
    return [path.stem[-2:] for path in backups(folder)]


def test_each_day_has_one_backup_that_restores_and_the_newest_are_kept(agency, home, at, tmp_path):
    configure(home, backups_kept=3)
    housekeeper, folder = Housekeeper(home), home.root / "backups"
    for moment in ("01 00:01", "02 00:01", "02 23:59", "03 00:01", "06 11:00"):
        at(moment)
        housekeeper.do_what_is_due()
    assert days(folder) == ["02", "03", "06"]
    written = backups(folder)[-1].stat().st_mtime_ns
    Housekeeper(home).do_what_is_due()
    assert backups(folder)[-1].stat().st_mtime_ns == written
    assert agency("restore", backups(folder)[-1], "--home", tmp_path / "new").code == 0
    assert problems(home) == []


def test_a_backup_holds_no_backup_and_deletes_only_its_own(home, at, tmp_path):
    folder = home.root / "reports"
    twin = Home(shutil.copytree(home.root, tmp_path / "twin"))
    at("01 00:01")
    for one in (twin, home):
        configure(one, backups_kept=1, backup_folder=str(folder))
        before = set(folder.glob("*"))
        housekeeping.back_up(one)
    [own] = set(folder.glob("*")) - before
    others = {
        *before,
        shutil.copy(own, own.with_stem(f"{own.stem}-keep")),
        shutil.copy(own, folder / "agency-backup-20240301T000000Z.zip"),
    }
    (left_by_a_power_cut := folder / f"{BACKUP_SCRATCH_PREFIX}1").mkdir()
    (left_by_a_power_cut / "part").touch()
    at("02 00:01")
    housekeeping.back_up(home)
    [new] = set(folder.iterdir()) - others
    assert (new.stem[-2:], all(path.exists() for path in others)) == ("02", True)
    with zipfile.ZipFile(new) as written:
        assert not [name for name in written.namelist() if name.endswith(".zip")]


def test_the_leak_scanner_names_the_file_and_not_its_backup(home):
    home.secrets.put("alpaca_key", "a-very-secret-key")
    (leak := home.root / "lake" / "leak.txt").write_text("a-very-secret-key")
    housekeeping.back_up(home)
    assert list(files_with_a_secret(home.root, home.secrets)) == [leak]


def test_a_backup_that_does_not_read_back_replaces_none_is_told_and_is_tried_again(home, at, monkeypatch):
    configure(home, backups_kept=1)
    housekeeper, folder, compress = Housekeeper(home), home.root / "backups", archive._compress
    at("01 00:01")
    housekeeper.do_what_is_due()

    def badly(copy, target):
        compress(copy, target)
        target.write_bytes(target.read_bytes()[:100] + bytes(50) + target.read_bytes()[150:])

    with monkeypatch.context() as patch:
        patch.setattr(archive, "_compress", badly)
        at("02 00:01")
        housekeeper.do_what_is_due()
    [told] = problems(home)
    assert "The nightly backup failed" in told
    assert "did not read back whole" in told
    at("02 00:30")
    housekeeper.do_what_is_due()
    assert [path.stem[-2:] for path in folder.iterdir()] == ["01"]
    at("02 01:02")
    housekeeper.do_what_is_due()
    assert (days(folder), problems(home)) == (["02"], [])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("drive", "No such file"), ("disk", "Free some"), ("settings", "operations.yaml")],
)
def test_a_backup_that_cannot_be_made_says_why(home, monkeypatch, tmp_path, fault, cause):
    if fault == "drive":
        configure(home, backup_folder=str(tmp_path / "unmounted" / "backups"))
    elif fault == "disk":
        usage = shutil.disk_usage(tmp_path)._replace(free=50_000_000)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        (home.root / OPERATIONS_FILE).write_text("junk: [\n")
    Housekeeper(home).do_what_is_due()
    [told] = [one.text for one in round_problems.failing_housekeeping(home)]
    assert cause in told
    assert home.kill_switch.level() is Level.RUNNING
    assert not list(tmp_path.rglob("*agency-backup*"))


def test_a_damaged_mirror_stops_a_backup_until_the_housekeeper_has_mended_it(home):
    home.ledger.mirror.path.write_text("junk: [\n")
    with pytest.raises(CheckFailedError, match="Run agency repair"):
        housekeeping.back_up(home)
    assert home.kill_switch.level() is Level.HALTED
    Housekeeper(home).do_what_is_due()
    assert (home.audit_break(), len(days(home.root / "backups"))) == (None, 1)


def test_the_thread_goes_on_after_a_failure_that_cannot_even_be_told(home, monkeypatch, at):
    monkeypatch.setattr(housekeeping, "_SECONDS_BETWEEN_ROUNDS", 0.01)
    home.ledger.close()
    away = {path: path.rename(f"{path}.away") for path in (home.root / "ledger.sqlite", home.root / "audit.jsonl")}
    at("01 00:01")
    housekeeping.start_housekeeping(home, stopping := threading.Event())
    try:
        log = home.root / "logs" / "2024-03-01.jsonl"
        wait_for("the failure", lambda: log.exists() and "housekeeping_failed" in log.read_text(), 20)
        for path, moved in away.items():
            moved.rename(path)
        at("01 02:00")
        assert wait_for("the backup", lambda: days(home.root / "backups"), 20) == ["01"]
    finally:
        stopping.set()


@dg.asset(partitions_def=dg.StaticPartitionsDefinition(["monday", "tuesday"]))
def daily():
    return 1


@dg.asset
def whole():
    return 1


@dg.asset_check(asset=whole)
def adds_up():
    return dg.AssetCheckResult(passed=False)


@dg.op
def trade():
    return 1


@dg.job(executor_def=dg.in_process_executor)
def step():
    trade()


def test_old_runs_go_with_their_files_unless_they_hold_a_newest_result(empty_home, monkeypatch):
    folder = empty_home.dagster_folder
    with dagster_instance(empty_home) as instance:

        def run(*assets, partition=None):
            return dg.materialize(assets, instance=instance, partition_key=partition).run_id

        unneeded = {
            run(daily, partition="monday"),
            run(whole, adds_up),
            step.execute_in_process(instance=instance).run_id,
        }
        needed = {run(daily, partition="tuesday"), run(daily, partition="monday"), run(whole, adds_up), run(whole)}
        needed.add(instance.create_run_for_job(step).run_id)

    def after(days):
        monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(days=days))
        Housekeeper(empty_home).do_what_is_due()
        with dagster_instance(empty_home) as instance:
            assert instance.get_materialized_partitions(daily.key) == {"monday", "tuesday"}
            with_files = {one for one in needed | unneeded if any(folder.rglob(f"{one}*"))}
            return {one.run_id for one in instance.get_runs()}, with_files

    runs, with_files = after(29)
    assert runs == needed | unneeded
    assert with_files >= unneeded
    runs, still_with_files = after(31)
    assert runs == needed
    assert with_files - unneeded <= still_with_files <= needed
    assert not (empty_home.root / "backups").exists()
