"""The variants that a study tries."""

from itertools import product
from typing import NamedTuple

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import CONSERVATIVE_SLIPPAGE, SLIPPAGE_LEVELS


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
