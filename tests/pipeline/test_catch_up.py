"""Dagster is told of what was stored without a run."""

import asyncio
import shutil

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.definitions import build_definitions
from agency_assets.reporting.kpis import store_kpis
from resources.runtime import clock
from resources.runtime.asset_log import AssetLog, version_tags
from resources.runtime.dagster_home import dagster_instance
from resources.runtime.old_runs import prune_runs
from resources.storage.home import Home
from sensors.catch_up import catch_up
from tests.support.homes import day, edit_stored_row, replay, set_policy, sql

FIRST, LAST = day("2024-02-27"), day("2024-03-11")
PARTITIONED = [table.name for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES)]


@pytest.fixture(scope="module")
def replayed(demo_data, tmp_path_factory):
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("replayed") / "home"))
    replay(home, FIRST, LAST)
    return home


@pytest.fixture
def home(replayed, tmp_path):
    return Home(shutil.copytree(replayed.root, tmp_path / "home"))


@pytest.fixture
def log(home):
    with dagster_instance(home) as instance:
        yield AssetLog(instance)


def tell(home, log):
    for _ in catch_up(home, log):
        pass


def told(log):
    return {(name, key, version) for name in PARTITIONED for key, (version, _) in log.partitions(name).items()}


def held(home):
    return set(sql(home, "select asset, session::text, content_hash from check_verdicts where check_name = 'contract'"))


def metadata(log, asset, partition=None):
    wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=partition and [partition])
    return log.instance.fetch_materializations(wanted, limit=1).records[0].asset_materialization.metadata


def check(log, asset, name):
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    return log.instance.event_log_storage.get_asset_check_execution_history(key, limit=1)[0].evaluation


def is_shown(log, asset, name):
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    [record] = log.instance.event_log_storage.get_asset_check_execution_history(key, limit=1)
    return asyncio.run(record.targets_latest_materialization(LoadingContextForTest(log.instance)))


def materialize(home, log, asset):
    definitions = build_definitions(home.root)
    options = {"resources": definitions.resources, "partition_key": str(LAST), "raise_on_error": False}
    return dg.materialize(definitions.assets, selection=[asset], instance=log.instance, **options)


def stale(home, log):
    graph = build_definitions(home.root).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(log.instance, graph, LoadingContextForTest(log.instance))
    return [name for name in PARTITIONED if resolver.get_status(dg.AssetKey(name), str(LAST)) != StaleStatus.FRESH]


def test_the_newest_month_is_told_first_and_a_stopped_pass_goes_on(home, log):
    for _ in catch_up(home, log):
        if log.partitions("trades"):
            break
    assert {key[:7] for _, key, _ in told(log)} == {"2024-03"}
    tell(home, log)
    assert told(log) == held(home)
    assert len(told(log)) == len(PARTITIONED) * len(nyse().between(FIRST, LAST))
    assert log.newest("trades").asset_materialization.partition == str(LAST)
    assert (stale(home, log), check(log, "sized_order", "caps").passed) == ([], True)
    assert [name for name in PARTITIONED if not check(log, name, "up_to_date").passed] == []

    events = log.instance.event_log_storage.get_maximum_record_id()
    prune_runs(home.dagster_folder, clock.now())
    tell(home, log)
    assert (log.instance.event_log_storage.get_maximum_record_id(), told(log)) == (events, held(home))


@pytest.mark.parametrize("first", [FIRST, day("2024-03-06")], ids=["the same sessions", "fewer sessions"])
def test_a_replay_that_replaces_another_replaces_its_partitions(home, log, first):
    tell(home, log)
    before = told(log)
    set_policy(home, "risk", max_position_pct=0.01)
    replay(home, first, LAST)
    tell(home, log)
    assert before != told(log) == held(home)
    assert stale(home, log) == []


def test_every_stored_asset_has_its_own_row_count_and_preview(home, log):
    store_kpis(home)
    tell(home, log)
    for name in ("bars", "vix", "tax_report", "kpis"):
        found = metadata(log, name)
        assert [(found["dagster/row_count"].value,)] == sql(home, f"select count(*) from {name}")
        assert found["preview"].records
    assert metadata(log, "bars")["preview"].records[0].data["date"] == "2025-12-31"
    assert metadata(log, "ledger")["preview"].records[0].data["seq"] == str(home.ledger.head()[0])
    assert log.newest("quotes").asset_observation.metadata["dagster/row_count"].value == 0
    [(session, reason)] = sql(home, "select session::text, rejection_reason from sized_order where shares = 0 limit 1")
    assert reason in [row.data["rejection_reason"] for row in metadata(log, "sized_order", session)["preview"].records]


@pytest.mark.parametrize(("table", "name"), [("screen_result", "contract"), ("bars", "intact")])
def test_a_truncated_file_fails_a_check_until_it_is_whole_again(home, log, table, name):
    tell(home, log)
    path = home.lake.root / table / "2024-02.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    tell(home, log)
    failed = check(log, table, name)
    assert not failed.passed
    assert "2024-02.parquet" in (failed.description or failed.metadata["first_fault"].value)
    path.write_bytes(whole)
    tell(home, log)
    assert check(log, table, name).passed


def test_a_run_that_passes_in_one_month_does_not_hide_damage_in_another(home, log):
    (home.lake.root / "screen_result" / "2024-02.parquet").unlink()
    assert materialize(home, log, "screen_result").success
    tell(home, log)
    assert not check(log, "screen_result", "contract").passed


def test_a_failed_partition_is_materialized_again_by_a_replay(home, log):
    tell(home, log)
    edit_stored_row(home, tables.SCREEN, LAST, lambda row: row.update(ticker="OTHER"))
    assert not materialize(home, log, "cio_decision").success
    tell(home, log)
    assert list(log.failures("cio_decision")) == [str(LAST)]
    replay(home, FIRST, LAST)
    tell(home, log)
    assert log.failures("cio_decision") == {}


def test_checks_are_told_again_when_a_run_materializes_after_them(home, log):
    tell(home, log)
    version, _ = log.partitions("screen_result")[str(LAST)]

    @dg.op
    def overtake():
        yield dg.AssetMaterialization("screen_result", partition=str(LAST), tags=version_tags(version, {}))
        yield dg.AssetMaterialization("bars")
        yield dg.Output(None)

    dg.GraphDefinition("overtaking", node_defs=[overtake]).execute_in_process(instance=log.instance)
    assert not is_shown(log, "screen_result", "contract")
    tell(home, log)
    wanted = ("screen_result", "contract"), ("screen_result", "up_to_date"), ("bars", "intact")
    assert [one for one in wanted if not is_shown(log, *one)] == []
