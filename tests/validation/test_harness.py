from datetime import date

import numpy as np
import pytest

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import ExitPolicy, RiskPolicy
from agency_assets.market.panel import Panel
from agency_assets.validation.harness import Configuration, configuration_of, fills_of, follow, grid, momentum, sweep
from agency_assets.validation.statistics import diebold_mariano
from tests.support.panels import first_sessions, market, sessions_from

MONDAY = date(2023, 3, 6)
POLICY, NO_WEEKENDS = Policy(), Policy(exits=ExitPolicy(weekend_reduction_pct=0))
OWN = configuration_of(POLICY, "C")
FLAT, NO_BAR = (100, 100, 100, 100), (np.nan,) * 4


def panel_of(*tickers, buys=((0, 0),), first=MONDAY, atr_pct=0.025):
    """Each ticker is a list of open, high, low and close. At 100, the stop is 95, the target 110 and the size 10 %."""
    opening, high, low, close = np.array(tickers, float).T
    ranks, ones = np.zeros(close.shape, int), np.ones(close.shape)
    for rank, cell in enumerate(buys, 1):
        ranks[cell] = rank
    names, sessions = [f"T{index}" for index in range(len(tickers))], sessions_from(first, len(close))
    return Panel(sessions, names, opening, high, low, close, 0 * ones, ones > 0, atr_pct * ones, ones, {"C": ranks})


def steady(*prices):
    return [(price,) * 4 for price in prices]


def run_of(panel, policy=NO_WEEKENDS, **changes):
    [run] = sweep(panel, [OWN._replace(**changes)], policy).values()
    return run


def rough_market(seed):
    """With dividends, missing bars, a late listing and a delisting."""
    panel, random = market(seed, sessions=160, tickers=12), np.random.default_rng(seed)
    is_missing = random.random(panel.close.shape) < 0.03
    is_missing[:40, 0] = is_missing[90:, 1] = True
    for prices in (panel.open, panel.high, panel.low, panel.close):
        prices[is_missing] = np.nan
    return panel._replace(dividends=0.5 * (random.random(panel.close.shape) < 0.02))


@pytest.mark.parametrize(
    ("bars", "gains", "sale"),
    [
        pytest.param([(100, 102, 99, 101), (101, 104, 100, 103), (103, 105, 102, 104)], [1, 2, 1], 104, id="limit"),
        pytest.param([(100, 101, 94, 99), FLAT, FLAT], [-5, 0, 0], 95, id="stop on the entry day"),
        pytest.param([FLAT, (100, 112, 99, 101), FLAT], [0, 10, 0], 110, id="target"),
        pytest.param([FLAT, (100, 112, 94, 111), FLAT], [0, -5, 0], 95, id="stop before target"),
        pytest.param([FLAT, (90, 99, 88, 98), FLAT], [0, -10, 0], 90, id="gap down"),
        pytest.param([FLAT, (115, 116, 90, 91), FLAT], [0, 15, 0], 115, id="gap up, then a fall"),
        pytest.param([FLAT, NO_BAR, (101, 103, 100, 102)], [0, 0, 2], 102, id="missing bar"),
        pytest.param([(100, 101, 97, 98), NO_BAR, NO_BAR], [-2, 0, 0], 98, id="delisted"),
    ],
)
def test_one_trade_by_hand(bars, gains, sale):
    panel = panel_of([*bars, (50, 200, 50, 70)])
    run = run_of(panel, holding_sessions=2)
    assert run.gross_returns == pytest.approx(np.array([*gains, 0]) / 1000)
    assert run.turnover.sum() == pytest.approx((100 + sale) / 1000)
    assert follow(panel, [0], [0], None, 0.05, 0.1, 2) == pytest.approx([sale / 100 - 1])


def test_exposure_is_that_of_the_previous_close_and_the_end_closes_nothing():
    run = run_of(panel_of(steady(100, 102, 104)))
    assert run.exposure == pytest.approx([0, 0.1, 0.102])
    assert run.turnover == pytest.approx([0.1, 0, 0])
    assert run.net(0.002) == pytest.approx([-0.0002, 0.002, 0.002])


def test_a_dividend_goes_to_who_held_the_night_before():
    panel = panel_of([FLAT] * 4)._replace(dividends=np.array([[1.0], [2], [3], [4]]))
    assert run_of(panel, holding_sessions=2).gross_returns == pytest.approx([0, 0.002, 0.003, 0])
    assert follow(panel, [0], [0], None, 0.05, 0.1, 2) == pytest.approx([0.05])


def test_the_multiples_set_the_bracket_and_a_wide_stop_shrinks_the_position():
    panel = panel_of([FLAT, (100, 129, 81, 100), (100, 140, 100, 100)], atr_pct=0.05)
    run = run_of(panel, stop_atr=4, target_r=1.5)
    assert run.turnover == pytest.approx([0.05, 0, 0.065])


def test_no_add_on_and_no_entry_in_the_cooldown():
    panel = panel_of([FLAT] * 5, buys=[(row, 0) for row in range(5)])
    assert run_of(panel, holding_sessions=2).turnover == pytest.approx([0.1, 0, 0.1, 0, 0.1])


def test_room_goes_in_rank_order_and_returns_the_day_after_a_sale():
    tight = NO_WEEKENDS.model_copy(update={"risk": RiskPolicy(max_invested_pct=0.15)})
    panel = panel_of(*[[FLAT] * 3] * 4, buys=[(0, 2), (0, 0), (0, 1), (1, 1), (2, 3)])
    [(_, fills)] = fills_of(panel, [OWN._replace(holding_sessions=1)], tight)
    is_buy = fills.shares > 0
    assert (fills.rows[is_buy].tolist(), fills.columns[is_buy].tolist()) == ([0, 0, 2], [2, 0, 3])
    assert fills.shares[is_buy] * 100 == pytest.approx([0.1, 0.05, 0.1])


def test_a_weekend_halves_a_holding_and_an_entry_once():
    thursday, friday = (
        run_of(panel_of([FLAT] * 10, buys=[(row, 0)], first=date(2023, 3, 9)), POLICY) for row in (0, 1)
    )
    assert thursday.turnover == pytest.approx([0.1, 0.05, 0, 0, 0, 0, 0, 0.05, 0, 0])
    assert friday.turnover == pytest.approx([0, 0.05, 0, 0, 0, 0, 0, 0, 0.05, 0])


@pytest.mark.parametrize(
    "panel",
    [
        panel_of([FLAT] * 3, buys=[]),
        panel_of([NO_BAR, FLAT, FLAT]),
        panel_of([FLAT] * 3, atr_pct=np.nan),
        panel_of([FLAT] * 3, atr_pct=0.6),
        panel_of([FLAT] * 3)._replace(is_eligible=np.zeros((3, 1), bool)),
    ],
    ids=["no signal", "no bar", "no ATR", "stop below zero", "not eligible"],
)
def test_what_cannot_be_bought_is_not(panel):
    assert np.array_equal(run_of(panel), np.zeros((4, 3)))


def test_the_grid_has_the_policys_own_setting_first_and_none_twice():
    edited = Policy(exits=ExitPolicy(max_hold_trading_days=4))
    assert (len(grid(POLICY, "ABC")), len(grid(edited, "ABC"))) == (108, 111)
    assert grid(edited, "C")[0] == Configuration("C", 4, 2, 2)
    assert OWN.label == "C: hold 7, stop 2 ATR, target 2 R"


@pytest.mark.parametrize("seed", range(3))
def test_never_short_or_levered(seed):
    panel, greedy = rough_market(seed), Policy(risk=RiskPolicy(max_position_pct=0.3, emergency_position_pct=0.3))
    for _, fills in fills_of(panel, grid(greedy, "A"), greedy):
        shares, cost = np.zeros((2, *panel.close.shape))
        np.add.at(shares, (fills.rows, fills.columns), fills.shares)
        last_buy = np.maximum.accumulate(np.arange(len(fills.shares)) * (fills.shares > 0))
        np.add.at(cost, (fills.rows, fills.columns), fills.shares * fills.prices[last_buy])
        assert shares.cumsum(axis=0).min() > -1e-12
        assert 0.3 < cost.sum(axis=1).cumsum().max() < 0.8 + 1e-9


def all_runs(panel):
    return np.array([momentum(panel).run, *sweep(panel, grid(POLICY, "C")[::5], POLICY).values()])


@pytest.mark.parametrize("known", [1, 41, 92, 123])
def test_the_future_changes_no_earlier_return(known):
    panel, other = rough_market(0), rough_market(1)
    before = all_runs(panel)
    assert np.isfinite(before).all()
    for name in ("open", "high", "low", "close", "dividends", "atr_pct", "momentum"):
        getattr(panel, name)[known:] = getattr(other, name)[known:]
    after = all_runs(panel)
    assert np.array_equal(after[..., :known], before[..., :known])
    assert not np.allclose(after[..., known:], before[..., known:])
    assert np.allclose(all_runs(first_sessions(panel, known)), before[..., :known], rtol=0, atol=1e-14)


def test_a_configuration_runs_the_same_alone_as_in_a_sweep():
    panel = rough_market(0)
    for configuration, run in sweep(panel, grid(POLICY, "BC")[::5], POLICY).items():
        assert np.array_equal(run, sweep(panel, [configuration], POLICY)[configuration])


def test_momentum_by_hand():
    """Two of eight from 30 March; at April's first open, the second gives way to the third."""
    others = [[FLAT] * 4] * 5
    first, second = steady(100, 120, 150, 150), [FLAT, FLAT, (90, 90, 10, 10), FLAT]
    panel = panel_of(first, second, steady(50, 50, 50, 55), *others, first=date(2023, 3, 30))
    panel.momentum[:, 0], panel.momentum[0, 1], panel.momentum[1:, 2], panel.momentum[:, 3] = 3, 2, 2, 9
    panel.is_eligible[:, 3], panel.dividends[3, 0] = False, 3
    run = momentum(panel).run
    assert run.gross_returns == pytest.approx([0, 0.1, 1.2 / 1.1 - 1, 0.06])
    assert run.turnover == pytest.approx([1, 0, (0.15 + 0.45 + 0.6) / 1.1, 0])
    assert run.exposure.tolist() == [0, 1, 1, 1]


def test_momentum_waits_for_a_ranking_and_sells_a_delisted_ticker_at_its_last_price():
    panel = panel_of([FLAT, (100, 100, 80, 80), NO_BAR, NO_BAR], first=date(2023, 3, 29))
    panel.momentum[0] = np.nan
    run = momentum(panel).run
    assert run.gross_returns == pytest.approx([0, -0.2, 0, 0])
    assert run.turnover == pytest.approx([0, 1, 0, 1])


def test_momentum_keeps_its_holdings_through_a_session_without_analysis():
    panel = panel_of([FLAT, FLAT, (100, 110, 100, 110), (110, 121, 110, 121)], first=date(2023, 3, 30))
    panel.is_eligible[2] = False
    run = momentum(panel).run
    assert run.gross_returns == pytest.approx([0, 0, 0.1, 0.1])
    assert run.turnover == pytest.approx([1, 0, 0, 0])


def test_follow_takes_each_trades_own_terms():
    panel = panel_of([(100, 103, 99, 102), (102, 106, 101, 105), NO_BAR, (104, 108, 103, 107)])
    rows, columns = np.array([0, 0, 1, 2, 4, 0]), np.array([0, 0, 0, 0, 0, -1])
    entries, targets = np.array([101, 100, 102, 100, 100, 100]), np.array([0.5, 0.04, 0.5, 0.5, 0.5, 0.5])
    returns = follow(panel, rows, columns, entries, 0.05, targets, np.array([1, 3, 9, 1, 1, 1]))
    assert returns == pytest.approx([105 / 101 - 1, 0.04, 107 / 102 - 1, np.nan, np.nan, np.nan], nan_ok=True)
    assert follow(panel, [], [], None, 0.05, 0.1, 7).shape == (0,)


def test_only_the_planted_edge_shows():
    def p_value(panel, system):
        return diebold_mariano(run_of(panel, POLICY, system=system).edge(momentum(panel), 0))

    planted = market(0, edge=0.004)
    assert p_value(planted, "C") < 1e-4
    assert min(p_value(planted, "A"), p_value(planted, "B")) > 0.01
    assert 0.35 < np.mean([p_value(market(seed), "C") for seed in range(40)]) < 0.65
