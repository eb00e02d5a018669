"""Each asset check fails on a planted fault, and a failure is enforced."""

import json
import shutil
from datetime import timedelta

import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.hashing import session_hashes
from agency_assets.decision.assets import DECISION, SUCCESSORS
from agency_assets.decision.shadow_cio.assets import LEAVES, OPINION, SHADOW_OUTCOME
from agency_assets.execution.assets import CHAIN, EXECUTION, HEALTH, SIZED_ORDER, TRADES
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.assets import SCREEN, SENTIMENT
from agency_assets.pipeline.batches import batches
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.replay import sessions as replay_module
from agency_assets.universe.assets import DRIFT, UNIVERSE
from resources.storage.home import Home
from tests.support.homes import day, edit_stored_row, replay, sql

SESSION = day("2024-03-11")


def put(**values):
    return lambda row: row.update(values)


def having(**values):
    return lambda row: all(row[name] == value for name, value in values.items())


def nested(*path, **values):
    def change(row):
        for step in path:
            row = row[step]
        row.update(values)

    return change


def read_tomorrows_filing(row):
    row["source_manifest"]["fundamentals"]["available_at"] = row["as_of"] + timedelta(seconds=1)


ANY, TRADABLE, BUY, FILLED = having(), having(tradability_status="OK"), having(action="buy"), having(status="FILLED")
EMPTY_IN_THE_DEMO = (DRIFT, SENTIMENT, SUCCESSORS)
FAULTS = [
    *(
        (stage, "contract", put(**{stage.table.schema.names[1]: None}), ANY)
        for stage in (*CHAIN, *LEAVES)
        if stage not in (PORTFOLIO, *EMPTY_IN_THE_DEMO)
    ),
    (PORTFOLIO, "contract", put(cash_usd=-1.0), ANY),
    (UNIVERSE, "contract", put(status="allowed"), ANY),
    (UNIVERSE, "contract", put(ticker="DEMO-02"), ANY),
    (SNAPSHOT, "contract", put(rsi_14=101.0), ANY),
    (SNAPSHOT, "contract", put(sma_20=float("nan")), ANY),
    (SCREEN, "contract", nested("persona_votes", 2, confidence=7.0), having(drop_reason=None)),
    (UNIVERSE, "ethics", put(status="APPROVED"), having(ticker="DEMO-OIL")),
    (SNAPSHOT, "ethics", put(tradability_status="OK"), having(ticker="DEMO-ARMS")),
    (SNAPSHOT, "point_in_time", put(last_bar_date=SESSION), ANY),
    (SNAPSHOT, "point_in_time", read_tomorrows_filing, ANY),
    (SNAPSHOT, "data_quality", put(volume_today=0.0), TRADABLE),
    (SNAPSHOT, "data_quality", put(atr_14=None), TRADABLE),
    (SNAPSHOT, "data_quality", put(return_1d=0.9), TRADABLE),
    (SNAPSHOT, "data_quality", put(is_stale=True), TRADABLE),
    (SCREEN, "ethics", put(ticker="XOM"), having(shortlist_rank=1)),
    (DECISION, "ethics", put(ticker="XOM"), BUY),
    (PORTFOLIO, "nav", put(cash_usd=5.0), ANY),
    (SIZED_ORDER, "caps", put(shares=90), BUY),
    (SIZED_ORDER, "ethics", put(ticker="XOM"), BUY),
    (SIZED_ORDER, "stop_coverage", put(stop_loss_price=None), BUY),
    (EXECUTION, "ethics", put(ticker="XOM"), FILLED),
    (EXECUTION, "stop_coverage", put(stop_loss_price=1e6), FILLED),
    (HEALTH, "stop_coverage", nested("positions", 0, has_server_stop=False), ANY),
    (HEALTH, "stop_coverage", nested("positions", 0, max_hold_exit_date=SESSION), ANY),
    (HEALTH, "reconciled", put(agrees_with_broker=False), ANY),
    (HEALTH, "nav", put(nav_usd=1.0), ANY),
    (OPINION, "linked", put(decision_hash="another"), ANY),
    (OPINION, "linked", put(ticker="XOM"), ANY),
    (OPINION, "constitution", put(risk_agent_approval=False), having(final_decision="BUY")),
    (OPINION, "constitution", put(position_pct=0.2), having(final_decision="BUY")),
    (SHADOW_OUTCOME, "known_by_then", put(exit_session=SESSION), ANY),
]


@pytest.fixture(scope="module")
def home(demo_history, tmp_path_factory):
    return Home(shutil.copytree(demo_history.root, tmp_path_factory.mktemp("checks") / "home"))


def test_every_check_has_a_planted_fault():
    declared = {(stage, check.name) for stage in (*CHAIN, *LEAVES) for check in stage.all_checks}
    assert {(stage, name) for stage, name, *_ in FAULTS} | {(one, "contract") for one in EMPTY_IN_THE_DEMO} == declared


@pytest.mark.parametrize("table", [tables.SENTIMENT, tables.SUCCESSORS])
def test_a_model_tables_contract_fails_on_missing_values(table):
    rows = pa.Table.from_pylist([{"session": SESSION, "ticker": "AAA"}], table.schema)
    assert {fault.session for fault in contract_faults(table, rows)} == {SESSION}


def test_the_drift_contract_fails_on_an_unknown_change():
    row = {"session": SESSION, "ticker": "AAA", "fund": "ARKK", "change": "moved"}
    [fault] = contract_faults(tables.DRIFT, pa.Table.from_pylist([row], tables.DRIFT.schema))
    assert fault.detail == "AAA: change is not one of entered, left"


def test_books_that_disagree_with_the_broker_fail_a_check_and_stop_entries(untraded_home):
    replay(untraded_home, day("2024-01-02"), day("2024-01-31"))
    state = json.loads(untraded_home.ledger.recall("simulated_broker"))
    untraded_home.ledger.remember("simulated_broker", json.dumps(state | {"cash_usd": "999999.00"}))
    failed = replay(untraded_home, day("2024-02-01"), day("2024-02-29"))
    assert {verdict.check_name for verdict in failed} == {"reconciled"}
    assert sql(
        untraded_home,
        "select distinct block_reason from execution_result "
        "where session > '2024-02-01' and block_reason <> 'price_drift'",
    ) == [("reconciled",)]


@pytest.mark.parametrize(
    ("stage", "check", "change", "where"), FAULTS, ids=[f"{f[0].table.name}-{f[1]}" for f in FAULTS]
)
def test_a_check_fails_on_its_fault_and_only_in_that_session(home, stage, check, change, where):
    session = sql(home, "select min(session) from trades")[0][0] if stage is TRADES else SESSION
    original = home.lake.read(stage.table, [session])
    edit_stored_row(home, stage.table, session, change, where)
    try:
        [batch] = batches(home, [session, SESSION + timedelta(days=1)])
        failed = [(verdict.session, verdict.check_name) for verdict in batch.judge(stage) if not verdict.passed]
    finally:
        home.lake.writer.write(stage.table, [session], original)
    assert (session, check) in failed
    assert {failed_session for failed_session, _ in failed} == {session}


def test_the_hash_sees_any_value_but_not_the_encoding(home):
    [batch] = batches(home, [SESSION])
    built, stored = batch.build(SNAPSHOT), home.lake.read(tables.SNAPSHOT, [SESSION])
    assert built.schema != stored.schema
    assert session_hashes(built, [SESSION]) == session_hashes(stored, [SESSION])
    hashes = set()
    for change in (put(), put(sma_20=None), put(sma_20=0.0), put(setup_tags=["a", "b"]), put(setup_tags=["b", "a"])):
        rows = stored.to_pylist()
        change(rows[3])
        hashes.add(session_hashes(stored.from_pylist(rows, stored.schema), [SESSION])[SESSION])
    assert len(hashes) == 5


def test_in_a_replay_a_failed_check_stops_that_sessions_entries_only(untraded_home, demo_history, monkeypatch):
    monkeypatch.setattr("agency_assets.features.assets.look_ahead_faults", lambda _: [Fault(SESSION, "planted")])
    failed = replay(untraded_home, day("2024-01-02"), day("2024-03-20"))
    buys = "select count(*) filter (session = '2024-03-11'), max(session) from execution_result where filled_qty > 0"
    [(on_the_day, last_buy)] = sql(untraded_home, buys)
    assert [(verdict.session, verdict.check_name) for verdict in failed] == [(SESSION, "point_in_time")]
    assert (on_the_day, last_buy > SESSION, sql(demo_history, buys)[0][0] > 0) == (0, True, True)


def test_in_a_replay_the_gate_refuses_a_plan_that_breaks_a_cap(untraded_home, monkeypatch):
    plan = replay_module.plan_orders

    def oversized(*arguments):
        return [order.model_copy(update={"shares": order.shares * 9}) for order in plan(*arguments)]

    monkeypatch.setattr(replay_module, "plan_orders", oversized)
    failed = replay(untraded_home, day("2024-01-02"), day("2024-01-03"))
    assert {verdict.check_name for verdict in failed} == {"caps"}
    assert sql(untraded_home, "select count(*) from execution_result where filled_qty > 0") == [(0,)]
    assert ("verified_plan",) in sql(untraded_home, "select block_reason from execution_result")
