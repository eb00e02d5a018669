"""EDGAR's company facts, as each filing stated them: first reported, then restated."""

import math
from collections import defaultdict
from datetime import date
from typing import Any

import pandas as pd

Span = tuple[int, int]
"""First and last day number of a period; the same for a balance."""

_TAGS = {
    "revenue": "Revenues RevenueFromContractWithCustomerExcludingAssessedTax SalesRevenueNet "
    "RevenueFromContractWithCustomerIncludingAssessedTax Revenue RevenueFromContractsWithCustomers",
    "gross_profit": "GrossProfit",
    "net_income": "NetIncomeLoss ProfitLossAttributableToOwnersOfParent ProfitLoss",
    "operating_cash": "NetCashProvidedByUsedInOperatingActivities CashFlowsFromUsedInOperatingActivities "
    "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations CashFlowsFromUsedInOperations",
    "capex": "PaymentsToAcquirePropertyPlantAndEquipment PaymentsToAcquireProductiveAssets "
    "PurchaseOfPropertyPlantAndEquipmentClassifiedAsInvestingActivities",
    "debt": "LongTermDebt Borrowings",
    "later_debt": "LongTermDebtNoncurrent ConvertibleDebtNoncurrent",
    "current_debt": "LongTermDebtCurrent",
    "equity": "StockholdersEquity EquityAttributableToOwnersOfParent Equity",
    "total_assets": "Assets",
}
"""Per figure, the us-gaap and ifrs-full tags in order of preference."""
_FLOWS = ("revenue", "gross_profit", "net_income", "operating_cash", "capex")
_BALANCES, _ROUNDING = ("total_debt", "equity", "total_assets"), 0.005
_LENGTHS = {"quarter": range(75, 120), "year": range(350, 380)}
_REPORTS = ("10-K", "10-Q", "20-F", "40-F", "6-K")
_FOREIGN_REPORTS = ("20-F", "6-K")


def _day(text: str) -> int:
    return date.fromisoformat(text).toordinal()


def _rows_of(facts: dict[str, Any], tag: str, unit: str) -> list[dict[str, Any]]:
    found = (row for taxonomy in facts.values() for row in taxonomy.get(tag, {}).get("units", {}).get(unit, []))
    return [row for row in found if row["form"].startswith(_REPORTS)]


def company_facts(document: dict[str, Any], ticker: str) -> pd.DataFrame:
    """A row whenever a filing gives a period new figures. Only figures in USD are read."""
    facts = document["facts"]
    stated: dict[str, dict[tuple[str, Span], float]] = defaultdict(dict)
    for figure, tags in _TAGS.items():
        for tag in reversed(tags.split()):
            for row in _rows_of(facts, tag, "USD"):
                stated[row["filed"]][figure, (_day(row.get("start", row["end"])), _day(row["end"]))] = row["val"]

    books, counts, newest, rows = _Books(), _share_counts(facts), dict[tuple[str, int], Any](), []
    for filed in sorted(stated):
        ends = books.enter(stated[filed])
        reports = {(period, end): books.report(period, end) for end in sorted(ends) for period in _LENGTHS}
        reports = {key: report for key, report in reports.items() if report and _is_news(report, newest.get(key))}
        own_end = max((end for _, end in reports if not any(known >= end for _, known in newest)), default=None)
        for (period, end), report in reports.items():
            shares = counts.get(filed, {}) if end == own_end else {}
            rows.append({"period": period, "period_end": str(date.fromordinal(end)), "filed": filed} | report | shares)
        newest |= reports
    return pd.DataFrame(rows, columns=None if rows else ["period", "period_end", "filed"]).assign(ticker=ticker)


def _is_news(report: dict[str, float | None], earlier: dict[str, float | None] | None) -> bool:
    """Later filings repeat a balance in rounder numbers, which is no restatement."""

    def differs(name: str, value: float | None, before: float | None) -> bool:
        if value is None or before is None or name not in _BALANCES:
            return value != before
        return not math.isclose(value, before, rel_tol=_ROUNDING)

    return earlier is None or any(differs(name, value, earlier[name]) for name, value in report.items())


class _Books:
    """The newest value of each figure and span, as of the filings entered so far."""

    def __init__(self) -> None:
        self._by_end: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
        self._by_start: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)

    def enter(self, stated: dict[tuple[str, Span], float]) -> set[int]:
        for (figure, (start, end)), value in stated.items():
            self._by_end[figure, end][start] = self._by_start[figure, start][end] = value
        return {end for _, (_, end) in stated}

    def _flow(self, figure: str, period: str, end: int) -> float | None:
        spans, length = self._by_end[figure, end], _LENGTHS[period]
        for start, value in spans.items():
            if end - start in length:
                return value
        if period == "year":
            return None
        # Cash flows, and every fourth quarter, are only given from the start of the year.
        for start, value in spans.items():
            for earlier_end, earlier in self._by_start[figure, start].items():
                if end - earlier_end in length:
                    return value - earlier
        return None

    def report(self, period: str, end: int) -> dict[str, float | None]:
        revenue, gross_profit, net_income, cash, capex = (self._flow(figure, period, end) for figure in _FLOWS)
        if revenue is None and net_income is None:
            return {}
        debt, later, current, equity, assets = (
            self._by_end[figure, end].get(end)
            for figure in ("debt", "later_debt", "current_debt", "equity", "total_assets")
        )
        return {
            "revenue": revenue,
            "gross_profit": gross_profit,
            "net_income": net_income,
            "free_cash_flow": None if cash is None or capex is None else cash - capex,
            "total_debt": later + (current or 0) if debt is None and later is not None else debt,
            "equity": equity,
            "total_assets": assets,
        }


def _share_counts(facts: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Per filing day, the cover page's count; a company with several classes has only a mean count."""
    counts = {}
    for tag in ("WeightedAverageNumberOfDilutedSharesOutstanding", "EntityCommonStockSharesOutstanding"):
        for row in sorted(_rows_of(facts, tag, "shares"), key=lambda row: (row["end"], row.get("start", ""))):
            # A foreign filer counts its home shares, of which a US receipt may stand for several.
            basis = None if row["form"].startswith(_FOREIGN_REPORTS) else "as_filed"
            counts[row["filed"]] = {"shares": row["val"], "shares_basis": basis}
    return counts
