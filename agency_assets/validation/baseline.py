"""Plain momentum, the benchmark that every edge is measured against."""

import math

import numpy as np

from agency_assets.core.performance import Baseline, Run
from agency_assets.market.panel import Panel, last_closes
from agency_assets.validation.accounting import Fills, account_for

MOMENTUM_SHARE = 0.25


def momentum(panel: Panel) -> Baseline:
    """System D: the top quarter of the eligible tickers in equal parts, bought at each month's first open.

    Fully invested, with dividends reinvested. While it holds nothing, it tries again each session. On a session
    without analysis, as when a paper home was down, it keeps what it holds.
    """
    closes = last_closes(panel)
    opens = np.where(panel.open > 0, panel.open, np.roll(closes, 1, axis=0))
    is_ranked = panel.is_eligible & (panel.open > 0) & np.isfinite(panel.momentum)
    held, bought, month = np.zeros(len(panel.tickers)), np.zeros(closes.shape), None
    for row, session in enumerate(panel.sessions):
        if (session.year, session.month) == month or not panel.is_eligible[row].any():
            continue
        ranked = np.flatnonzero(is_ranked[row])
        best = ranked[
            np.argsort(-panel.momentum[row, ranked], kind="stable")[: math.ceil(MOMENTUM_SHARE * len(ranked))]
        ]
        wanted = np.zeros_like(held)
        wanted[best] = (held @ opens[row] or 1.0) / (len(best) * opens[row, best])
        held, bought[row], month = wanted, wanted - held, (session.year, session.month) if len(best) else None
    cells = rows, columns = np.nonzero(bought)
    profit, traded, value_before, paid = account_for(
        Fills(rows, columns, bought[cells], opens[cells]), closes, panel.dividends
    )
    is_invested = value_before > 0
    nav = np.where(is_invested, value_before, 1.0)
    at_open, at_close = ((bought.cumsum(axis=0) * prices).sum(axis=1) for prices in (opens, closes))
    from_open = np.divide(at_close, at_open, out=np.ones(len(nav)), where=at_open > 1e-9) - 1
    return Baseline(Run(profit / nav, traded / nav, is_invested.astype(float), paid / nav), from_open)
