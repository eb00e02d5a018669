"""Whether the verdict can be trusted, and what a validation of nine years costs.

The published reference values must hold. GO may come on at most 5 % of 200 markets without an edge, and must come with
a planted one. Those markets are simulated prices and signals, whose daily results go through the real study and gates.
They are not replays, so they test the verdict and not the order code.

Targets on two cores: 150 s and 4 GB for `agency validate`, with every ticker reviewed and an empty numba cache.
"""

import json
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agency_assets.validation.statistics import (
    deflated_sharpe,
    expected_max_sharpe,
    min_track_record,
    probabilistic_sharpe,
)
from benchmarks.measure import data_folder, timed
from benchmarks.replay import prepare
from tests.support.judged_markets import verdicts

MARKETS, MAX_FALSE_GO = 200, 0.05
PLANTED_MARKETS, EDGES_BPS = 20, (20, 40, 80)
"""An edge is the extra return on each of the five days from a signal. 40 bps is a Sharpe ratio of about 3.5."""


def reference_values() -> dict[str, tuple[float, float]]:
    """Ours, rounded as Bailey and López de Prado's are, and theirs."""
    ratio, variance = 2.5 / math.sqrt(250), 0.5 / 250
    found = {
        "expected_max_sharpe": (expected_max_sharpe(variance, 100), 0.113172),
        "dsr": (deflated_sharpe(ratio, 1250, -3, 10, variance, 100), 0.900397),
        "dsr_46_trials": (deflated_sharpe(ratio, 1250, -3, 10, variance, 46), 0.950502),
        "dsr_normal": (deflated_sharpe(ratio, 1250, 0, 3, variance, 88), 0.950491),
        "psr_normal": (probabilistic_sharpe(0.458, 24, 0, 3), 0.981675),
        "psr_skewed": (probabilistic_sharpe(0.458, 24, -2.448, 10.164), 0.913361),
    }
    rounded = {name: (round(ours, 6), theirs) for name, (ours, theirs) in found.items()}
    for per_year, years in ((252, 2.731), (52, 2.829), (12, 3.240)):
        periods = min_track_record(2 / math.sqrt(per_year), 0, 3, 1 / math.sqrt(per_year))
        rounded[f"track_record_{per_year}_a_year"] = round(periods / per_year, 3), years
    return rounded


def go_share(markets: int, edge: float) -> float:
    """Of the markets that get a GO at any review."""
    with ProcessPoolExecutor() as pool:
        return sum("GO" in found for found in pool.map(partial(verdicts, edge=edge), range(markets))) / markets


def verdict_figures(markets: int = MARKETS, planted: int = PLANTED_MARKETS) -> dict[str, float]:
    return {
        "reference_values_hold": all(ours == theirs for ours, theirs in reference_values().values()),
        "markets_without_an_edge": markets,
        "go_share_without_an_edge": go_share(markets, 0),
        "markets_with_each_edge": planted,
        **{f"go_share_with_{bps}_bps": go_share(planted, bps / 10_000) for bps in EDGES_BPS},
    }


def validate_cost() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        prepare(home := Path(folder, "home"))
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "numba"))
        return {f"validate_{name}": value for name, value in timed(home, "validate")._asdict().items()}


def main() -> None:
    data_folder()
    figures = verdict_figures() | validate_cost()
    print(json.dumps(figures))
    is_sound = figures["reference_values_hold"] and figures["go_share_without_an_edge"] <= MAX_FALSE_GO
    if not is_sound or figures[f"go_share_with_{max(EDGES_BPS)}_bps"] <= 0.5:
        sys.exit("The verdict cannot be trusted: see the figures above.")


if __name__ == "__main__":
    main()
