"""The variants that a study tries, and momentum, the benchmark."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from agency_assets.core.performance import Baseline, Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import CONSERVATIVE_SLIPPAGE, SLIPPAGE_LEVELS
from agency_assets.market.panel import Panel, last_closes
from agency_assets.validation.accounting import Fills, account_for

MOMENTUM_SHARE = 0.25


class Configuration(NamedTuple):
    system: str
    """A, B or C."""
    holding_sessions: int
    stop_atr: float
    target_r: float
    slippage_bps: float = CONSERVATIVE_SLIPPAGE * 10_000

    def applied_to(self, policy: Policy) -> Policy:
        exits = {
            "max_hold_trading_days": self.holding_sessions,
            "initial_stop_atr_mult": self.stop_atr,
            "take_profit_r_mult": self.target_r,
        }
        simulation = policy.simulation.model_copy(update={"slippage_bps": self.slippage_bps})
        return policy.model_copy(update={"exits": policy.exits.model_copy(update=exits), "simulation": simulation})

    @property
    def is_of_the_grid(self) -> bool:
        """A variant of C, at the slippage that the gates judge."""
        return (self.system, self.slippage_bps) == ("C", CONSERVATIVE_SLIPPAGE * 10_000)

    @property
    def label(self) -> str:
        return f"{self.system}: hold {self.holding_sessions}, stop {self.stop_atr:g} ATR, target {self.target_r:g} R"


def configuration_of(policy: Policy, system: str, slippage: float | None = None) -> Configuration:
    """The policy's own exits, and its own slippage unless another is given."""
    exits, bps = policy.exits, policy.simulation.slippage_bps if slippage is None else slippage * 10_000
    return Configuration(
        system, exits.max_hold_trading_days, exits.initial_stop_atr_mult, exits.take_profit_r_mult, bps
    )


def grid(policy: Policy) -> list[Configuration]:
    """C's grid, its own setting first so that it wins a tie; then A, B, and C at each other slippage. Each once."""
    axes = policy.validation.sweep_holding_sessions, policy.validation.sweep_stop_atr, policy.validation.sweep_target_r
    found = [
        configuration_of(policy, "C", CONSERVATIVE_SLIPPAGE),
        *(Configuration("C", *point) for point in product(*axes)),
        *(configuration_of(policy, system) for system in "AB"),
        *(configuration_of(policy, "C", level) for level in SLIPPAGE_LEVELS),
    ]
    return list(dict.fromkeys(found))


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
