import shutil
import signal
import subprocess
import sys
import weakref
from datetime import timedelta
from pathlib import Path
from typing import get_args

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.account import ExitReason
from agency_assets.decision.assets import ANALYSIS
from agency_assets.execution.assets import SIZED_ORDER
from agency_assets.ingest import demo_market
from agency_assets.ingest.demo_market import FIRST_SESSION, LAST_SESSION
from agency_assets.pipeline.batches import new_batch
from agency_assets.replay import into_home as jobs
from resources.storage import staging
from resources.storage.audit import first_break
from resources.storage.home import Home
from resources.storage.kill_switch import KILL_SWITCH_FILE
from tests.support.homes import chain_rows, day, differing_tables, fingerprint, replay, rewrite, sql
from tests.support.invariants import violations

JANUARY = day("2024-01-02"), day("2024-01-31")


def test_the_demo_trades_and_keeps_every_invariant(demo_history):
    assert sql(demo_history, "select count(*) from trades")[0][0] > 100
    assert violations(demo_history) == {}


def test_every_exit_reason_and_corporate_action_occurs_in_the_demo(demo_history):
    assert {reason for (reason,) in sql(demo_history, "select exit_reason from trades")} == set(
        get_args(ExitReason)
    ) - {"SPLIT_RISK", "FLATTEN", "OPERATOR_SALE", "MANUAL", "MISSING_AT_BROKER", "UNRECORDED"}
    kinds = {kind for (kind,) in sql(demo_history, "select kind from cash_flows")}
    assert kinds >= {"split", "spinoff", "dividend", "delisting"}


def test_the_demo_never_approves_its_excluded_companies(demo_history):
    approved = {
        ticker for (ticker,) in sql(demo_history, "select distinct ticker from universe_db where status = 'APPROVED'")
    }
    assert approved.isdisjoint({demo_market.OIL, demo_market.ARMS, demo_market.CASINO, demo_market.DOUBTFUL})


def test_the_automatic_operator_resumes_twenty_sessions_after_the_crash(demo_history):
    [(first, last)] = sql(
        demo_history, "select min(session), max(session) from portfolio_state where drawdown_tier = 'flattened'"
    )
    assert (first, last) == (day("2025-05-15"), day("2025-06-12"))


def test_a_replay_in_parts_equals_the_replay_in_one(untraded_home, demo_history):
    for first, last in (("2024-01-02", "2024-03-12"), ("2024-03-13", "2025-05-20"), ("2025-05-21", "2025-12-31")):
        replay(untraded_home, day(first), day(last))
    assert differing_tables(chain_rows(untraded_home), chain_rows(demo_history)) == []
    assert untraded_home.ledger.head() == demo_history.ledger.head()


def test_a_helper_process_gives_the_same_rows(untraded_home, demo_history, monkeypatch):
    monkeypatch.setattr("resources.runtime.helper_process.SESSIONS_WORTH_A_PROCESS", 1)
    replay(untraded_home, FIRST_SESSION, LAST_SESSION)
    assert differing_tables(chain_rows(untraded_home), chain_rows(demo_history)) == []


def spoil_rows_after(home, moment, how):
    def spoil(rows):
        is_later = pc.greater(rows["available_at"], moment)
        if how == "delete":
            return rows.filter(pc.invert(is_later))
        for index, field in enumerate(rows.schema):
            if pa.types.is_floating(field.type):
                rows = rows.set_column(index, field, pc.if_else(is_later, pc.multiply(rows[index], 0.7), rows[index]))
        return rows

    for table in tables.RAW_TABLES:
        rewrite(home, table, spoil)


@pytest.mark.parametrize("how", ["change", "delete"])
@pytest.mark.parametrize("session", [day("2024-03-12"), day("2024-08-02")])
def test_rows_that_came_later_change_no_earlier_partition(untraded_home, demo_history, how, session):
    spoil_rows_after(untraded_home, nyse().close_of(session), how)
    replay(untraded_home, FIRST_SESSION, session + timedelta(days=20))
    assert differing_tables(chain_rows(untraded_home, session), chain_rows(demo_history, session)) == []
    later = session + timedelta(days=20)
    assert "feature_snapshot" in differing_tables(chain_rows(untraded_home, later), chain_rows(demo_history, later))


def test_a_plan_does_not_know_its_own_day(untraded_home, demo_history):
    session = day("2024-03-11")
    spoil_rows_after(untraded_home, as_of(session), "change")
    replay(untraded_home, FIRST_SESSION, session + timedelta(days=5))
    differing = differing_tables(chain_rows(untraded_home, session), chain_rows(demo_history, session))
    assert set(differing) <= {
        table.name for table in (tables.EXECUTION, tables.HEALTH, tables.TRADES, tables.CASH_FLOWS, tables.VERDICTS)
    }
    assert "execution_result" in differing


def test_another_period_replaces_the_history_only_with_consent(agency, traded_home):
    before = fingerprint(traded_home)
    refused = agency("replay", "--from", "2024-01-01", "--to", "2024-01-31")
    assert (refused.code, fingerprint(traded_home)) == (1, before)
    assert "--yes" in refused.err
    assert agency("replay", "--from", "2024-01-01", "--to", "2024-01-31", "--yes").code == 0
    assert {max(rows["session"].to_pylist()) for rows in chain_rows(traded_home).values() if len(rows)} <= set(
        nyse().between(*JANUARY)
    )
    assert agency("verify").code == 0


def test_a_killed_replay_leaves_the_old_history_whole(agency, traded_home, demo_history):
    command = [
        Path(sys.executable).with_name("agency"),
        "replay",
        "--from",
        "2023-01-03",
        "--to",
        "2025-12-31",
        "--yes",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Replaying sessions" in process.stderr.readline()
        process.send_signal(signal.SIGKILL)
        process.stderr.read()  # Ends only when the helper process has gone too.
    assert process.returncode == -signal.SIGKILL
    assert agency("verify").code == 0
    assert differing_tables(chain_rows(traded_home), chain_rows(demo_history)) == []
    assert not (traded_home.root / staging.FOLDER).exists()


def test_a_replay_that_dies_while_moving_its_files_in_is_completed(traded_home, demo_history, monkeypatch):
    moves, move = [], Path.replace

    def die_on_the_fifth(path, target):
        if staging.FOLDER not in str(target):
            moves.append(target)
        if len(moves) == 5:
            raise KeyboardInterrupt
        return move(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die_on_the_fifth)
        with pytest.raises(KeyboardInterrupt):
            replay(traded_home, *JANUARY)
    reopened = Home(traded_home.root)
    assert differing_tables(chain_rows(reopened), chain_rows(demo_history, JANUARY[1])) == []
    assert first_break(reopened.ledger.rows(), reopened.ledger.mirror) is None


@pytest.mark.parametrize("read_only", [True, False])
def test_an_analysts_open_connection_blocks_nothing_and_sees_new_rows(untraded_home, read_only):
    command = Path(sys.executable).with_name("agency")
    with duckdb.connect(untraded_home.database, read_only=read_only) as analyst:
        assert analyst.sql("select count(*) from position_health").fetchall() == [(0,)]
        replay(untraded_home, *JANUARY)
        assert (
            subprocess.check_output([command, "sql", "select count(*) n from position_health", "--format", "csv"])
            == b"n\n21\n"
        )
        assert analyst.sql("select count(*) from position_health").fetchall() == [(21,)]


def test_a_moved_home_gets_new_views(traded_home, tmp_path):
    moved = Home(shutil.move(traded_home.root, tmp_path / "it's [moved] here=now"))
    with duckdb.connect(moved.database, read_only=True) as analyst:
        assert analyst.sql("select count(*) from position_health").fetchall() == [(502,)]


@pytest.mark.parametrize(("flag", "value"), [("LIVE_TRADING_ENABLED", "true"), ("ALPACA_PAPER_TRADE", "false")])
def test_asking_for_live_trading_trips_the_kill_switch_and_exits_go_on(untraded_home, monkeypatch, flag, value):
    replay(untraded_home, *JANUARY)
    assert untraded_home.ledger.last(jobs.Mark).holdings
    monkeypatch.setenv(flag, value)
    replay(untraded_home, day("2024-02-01"), day("2024-02-29"))
    assert flag in (untraded_home.root / KILL_SWITCH_FILE).read_text()
    assert sql(untraded_home, "select distinct drop_reason from screen_result where session >= '2024-02-01'") == [
        ("kill_switch",)
    ]
    assert untraded_home.ledger.last(jobs.Mark).holdings == []


def test_a_session_without_any_history_is_a_typed_empty_day(untraded_home):
    assert replay(untraded_home, demo_market.FIRST_BAR, day("2022-11-04")) == []
    batch = new_batch(untraded_home, [demo_market.FIRST_BAR], untraded_home.conditions())
    assert batch.verified(SIZED_ORDER).equals(tables.SIZED_ORDER.schema.empty_table())
    assert batch.unverified(SIZED_ORDER) == {}


def test_a_finished_batch_is_freed_without_the_collector(demo_data):
    batch = new_batch(demo_data, [day("2024-03-11")], demo_data.conditions())
    for stage in ANALYSIS:
        batch.build(stage)
        batch.judge(stage)
    alive = weakref.ref(batch)
    del batch
    assert alive() is None
