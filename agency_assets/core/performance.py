"""A run of daily results."""

from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array


class Run(NamedTuple):
    """One system's sessions. Costs are linear in turnover, so one run serves every slippage level."""

    gross_returns: Array
    turnover: Array
    """Bought plus sold, as a share of NAV."""
    exposure: Array
    """At the previous close."""

    def net(self, cost_rate: float) -> Array:
        return self.gross_returns - cost_rate * self.turnover

    def edge(self, momentum: "Run", cost_rate: float) -> Array:
        """Over momentum at the same exposure and costs."""
        return np.asarray(self.net(cost_rate) - self.exposure * momentum.net(cost_rate))
