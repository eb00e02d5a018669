"""Index membership, from start and end dates, from a list of changes, or from dated lists of all members.

A file is stored as what it states. The periods are derived from all files of an index together, since a list of
changes needs a list of members beside it, and a newer file ends periods that an older one left open.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby, takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from agency_assets.core.calendar import new_york_moments
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import TICKER_PATTERN, canonical_ticker
from agency_assets.ingest.rejected_rows import RejectedRows
from agency_assets.ingest.table_reader import RawTable, offer_to_map, plain_name
from agency_assets.universe.membership import index_key

if TYPE_CHECKING:
    from agency_assets.ingest.source import Source

HEADINGS = {
    "index_name": "index indexsymbol indexticker",
    "ticker": "symbol tickersymbol code",
    "start_date": "start from fromdate dateadded addeddate datefirstadded entrydate mbrstartdt optin",
    "end_date": "end to todate dateremoved removeddate exitdate optout",
    "last_date": "thru thrudate through ending mbrenddt",
    "date": "effectivedate changedate asof datedate effectivedateeffectivedate",
    "added": "add additions addedticker addticker addedsymbol tickeradded",
    "removed": "remove removals deleted deletions removedticker removeticker removedsymbol tickerremoved",
    "tickers": "symbols members constituents components",
    "action": "change changetype event type",
}
"""Each column's other names. `last_date` is the last day as a member, and `end_date` the day after."""
DATES = ("start_date", "end_date", "last_date", "date")
_ACTIONS = {
    word: statement
    for statement, words in {
        "added": "add added addition in join joined enter entered entry include included inclusion",
        "removed": "remove removed removal delete deleted deletion drop dropped out leave left exit excluded exclusion",
        "listed": "current historical member",
    }.items()
    for word in words.split()
}
_NO_END = r"(?i)\s*(present|current|now|active|.*\b9999\b.*|99991231)\s*"
_ENDS_A_NAME = re.compile(r"(?i)member|constituent|component|change|histor|ticker|symbol|start|list|add|\d{4}-\d\d")
_COLUMNS = ["line", "index_name", "ticker", "statement", "start_date", "end_date"]


def _places(header: Sequence[str]) -> dict[str, int]:
    """The first of two equal headings counts: Wikipedia has a ticker and then a name under each."""
    found = {}
    for name, aliases in HEADINGS.items():
        if heading := next((one for one in (plain_name(name), *aliases.split()) if one in header), None):
            found[name] = header.index(heading)
    if "ticker" in found and not {"date", "start_date"} & set(found):
        return {{"added": "start_date", "removed": "end_date"}.get(name, name): at for name, at in found.items()}
    return found


def is_told_by(header: Sequence[str]) -> bool:
    found = set(_places(header))
    periods = [{"ticker", "start_date", other} for other in ("end_date", "last_date", "index_name")]
    changes = [{"date", "added", "removed"}, {"date", "tickers"}, {"date", "ticker", "action"}]
    is_list = {"index_name", "date", "ticker"} <= found and ("indexname" in header or len(header) == 3)
    return "close" not in header and (is_list or any(shape <= found for shape in (*periods, *changes)))


def has_other_actions(sheet: RawTable) -> bool:
    """Lists of trades and of corporate actions have the same headings as a list of changes."""
    places = _places(list(sheet.cells.columns))
    if "action" not in places or {"start_date", "added", "removed"} & set(places):
        return False
    return not sheet.cells.iloc[:, places["action"]].astype("str").str.strip().str.lower().isin(_ACTIONS).any()


def plain_sheet(sheet: RawTable, file_name: str, index: str | None) -> RawTable:
    """With this module's column names, the index in each row, and no second header row or footnote marks."""
    places = _places(list(sheet.cells.columns))
    found = set(places)
    if not (
        {"ticker", "start_date"} <= found or ("date" in found and found & {"added", "removed", "tickers", "ticker"})
    ):
        raise AgencyError(
            "a memberships file has the columns ticker, start_date and end_date; or date, added and removed; "
            f"or date, ticker and action; or date and tickers. {offer_to_map(sheet, ['NAME'])}"
        )
    cells = sheet.cells.iloc[:, list(places.values())].set_axis([plain_name(name) for name in places], axis=1)
    for name in cells:
        if pd.api.types.is_string_dtype(cells[name].dtype):
            cells[name] = cells[name].astype("str").str.replace(r"\[\w{1,3}\]$", "", regex=True).str.strip()
    for name in {"enddate", "lastdate"} & set(cells):
        cells[name] = cells[name].mask(cells[name].astype("str").str.fullmatch(_NO_END))
    texts = cells.astype("str").fillna("")
    cells = cells[(texts != "").any(axis=1) & ~texts.isin(["Ticker", "Symbol"]).any(axis=1)]
    # pandas calls its row numbers "index".
    if index or "indexname" not in cells or texts["indexname"].str.fullmatch(r"\d*").all():
        cells = cells.assign(indexname=index or _index_in(file_name))
    return replace(sheet, cells=cells)


def _index_in(file_name: str) -> str:
    words = re.split(r"[_ (]+", re.sub(r"-(?=[A-Za-z])", " ", PurePath(file_name).stem))
    if name := " ".join(takewhile(lambda word: not _ENDS_A_NAME.match(word), words)).strip():
        return name
    raise AgencyError("neither its columns nor its name give its index. Pass --index.")


def _tickers(cell: Any, line: int) -> set[str]:
    """Some lists mark a ticker that was later given to another company with a month, as in ABC-199702."""
    written = re.split(r"[,;|]", re.sub(r"""[][{}'"]""", "", cell)) if isinstance(cell, str) else []
    found = {canonical_ticker(re.sub(r"-\d{6}$", "", one.strip())) for one in written if one.strip()}
    if odd := sorted(one for one in found if not re.fullmatch(TICKER_PATTERN, one)):
        raise AgencyError(f"line {line}: {odd[0][:40]!r} is not a ticker. Correct that line.")
    return found


def clean_memberships(rows: pd.DataFrame, rejected: RejectedRows, _: datetime) -> pd.DataFrame:
    """One row for each statement: a period, or that a ticker was added, removed or listed on a day."""
    rows = rejected.drop(rows, rows["index_name"].fillna("").map(index_key) == "", "it names no index")
    rows = rows.assign(end_date=rows["end_date"].fillna(rows["last_date"] + pd.Timedelta(days=1)))
    has_periods = rows[["start_date", "end_date"]].notna().any(axis=None) or rows["date"].isna().all()
    stated = pd.DataFrame((_periods if has_periods else _changes)(rows, rejected), columns=_COLUMNS).astype(
        {"index_name": "str", "ticker": "str", "start_date": "datetime64[us]", "end_date": "datetime64[us]"}
    )
    for index, own in stated.groupby("index_name"):
        rejected.notes.append(f"to trade only its members, set member_of: {index} in policy/universe.yaml")
        if own["statement"].isin(["added", "removed"]).all():
            rejected.notes.append(
                "changes do not name the members that never came or left; "
                f"also import one dated list of all members, with --index {index!r}"
            )
    return stated.drop_duplicates(_COLUMNS[1:]).set_index("line").rename_axis(None)


def _periods(rows: pd.DataFrame, rejected: RejectedRows) -> Iterator[tuple[Any, ...]]:
    rows = rejected.drop(rows, rows["ticker"].isna(), "ticker is empty")
    rows = rejected.drop(rows, rows["end_date"] < rows["start_date"], "it ends before it starts")
    rows = rejected.drop(rows, rows["end_date"] == rows["start_date"], "it ends on its first day", is_harmless=True)
    rows = rejected.drop(rows, rows.duplicated(), "repeats an earlier row", is_harmless=True)
    rows = rows.sort_values("start_date", na_position="first", kind="stable")
    same = rows.groupby(["index_name", "ticker"])
    overlaps = (same.cumcount() > 0) & ~(same["end_date"].shift() <= rows["start_date"])
    rows = rejected.drop(rows, overlaps, "it overlaps another period of its ticker")
    yield from rows.assign(statement="period")[_COLUMNS[1:]].itertuples(name=None)


def _changes(rows: pd.DataFrame, rejected: RejectedRows) -> Iterator[tuple[Any, ...]]:
    rows = rejected.drop(rows, rows["date"].isna(), "date is empty")
    has_actions = rows["action"].notna().any() and rows[["added", "removed"]].isna().all(axis=None)
    statements = rows["action"].str.lower().map(_ACTIONS) if has_actions else "listed"
    rows = rows.assign(statement=statements, line=rows.index)
    rows = rejected.drop(rows, rows["statement"].isna(), "its action is neither added nor removed")
    lists: dict[str, dict[pd.Timestamp, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))

    def change(line: int, index: str, ticker: str, statement: str, day: pd.Timestamp) -> tuple[Any, ...]:
        return line, index, ticker, statement, *((None, day) if statement == "removed" else (day, None))

    for row in rows.to_dict("records"):
        line, index, day = row["line"], row["index_name"], row["date"]
        for column, statement in (
            *((one, one) for one in ("added", "removed")),
            *(("tickers", None), ("ticker", None)),
        ):
            for ticker in sorted(_tickers(row[column], line)):
                if (statement or row["statement"]) == "listed":
                    lists[index][day][ticker] = line
                else:
                    yield change(line, index, ticker, statement or row["statement"], day)
    for index, by_day in lists.items():
        before: dict[str, int] = {}
        for day, members in sorted(by_day.items()):  # Only the first list is kept whole.
            for ticker in sorted(members.keys() ^ before.keys()):
                statement = "listed" if not before else "joined" if ticker in members else "removed"
                yield change(members.get(ticker) or min(members.values()), index, ticker, statement, day)
            before = members


class _Event(NamedTuple):
    day: pd.Timestamp
    statement: str
    ticker: str
    source: "Source"
    line: int


_EVER = pd.Timestamp.min
_WITHIN_A_DAY = ("removed", "period", "joined", "added", "listed")


def periods_of(sources: Sequence["Source"]) -> pd.DataFrame:
    """The table. Sources come in order of precedence."""
    events, names = defaultdict[str, list[_Event]](list), dict[str, str]()
    for source, rows in _without_conflicts(sources):
        for line, index, ticker, statement, start, end in rows[_COLUMNS[1:]].itertuples(name=None):
            own = events[names.setdefault(index_key(index), index)]
            if statement != "removed":
                own.append(_Event(_EVER if pd.isna(start) else start, statement, ticker, source, line))
            if not pd.isna(end):
                own.append(_Event(end, "removed", ticker, source, line))
    doubts = defaultdict[tuple["Source", str], list[int]](list)
    found = [(index, *period) for index, own in events.items() for period in _follow(own, doubts)]
    for (source, reason), lines in doubts.items():
        source.rejected.flag(pd.DataFrame(index=lines), [True] * len(lines), reason)
    table = pd.DataFrame(found, columns=["index_name", "ticker", "start_date", "end_date", "source"])
    table = table.astype(dict.fromkeys(table, "str") | dict.fromkeys(("start_date", "end_date"), "datetime64[us]"))
    starts = table["start_date"].fillna(pd.Timestamp(0)).to_numpy()
    table["available_at"] = np.where(table["start_date"].isna(), np.datetime64(0, "us"), new_york_moments(starts))
    return table.sort_values(["index_name", "ticker", "start_date"], na_position="first", ignore_index=True)


def _without_conflicts(sources: Sequence["Source"]) -> Iterator[tuple["Source", pd.DataFrame]]:
    """Of two periods with one start and different ends, the earlier source's stays."""
    seen, ends = set[tuple[str, ...]](), dict[tuple[str, ...], str]()
    for source in sources:
        texts = source.rows[_COLUMNS[1:]].astype("str").fillna("").itertuples(index=False, name=None)
        stated = [(index_key(index), *rest) for index, *rest in texts]
        differs = [one[2] == "period" and bool(one[4]) and ends.setdefault(one[:4], one[4]) != one[4] for one in stated]
        kept = {one for one, is_other in zip(stated, differs, strict=True) if not is_other}
        source.added, source.already_stored = len(kept - seen), len(kept & seen)
        seen |= kept
        reason = "another file ends this period on another day, which stays; --replace reverses that"
        yield source, source.rejected.drop(source.rows, differs, reason, is_harmless=True)


def _follow(events: list[_Event], doubts: dict[tuple["Source", str], list[int]]) -> Iterator[tuple[Any, ...]]:
    """Walks through one index's history, and yields ticker, start, end and source."""
    members, last_left = dict[str, _Event](), dict[str, pd.Timestamp]()
    has_changes = has_list = False

    def period(first: _Event, end: pd.Timestamp | None) -> tuple[Any, ...]:
        return first.ticker, None if first.day == _EVER else first.day, end, first.source.name

    ordered = sorted(events, key=lambda event: (event.day, _WITHIN_A_DAY.index(event.statement)))
    for (day, statement), group in groupby(ordered, key=lambda event: event[:2]):
        today = {event.ticker: event for event in reversed(list(group))}
        for ticker, event in today.items():
            is_new = ticker not in members and ticker not in last_left
            if statement == "removed":
                if ticker in members or (is_new and not has_list):
                    yield period(members.pop(ticker, event._replace(day=_EVER)), day)
                    last_left[ticker] = day
                elif last_left.get(ticker) != day:
                    doubts[event.source, "removes a ticker that was no member then, and changes nothing"].append(
                        event.line
                    )
            elif ticker not in members:
                # The changes before the first list would have named it, had it joined in their time.
                was_always = statement == "listed" and is_new and has_changes and not has_list
                members[ticker] = event._replace(day=_EVER) if was_always else event
            elif statement in ("added", "period") and members[ticker].day != day:
                doubts[event.source, "adds a ticker that was a member already; the earlier start stays"].append(
                    event.line
                )
        if statement == "listed":
            for ticker in sorted(members.keys() - today.keys()):
                yield period(members.pop(ticker), day)
                last_left[ticker] = day
        has_list |= statement == "listed"
        has_changes |= statement == "added"
    yield from (period(first, None) for first in members.values())
