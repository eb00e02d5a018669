"""The sweep and its statistics on nine years, against one vectorbt portfolio per configuration and slippage level.

Targets on two cores: a tenth of the baseline, and 90 s and 4 GB for `agency validate`.

Both sides first run untimed on a short stretch, so neither pays for imports or numba's compilation. The baseline is
timed on a sample of the configurations and scaled. It picks its trades with the sweep's code, once per configuration,
and is charged the same time for momentum and the statistics. `agency validate` starts with an empty numba cache.
"""

import json
import os
import time
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from agency_assets.core.arrays import Array
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import SLIPPAGE_LEVELS
from agency_assets.market.panel import Panel, last_closes
from agency_assets.validation import statistics
from agency_assets.validation.accounting import Fills
from agency_assets.validation.backtest import analyse_history
from agency_assets.validation.harness import Configuration, fills_of, grid, momentum, sweep
from agency_assets.validation.history import judgeable_sessions
from agency_assets.validation.signals import panel_of
from agency_assets.validation.walk_forward import choose, splits
from benchmarks.measure import timed
from benchmarks.replay import prepare
from resources.storage.home import Home
from tests.support.panels import first_sessions

SAMPLE, WARM_UP_SESSIONS = 12, 700


def cost_rates(policy: Policy) -> list[float]:
    return [slippage + policy.simulation.commission_bps / 10_000 for slippage in SLIPPAGE_LEVELS]


def fast_way(panel: Panel, configurations: Sequence[Configuration], policy: Policy) -> Array:
    """Net returns and exposure, by configuration, slippage level and session."""
    runs = sweep(panel, configurations, policy).values()
    return np.array([[(run.net(rate), run.exposure) for rate in cost_rates(policy)] for run in runs])


def plain_way(panel: Panel, configurations: Sequence[Configuration], policy: Policy) -> Array:
    closes, results = last_closes(panel), []
    for configuration in configurations:
        [(_, fills)] = fills_of(panel, [configuration], policy)
        results.append([one_portfolio(fills, closes, panel.dividends, rate) for rate in cost_rates(policy)])
    return np.array(results)


def one_portfolio(fills: Fills, closes: Array, dividends: Array, cost_rate: float) -> tuple[Array, Array]:
    import vectorbt as vbt

    # vectorbt takes one order per ticker and row, so a session has a row for its buys and one for its sales.
    marks, cells = closes.repeat(2, axis=0), (2 * fills.rows + (fills.shares < 0), fills.columns)
    sizes, prices = np.full((2, *marks.shape), np.nan)
    sizes[cells], prices[cells] = fills.shares, fills.prices
    cash = 100.0  # NAV is constant, so losses must never starve a later order.
    portfolio = vbt.Portfolio.from_orders(
        pd.DataFrame(marks).where(marks > 0),
        sizes,
        price=prices,
        fees=cost_rate,
        direction="longonly",
        init_cash=cash,
        cash_sharing=True,
        group_by=True,
    )
    income = (portfolio.assets().to_numpy()[1:-1:2] * dividends[1:]).sum(axis=1)
    returns = np.diff(portfolio.value().to_numpy()[1::2], prepend=cash) + np.append(0, income)
    return returns, np.append(0, portfolio.asset_value().to_numpy()[1:-1:2])


def judge(results: Array, panel: Panel, policy: Policy) -> list[dict[str, Any]]:
    """At each slippage level: all folds, PBO, the Reality Check and the deflated Sharpe ratio."""
    benchmark, folds, figures = momentum(panel), splits(len(panel.sessions), policy.validation), []
    for level, rate in enumerate(cost_rates(policy)):
        edges = (results[:, level, 0] - results[:, level, 1] * benchmark.net(rate)).T
        tested = np.concatenate(
            [edges[fold.test, best] for fold, best in zip(folds, choose(edges, folds), strict=True)]
        )
        ratio, skew, kurtosis = statistics.moments(tested)
        variance = np.var([statistics.sharpe(column) for column in edges.T], ddof=1)
        figures.append(
            {
                "pbo": statistics.overfitting(edges).pbo,
                "whites_rc_pvalue": statistics.reality_check(edges),
                "dsr": statistics.deflated_sharpe(ratio, len(tested), skew, kurtosis, variance, len(results)),
            }
        )
    return figures


def clocked(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def compare(panel: Panel, policy: Policy) -> dict[str, Any]:
    configurations, short = grid(policy, "ABC"), first_sessions(panel, WARM_UP_SESSIONS)
    judge(fast_way(short, configurations[:2], policy), short, policy)
    plain_way(short, configurations[:1], policy)

    results, sweep_seconds = clocked(fast_way, panel, configurations, policy)
    _, statistics_seconds = clocked(judge, results, panel, policy)
    sample = np.random.default_rng(0).choice(len(configurations), SAMPLE, replace=False)
    plain, sample_seconds = clocked(plain_way, panel, [configurations[index] for index in sample], policy)
    np.testing.assert_allclose(results[sample], plain, rtol=0, atol=1e-10)
    return {
        "seconds": round(sweep_seconds + statistics_seconds, 2),
        "baseline_seconds": round(sample_seconds * len(configurations) / SAMPLE + statistics_seconds, 1),
        "configurations": len(configurations),
        "slippage_levels": len(SLIPPAGE_LEVELS),
        "folds": len(splits(len(panel.sessions), policy.validation)),
        "sessions": len(panel.sessions),
        "tickers": len(panel.tickers),
    }


def main() -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "home")
        prepare(path)
        home = Home(path)
        years = analyse_history(home, judgeable_sessions(home.lake, date.max), home.policy())
        figures = compare(panel_of(years, home.lake), home.policy())
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "numba"))
        cost = timed(path, "validate")
    print(json.dumps(figures | {"validate_seconds": cost.seconds, "validate_peak_mb": cost.peak_mb}))


if __name__ == "__main__":
    main()
