"""One ticker's bars as they were known on a morning, on that session's split basis, and the risk that they show."""

from collections.abc import Mapping
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from agency_assets.core import tables
from agency_assets.core.arrays import Array, values
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.research import Correlation, RiskProfile, Rule
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.core.protocols import Lake
from agency_assets.market.history import Histories, History
from agency_assets.market.market import QUIET_SESSIONS, Market
from agency_assets.portfolio.sizer import all_in_cash, budget_for
from agency_assets.validation.statistics import sharpe

BACKTEST_SESSIONS = 756
YEAR = 252
_QUARTER = 60
_MEDIUM_VOLATILITY, _HIGH_VOLATILITY = 0.25, 0.45
_MEASURES = ("volatility", "max_drawdown", "expected_drawdown", "value_at_risk", "sharpe")


class Bars(NamedTuple):
    days: Array
    open: Array
    high: Array
    low: Array
    close: Array


class Prices:
    def __init__(self, lake: Lake, session: date) -> None:
        self._market = Market(lake, [nyse().shift(session, -BACKTEST_SESSIONS), session])
        self._histories = Histories(self._market, as_of(session))
        self._wrong = self._market.known(tables.SUSPECT_BARS).filter(pc.field("verdict") == "wrong")

    def of(self, ticker: str) -> Bars | None:
        """Only since the last long pause, before which the ticker may have been another company's."""
        market = self._market
        if (column := market.column_of.get(ticker)) is None:
            return None
        rows = market.bar_row[column][market.bar_index[column] >= 0]
        kept = np.arange(max(np.flatnonzero(np.diff(rows) > QUIET_SESSIONS) + 1, default=0), len(rows))
        wrong = values(self._wrong.filter(pc.field("ticker") == ticker), "date")
        kept = kept[~np.isin(market.window[rows[kept]], wrong)]
        days, basis = market.window[rows[kept]], market.cells(np.array([1]), np.array([column])).price_factor[0]
        prices = (one[column, kept] / basis for one in (market.open, market.high, market.low, market.close))
        return Bars._make([days, *prices])

    def history_of(self, ticker: str) -> History:
        return self._histories.of(ticker)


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
    """From the last year's closes. It informs, and gates nothing."""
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
        position_pct=budget_for(1, 1 - rule.trailing_stop_pct, all_in_cash(1), (), None, policy)[1] if rule else None,
        correlations=sorted(known, key=lambda one: -one.correlation),
        **measures,
    )


def risk_figures(profile: RiskProfile) -> dict[str, float | None]:
    own = {f"risk_{name}": getattr(profile, name) for name in (*_MEASURES, "position_pct")}
    return own | {f"correlation_{one.ticker}": one.correlation for one in profile.correlations}
