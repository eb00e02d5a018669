"""Backtests and sweeps, held against the real replay."""

import json
import shutil
from datetime import date

import pytest

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.lab.compare import Backtester
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.lab.variants import BASELINE, parse_changes, variants_of
from agency_assets.reporting.replay import replay_report
from resources.storage.home import Home
from tests.support.homes import replay, set_policy, sql, unmake

FIRST, LAST = date(2024, 12, 2), date(2025, 2, 14)
RANK = "rank(-lag(rsi_14, 3)) + rank(mean(close, 5) / close)"


@pytest.fixture(scope="module")
def lab(demo_data, tmp_path_factory):
    home = Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("lab") / "home"))
    return home, Backtester(home)


def variants(*arguments, **options):
    return variants_of(Policy(), parse_changes(arguments), **options)


def test_commas_inside_brackets_do_not_split_a_value():
    found = variants("rank_by=mean(close,5)/close,rsi_14")
    assert list(found) == [BASELINE, "rank_by=mean(close,5)/close", "rank_by=rsi_14"]


def test_a_grid_has_every_combination_and_a_new_feature_reaches_each():
    arguments = "features.dip=-rsi_14", "rank_by=dip,-dip", "seats.bull.bias=0.5,0.6,0.7"
    assert len(variants(*arguments)) == 1 + 5
    _, *grid = variants(*arguments, grid=True).values()
    assert len({(one.strategy.rank_by, one.strategy.seats["bull"].bias) for one in grid}) == 6
    assert all("dip" in one.strategy.features for one in grid)


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("rank_bi=rsi_14", "rank_by=VALUE"),
        ("rank_by=momentum_12", "Did you mean momentum_12_1"),
        ("rank_by=mean(close", "rank_by"),
        ("seats.bul.bias=1", "seats has no 'bul'. Did you mean bull"),
        ("seats.bull.bias=9", "seats.bull.bias is '9'"),
        ("seats.bull=1", "holds several values"),
        ("max_hold_trading_days=253", "from 1 to 252"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(lab, argument, complaint):
    home, backtester = lab
    before = home.lake.checksums.listed()
    with pytest.raises(AgencyError, match=complaint):
        backtester.sweep(parse_changes([argument]))
    assert home.lake.checksums.listed() == before


def test_a_variant_equals_the_replay_of_its_policy_to_the_cent(lab, untraded_home):
    usual = lab[1].backtest(first=FIRST, last=LAST)
    found = lab[1].backtest({"rank_by": RANK, "screen_size": 5, "initial_stop_atr_mult": 3}, first=FIRST, last=LAST)
    set_policy(untraded_home, "strategy", rank_by=RANK)
    set_policy(untraded_home, "council", screen_size=5)
    set_policy(untraded_home, "exits", initial_stop_atr_mult=3)
    replay(untraded_home, FIRST, LAST)
    navs = sql(untraded_home, "select session, nav_usd from position_health order by 1")
    assert [day[:2] for day in found.days] == navs != [day[:2] for day in usual.days]
    trades = sql(untraded_home, "select trace_id, pnl_usd from trades order by 1")
    assert sorted((one.trace_id, one.pnl_usd) for one in found.trades) == trades != []
    report = replay_report(untraded_home.lake, untraded_home.ledger, "demo", "SPY")
    assert found.figures.earnings_refusals == report.earnings_refusals > 0
    assert found.figures.yearly_edge_low < found.figures.yearly_edge < found.figures.yearly_edge_high


def test_each_further_trial_lowers_the_deflated_sharpe_ratio(lab):
    before = lab[1].backtest(first=FIRST, last=LAST)
    lab[1].backtest({"max_hold_trading_days": 2}, first=FIRST, last=LAST)
    after = lab[1].backtest(first=FIRST, last=LAST)
    assert after.figures.trials == before.figures.trials + 1
    assert after.figures.dsr < before.figures.dsr


def test_a_strategy_file_alone_is_named_and_its_page_keeps_that_as_text(lab, agency, tmp_path):
    (file := tmp_path / "<b>.yaml").write_text("rank_by: -rsi_14\n")
    outcome = agency("compare", "--strategy", file, "--from", FIRST, "--to", LAST, "--json", "--home", lab[0].root)
    found = json.loads(outcome.out)
    own = found["variants"][1]
    assert (own["name"], own["sample"]) == (str(file), "in_sample")
    assert None not in [own[key] for key in ("yearly_edge", "dsr", "diebold_mariano_pvalue")]
    assert sql(lab[0], f"select count(*) from variant_trades where run_id = '{own['run_id']}'") == [(own["trades"],)]
    page = (lab[0].root / found["page"]).read_text("utf-8")
    assert "&lt;b&gt;.yaml" in page
    assert "<b>.yaml" not in page


def test_a_stop_lasts_through_a_hold_of_more_than_ninety_days(untraded_home):
    unmake(untraded_home, untraded_home.lake.files(tables.EARNINGS))
    wide = {"take_profit_pct": 0.9, "chandelier_mult": 20, "breakeven_atr_mult": 20, "min_stop_pct": 0.15}
    found = Backtester(untraded_home).backtest({"max_hold_trading_days": 150, **wide}, first=date(2025, 1, 2))
    assert 63 < max(one.holding_sessions for one in found.trades if "STOP" in one.exit_reason) <= 150
    assert "NO_SERVER_STOP" not in {one.exit_reason for one in found.trades}


def test_a_look_costs_only_a_strategy_that_was_first_tried_after_it(untraded_home):
    tester, first = Backtester(untraded_home), date(2025, 1, 2)
    tester.backtest({"rank_by": "rsi_14"}, first=first, last=date(2025, 1, 10))
    SignalStudy(Snapshots(untraded_home)).run(["rsi_14", "return_5d"], first, LAST)
    found = tester.sweep({"rank_by": ["rsi_14", "return_5d"]}, first=first, last=date(2025, 1, 17))
    assert [one.trials - found.trials for one in found.figures] == [0, 0, 2]
