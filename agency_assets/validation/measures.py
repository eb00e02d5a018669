"""What trading costs, and how one run performed after that."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.contracts.validation import Performance
from agency_assets.core.performance import SESSIONS_PER_YEAR, Baseline, Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import CONSERVATIVE_SLIPPAGE
from agency_assets.validation import statistics
from agency_assets.validation.stress import yearly


class CostRates(NamedTuple):
    """Shares of a fill's value."""

    commission: float
    expected: float
    """With the policy's slippage."""
    conservative: float
    """With the slippage that the gates judge."""


def cost_rates(policy: Policy) -> CostRates:
    commission, slippage = policy.simulation.commission_bps / 10_000, policy.simulation.slippage_bps / 10_000
    return CostRates(commission, commission + slippage, commission + CONSERVATIVE_SLIPPAGE)


def performance(name: str, description: str, run: Run, cost: float, momentum: Baseline | None = None) -> Performance:
    from vectorbt.returns import nb

    net, year = np.nan_to_num(run.net(cost)), float(SESSIONS_PER_YEAR)
    sharpe = nb.sharpe_ratio_1d_nb(net, year, 0.0, 1)
    edge = run.edge(momentum, cost) if momentum else None
    return Performance(
        name=name,
        description=description,
        sessions=len(net),
        total_return=nb.cum_returns_final_1d_nb(net, 0.0),
        yearly_return=nb.annualized_return_1d_nb(net, year),
        max_drawdown=nb.max_drawdown_1d_nb(np.append(0.0, net)),  # A first day's loss is a drawdown too.
        sharpe=sharpe if np.isfinite(sharpe) else None,
        mean_exposure=run.exposure.mean(),
        yearly_edge=None if edge is None else yearly(edge),
        sharpe_difference_pvalue=None if edge is None else statistics.sharpe_difference(net, net - edge),
        diebold_mariano_pvalue=None if edge is None else statistics.diebold_mariano(edge),
    )
