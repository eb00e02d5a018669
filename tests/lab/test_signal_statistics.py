import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from agency_assets.lab import newey_west
from agency_assets.lab.newey_west import estimate
from agency_assets.lab.rank_correlation import Sorted, daily


def test_rank_correlations_equal_scipys_with_ties_and_gaps():
    random = np.random.default_rng(0)
    signal, returns = random.integers(0, 6, (40, 30)).astype(float), random.normal(size=(40, 30)).round(1)
    for grid in (signal, returns):
        grid[random.random(grid.shape) < 0.2] = np.nan
    expected = [spearmanr(x, y, nan_policy="omit").statistic for x, y in zip(signal, returns, strict=True)]
    assert daily(Sorted(signal), Sorted(returns), 1).ic == pytest.approx(expected, abs=1e-12)


def test_quintiles_and_turnover_equal_a_plain_computation():
    signal, returns = np.random.default_rng(1).normal(size=(2, 12, 20))
    quintiles = np.array([pd.qcut(row, 5, labels=False) for row in signal])
    found = daily(Sorted(signal), Sorted(returns), 5)
    assert found.quintile_returns[7] == pytest.approx([returns[7][quintiles[7] == one].mean() for one in range(5)])
    assert found.turnover[7] == ((quintiles[7] == 4) & (quintiles[2] != 4)).sum() / 4
    assert np.isnan(found.turnover[:5]).all()


def test_a_constant_signal_or_too_few_tickers_give_no_figure():
    signal = np.array([[1.0] * 6, [1, 2, 3, 4, np.nan, np.nan]])
    found = daily(Sorted(signal), Sorted(np.tile(np.arange(6.0), (2, 1))), 1)
    assert np.isnan(found.ic).all()
    assert np.isnan(found.quintile_returns).all()


def _noise_ics(horizon, persistence, sessions=1000, tickers=12):
    random = np.random.default_rng(horizon)
    moves = random.normal(size=(sessions + horizon, tickers)).cumsum(axis=0)
    returns, signals = Sorted(moves[horizon:] - moves[:-horizon]), random.normal(size=(sessions, 200, tickers))
    for row in range(1, sessions):
        signals[row] = persistence * signals[row - 1] + np.sqrt(1 - persistence**2) * signals[row]
    return [daily(Sorted(signals[:, one]), returns, horizon).ic for one in range(200)]


def _significant(series, horizon):
    return sum(estimate(one, horizon).p_value < 0.05 for one in series)


@pytest.mark.parametrize(("horizon", "persistence"), [(1, 0), (5, 0.9), (20, 0), (20, 0.99)])
def test_about_one_in_twenty_noise_signals_is_significant(horizon, persistence):
    assert 4 <= _significant(_noise_ics(horizon, persistence), horizon) <= 17


def test_without_the_lags_for_overlap_slow_noise_would_pass_far_too_often(monkeypatch):
    monkeypatch.setattr(newey_west, "_LAGS_PER_OVERLAP", 0)
    assert _significant(_noise_ics(20, 0.99), 20) > 30


def test_t_equals_statsmodels_but_for_the_small_sample_correction():
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    series = np.random.default_rng(2).normal(0.1, 1, 2000)
    error = np.sqrt(S_hac_simple(series - series.mean(), nlags=newey_west.lags_for(2000, 5)).item()) / 2000
    found = estimate(series, 5)
    assert found.t_stat == pytest.approx(series.mean() / error, rel=0.01)
    assert found.low < found.mean < found.high


@pytest.mark.parametrize(("series", "horizon"), [(np.arange(9.0), 1), (np.arange(60.0), 20), (np.ones(500), 1)])
def test_a_short_or_flat_series_has_a_mean_and_no_t(series, horizon):
    assert estimate(series, horizon)[:3] == (len(series), series.mean(), None)
