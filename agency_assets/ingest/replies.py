"""Providers' replies as plain tables, with the columns that a file of that kind would have."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

import lxml.etree
import pandas as pd

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker

Json = dict[str, Any]
Actions = Mapping[str, list[Json]]
_BAR_FIELDS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_KIND_AND_SYMBOL = {
    "forward_splits": ("split", "symbol"),
    "reverse_splits": ("split", "symbol"),
    "stock_dividends": ("split", "symbol"),
    "cash_dividends": ("dividend", "symbol"),
    "spin_offs": ("spinoff", "source_symbol"),
    "name_changes": ("rename", "old_symbol"),
    "cash_mergers": ("ending", "acquiree_symbol"),
    "stock_mergers": ("ending", "acquiree_symbol"),
    "stock_and_cash_mergers": ("ending", "acquiree_symbol"),
    "redemptions": ("ending", "symbol"),
    "worthless_removals": ("ending", "symbol"),
}
_DELISTING_CAUSES = {"worthless_removals": "failure", "redemptions": "other"}
_LARGEST_RATIO, _PLAUSIBLE_YEARS = 1e4, range(1990, 2100)


class Action(NamedTuple):
    ticker: str
    day: date
    kind: str
    size: float | None
    """A split's ratio, a dividend's amount, or the shares spun off per share. None if the row cannot be read."""
    new_ticker: str = ""
    delisting_cause: str | None = None


def _table(rows: Iterable[tuple[Any, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=columns.split())


def bars(by_symbol: Actions) -> pd.DataFrame:
    rows = _table(
        ((canonical_ticker(symbol), *map(bar.get, _BAR_FIELDS)) for symbol, own in by_symbol.items() for bar in own),
        " ".join(["ticker", *_BAR_FIELDS.values()]),
    )
    # A daily bar is stamped at the New York midnight that begins its day.
    return rows.assign(date=pd.to_datetime(rows["date"], utc=True).dt.tz_convert(NEW_YORK).dt.tz_localize(None))


def _ticker(symbol: object) -> str:
    """Empty for a placeholder, such as the CUSIP of an escrow."""
    ticker = canonical_ticker(symbol) if isinstance(symbol, str) else ""
    return ticker if re.fullmatch(TICKER_PATTERN, ticker) else ""


def _day(text: object) -> date | None:
    with suppress(ValueError):
        if (day := date.fromisoformat(str(text)[:10])).year in _PLAUSIBLE_YEARS:
            return day
    return None


def _size(group: str, row: Json) -> float | None:
    with suppress(LookupError, TypeError, ValueError, ArithmeticError):
        if group == "cash_dividends":
            return amount if 0 <= (amount := float(row["rate"])) < _LARGEST_RATIO else None
        if group == "stock_dividends":
            # The rate is given either as new shares per old one, or as the shares added.
            ratio = (rate := float(row["rate"])) + (0 <= rate <= 1)
        else:
            ratio = float(row["new_rate"]) / float(row["source_rate" if group == "spin_offs" else "old_rate"])
        return ratio if 1 / _LARGEST_RATIO <= ratio <= _LARGEST_RATIO else None
    return None


def actions(reply: Actions, seen_on: date) -> list[Action]:
    """Each row is judged alone. One that changes nothing, or names no ticker, is left out."""
    found = []
    for group, (kind, symbol) in _KIND_AND_SYMBOL.items():
        for row in reply.get(group, []):
            ticker, new_ticker = _ticker(row.get(symbol)), _ticker(row.get("new_symbol"))
            processed = _day(row.get("process_date"))
            size: float | None
            if kind in ("rename", "ending"):
                day, size = _day(row.get("effective_date")) or processed, 0.0
            else:
                day, size = _day(row.get("ex_date")), _size(group, row)
            is_void = {
                "split": size == 1,
                "dividend": size == 0,
                "rename": new_ticker in ("", ticker),
                # A holding company that takes over its own ticker goes on trading.
                "ending": _ticker(row.get("acquirer_symbol")) == ticker,
            }
            if ticker and not is_void.get(kind):
                cause = _DELISTING_CAUSES.get(group, "takeover") if kind == "ending" else None
                day, size = day or processed or seen_on, size if day else None
                found.append(Action(ticker, day, kind, size, new_ticker, cause))
    return found


def company_actions(known: Sequence[Action], ticker: str, on: date) -> list[Action]:
    """Those of the company that has the ticker on that day. Its bars run through its former tickers, so these do."""
    own = [action for action in known if action.ticker == ticker]
    arrivals = [one for one in known if one.kind == "rename" and one.new_ticker == ticker and one.day <= on]
    if not arrivals:
        return own
    arrival = max(arrivals, key=lambda rename: rename.day)
    left = [one.day for one in own if one.kind in ("rename", "ending") and one.day <= arrival.day]
    earlier = [one for one in known if one.day < arrival.day or (one.day == arrival.day and one.kind != "rename")]
    carried = [
        action._replace(ticker=ticker)
        for action in company_actions(earlier, arrival.ticker, arrival.day)
        if action.kind not in ("rename", "ending")
    ]
    # What was filed before an earlier owner left the ticker is that owner's.
    return carried + [action for action in own if action.day >= max(left, default=date.min)]


def _of_kinds(known: Iterable[Action], size_name: str, *wanted: str) -> pd.DataFrame:
    """An action that is filed under both an old and a new ticker counts once."""
    columns = f"ticker date kind {size_name}"
    rows = _table((one for one in known if one.kind in wanted and one.size is not None), f"{columns} new_ticker cause")
    return rows.drop_duplicates(columns.split()).astype({"date": "str"}).sort_values("date", kind="stable")


def splits(known: Iterable[Action]) -> pd.DataFrame:
    """A spin-off's size must be its price ratio by now."""
    rows = _of_kinds(known, "ratio", "split", "spinoff")
    rows = rows.groupby(["ticker", "date"], as_index=False).agg({"ratio": "prod", "kind": "max"})
    return rows[rows["ratio"] != 1]


def spin_off_ratio(spin_off: Action, prices: Actions) -> float | None:
    """What the parent's earlier prices are divided by, from both companies' closes on the ex-date."""
    closes = {canonical_ticker(symbol): own[0].get("c") for symbol, own in prices.items() if own}
    parent, child = closes.get(spin_off.ticker), closes.get(spin_off.new_ticker)
    if not parent or not child or not spin_off.size:
        return None
    ratio = float(1 + spin_off.size * child / parent)
    return ratio if 1 < ratio <= _LARGEST_RATIO else None


def dividends(known: Iterable[Action]) -> pd.DataFrame:
    return _of_kinds(known, "amount", "dividend").groupby(["ticker", "date"], as_index=False).agg({"amount": "sum"})


def delistings(known: Iterable[Action]) -> pd.DataFrame:
    newest = _of_kinds(known, "size", "ending").drop_duplicates("ticker", keep="last")
    return newest[["ticker", "date", "cause"]].rename(columns={"date": "delisted", "cause": "delisting_cause"})


def ticker_changes(known: Iterable[Action]) -> pd.DataFrame:
    return _of_kinds(known, "size", "rename")[["ticker", "new_ticker", "date"]]


def headlines(stories: Iterable[Json]) -> pd.DataFrame:
    rows = (
        (
            *(symbol, story["created_at"], story.get("updated_at"), story["headline"], story.get("source")),
            *(html.unescape(story.get("summary") or ""), story.get("url")),
        )
        for story in stories
        for symbol in story["symbols"]
    )
    return _table(rows, "ticker published updated headline publisher summary url")


def quotes(by_symbol: Mapping[str, Json], feed: str) -> pd.DataFrame:
    rows = ((symbol, feed, quote["t"], quote["bp"], quote["ap"]) for symbol, quote in by_symbol.items())
    return _table(rows, "ticker feed quoted_at bid ask")


def earnings_dates(calendar: Iterable[Json]) -> pd.DataFrame:
    """The date is empty where it cannot be read."""
    return _table(((_ticker(entry.get("symbol")), _day(entry.get("date"))) for entry in calendar), "ticker date")


def newest_euro_rate(xml: bytes) -> pd.DataFrame:
    document = lxml.etree.fromstring(xml, lxml.etree.XMLParser(resolve_entities=False))
    [rate] = document.findall(".//*[@currency='USD']")
    return _table([(rate.getparent().get("time"), rate.get("rate"))], "date usd_per_eur")


def statements(pages: Iterable[Json], ticker: str, seen_on: date | None) -> pd.DataFrame:
    """A report without a filing date is known from `seen_on`, never from its period's end, or else left out."""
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
        if (report.get("currency") or "USD") == "USD" and (report.get("filing_date") or seen_on)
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
