"""What trading costs, and how one run performed after that."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.contracts.validation import Performance
from agency_assets.core.performance import SESSIONS_PER_YEAR, Baseline, Run, outcome_of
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
    net = np.nan_to_num(run.net(cost))
    sharpe = statistics.sharpe(net)
    edge = run.edge(momentum, cost) if momentum else None
    return Performance(
        name=name,
        description=description,
        sessions=len(net),
        **outcome_of(net)._asdict(),
        sharpe=None if sharpe is None else sharpe * SESSIONS_PER_YEAR**0.5,
        mean_exposure=run.exposure.mean(),
        yearly_edge=None if edge is None else yearly(edge),
        sharpe_difference_pvalue=None if edge is None else statistics.sharpe_difference(net, net - edge),
        diebold_mariano_pvalue=None if edge is None else statistics.diebold_mariano(edge),
    )
