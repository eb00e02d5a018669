"""Ratios and share counts from the filings that each session could know."""

from collections import defaultdict
from datetime import date
from typing import Any

import numpy as np

from agency_assets.core import tables
from agency_assets.core.arrays import Array, is_among, values
from agency_assets.market.market import Cells, Market, pick

Report = dict[str, float]
Periods = dict[tuple[str, int], Report]
"""A ticker's reports by period type and day number of the period's end."""

_AMOUNTS = ("revenue", "gross_profit", "net_income", "free_cash_flow", "total_debt", "equity")
_FIGURES = ("revenue_growth_yoy", "gross_margin", "net_margin", "fcf_margin", "debt_to_equity", "annual_revenue")
_YEAR, _QUARTER, _LEEWAY = 365, 91, 20
_UNKNOWN = float("nan")


class Fundamentals:
    def __init__(self, market: Market, max_age_days: int) -> None:
        self._market, self._max_age = market, np.timedelta64(max_age_days, "D")
        # Ratios look back two years from the oldest filing that is not stale.
        horizon = np.datetime64(date(market.sessions[0].year - 2, 1, 1)) - self._max_age
        filings = market.known_for_tickers(tables.FUNDAMENTALS)
        self.filings = filings.filter(values(filings, "filed") >= horizon).sort_by(
            [("available_at", "ascending"), ("period_end", "ascending"), ("period", "descending")]
        )
        self.newest = market.newest_known(self.filings)
        self._counts = self.filings.filter(values(self.filings, "shares") > 0)
        self._newest_count = market.newest_known(self._counts)

    def _is_fresh(self, filed: Array, cells: Cells) -> Array:
        return np.asarray(self._market.days[cells.session] - filed <= self._max_age)

    def shares(self, cells: Cells) -> Array:
        """The newest count, carried through the splits since its filing."""
        market, index = self._market, cells.of(self._newest_count)
        filed = pick(values(self._counts, "filed"), index)
        shares = np.where(self._is_fresh(filed, cells), pick(values(self._counts, "shares"), index), np.nan)
        splits = market.splits.filter(is_among(market.splits["kind"], "split"))
        splits = splits.filter(values(splits, "date") >= market.days[0] - self._max_age)
        for ticker, ex_date, ratio in zip(
            market.ticker_index(splits), values(splits, "date"), values(splits, "ratio"), strict=True
        ):
            own = np.flatnonzero(cells.ticker == ticker)
            shares[own[(filed[own] < ex_date) & (market.days[cells.session[own]] >= ex_date)]] *= ratio
        return shares

    def features(self, cells: Cells, market_cap: Array) -> dict[str, Any]:
        index = cells.of(self.newest)
        is_fresh = self._is_fresh(pick(values(self.filings, "filed"), index), cells)
        figures = self._figures_after_each_filing(set(np.unique(index).tolist()))
        fresh_index = np.where(is_fresh, index, -1)
        features = {name: pick(column, fresh_index) for name, column in zip(_FIGURES, figures.T, strict=True)}
        of_sales = market_cap / features["annual_revenue"]
        of_earnings, of_cash = (
            of_sales / np.where(features[margin] > 0, features[margin], np.nan)
            for margin in ("net_margin", "fcf_margin")
        )
        return features | {
            "valuation_sales_multiple": of_sales,
            "valuation_earnings_multiple": of_earnings,
            "valuation_fcf_multiple": of_cash,
            "filed_before": pick(values(self.filings, "available_at"), index),
            "has_no_filing": index < 0,
            "has_stale_filing": (index >= 0) & ~is_fresh,
        }

    def _figures_after_each_filing(self, wanted: set[int]) -> Array:
        figures = np.full((len(self.filings), len(_FIGURES)), np.nan)
        by_ticker: dict[str, Periods] = defaultdict(dict)
        filings = zip(
            self.filings["ticker"].to_pylist(),
            self.filings["period"].to_pylist(),
            values(self.filings, "period_end").astype(int).tolist(),
            np.column_stack([values(self.filings, name) for name in _AMOUNTS]).tolist(),
            strict=True,
        )
        for index, (ticker, period, end, amounts) in enumerate(filings):
            by_ticker[ticker][period, end] = dict(zip(_AMOUNTS, amounts, strict=True))
            if index in wanted:
                figures[index] = _figures(by_ticker[ticker])
        return figures


def _figures(periods: Periods) -> list[float]:
    newest_first = sorted(periods, key=lambda key: (-key[1], key[0]))
    current = [key for key in newest_first if newest_first[0][1] - key[1] < _YEAR + _LEEWAY]
    years = [year for key in current[:2] if (year := _trailing_year(periods, key))]
    years += [periods[key] for key in current if key[0] == "year"]
    growth = (_ratio(periods[key]["revenue"], _earlier(periods, key, _YEAR).get("revenue")) - 1 for key in current)
    return [
        _first_known(growth),
        *(
            _first_known(_ratio(year[amount], year["revenue"]) for year in years)
            for amount in ("gross_profit", "net_income", "free_cash_flow")
        ),
        _first_known(_ratio(periods[key]["total_debt"], periods[key]["equity"]) for key in current),
        _first_known(year["revenue"] for year in years if year["revenue"] > 0),
    ]


def _earlier(periods: Periods, key: tuple[str, int], days: int) -> Report:
    kind, end = key
    for (other_kind, other_end), report in periods.items():
        if other_kind == kind and abs(end - days - other_end) <= _LEEWAY:
            return report
    return {}


def _trailing_year(periods: Periods, key: tuple[str, int]) -> Report:
    if key[0] == "year":
        return periods[key]
    quarters = [periods[key], *(_earlier(periods, key, back * _QUARTER) for back in (1, 2, 3))]
    return {name: sum(quarter[name] for quarter in quarters) for name in _AMOUNTS[:4]} if all(quarters) else {}


def _ratio(part: float, base: float | None) -> float:
    return part / base if base is not None and base > 0 else _UNKNOWN


def _first_known(figures: Any) -> float:
    return next((figure for figure in figures if figure == figure), _UNKNOWN)
