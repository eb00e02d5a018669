"""Correlations come out the same however many tickers are asked about, and whoever asked before."""

import numpy as np
import pytest

from agency_assets.portfolio.correlations import MOST_SHARED, Correlations
from tests.support.scripted_replay import MONDAY, TICKERS, ScriptedFacts


def test_one_pair_alone_gives_what_a_whole_shortlist_and_a_later_replay_give():
    prices, shared, held = ScriptedFacts(), {}, frozenset(TICKERS[:3])
    together = Correlations(prices, MONDAY, 60, shared)
    together.prepare(TICKERS)
    later = Correlations(None, MONDAY, 60, shared)
    pearson = np.corrcoef(prices.returns_before(MONDAY, TICKERS, 60))
    for row, ticker in enumerate(TICKERS[3:], 3):
        alone = max(Correlations(prices, MONDAY, 60, {}).highest(ticker, frozenset([one])) for one in held)
        assert together.highest(ticker, held) == later.highest(ticker, held) == alone
        assert alone == pytest.approx(pearson[row, :3].max(), abs=1e-6)


def test_a_replay_with_another_window_does_not_take_the_shared_returns():
    prices, shared, held = ScriptedFacts(), {}, frozenset(["BBB"])
    longer = Correlations(prices, MONDAY, 60, shared).highest("AAA", held)
    shorter = Correlations(prices, MONDAY, 30, shared).highest("AAA", held)
    assert longer != shorter == Correlations(prices, MONDAY, 30, {}).highest("AAA", held)


def test_a_short_or_flat_history_is_unknown_and_a_few_gaps_are_not():
    prices, noise = ScriptedFacts(), np.random.default_rng(1).normal(0, 0.01, 60)
    prices.returns = {"AAA": noise, "BBB": noise[5:], "CCC": noise[21:], "DDD": np.zeros(60)}
    correlations = Correlations(prices, MONDAY, 60, {})
    assert 0.9 < correlations.highest("AAA", frozenset(["BBB", "CCC", "DDD"])) < 1
    assert correlations.highest("CCC", frozenset(["AAA"])) == 0
    assert correlations.unknown == {"CCC", "DDD"}


def test_a_large_universe_is_not_kept_for_later_replays():
    prices, shared = ScriptedFacts(), {}
    prices.returns = {f"T{number}": np.arange(60.0) for number in range(MOST_SHARED + 1)}
    Correlations(prices, MONDAY, 60, shared).prepare(prices.returns)
    assert shared == {}
