"""The risk profile, from the last year's closes. It informs, and gates nothing."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agency_assets.core.arrays import Array
from agency_assets.core.contracts.research import Correlation, RiskProfile, Rule
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.research.prices import YEAR, Bars
from agency_assets.validation.statistics import sharpe

_QUARTER = 60
_MEDIUM_VOLATILITY, _HIGH_VOLATILITY = 0.25, 0.45
_MEASURES = ("volatility", "max_drawdown", "expected_drawdown", "value_at_risk", "sharpe")


def _returns(close: Array) -> Array:
    return np.asarray(close[1:] / close[:-1] - 1)


def _worst_fall(closes: Array) -> Array:
    return np.asarray((closes / np.maximum.accumulate(closes, axis=-1)).min(axis=-1) - 1)


def _correlation(own: Bars, other: Bars, sessions: int) -> float | None:
    recent = slice(-sessions - 1, None)
    _, here, there = np.intersect1d(own.days[recent], other.days, return_indices=True)
    pair = _returns(own.close[recent][here]), _returns(other.close[there])
    return float(np.corrcoef(pair)[0, 1]) if len(here) > sessions / 2 and all(map(np.std, pair)) else None


def risk_profile(bars: Bars, peers: Mapping[str, Bars], rule: Rule | None, policy: RiskPolicy) -> RiskProfile:
    close = bars.close[-YEAR - 1 :]
    measures: dict[str, float | None] = dict.fromkeys(_MEASURES)
    level: Literal["LOW", "MEDIUM", "HIGH", "UNKNOWN"] = "UNKNOWN"
    if len(close) > _QUARTER:
        returns = _returns(close)
        volatility, daily_sharpe = returns.std(ddof=1) * YEAR**0.5, sharpe(returns)
        level = "LOW" if volatility < _MEDIUM_VOLATILITY else "MEDIUM" if volatility < _HIGH_VOLATILITY else "HIGH"
        measures = {
            "volatility": volatility,
            "max_drawdown": float(_worst_fall(close)),
            "expected_drawdown": float(np.median(_worst_fall(sliding_window_view(close, _QUARTER + 1)))),
            "value_at_risk": float(np.quantile(returns, 0.05)),
            "sharpe": daily_sharpe and daily_sharpe * YEAR**0.5,
        }
    found = {ticker: _correlation(bars, other, policy.correlation_sessions) for ticker, other in peers.items()}
    known = [Correlation(ticker=ticker, correlation=value) for ticker, value in found.items() if value is not None]
    return RiskProfile(
        level=level,
        position_pct=min(policy.risk_per_trade_pct / rule.trailing_stop_pct, policy.max_position_pct) if rule else None,
        correlations=sorted(known, key=lambda one: -one.correlation),
        **measures,
    )


def risk_figures(profile: RiskProfile) -> dict[str, float | None]:
    own = {f"risk_{name}": getattr(profile, name) for name in (*_MEASURES, "position_pct")}
    return own | {f"correlation_{one.ticker}": one.correlation for one in profile.correlations}
