"""Providers' replies as plain tables, with the columns that a file of that kind would have."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import lxml.etree
import pandas as pd

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.ids import canonical_ticker

Json = dict[str, Any]
Actions = Mapping[str, list[Json]]
_BAR_FIELDS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_ENDINGS = {
    "cash_mergers": "acquiree_symbol",
    "stock_mergers": "acquiree_symbol",
    "stock_and_cash_mergers": "acquiree_symbol",
    "redemptions": "symbol",
    "worthless_removals": "symbol",
}


def _table(rows: Iterable[tuple[Any, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=columns.split())


def bars(by_symbol: Actions) -> pd.DataFrame:
    rows = _table(
        (
            (canonical_ticker(symbol), *(bar[field] for field in _BAR_FIELDS))
            for symbol, own in by_symbol.items()
            for bar in own
        ),
        " ".join(["ticker", *_BAR_FIELDS.values()]),
    )
    # A daily bar is stamped at the New York midnight that begins its day.
    return rows.assign(date=pd.to_datetime(rows["date"], utc=True).dt.tz_convert(NEW_YORK).dt.tz_localize(None))


def splits(actions: Actions, spin_offs: Iterable[tuple[str, str, float]]) -> pd.DataFrame:
    plain = [*actions.get("forward_splits", []), *actions.get("reverse_splits", [])]
    rows = _table(
        [
            *((split["symbol"], split["ex_date"], split["new_rate"] / split["old_rate"], "split") for split in plain),
            # The rate is given either as new shares per old one, or as the shares added.
            *(
                (paid["symbol"], paid["ex_date"], paid["rate"] + (paid["rate"] <= 1), "split")
                for paid in actions.get("stock_dividends", [])
            ),
            *((*spin_off, "spinoff") for spin_off in spin_offs),
        ],
        "ticker date ratio kind",
    )
    return rows.drop_duplicates().groupby(["ticker", "date"], as_index=False).agg({"ratio": "prod", "kind": "first"})


def spin_off_ratio(spin_off: Json, prices: Actions) -> float | None:
    """What the parent's earlier prices are divided by, from both companies' closes on the ex-date."""
    parent, child = (prices.get(spin_off[side]) for side in ("source_symbol", "new_symbol"))
    if not parent or not child:
        return None
    return float(1 + spin_off["new_rate"] / spin_off["source_rate"] * child[0]["c"] / parent[0]["c"])


def dividends(actions: Actions) -> pd.DataFrame:
    rows = _table(
        ((paid["symbol"], paid["ex_date"], paid["rate"]) for paid in actions.get("cash_dividends", [])),
        "ticker date amount",
    )
    return rows.drop_duplicates().groupby(["ticker", "date"], as_index=False).sum()


def delistings(actions: Actions) -> pd.DataFrame:
    ended = (
        (action[side], action.get("effective_date") or action["process_date"])
        for group, side in _ENDINGS.items()
        for action in actions.get(group, [])
        # A holding company that takes over its own ticker goes on trading.
        if action.get("acquirer_symbol") != action[side]
    )
    return _table(ended, "ticker delisted").drop_duplicates("ticker")


def ticker_changes(actions: Actions) -> pd.DataFrame:
    changes = ((one["old_symbol"], one["new_symbol"], one["process_date"]) for one in actions.get("name_changes", []))
    return _table(changes, "ticker new_ticker date").query("ticker != new_ticker")


def headlines(stories: Iterable[Json]) -> pd.DataFrame:
    rows = (
        (symbol, story["created_at"], story.get("updated_at"), story["headline"], story.get("source"))
        for story in stories
        for symbol in story["symbols"]
    )
    return _table(rows, "ticker published updated headline publisher")


def quotes(by_symbol: Mapping[str, Json], feed: str) -> pd.DataFrame:
    rows = ((symbol, feed, quote["t"], quote["bp"], quote["ap"]) for symbol, quote in by_symbol.items())
    return _table(rows, "ticker feed quoted_at bid ask")


def earnings_dates(calendar: Iterable[Json]) -> pd.DataFrame:
    return _table(((entry["symbol"], entry["date"]) for entry in calendar), "ticker date")


def newest_euro_rate(xml: bytes) -> pd.DataFrame:
    document = lxml.etree.fromstring(xml, lxml.etree.XMLParser(resolve_entities=False))
    [rate] = document.findall(".//*[@currency='USD']")
    return _table([(rate.getparent().get("time"), rate.get("rate"))], "date usd_per_eur")


def statements(pages: Iterable[Json], ticker: str, seen_on: date) -> pd.DataFrame:
    """Without a filing date, a report is known from the day it was first seen, never from its period's end."""
    periods: dict[str, Json] = {}
    for page in pages:
        for group in ("income_statements", "balance_sheets", "cash_flow_statements"):
            for statement in page["financials"].get(group) or []:
                periods.setdefault(statement["report_period"], {}).update(statement)
    fields = (
        "revenue gross_profit net_income free_cash_flow total_debt shareholders_equity total_assets outstanding_shares"
    )
    rows = (
        (ticker, "quarter", end, report.get("filing_date") or str(seen_on), *map(report.get, fields.split()))
        for end, report in periods.items()
        if (report.get("currency") or "USD") == "USD"
    )
    amounts = "revenue gross_profit net_income free_cash_flow total_debt equity total_assets shares"
    return _table(rows, f"ticker period period_end filed {amounts}")


def segments(pages: Iterable[Json], ticker: str, seen_on: date) -> pd.DataFrame:
    rows = (
        (
            ticker,
            year["report_period"],
            year.get("filing_date") or str(seen_on),
            dimension,
            part["label"],
            part["value"],
        )
        for page in pages
        for year in page["segmented_financials"]
        for dimension, parts in ((year.get("income_statement") or {}).get("revenue") or {}).items()
        for part in parts or []
        if (year.get("currency") or "USD") == "USD"
    )
    return _table(rows, "ticker period_end filed dimension label revenue")
