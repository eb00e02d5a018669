from datetime import datetime

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.run_coordinator import SubmitRunContext

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK
from agency_assets.definitions import build_definitions
from agency_assets.execution.planning.proposals import proposals_of
from agency_assets.pipeline.asset_factory import session_partitions
from agency_assets.pipeline.batches import batches
from resources.runtime.dagster_home import dagster_instance
from tests.support.homes import chain_rows, day, differing_tables, edit_stored_row, load, set_policy, sql

SESSION = "2024-03-11"
BUYS = f"select count(*) from sized_order where session = '{SESSION}' and action = 'buy'"


def materialize(home, selection, partition_key=SESSION, **options):
    """As Dagit's Materialize button does."""
    definitions = build_definitions(home.root)
    selection = dg.AssetSelection.assets(selection) if isinstance(selection, str) else selection
    return dg.materialize(
        definitions.assets,
        selection=selection,
        resources=definitions.resources,
        partition_key=partition_key,
        raise_on_error=False,
        **options,
    )


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message


def test_the_graph_loads_without_a_home_and_is_as_designed(tmp_path):
    definitions = build_definitions(tmp_path / "nowhere")
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    parents = {
        name: " ".join(sorted(dep.asset_key.to_user_string() for dep in spec.deps)) for name, spec in specs.items()
    }
    assert {name: found for name, found in parents.items() if found} == {
        "universe_db": "bars companies fundamentals holdings listings memberships splits ticker_changes",
        "universe_drift": "holdings universe_db",
        "feature_snapshot": "bars earnings filings fundamentals macro_events news reference_closes signals splits "
        "sync_status universe_db vix",
        "screen_result": "feature_snapshot portfolio_state",
        "news_sentiment": "feature_snapshot filing_texts news screen_result",
        "debate_thesis": "feature_snapshot filing_texts news news_sentiment screen_result",
        "successor_shadow": "cio_decision feature_snapshot news_sentiment screen_result",
        "decision_outcome": "bars ledger splits",
        "cio_decision": "debate_thesis feature_snapshot news_sentiment screen_result",
        "sized_order": "cio_decision feature_snapshot portfolio_state universe_db",
        "cio_shadow": "cio_decision feature_snapshot filing_texts holdings ledger news portfolio_state sized_order",
        "shadow_outcome": "bars cio_shadow companies dividends splits suspect_bars",
        "backtest_report": "bars decision_outcome feature_snapshot ledger",
        "go_no_go": "backtest_report ledger",
        "research_report": "bars dividends feature_snapshot filing_texts filings fundamentals news screen_result",
        "tax_report": "fx holdings ledger",
        **{
            table.name: "bars cio_decision companies debate_thesis dividends feature_snapshot ledger screen_result "
            "sized_order splits suspect_bars"
            for table in tables.ATTRIBUTION_TABLES
        },
        "kpis": "cash_flows cio_decision debate_thesis decision_outcome execution_result feature_snapshot ledger "
        "news_sentiment position_health tax_report trades universe_db",
        **dict.fromkeys(["portfolio_state", "execution_result", "position_health", "trades", "cash_flows"], "ledger"),
    }
    for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES):
        assert specs[table.name].description
        assert all(column.description for column in specs[table.name].metadata["dagster/column_schema"].columns)


def test_partitions_are_sessions_and_include_today():
    now = datetime(2024, 4, 1, 8, tzinfo=NEW_YORK)
    assert session_partitions(day("2024-03-27"), None).get_partition_keys(now) == [
        "2024-03-27",
        "2024-03-28",
        "2024-04-01",
    ]


@pytest.mark.parametrize("session", [SESSION, "2024-01-02", "2024-03-13", "2025-05-14"])
def test_run_gives_the_replays_rows_under_that_days_policy_and_no_order(agency, traded_home, demo_history, session):
    for table in (*tables.CHAIN_TABLES, *tables.WAR_ROOM_TABLES, tables.VERDICTS):
        traded_home.lake.writer.write(table, [day(session)], table.schema.empty_table())
    set_policy(traded_home, "risk", max_position_pct=0.01)
    outcome = agency("run", "--session", session)
    assert (outcome.code, outcome.err) == (0, "")
    assert differing_tables(chain_rows(traded_home), chain_rows(demo_history)) == []
    assert traded_home.ledger.head() == demo_history.ledger.head()


def test_a_backfill_across_new_year_gives_the_same_rows_with_count_and_preview(traded_home, demo_history):
    span = {"dagster/asset_partition_range_start": "2024-12-30", "dagster/asset_partition_range_end": "2025-01-02"}
    result = materialize(traded_home, dg.AssetSelection.all(), None, tags=span)
    assert result.success
    assert differing_tables(chain_rows(traded_home), chain_rows(demo_history)) == []
    made = {one.partition: one for one in result.asset_materializations_for_node("screen_result")}
    assert len(made) == 3
    for one in made.values():
        assert one.metadata["dagster/row_count"].value == len(
            traded_home.lake.read(tables.SCREEN, [day(one.partition)])
        )
        assert [record.data["session"] for record in one.metadata["preview"].records] == [one.partition] * 10


def test_a_session_that_was_never_traded_is_planned_but_not_sent(agency, untraded_home):
    assert "planned" in agency("run", "--session", SESSION).out
    assert sql(untraded_home, BUYS)[0][0] > 0
    assert (sql(untraded_home, "from execution_result"), untraded_home.ledger.head()[0]) == ([], 0)


def test_after_a_failed_check_the_downstream_asset_alone_yields_no_order(traded_home):
    buys = sql(traded_home, BUYS)
    edit_stored_row(traded_home, tables.SNAPSHOT, day(SESSION), lambda row: row.update(last_bar_date=day(SESSION)))
    assert "feature_snapshot has changed since it was checked" in failure(materialize(traded_home, "sized_order"))
    checks = dg.AssetSelection.checks_for_assets("feature_snapshot")
    assert not materialize(traded_home, checks, None, tags={"dagster/partition": SESSION}).success
    for name in ("cio_decision", "sized_order"):
        assert "feature_snapshot has changed since it was checked" in failure(materialize(traded_home, name))
        assert sql(traded_home, BUYS) == buys
        assert proposals_of(next(batches(traded_home, [day(SESSION)]))) == []
    assert materialize(traded_home, dg.AssetSelection.all()).success
    assert sql(traded_home, BUYS)[0][0] > 0


def test_unchecked_input_is_refused(untraded_home):
    assert materialize(untraded_home, dg.AssetSelection.assets("universe_db").without_checks()).success
    assert "universe_db has not been materialized and checked" in failure(
        materialize(untraded_home, "feature_snapshot")
    )


def test_a_plan_on_inputs_from_an_earlier_policy_yields_no_order(untraded_home):
    materialize(untraded_home, dg.AssetSelection.all())
    set_policy(untraded_home, "universe", min_adv_usd=1e10)
    assert "not built from the present inputs and policy" in failure(materialize(untraded_home, "sized_order"))
    assert sql(untraded_home, BUYS)[0][0] > 0
    assert proposals_of(next(batches(untraded_home, [day(SESSION)]))) == []


def test_ballots_on_an_earlier_snapshot_yield_no_decision(untraded_home):
    materialize(untraded_home, dg.AssetSelection.all())
    load(untraded_home, "vix.csv", "date,close\n2024-03-08,80\n", replace=True)
    materialize(untraded_home, "feature_snapshot")
    assert "screen_result was not built from the present" in failure(materialize(untraded_home, "cio_decision"))


def test_run_says_when_a_traded_session_comes_out_differently(agency, traded_home):
    load(traded_home, "vix.csv", "date,close\n2024-03-08,80\n", replace=True)
    before, outcome = chain_rows(traded_home), agency("run", "--session", SESSION)
    assert outcome.code != 0
    assert "feature_snapshot would differ from what was traded on" in " ".join(outcome.err.split())
    assert differing_tables(chain_rows(traded_home), before) == []


def test_dagster_neither_reports_nor_advertises(empty_home):
    with dagster_instance(empty_home) as instance:
        assert (instance.telemetry_enabled, instance.nux_enabled) == (False, False)


def test_only_backfills_wait_in_the_queue(empty_home, monkeypatch):
    with dagster_instance(empty_home) as instance:
        launched = []
        monkeypatch.setattr(instance, "launch_run", lambda run_id, _: launched.append(run_id))
        origin = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("agency"), "repository").get_job_origin("job")
        backfill, selling = (
            instance.add_run(dg.DagsterRun("job", tags=tags, remote_job_origin=origin))
            for tags in ({"dagster/backfill": "year"}, {})
        )
        for run in (backfill, selling):
            instance.run_coordinator.submit_run(SubmitRunContext(run, None))
        assert (launched, instance.get_run_by_id(backfill.run_id).status.value) == ([selling.run_id], "QUEUED")


def test_the_morning_schedule_says_why_it_skips_a_holiday_or_a_day_without_prices(demo_data, empty_home):
    def answer(home, *date):
        definitions = build_definitions(home.root)
        context = dg.build_schedule_context(
            scheduled_execution_time=datetime(*date, 8, tzinfo=NEW_YORK),
            repository_def=definitions.get_repository_def(),
            resources={"home": definitions.resources["home"]},
        )
        tick = definitions.resolve_schedule_def("morning_plan").evaluate_tick(context)
        return tick.skip_message or [request.partition_key for request in tick.run_requests]

    assert answer(demo_data, 2024, 3, 28) == ["2024-03-28"]
    assert answer(demo_data, 2024, 3, 29) == "2024-03-29 is a market holiday."
    assert answer(demo_data, 2026, 1, 2) == ["2026-01-02"]
    assert "to 2025-12-31, so 2026-01-05 cannot be planned" in answer(demo_data, 2026, 1, 5)
    assert "has no prices" in answer(empty_home, 2024, 3, 28)
