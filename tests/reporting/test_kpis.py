import json
from datetime import date, timedelta

import dagster as dg
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.records import Card, Entry, Position, Posting
from agency_assets.definitions import build_definitions
from agency_assets.reporting.kpis import TIMED_STEPS, store_kpis
from resources.runtime.dagster_home import dagster_instance
from tests.support.homes import day, edit_stored_row, sql

SESSION, LAST = day("2024-03-11"), day("2025-12-31")


def measured(home):
    return {row.name: dict(row) for row in store_kpis(home)}


def test_without_evidence_nothing_is_met_and_each_row_says_why(empty_home):
    rows = measured(empty_home).values()
    assert len({row["role"] for row in rows}) == 11
    assert all((row["value"], row["is_met"], row["sample_size"]) == (None, None, 0) and row["reason"] for row in rows)


def test_planted_faults_turn_met_targets_into_missed_ones(traded_home):
    home, ledger, now = traded_home, traded_home.ledger, as_of(LAST)
    before = measured(home)
    assert before["max_drawdown"]["value"] == pytest.approx(0.314, abs=0.001)
    assert before["max_drawdown"]["is_met"] is False

    def unprotect(row):
        row["positions"][0].update(has_server_stop=False, max_hold_exit_date=SESSION)

    def plant(table, where, session=SESSION, **changes):
        edit_stored_row(home, table, session, lambda row: row.update(changes), where)

    edit_stored_row(home, tables.HEALTH, SESSION, unprotect)
    plant(tables.HEALTH, bool, agrees_with_broker=False)
    plant(tables.UNIVERSE, lambda row: row["ticker"] == "DEMO-OIL", LAST, status="APPROVED")
    plant(tables.EXECUTION, lambda row: row["filled_qty"], status="REJECTED", sl_leg_id=None)
    plant(tables.DECISION, lambda row: row["action"] == "buy", individual_signals=["buy", "hold", "absent"])
    for check in ("point_in_time", "caps"):
        plant(tables.VERDICTS, lambda row, check=check: row["check_name"] == check, passed=False)
    position = ledger.last(Position)
    ledger.append(position.model_copy(update={"stop_price": position.stop_price - 1}), now)
    entry = next(one for one in ledger.between(Entry, date.min, date.max) if one.status == "FILLED")
    ledger.append(entry.model_copy(update={"bracket_order_id": "second"}), now)
    ledger.append(entry.model_copy(update={"trace_id": "unapproved", "approved_by": None}), now)
    bought = next(one for one in ledger.between(Posting, date.min, date.max) if one.kind == "buy")
    ledger.append(bought.model_copy(update={"activity_id": "again", "trace_id": "unapproved", "qty": 10**6}), now)

    after = measured(home)
    assert {name for name in after if before[name]["is_met"] and after[name]["is_met"] is False} == {
        *("ethics_recall", "point_in_time_violations", "fail_closed_compliance", "rule_compliance"),
        *("broker_rejection_rate", "idempotency_violations", "bracket_coverage", "max_hold_compliance"),
        *("server_stop_coverage", "stops_loosened", "reconciled_closes", "audit_coverage", "fills_in_euros"),
        *("double_executions", "ungated_orders"),
    }
    assert (before["hold_on_error_rate"]["value"], after["hold_on_error_rate"]["value"]) == (None, 0)


def test_cards_count_once_in_their_last_state(empty_home):
    now = as_of(SESSION)
    endings = [
        ("entry", {"status": "approved", "seconds_to_answer": 2, "is_rubber_stamp": True}),
        ("entry", {"status": "rejected", "seconds_to_answer": 8}),
        ("escalation", {"status": "expired"}),
        ("escalation", {}),
    ]
    for number, (kind, ending) in enumerate(endings):
        times = {"session": SESSION, "asked_at": now, "expires_at": now + timedelta(minutes=15)}
        card = Card(id=str(number), kind=kind, ticker="AAA", text="?", **times)
        for state in (card, card.model_copy(update=ending)):
            empty_home.ledger.append(state, now)
    rows = measured(empty_home)
    names = "approval_rate", "review_time", "rubber_stamp_rate", "escalation_timeout_rate"
    found = [(rows[name]["value"], rows[name]["sample_size"], rows[name]["is_met"]) for name in names]
    assert found == [(0.5, 2, None), (5, 2, False), (1, 1, None), (1, 1, False)]


def test_model_costs_are_summed_per_ticker_and_per_day(empty_home):
    call = dict.fromkeys(["agent", "model", "family", "prompt_hash", "prompt"], "x")
    call |= {"session": str(SESSION), "ticker": "AAA", "is_cost_estimated": False, "latency_ms": 2000}
    budget = empty_home.policy().models.daily_budget_usd
    for purpose, status, usd in (("screen", "ok", 0.1), ("screen", "ok", 0.2), ("ballot", "invalid", budget)):
        empty_home.call_log.add(call | {"purpose": purpose, "status": status, "cost_usd": usd})
    empty_home.call_log.publish(empty_home.lake)
    empty_home.shadow_call_log.add(call | {"purpose": "war_room", "status": "failed", "cost_usd": 99})
    empty_home.shadow_call_log.publish(empty_home.lake)
    rows = measured(empty_home)
    names = "cost_per_screen", "scan_time", "cost_per_debate", "schema_validity", "budget_overruns"
    assert [rows[name]["value"] for name in names] == pytest.approx([0.3, 4, budget, 2 / 3, 1])
    assert rows["council_cost_per_session"]["value"] == pytest.approx(budget + 0.3)


def test_a_query_measures_afresh_and_counts_failed_runs(agency, empty_home):
    @dg.asset
    def broken():
        raise ValueError

    definitions = build_definitions(empty_home.root)
    with dagster_instance(empty_home) as instance:
        options = {"instance": instance, "resources": definitions.resources, "raise_on_error": False}
        assert dg.materialize(definitions.assets, selection=("tax_report", "kpis"), **options).success
        dg.materialize([broken], **options)
    found = agency("sql", "select value, is_met from KPIs where name = 'run_success_rate'", "--format", "json")
    assert json.loads(found.out) == [{"value": 0.5, "is_met": False}]


def test_a_replay_leaves_fresh_figures_and_a_plan_is_timed(agency, untraded_home):
    agency("replay", "--from", SESSION, "--to", SESSION)
    assert sql(untraded_home, "select sample_size from kpis where name = 'reconciled_closes'") == [(1,)]
    agency("run", "--session", SESSION)
    latency = measured(untraded_home)["feature_latency_p95"]
    assert (latency["sample_size"], 0 < latency["value"] < 600) == (1, True)


def test_the_timed_steps_are_steps_of_their_jobs(tmp_path):
    definitions = build_definitions(tmp_path)
    assert all(definitions.resolve_job_def(job).has_node_named(step) for step, job in TIMED_STEPS.items())
