from datetime import date

import numpy as np
import pytest

from agency_assets.market.panel import Panel
from agency_assets.validation.baseline import momentum
from tests.support.panels import first_sessions, market, sessions_from

FLAT, NO_BAR = (100, 100, 100, 100), (np.nan,) * 4


def panel_of(*tickers, first):
    """Each ticker is a list of open, high, low and close."""
    opening, _, _, close = np.array(tickers, float).T
    names, sessions = [f"T{index}" for index in range(len(tickers))], sessions_from(first, len(close))
    ones = np.ones(close.shape)
    return Panel(sessions, names, opening, close, 0 * ones, ones > 0, ones)


def steady(*prices):
    return [(price,) * 4 for price in prices]


def rough_market(seed):
    """With dividends, missing bars, a late listing and a delisting."""
    panel, random = market(seed, sessions=160, tickers=12), np.random.default_rng(seed)
    is_missing = random.random(panel.close.shape) < 0.03
    is_missing[:40, 0] = is_missing[90:, 1] = True
    for prices in (panel.open, panel.close):
        prices[is_missing] = np.nan
    return panel._replace(dividends=0.5 * (random.random(panel.close.shape) < 0.02))


@pytest.mark.parametrize("known", [1, 41, 92, 123])
def test_the_future_changes_no_earlier_return(known):
    panel, other = rough_market(0), rough_market(1)
    before = np.array(momentum(panel).run)
    assert np.isfinite(before).all()
    for name in ("open", "close", "dividends", "momentum"):
        getattr(panel, name)[known:] = getattr(other, name)[known:]
    after = np.array(momentum(panel).run)
    assert np.array_equal(after[..., :known], before[..., :known])
    assert not np.allclose(after[..., known:], before[..., known:])
    assert np.allclose(momentum(first_sessions(panel, known)).run, before[..., :known], rtol=0, atol=1e-14)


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
