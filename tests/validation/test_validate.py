"""`agency validate` and `agency compare` on whole homes."""

import shutil
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from agency_assets.cli.run import materialize_session
from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.records import Entry
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.sessions import open_sessions
from agency_assets.features.assets import SNAPSHOT
from agency_assets.ingest.demo_market import LAST_SESSION
from agency_assets.ingest.sync.steps import sync
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.lab.variants import variants_of
from agency_assets.market.market import Cells
from agency_assets.operations import alerts, controls
from agency_assets.pipeline.batch import verdict_table
from agency_assets.pipeline.batches import batches, stored_sessions
from agency_assets.replay import trials
from agency_assets.replay.account_history import account_history
from agency_assets.reporting.pages.validation import what_was_judged
from agency_assets.reporting.replay import replay_report
from agency_assets.validation import history
from agency_assets.validation.backtest import backtest
from agency_assets.validation.go_no_go import judge
from agency_assets.validation.paper_record import clock_warning, operating_record, paper_span
from resources.storage.home import Home
from tests.support.homes import bars, load, replay, rewrite, set_policy, sql, unmake
from tests.support.paper_world import TUESDAY, WEDNESDAY

SMALL_GRID = {"sweep_holding_sessions": [3], "sweep_stop_atr": [2], "sweep_target_r": [2]}
SHORT_FOLDS = {"train_sessions": 60, "test_sessions": 20, **SMALL_GRID}


@pytest.fixture(scope="module", autouse=True)
def short_history():
    """Each validation is seven replays, even with the smallest grid."""
    with pytest.MonkeyPatch.context() as patch:
        whole = history.judgeable_sessions
        patch.setattr(history, "judgeable_sessions", lambda *given: whole(*given)[-100:])
        yield


@pytest.fixture(scope="module")
def validated(demo_data, tmp_path_factory):
    """Read-only: the demo market, replayed over all that can be judged, and its report."""
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("validated") / "home"))
    set_policy(home, "validation", **SHORT_FOLDS)
    sessions = history.judgeable_sessions(home.lake, date.max)
    replay(home, sessions[0], sessions[-1])
    return home, backtest(home, LAST_SESSION)


@pytest.fixture
def home(validated, tmp_path):
    return Home(shutil.copytree(validated[0].root, tmp_path / "home"))


def test_cs_figures_are_those_of_the_real_replay(validated):
    home, report = validated
    navs = np.array([100_000, *(nav for (nav,) in sql(home, "select nav_usd from position_health order by session"))])
    assert [day.traded for day in report.days] == pytest.approx(navs[1:] / navs[:-1] - 1, abs=1e-6)
    assert report.trades == sql(home, "select count(*) from trades")[0][0] > 100
    assert [one.name for one in report.systems[:5]] == ["C", "A", "B", "D", "D_matched"]
    assert [level.slippage for level in report.slippage_sensitivity] == [0.0005, 0.001, 0.002, 0.005, 0.01]
    assert (report.look_ahead_faults, report.ethics_faults, report.lockbox_uses) == ([], 0, 1)
    assert (report.books_gap_usd, report.unstored_debates) == (0, 0)


def test_every_dollar_sold_is_in_the_tables_of_exits(validated):
    home, report = validated
    query = "select coalesce(exit_reason, 'DELISTED'), sum(amount_usd) from cash_flows where qty < 0 group by 1"
    sold, summary = dict(sql(home, query)), replay_report(home.lake, home.ledger, home.mode, "SPY")
    for table in (report.exit_quality, summary.sales):
        assert {one.exit_reason: one.sold_usd for one in table} == pytest.approx(sold)
        assert sum(one.trades for one in table) == report.trades
        [weekend] = [one for one in table if one.exit_reason == "WEEKEND_GAP"]
        assert weekend.sales > weekend.trades


def test_the_report_says_what_was_judged(validated):
    home, report = validated
    assert report.tickers < report.tickers_with_bars == sql(home, "select count(distinct ticker) from bars")[0][0]
    assert f"tradable: {report.tickers}, of {report.tickers_with_bars} with" in " ".join(what_was_judged(report))
    samples = {one.name: one.sample for one in report.systems}
    assert (samples["C"], samples["C_walk_forward"]) == ("in_and_out_of_sample", "out_of_sample")


def test_code_that_ranks_differently_is_a_new_trial_and_has_no_unseen_sessions(validated, home, monkeypatch):
    edited = history.current_build().model_copy(update={"code_version": "edited"})
    for module in ("validation.backtest", "validation.history", "replay.trials"):
        monkeypatch.setattr(f"agency_assets.{module}.current_build", lambda: edited)
    monkeypatch.setattr(
        Cells, "earlier", lambda cells, series, bars, real=Cells.earlier: real(cells, series, bars // 2)
    )
    report = backtest(home, LAST_SESSION)
    assert report.strategy_hash == validated[1].strategy_hash
    assert (report.unseen_sessions, report.lockbox_uses) == (0, 2)
    assert report.n_trials_logged > validated[1].n_trials_logged


def test_a_second_run_gives_the_same_figures_and_leaves_the_account_alone(validated, home, agency):
    before, outcome = home.ledger.head(), agency("validate")
    assert (outcome.code, outcome.out[:5], home.ledger.head()) == (0, "NO_GO", before)
    assert home.lake.read(tables.BACKTEST, [LAST_SESSION]).equals(tables.BACKTEST.from_rows([validated[1]]))
    assert sql(home, "select verdict, auto_live_trigger from go_no_go") == [("NO_GO", False)]
    assert "Survivorship" in (home.reports_folder / f"validation-{LAST_SESSION}.html").read_text()


def test_features_that_peek_at_the_next_bar_are_caught(untraded_home, monkeypatch):
    set_policy(untraded_home, "validation", **SMALL_GRID)
    monkeypatch.setattr(history, "judgeable_sessions", lambda *_: nyse().between(date(2025, 11, 3), LAST_SESSION))
    monkeypatch.setattr(
        Cells,
        "earlier",
        lambda cells, series, bars, real=Cells.earlier: real(cells, series, -1 if bars == 21 else bars),
    )
    found = judge(untraded_home, backtest(untraded_home, LAST_SESSION))
    assert (found.verdict, found.finding, "no_look_ahead" in found.blocking_reasons) == ("NO_GO", "unsound", True)


def shifted_momentum(rows):
    place = rows.column_names.index("momentum_12_1")
    return rows.set_column(place, "momentum_12_1", [np.roll(rows["momentum_12_1"].to_numpy(), -1)])


def store_shifted_momentum(home):
    """With verdicts that fit, as if a replay had built those rows."""
    rewrite(home, tables.SNAPSHOT, shifted_momentum)
    for batch in batches(home, stored_sessions(home, tables.SNAPSHOT)):
        hashes = batch.hashes(tables.SNAPSHOT)
        verdicts = [one._replace(content_hash=hashes[one.session]) for one in batch.stored_verdicts(SNAPSHOT)]
        home.lake.writer.write_verdicts(verdict_table(verdicts))


def test_stored_features_are_used_and_probed(home):
    store_shifted_momentum(home)
    assert "features differ" in backtest(home, LAST_SESSION).look_ahead_faults[0]


def test_features_that_older_code_stored_are_not_mistaken_for_look_ahead(validated, home, monkeypatch):
    store_shifted_momentum(home)
    upgraded = history.current_build().model_copy(update={"code_version": "later"})
    monkeypatch.setattr("agency_assets.validation.backtest.current_build", lambda: upgraded)
    report = backtest(home, LAST_SESSION)
    assert (report.look_ahead_faults, report.days) == ([], validated[1].days)


def test_a_wait_that_would_outrun_the_calendar_is_refused(empty_home, agency):
    load(empty_home, "bars.csv", bars("AAA", np.linspace(10, 20, 100)))
    (empty_home.policy_folder / "validation.yaml").write_text("min_paper_days: 99999999999")
    assert "validation.yaml: min_paper_days" in agency("validate").err


def test_one_value_written_twice_is_one_variant(empty_home):
    assert len(variants_of(empty_home.policy(), {"max_hold_trading_days": ["5", "5.0", "7"]})) == 2


def test_too_little_data_is_a_no_go_with_its_reason(empty_home, agency):
    assert "no prices" in agency("validate").err
    load(empty_home, "bars.csv", bars("AAA", np.linspace(10, 20, 100)))
    outcome = agency("validate")
    assert (outcome.code, outcome.out[:5]) == (0, "NO_GO")
    assert "too early" in outcome.out
    assert "too few prices" in outcome.out


def test_a_comparison_keeps_both_results_counts_as_a_trial_and_shows_in_the_lockbox(validated, home, agency):
    policy, outcome = home.policy(), agency("compare", "MAX_HOLD_TRADING_DAYS = 3")
    assert (outcome.code, home.policy()) == (0, policy)
    lines = outcome.out.partition("The real replay")[2].partition("Against momentum")[0].splitlines()
    rows = {line.split("  ")[0]: line.split()[-2].replace(",", "") for line in lines if " %" in line}
    assert int(rows["max_hold_trading_days=3"]) > int(rows["the policy files"]) == validated[1].trades
    looked = backtest(home, LAST_SESSION)
    assert (looked.n_trials_logged, looked.lockbox_uses) == (validated[1].n_trials_logged + 1, 2)
    assert (looked.unseen_sessions, looked.lockbox_hash) == (looked.out_of_sample_sessions, validated[1].lockbox_hash)
    set_policy(home, "exits", max_hold_trading_days=3)
    assert backtest(home, LAST_SESSION).unseen_sessions == 0


def test_a_strategy_that_adopts_a_look_loses_its_sessions_and_counts_the_tries(validated, home):
    SignalStudy(Snapshots(home)).run(["return_5d", "rsi_14"], last=nyse().shift(LAST_SESSION, -30))
    unmake(home, home.lake.files(tables.TRIALS))  # Or the earlier strategy would have shown every session.
    set_policy(home, "strategy", rank_by="-return_5d")
    report = backtest(home, LAST_SESSION)
    assert report.unseen_sessions == 11 - report.left_out_sessions < validated[1].unseen_sessions
    assert report.n_trials_logged == validated[1].n_trials_logged + 2
    assert any("a signal study had shown before (return_5d)" in caveat for caveat in report.caveats)


def test_an_edited_policy_counts_even_after_its_replay_is_replaced(home):
    before = {trial.configuration_id for trial in trials.all_trials(home.lake)}
    for limit in (4, 5):
        set_policy(home, "exits", max_hold_trading_days=limit)
        replay(home, nyse().shift(LAST_SESSION, -5), LAST_SESSION)
    assert len({trial.configuration_id for trial in trials.all_trials(home.lake)} - before) == 2


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("max_hold=3", "max_hold_trading_days=VALUE"),
        ("max_hold_trading_days", "not a setting with values"),
        ("max_hold_trading_days=soon", "Error: max_hold_trading_days is 'soon'"),
        ("max_hold_trading_days=7", "differ from the policy files"),
    ],
)
@pytest.mark.usefixtures("empty_home")
def test_a_wrong_comparison_says_what_to_write(agency, change, complaint):
    assert complaint in agency("compare", change).err


@pytest.fixture
def traded_day(planned):
    """One card approved, one rejected and one missed; a deposit; and the next morning's data."""
    home = planned.home
    perform(home, "request_approvals")
    first, second, _ = Cards(home.ledger).open()
    controls.answer(home, first.id, "test", approves=True)
    controls.answer(home, second.id, "test", approves=False)
    perform(home, "place_orders")
    planned.alpaca.set_price(first.ticker, first.order.limit_price + 1)
    planned.bought = first.order.qty
    planned.set_time(TUESDAY, "16:30")
    for step in ("request_approvals", "close_day"):
        perform(home, step)
    sync(home, planned.now(), lambda _: None)
    return planned


def test_the_paper_record_counts_own_profit_and_unsent_cards(traded_day, agency):
    home = traded_day.home
    assert account_history(home.ledger, [TUESDAY]).profit_usd == traded_day.bought
    set_policy(home, "validation", **SMALL_GRID)
    assert agency("validate").code == 0
    [found] = home.lake.read(tables.GO_NO_GO, [TUESDAY]).to_pylist()
    assert (found["paper_since"], found["earliest_decision_date"]) == (TUESDAY, date(2024, 6, 3))
    assert (found["rejected_cards"], found["missed_cards"], found["profit_after_model_costs_usd"]) == (
        1,
        1,
        traded_day.bought,
    )
    assert [text[:17] for _, text in alerts.due_alerts(home)] == ["The closing exits", "Weekly report: NO"]

    assert (
        operating_record(home, home.policy(), TUESDAY).ungated_orders,
        clock_warning(home.ledger, home.policy()),
    ) == (
        0,
        None,
    )
    unasked = {"trace_id": "planted", "submitted_at": traded_day.now(), "approved_by": "nobody"}
    home.ledger.append(home.ledger.last(Entry).model_copy(update=unasked), traded_day.now())
    assert operating_record(home, home.policy(), TUESDAY).ungated_orders == 1
    set_policy(home, "exits", max_hold_trading_days=9)
    assert "restarts" in clock_warning(home.ledger, home.policy())
    assert paper_span(home, home.policy(), TUESDAY).sessions == []


def test_a_return_to_an_earlier_strategy_is_a_new_attempt(planned):
    home, thursday = planned.home, date(2024, 3, 7)
    for session, limit in ((WEDNESDAY, 9), (thursday, 7)):
        set_policy(home, "exits", max_hold_trading_days=limit)
        planned.set_time(session, "08:01")
        sync(home, planned.now(), lambda _: None)
        materialize_session(home, session)
    span = paper_span(home, home.policy(), thursday)
    assert (len(span.strategies), span.attempts) == (2, 3)


@pytest.mark.parametrize(
    ("purpose", "times_budget", "later_times", "breaches"),
    [("debate", 0.5, 0.1, 0), ("debate", 2, 3, 1), ("war_room", 2, 3, 0), ("research", 2, 3, 0)],
)
def test_model_costs_are_held_against_the_budget_of_their_day(
    planned, monkeypatch, purpose, times_budget, later_times, breaches
):
    home, budget = planned.home, planned.home.policy().models.daily_budget_usd
    calls = pa.table({"called_at": [planned.now()], "purpose": [purpose], "cost_usd": [budget * times_budget]})
    planned.set_time(WEDNESDAY, "08:01")
    open_sessions(home, [WEDNESDAY])
    set_policy(home, "models", daily_budget_usd=budget * later_times)
    monkeypatch.setattr(home.lake, "everything", lambda _: calls)
    assert operating_record(home, home.policy(), TUESDAY).budget_breaches == breaches


def test_a_session_that_was_planned_after_its_day_is_no_evidence(planned, agency):
    planned.set_time(TUESDAY, "16:30")
    perform(planned.home, "close_day")
    assert paper_span(planned.home, planned.home.policy(), TUESDAY).sessions == [TUESDAY]
    planned.set_time(WEDNESDAY, "07:00")
    assert agency("run", "--session", TUESDAY, "--again").code == 0
    assert paper_span(planned.home, planned.home.policy(), TUESDAY).sessions == []


@pytest.mark.parametrize(("cutoff", "sessions"), [("2024-01-01", 1), ("2024-06-01", 0), ("unknown", 0)])
def test_models_are_judged_only_on_paper_sessions_after_their_cutoff(planned, models, agency, cutoff, sessions):
    pin = {"name": "openai/a", "family": "a", "base_url": f"{models.url}/v1", "training_cutoff": cutoff}
    pin |= {"usd_per_million_input": 0.1, "usd_per_million_output": 0.1}
    seats = dict.fromkeys(("screen", "bull", "bear", "risk"), "a")
    set_policy(planned.home, "models", council="llm", models={"a": pin}, seats=seats, allow_single_family=True)
    set_policy(planned.home, "council", screen_size=2)
    assert agency("run", "--again").code == 0
    planned.set_time(TUESDAY, "16:30")
    perform(planned.home, "close_day")
    sync(planned.home, planned.now(), lambda _: None)
    calls = planned.home.lake.row_count(tables.LLM_CALLS)
    report = backtest(planned.home, TUESDAY)
    assert (report.sessions, planned.home.lake.row_count(tables.LLM_CALLS)) == (sessions, calls)
    assert judge(planned.home, report).finding == "too_early"
