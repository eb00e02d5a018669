"""Seeded markets for the validator, in which nothing can be predicted unless an edge is planted."""

from collections import namedtuple
from datetime import date

import numpy as np

from agency_assets.core.calendar import nyse
from agency_assets.core.performance import Run
from agency_assets.market.panel import Panel

FIRST_SESSION = date(2018, 1, 2)
WARM_UP, EDGE_SESSIONS, BUYS_PER_SESSION = 253, 5, 1.0


Market = namedtuple("Market", [*Panel._fields, "signals"])
"""A panel with each system's buys: their rank within the session, from 1; else 0."""


def sessions_from(first, count):
    start = nyse().position[first]
    return nyse().sessions[start : start + count]


def random_ranks(random, shape):
    is_bought = random.random(shape) < BUYS_PER_SESSION / shape[1]
    order = np.where(is_bought, random.random(shape), 2).argsort(axis=1).argsort(axis=1)
    return ((order + 1) * is_bought).astype(np.int16)


def trailing_sum(grid, count):
    total = grid.cumsum(axis=0)
    return total - np.vstack([np.zeros((count, grid.shape[1])), total[:-count]])


def market(seed, sessions=800, tickers=20, edge=0.0):
    """`edge` is the extra return on each of the five days from a signal of C. At 0.004 it is strong.

    The same seed gives the same signals and noise, whatever the edge.
    """
    random, shape = np.random.default_rng(seed), (WARM_UP + sessions, tickers)
    signals = {system: random_ranks(random, shape) for system in "ABC"}
    own, common, overnight = random.uniform(0.01, 0.02, tickers), 0.008, 0.005
    variance = own**2 + common**2
    # Less half the variance, so that it is the price which has no drift, not its logarithm.
    night = random.normal(-(overnight**2) / 2, overnight, shape)
    day = random.normal(-variance / 2, own, shape) + random.normal(0, common, (shape[0], 1))
    day += edge * (trailing_sum(signals["C"], EDGE_SESSIONS) > 0)
    close = 100 * np.exp((night + day).cumsum(axis=0))
    opening = close / np.exp(day)
    now = slice(WARM_UP, None)
    return Market(
        sessions=sessions_from(FIRST_SESSION, sessions),
        tickers=[f"T{index:02}" for index in range(tickers)],
        open=opening[now],
        close=close[now],
        dividends=np.zeros((sessions, tickers)),
        is_eligible=np.ones((sessions, tickers), bool),
        momentum=close[WARM_UP - 22 : -22] / close[:sessions] - 1,
        signals={system: ranks[now] for system, ranks in signals.items()},
    )


def following(panel, configuration):
    """A made-up run: a tenth of the account in each signal, from that day's open for the holding limit."""
    signals = panel.signals[configuration.system] > 0
    held = 0.1 * (trailing_sum(signals, configuration.holding_sessions) > 0)
    before, closes_before = (np.vstack([0 * one[:1], one[:-1]]) for one in (held, panel.close))
    kept, bought = np.minimum(held, before), np.maximum(held - before, 0)
    overnight = np.divide(panel.close, closes_before, out=np.ones(held.shape), where=kept > 0) - 1
    returns = kept * overnight + bought * (panel.close / panel.open - 1)
    return Run(*(one.sum(axis=1) for one in (returns, 2 * bought, kept, bought)))


def first_sessions(panel, count):
    grids = {name: grid[:count] for name, grid in panel._asdict().items() if name not in ("tickers", "signals")}
    return panel._replace(**grids, signals={system: ranks[:count] for system, ranks in panel.signals.items()})
