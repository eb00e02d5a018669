"""The one definition of stop and target, for single prices and whole columns alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agency_assets.core.money import tick_down, tick_up


class Spacing(NamedTuple):
    """The least distances of stop and target from the price paid; 0.05 is 5 %."""

    stop_pct: float
    target_pct: float = 0.0
    stop_usd: float = 0.0
    target_r: float = 0.0
    """In stop distances."""

    def distances(self, price: Any, larger: Callable[..., Any] = np.maximum) -> tuple[Any, Any]:
        """How far below the price the stop lies, and how far above it the target."""
        to_stop = larger(self.stop_usd, self.stop_pct * price)
        return to_stop, larger(self.target_pct * price, self.target_r * to_stop)

    def levels(self, price: float) -> tuple[float, float]:
        to_stop, to_target = self.distances(price, max)
        return tick_down(price - to_stop), tick_up(price + to_target)
