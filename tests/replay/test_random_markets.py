"""Seeded wild markets, with gaps, halts, splits and dividends, through the real order and exit code."""

from decimal import Decimal

import numpy as np
import pytest

from agency_assets.core.records import Posting
from resources.brokers.historical_bars import Action
from resources.storage.audit import first_break
from tests.support.scripted_replay import TICKERS, Desk


@pytest.mark.parametrize("seed", range(12))
def test_stops_limits_and_the_ledger_hold(tmp_path, seed):
    random, desk = np.random.default_rng(seed), Desk(tmp_path)
    prices, stops = dict.fromkeys(TICKERS, 100.0), {}
    for _ in range(40):
        bars, ratios = {}, {}
        for ticker in TICKERS:
            if random.random() < 0.03:
                ratios[ticker] = float(random.choice([2, 1.5, 0.1, 1.137]))
                kind = "spinoff" if ratios[ticker] == 1.137 else "split"
                desk.history.actions += [Action(kind, ticker, ratios[ticker]), Action("dividend", ticker, 0.0137)]
                prices[ticker] /= ratios[ticker]
            desk.facts.facts[ticker] = {
                "last_price": prices[ticker],
                "atr": prices[ticker] * random.uniform(0.01, 0.05),
            }
            path = (prices[ticker] * np.exp(np.cumsum(random.standard_t(3, 4) * 0.012))).round(2).tolist()
            is_halted = random.random() < 0.03
            bars[ticker] = None if is_halted else (path[0], max(path), min(path), path[-1])
            prices[ticker] = prices[ticker] if is_halted else path[-1]
        if random.random() < 0.2:
            desk.restart()
        desk.day(*random.choice(TICKERS, 3, replace=False).tolist(), **bars)

        assert desk.health.portfolio_exit_health != "red", desk.health.exceptions
        for held in desk.health.positions:
            assert held.current_stop_price >= stops.get(held.trace_id, 0) / ratios.get(held.ticker, 1) - 1e-9
            stops[held.trace_id] = held.current_stop_price

    postings = desk.ledger.between(Posting, desk.first, desk.session)
    assert sum((one.amount_usd - one.cost_usd for one in postings), Decimal()) == desk.broker.account().cash_usd
    assert len(desk.trades) > 5
    assert all(trade.holding_sessions <= 7 and trade.ticker != "XOM" for trade in desk.trades)
    assert first_break(desk.ledger.rows(), desk.ledger.mirror) is None
