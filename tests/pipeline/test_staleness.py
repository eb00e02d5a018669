"""One rule, by content, says which sessions are stale; and checks that run alone judge everything stored."""

import os
import shutil

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.execution.assets import CHAIN, EXECUTION, SIZED_ORDER
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.sessions import open_sessions
from agency_assets.execution.planning.stored_plans import StoredPlans
from agency_assets.llm.assets import SCREEN
from agency_assets.pipeline.batches import batches, check_stage, store_stage, stored_sessions
from agency_assets.pipeline.raw_rows import fact_hashes
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.validation.backtest import has_stored_features
from agency_assets.validation.history import data_hash
from resources.storage.home import Home
from tests.pipeline.test_dagster import failure, materialize
from tests.support.homes import (
    bars,
    day,
    edit_stored_row,
    load,
    replay,
    set_policy,
)
from tests.support.paper_world import TUESDAY

SESSIONS = nyse().between(day("2024-02-28"), day("2024-03-12"))
FEBRUARY, MARCH = SESSIONS[:2], SESSIONS[2:]
SESSION, UNTRADED = day("2024-03-11"), day("2024-03-14")


@pytest.fixture(scope="module")
def short_history(demo_data, tmp_path_factory):
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("short") / "home"))
    assert replay(home, SESSIONS[0], SESSIONS[-1]) == []
    store_chain(home, UNTRADED)
    return home


def store_chain(home, session):
    for stage in CHAIN:
        assert store_stage(home.lake, next(batches(home, [session])), stage) == {}
        assert all(verdict.passed for verdict in check_stage(home, [session], stage))


@pytest.fixture
def home(short_history, tmp_path):
    return Home(shutil.copytree(short_history.root, tmp_path / "home"))


def stale(home, stage=SIZED_ORDER):
    return sorted(session for batch in batches(home, [*SESSIONS, UNTRADED]) for session in batch.stale(stage))


def set_vix(home, close, name="vix.csv"):
    load(home, name, f"date,close\n2024-03-08,{close}\n", replace=True)


def checks_alone(home, asset):
    result = materialize(home, dg.AssetSelection.checks_for_assets(asset), None)
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def failing(home, stage, check):
    results = check_stage(home, stored_sessions(home, stage.table), stage)
    return sorted(one.session for one in results if one.check_name == check and not one.passed)


def test_a_changed_raw_row_makes_stale_the_sessions_that_knew_it_until_it_is_put_back(home):
    [close] = home.lake.everything(tables.VIX).filter(pc.field("date") == day("2024-03-08"))["close"].to_pylist()
    assert stale(home) == []
    set_vix(home, 80)
    assert stale(home) == [SESSION, SESSIONS[-1], UNTRADED]
    assert stale(home, PORTFOLIO) == []
    set_vix(home, close, "vix-of-another-name.csv")
    assert stale(home) == []


def test_orders_alone_are_refused_on_a_replaced_vix_and_dagit_names_the_stale_sessions(home):
    set_vix(home, 80)
    assert "raw data has changed since feature_snapshot" in failure(materialize(home, "sized_order", str(UNTRADED)))
    checks = checks_alone(home, "sized_order")
    warning = checks.pop("up_to_date")
    assert (warning.passed, warning.blocking, warning.severity) == (False, False, dg.AssetCheckSeverity.WARN)
    assert warning.metadata["failed_sessions"].value == "2024-03-11 to 2024-03-12, 2024-03-14"
    assert [(check.passed, check.metadata["sessions_checked"].value) for check in checks.values()] == [(True, 11)] * 4
    store_chain(home, UNTRADED)
    assert UNTRADED not in stale(home)


def test_later_bars_make_only_later_sessions_stale_and_a_vix_of_long_ago_none(home):
    load(home, "old-vix.csv", "date,close\n2012-01-03,23.4\n")
    load(home, "bars.csv", bars("NEWCO", [10, 11], last="2024-03-13"))
    assert stale(home) == [UNTRADED]


def test_a_new_raw_column_changes_no_hash_while_it_is_empty_or_unknown_to_the_session(home):
    rows, wider = home.lake.everything(tables.VIX), tables.VIX.columns | {"high": {}}
    before = fact_hashes(rows, tables.VIX.columns)
    assert (fact_hashes(rows.append_column("high", pa.nulls(len(rows), pa.float64())), wider) == before).all()
    filled = rows.append_column("high", rows["close"])
    assert (fact_hashes(filled, next(batches(home, [SESSION])).conditions.columns[1]["vix"]) == before).all()
    assert (fact_hashes(filled, wider) != before).all()


def test_a_policy_edit_makes_only_the_untraded_session_stale(home):
    set_policy(home, "risk", max_position_pct=0.01)
    assert failing(home, SIZED_ORDER, "up_to_date") == [UNTRADED]
    assert failing(home, SIZED_ORDER, "caps") == []


def test_the_validator_goes_by_content_and_not_by_file_times(home):
    data = data_hash(home.lake)
    for path in home.lake.files(tables.SNAPSHOT):
        os.utime(path, (0, 0))
    load(home, "same-vix.csv", home.lake.everything(tables.VIX).select(["date", "close"]).to_pandas(), replace=True)
    assert (has_stored_features(home, SESSIONS, home.policy()), data_hash(home.lake)) == (True, data)
    set_vix(home, 80)
    os.utime(home.lake.files(tables.VIX)[0], (0, 0))
    assert not has_stored_features(home, SESSIONS, home.policy())
    assert data_hash(home.lake) != data


def test_an_edited_price_fails_its_checks_however_often_they_run(home):
    verdicts = home.lake.everything(tables.VERDICTS)
    edit_stored_row(home, tables.SIZED_ORDER, SESSION, lambda row: row.update(limit_price=row["limit_price"] - 0.01))
    assert [failing(home, SIZED_ORDER, "contract") for _ in range(2)] == [[SESSION]] * 2
    assert home.lake.everything(tables.VERDICTS) == verdicts
    assert materialize(home, "sized_order", str(SESSION)).success
    assert failing(home, SIZED_ORDER, "contract") == []


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:99])])
@pytest.mark.parametrize("table", [tables.SCREEN, tables.VERDICTS], ids=lambda table: table.name)
def test_a_damaged_month_fails_its_own_sessions_alone(home, table, damage):
    damage(home.lake.files(table)[0])
    assert failing(home, SCREEN, "contract") == FEBRUARY


def test_damage_upstream_spoils_no_verdict_downstream(home):
    verdicts = home.lake.everything(tables.VERDICTS)
    home.lake.files(tables.PORTFOLIO)[0].write_bytes(b"cut")
    assert (failing(home, SIZED_ORDER, "caps"), failing(home, SIZED_ORDER, "up_to_date")) == ([], FEBRUARY)
    assert home.lake.everything(tables.VERDICTS) == verdicts


def test_data_versions_are_the_stored_content_hashes_also_in_a_backfill(home):
    span = {"dagster/asset_partition_range_start": "2024-03-07", "dagster/asset_partition_range_end": "2024-03-08"}
    hashes, instance = next(batches(home, SESSIONS)).built_hashes(SCREEN), dg.DagsterInstance.ephemeral()
    assert materialize(home, "screen_result", None, tags=span, instance=instance).success
    assert materialize(home, "screen_result", str(SESSION), instance=instance).success
    for session in MARCH[4:7]:
        newest = instance.get_latest_data_version_record(dg.AssetKey("screen_result"), partition_key=str(session))
        assert newest.asset_materialization.tags["dagster/data_version"] == hashes[session]


def test_new_data_reaches_a_paper_plan_only_through_a_new_pin_and_never_takes_an_exits_facts(planned):
    home = planned.home
    ticker = StoredPlans(home, home.conditions()).proposals(TUESDAY)[0].plan.ticker
    planned.set_time(TUESDAY, "10:01")
    planned.home.lake.files(tables.VIX)[0].write_bytes(b"cut")
    assert StoredPlans(home, home.conditions()).proposals(TUESDAY)[0].plan.ticker == ticker

    open_sessions(home, [TUESDAY], again=True)
    plans = StoredPlans(home, home.conditions())
    with pytest.raises(AgencyError, match="vix"):
        plans.proposals(TUESDAY)
    assert plans.context(TUESDAY).facts is not None


def test_a_table_that_restates_the_ledger_is_stale_while_it_is_behind(planned):
    assert failing(planned.home, EXECUTION, "up_to_date") == []
    perform(planned.home, "request_approvals")
    assert failing(planned.home, EXECUTION, "up_to_date") == [TUESDAY]
