"""What an edge is matched against, on the real order code."""

import numpy as np
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.core.performance import Baseline, Run
from agency_assets.replay.account_history import account_history
from agency_assets.validation.stress import Benchmark, periods
from tests.support.scripted_replay import MONDAY, Desk


def only_holding(opens, closes):
    """Momentum, if it holds one stock, which closed at 100 the day before."""
    opens, closes = np.array(opens), np.array(closes)
    nothing = np.zeros(len(opens))
    return Baseline(Run(closes / np.append(100, closes[:-1]) - 1, nothing, nothing + 1, nothing), closes / opens - 1)


def test_a_gain_that_trails_momentum_is_a_negative_edge_in_its_regime():
    ones, rising = np.ones(10), np.full(10, 0.002)
    momentum = Baseline(Run(rising, 0 * ones, ones, 0 * ones), rising)
    traded = Run(rising / 4, 0 * ones, ones / 2, 0 * ones)
    [bull] = periods({"bull": ones > 0}, traded, momentum, 0, Benchmark("X", rising, ones))
    assert (bull.traded_yearly_return, bull.yearly_edge) == pytest.approx((0.126, -0.126))


def test_buying_what_momentum_holds_has_no_edge_on_the_first_day_or_the_last(tmp_path):
    desk, opens, closes = Desk(tmp_path), 100.2 + 0.4 * np.arange(9), 100.5 + 0.4 * np.arange(9)
    for place, (first, last) in enumerate(zip(opens.round(2).tolist(), closes.round(2).tolist(), strict=True)):
        desk.day(*["AAA"] * (place == 0), AAA=(first, last, first, last))
    history = account_history(desk.ledger, nyse().between(MONDAY, desk.session))
    assert [trade.exit_reason for trade in history.trades] == ["MAX_HOLD"]
    assert history.run.gross_returns[0] > 1e-4
    assert history.run.edge(only_holding(opens, closes), 0) == pytest.approx(np.zeros(9), abs=1e-9)
