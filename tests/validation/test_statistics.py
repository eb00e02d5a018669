import math
from itertools import combinations

import numpy as np
import pytest

from agency_assets.validation.statistics import (
    deflated_sharpe,
    diebold_mariano,
    expected_max_sharpe,
    min_track_record,
    moments,
    overfitting,
    probabilistic_sharpe,
    reality_check,
    sharpe,
    sharpe_difference,
)


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


def with_one_strong_column(seed):
    matrix = noise(seed, 1200, 50)
    matrix[:, 7] += 0.01 * 5 / math.sqrt(252)
    return matrix


def rejected(p_values):
    return np.mean(np.array(p_values) < 0.05)


def test_the_published_deflated_sharpe_ratios():
    ratio, variance = 2.5 / math.sqrt(250), 0.5 / 250
    assert round(expected_max_sharpe(variance, 100), 6) == 0.113172
    assert round(deflated_sharpe(ratio, 1250, -3, 10, variance, 100), 6) == 0.900397
    assert round(deflated_sharpe(ratio, 1250, -3, 10, variance, 46), 6) == 0.950502
    assert round(deflated_sharpe(ratio, 1250, 0, 3, variance, 88), 6) == 0.950491


def test_the_published_probabilistic_sharpe_ratios():
    assert round(probabilistic_sharpe(0.458, 24, 0, 3), 6) == 0.981675
    assert round(probabilistic_sharpe(0.458, 24, -2.448, 10.164), 6) == 0.913361


@pytest.mark.parametrize(("per_year", "years"), [(252, 2.731), (52, 2.829), (12, 3.240)])
def test_the_published_track_records(per_year, years):
    ratio, benchmark = 2 / math.sqrt(per_year), 1 / math.sqrt(per_year)
    periods = min_track_record(ratio, 0, 3, benchmark)
    assert round(periods / per_year, 3) == years
    assert probabilistic_sharpe(ratio, periods, 0, 3, benchmark) == pytest.approx(0.95, abs=1e-9)


def test_a_single_trial_deflates_nothing():
    assert deflated_sharpe(0.1, 500, 0, 3, 0.002, 1) == probabilistic_sharpe(0.1, 500, 0, 3)


def test_moments_by_hand():
    assert moments(np.array([0, 0, 0, 0.04])) == pytest.approx((0.5, 2 / math.sqrt(3), 7 / 3))


def test_noise_is_overfitted_half_of_the_time_and_a_strong_column_never():
    assert 0.42 < np.mean([overfitting(noise(seed, 1200, 50)).pbo for seed in range(50)]) < 0.58
    found = overfitting(with_one_strong_column(0))
    assert found.pbo < 0.01
    assert len(found.logits) == 924


def test_block_sums_give_what_each_split_gives():
    matrix, expected = noise(3, 120, 7), []
    for half in combinations(range(6), 3):
        is_inside = np.isin(np.arange(120) // 20, half)
        inside, outside = ([sharpe(column) for column in matrix[rows].T] for rows in (is_inside, ~is_inside))
        rank = 1 + sorted(outside).index(outside[np.argmax(inside)])
        expected.append(math.log(rank / (8 - rank)))
    assert overfitting(matrix, blocks=6).logits == pytest.approx(expected)


def test_copies_of_one_trial_earn_no_credit():
    assert overfitting(noise(0, 600, 1).repeat(9, axis=1) + 0.01).pbo == 1


def test_an_odd_number_of_blocks_is_refused():
    with pytest.raises(ValueError, match="even"):
        overfitting(noise(0, 100, 3), blocks=5)


def test_the_reality_check_rejects_one_noise_matrix_in_twenty_and_finds_a_strong_column():
    assert 0.02 <= rejected([reality_check(noise(seed, 1200, 50)) for seed in range(100)]) <= 0.08
    assert reality_check(with_one_strong_column(0)) < 0.001


def test_the_reality_check_and_diebold_mariano_keep_their_released_values():
    edges = noise(5, 400, 6) + 0.0001
    assert reality_check(edges) == reality_check(edges) == 744 / 2001
    assert diebold_mariano(edges[:, 0]) == pytest.approx(0.7412622163169, abs=1e-12)


@pytest.mark.parametrize(("periods", "memory"), [(60, 0), (500, 0), (500, 0.5)])
def test_diebold_mariano_keeps_its_size_on_noise(periods, memory):
    shocks = noise(0, 1000, periods + 1)
    assert 0.03 <= rejected([diebold_mariano(row) for row in shocks[:, 1:] + memory * shocks[:, :-1]]) <= 0.075


def test_the_sharpe_difference_keeps_its_size_on_related_fat_tailed_noise():
    common, first, second = np.random.default_rng(0).standard_t(5, (3, 1000, 300)) / 100
    pairs = zip(common + first + 0.002, 3 * (common + second + 0.002), strict=True)
    assert 0.03 <= rejected([sharpe_difference(a, b) for a, b in pairs]) <= 0.075


def test_both_tests_are_one_sided():
    better, worse = noise(0, 1000) + 0.003, noise(1, 1000)
    assert diebold_mariano(better) < 0.001 < 0.999 < diebold_mariano(-better)
    assert sharpe_difference(better, worse) < 0.001 < 0.999 < sharpe_difference(worse, better)


@pytest.mark.parametrize(
    "returns",
    [np.array([]), np.array([0.01]), np.zeros(300), np.full(300, 0.1), np.append(noise(0, 299), np.nan)],
    ids=["empty", "one", "zero", "constant", "gap"],
)
def test_unusable_returns_give_no_answer(returns):
    matrix = np.column_stack([returns, returns])
    answers = sharpe(returns), moments(returns), diebold_mariano(returns), overfitting(matrix), reality_check(matrix)
    assert answers == (None,) * 5
    assert sharpe_difference(returns, noise(1, len(returns))) is None


def test_questions_without_an_answer_give_none():
    returns = noise(0, 300)
    assert sharpe_difference(returns, 2 * returns) is None
    assert overfitting(returns[:, None]) is None
    assert reality_check(np.empty((300, 0))) is None
    assert min_track_record(-0.1, 0, 3) is None
    assert probabilistic_sharpe(0.1, 1, 0, 3) is None
    assert deflated_sharpe(0.1, 100, 0, 3, math.nan, 10) is None
