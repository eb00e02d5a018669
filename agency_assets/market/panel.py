"""What the vectorised harness works on, and what it and the real replay give back."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.arrays import Array


class Panel(NamedTuple):
    """A row per session and a column per ticker. Prices are split-adjusted, and NaN where nothing traded."""

    sessions: list[date]
    tickers: list[str]
    open: Array
    high: Array
    low: Array
    close: Array
    dividends: Array
    """Per adjusted share, on the ex-date; else 0."""
    is_eligible: Array
    """This and the fields below were known at 08:00 in their session, so they are traded at its open."""
    atr_pct: Array
    momentum: Array
    signals: Mapping[str, Array]
    """For systems A, B and C: the rank among the session's buys, from 1; else 0."""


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
