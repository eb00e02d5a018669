"""Missing, truncated and altered files: noticed, kept aside, and mended or named."""

import json
import shutil
from datetime import date

import pyarrow.compute as pc
import pytest

from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.errors import BusyError, DamagedFileError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Notice
from agency_assets.execution.assets import TRADES
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.sessions import store_sessions
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations.health import health
from agency_assets.operations.housekeeping import Housekeeper
from agency_assets.operations.repair import mending_first, repair_home
from resources.storage.checksums import LIST_FILES, Checksums
from resources.storage.first_checksums import list_as_found
from resources.storage.home import Home
from resources.storage.lake import write_file
from resources.storage.queries import Views
from tests.support.damage.cases import Case, cases, run_case
from tests.support.damage.homes import FIRST, LAST, saved_home
from tests.support.homes import bars, differing_tables, load
from tests.support.released_homes import unpack

MARCH = "2024-03.parquet"


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    with saved_home("replay", tmp_path_factory.mktemp("damage")) as saved:
        yield saved


@pytest.fixture
def home(replayed, tmp_path):
    return Home(shutil.copytree(replayed.saved, tmp_path / "home"))


def all_rows(home):
    rows = {table.name: home.lake.everything(table) for table in tables.ALL_TABLES if table is not tables.KPIS}
    return rows | {
        "check_verdicts": rows["check_verdicts"].sort_by([(key, "ascending") for key in tables.VERDICTS.key])
    }


def lose(home, name):
    for folder in (home.root, home.root / "spare"):
        (folder / name).unlink(missing_ok=True)


def test_some_of_the_benchmarks_cases_in_a_replay_home(replayed):
    for case in cases(replayed)[5::67]:
        assert run_case(replayed, case)[:4] == ([], 0, 0, []), case


def test_some_of_the_benchmarks_cases_in_a_paper_home(tmp_path):
    wanted = {"ledger.sqlite": "roll_back", f"lake/bars/{MARCH}": "delete", f"lake/feature_snapshot/{MARCH}": "alter"}
    with saved_home("paper", tmp_path) as saved:
        for name, damage in wanted.items():
            assert run_case(saved, Case(name, damage, "sync"))[:4] == ([], 0, 0, []), name


def test_the_benchmark_sees_a_read_without_checksums_and_a_repair_that_does_nothing(replayed, monkeypatch):
    case = Case(f"lake/trades/{MARCH}", "roll_back", "nothing")
    assert run_case(replayed, case, repair=lambda _: []).rows_lost > 0
    monkeypatch.setattr(Checksums, "read", lambda self, name, _=None: (self.root / name).read_bytes())
    assert "trades" in run_case(replayed, case).wrong


def test_a_mirror_that_lags_is_no_damage_to_an_unattended_repair(home):
    whole = (mirror := home.root / "audit.jsonl").read_bytes()
    mirror.write_bytes(whole[: whole.rindex(b"\n", 0, -1) + 1])
    assert (repair_home(home.root, is_attended=False), mirror.read_bytes()) == ([], whole)


def test_an_undamaged_home_needs_no_repair(agency, home):
    assert agency("repair").out.startswith("No damage was found")
    assert not (home.root / "damaged").exists()


def test_the_whole_lake_is_rebuilt_from_the_imports_and_the_ledger(agency, home):
    before = all_rows(home)
    for folder in (home.lake.root, *(one for one in (home.root / "spare/lake").iterdir() if one.name != "trials")):
        shutil.rmtree(folder)
    assert agency("repair").code == 0
    assert differing_tables(before, all_rows(home)) == []
    assert agency("verify").code == 0


def test_a_missing_month_of_bars_stops_a_replay_a_backup_and_verify(agency, home, tmp_path):
    (home.lake.root / "bars/2023-11.parquet").unlink()
    for arguments, code in (
        (["replay", "--from", FIRST, "--to", LAST, "--yes"], 1),
        (["backup", tmp_path], 1),
        (["verify"], 4),
    ):
        outcome = agency(*arguments)
        assert (outcome.code, "2023-11.parquet is missing" in outcome.err, "agency repair" in outcome.err) == (
            code,
            True,
            True,
        )
    assert not list(tmp_path.glob("*.zip"))


def test_an_import_after_the_index_is_lost_keeps_all_earlier_data(home):
    before = home.lake.everything(tables.BARS)
    (home.root / "imports/index.json").unlink()
    load(home, "more.parquet", bars("NEW", [5.0] * 3))
    assert len(home.lake.everything(tables.BARS)) == len(before) + 3


def test_a_lost_source_is_named_and_refused_until_a_backup_or_the_user_settles_it(agency, home, tmp_path):
    agency("backup", backup := tmp_path / "kept.zip")
    [name] = [name for name in home.lake.checksums.names_in("imports") if name.endswith("splits.parquet")]
    lose(home, name)
    with pytest.raises(DamagedFileError, match="agency repair"):
        load(home, "more.parquet", bars("NEW", [5.0] * 3))
    outcome = agency("repair", "--json")
    assert (outcome.code, [one["file"] for one in json.loads(outcome.out)["not_mended"]]) == (4, [name])
    assert "Restored from the backup kept.zip" in agency("repair", "--from", backup).out
    lose(home, name)
    assert "Import synthetic-splits.parquet again" in agency("repair", "--accept-loss").out
    assert agency("repair").out.startswith("No damage")


def test_materializing_one_day_mends_the_other_days_of_its_month(home):
    before = home.lake.everything(tables.TRADES)
    (home.lake.root / "trades" / MARCH).unlink()
    list(mending_first(store_sessions)(home, [LAST], TRADES))
    assert home.lake.everything(tables.TRADES).equals(before)


def test_traded_rows_that_no_longer_come_out_are_taken_from_what_is_left_or_named(home):
    path, before = home.lake.root / "feature_snapshot" / MARCH, home.lake.everything(tables.SNAPSHOT)
    load(home, "vix.csv", "date,vix\n2024-03-11,80\n", replace=True)
    rows = home.lake.read_files(tables.SNAPSHOT, [path])
    write_file(path, rows.filter(pc.field("session") != date(2024, 3, 4)))
    assert [one.outcome for one in repair_home(home.root)] == ["Rebuilt with the same rows."]
    assert home.lake.everything(tables.SNAPSHOT).equals(before)
    assert len(list((home.root / "damaged").rglob(MARCH))) == 1
    path.unlink()
    [repair] = repair_home(home.root)
    assert (repair.is_mended, "traded rows of 2024-03-12" in repair.outcome) == (False, True)
    with pytest.raises(DamagedFileError):
        home.lake.everything(tables.SNAPSHOT)


@pytest.mark.parametrize("name", [f"lake/bars/{MARCH}", f"lake/trades/{MARCH}", f"lake/check_verdicts/{MARCH}"])
def test_damage_from_before_the_checksums_is_found_too(home, name):
    before = all_rows(home)
    lose(home, name)
    list_as_found(home.root)
    assert [(one.file, one.damage, one.is_mended) for one in repair_home(home.root)] == [(name, "missing", True)]
    assert differing_tables(before, all_rows(home)) == []


def test_losing_both_lists_of_checksums_loses_no_row(agency, home):
    before = all_rows(home)
    for name in LIST_FILES:
        (home.root / name).unlink()
    path = home.lake.root / "bars" / MARCH
    write_file(path, before["bars"].slice(0, 5))
    next((home.lake.root / "trials").glob("[!_]*")).unlink()
    assert "agency repair" in agency("status").err
    assert "both lists gone" in agency("repair").out
    assert differing_tables(before, all_rows(home)) == []


def test_an_upgrade_notices_missing_raw_data_and_a_backup_mends_it(agency, tmp_path):
    root, whole = unpack("paper", tmp_path), unpack("paper", tmp_path / "whole")
    agency("backup", backup := tmp_path / "kept.zip", "--home", whole)
    for name in ("imports/index.json", "lake/bars/2024-01.parquet"):
        shutil.rmtree(root)
        ((root := unpack("paper", tmp_path)) / name).unlink()
        assert f"{name} is missing" in agency("verify", "--home", root).err
        assert agency("repair", "--home", root).code == 4
        assert agency("repair", "--home", root, "--from", backup).code == 0
        assert (root / name).read_bytes() == (whole / name).read_bytes()


def test_accepting_the_loss_of_the_kept_policies_ends_the_repair(agency, home):
    for path in (*home.root.glob("ledger.sqlite*"), home.root / "stash.jsonl"):
        path.unlink()
    assert (agency("repair").code, agency("repair", "--accept-loss").code, agency("repair").code) == (4, 0, 0)


def test_a_typing_error_is_named_and_the_edit_stays(agency, home):
    path = home.policy_folder / "risk.yaml"
    path.write_text(edited := path.read_text() + "a: [\n")
    assert ("risk.yaml is not valid YAML" in agency("repair").out, path.read_text()) == (True, edited)


def test_no_entry_is_proposed_while_the_industry_codes_cannot_be_read(planned):
    (planned.home.lake.root / "companies/all.parquet").unlink()
    with pytest.raises(DamagedFileError):
        perform(planned.home, "request_approvals")
    assert Cards(planned.home.ledger).open() == []


def test_a_stray_copy_of_a_month_is_not_counted_and_is_moved_out(agency, home):
    count = agency("sql", "select count(*) from trades").out
    shutil.copy(home.lake.root / "trades" / MARCH, stray := home.lake.root / "trades/2024-03 (copy).parquet")
    assert agency("sql", "select count(*) from trades").out == count
    assert "was unexpected" in agency("repair").out
    assert not stray.exists()


def test_a_policy_file_cut_within_a_line_is_refused_but_an_edit_is_no_damage(agency, home):
    path = home.policy_folder / "risk.yaml"
    path.write_text(edited := path.read_text().replace("max_order_usd: 25000", "max_order_usd: 20000"))
    assert agency("repair").out.startswith("No damage")
    path.write_text(edited[: edited.index("max_order_usd: 20000") + len("max_order_usd: 2000")])
    assert "cut off" in agency("status").err
    agency("repair")
    assert home.policy().risk.max_order_usd == 20000


@pytest.mark.parametrize("kept", ["mode:", "# A home keeps", ""])
def test_a_paper_home_never_opens_in_another_mode_after_losing_its_settings(agency, tmp_path, kept):
    path = Home.create(tmp_path / "home", "paper", Policy()).root / "home.yaml"
    path.write_text(path.read_text().partition(kept)[0]) if kept else path.unlink()
    assert "agency repair" in agency("status").err
    assert (agency("repair").code, Home(path.parent).mode) == (0, "paper")


def test_a_kill_while_files_move_in_leaves_no_damage(empty_home, monkeypatch):
    load(empty_home, "one.parquet", bars("AAA", [5.0] * 40))
    store = Checksums._store

    def killed_before_confirming(self, version):
        if all(len(expected) == 1 for expected in version.files.values()):
            raise KeyboardInterrupt
        store(self, version)

    monkeypatch.setattr(Checksums, "_store", killed_before_confirming)
    with pytest.raises(KeyboardInterrupt):
        load(empty_home, "two.parquet", bars("BBB", [5.0] * 40))
    monkeypatch.setattr(Checksums, "_store", store)
    assert repair_home(Home(empty_home.root).root) == []
    assert len(empty_home.lake.everything(tables.BARS)) == 80


def test_a_query_that_meets_an_import_answers_from_all_of_it_or_not_at_all(empty_home):
    load(empty_home, "one.parquet", bars("AAA", [5.0] * 40))
    views, waiting = Views(empty_home.lake), ["BBB"]

    def import_meanwhile() -> bool:
        if waiting:
            load(empty_home, f"{waiting[0]}.parquet", bars(waiting.pop(0), [5.0] * 40))
        return True

    views.connection.create_function("meanwhile", import_meanwhile)
    assert views.value("select count(*) from bars where meanwhile()") == 80
    waiting += [f"C{letter}" for letter in "ABCDE"]
    with pytest.raises(BusyError):
        views.value("select count(*) from bars where meanwhile()")


def test_a_sync_mends_bars_with_the_times_at_which_they_first_arrived(planned):
    home, before = planned.home, planned.home.lake.everything(tables.BARS)
    (home.lake.root / "bars/2024-02.parquet").unlink()
    sync(home, planned.now(), lambda _: None)
    assert home.lake.everything(tables.BARS).equals(before)
    lose(home, "lake/bars/2024-02.parquet")
    with pytest.raises(DamagedFileError):
        sync(home, planned.now(), lambda _: None)
    assert "arrived are lost" in repair_home(home.root)[0].outcome


def test_a_paper_home_mends_itself_and_says_what_it_could_not(planned):
    home, before = planned.home, planned.home.lake.everything(tables.SNAPSHOT)
    (home.lake.root / "feature_snapshot" / MARCH).write_bytes(b"PAR1")
    (housekeeper := Housekeeper(home)).do_what_is_due()
    assert home.lake.everything(tables.SNAPSHOT).equals(before)
    told = home.ledger.last(Notice)
    assert (told.is_alert, f"feature_snapshot/{MARCH} was truncated" in told.text) == (True, True)
    lose(home, "imports/alpaca-bars.parquet")
    housekeeper.do_what_is_due()
    assert "Restored from the backup" in home.ledger.last(Notice).text
    lose(home, "imports/alpaca-bars.parquet")
    shutil.rmtree(home.root / "backups")
    housekeeper.do_what_is_due()
    assert any("alpaca-bars.parquet is missing" in line and "--accept-loss" in line for line in health(home).lines())
