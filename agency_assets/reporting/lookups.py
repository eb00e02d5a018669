"""Stored rows as they are: for a user's own query, for an assistant, and for lists."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple

import duckdb

from agency_assets.core.errors import AgencyError
from resources.storage.lake import ParquetLake
from resources.storage.queries import Row, Views

_MATCHES = "($1 is null or ticker = $1) and ($2 is null or session = $2)"
_NEWEST = "order by session desc limit 1"
_WITHOUT_CHARTS = (
    "* exclude (prices) replace (if(backtest is null, null, struct_update(backtest, curve := null)) as backtest)"
)
"""A research report's daily series would be most of the answer."""
_REPORTS = """(
    select 'validation' as kind, session, null::varchar as ticker from go_no_go
    union all select 'research', session, ticker from research_report
)"""


class ListedResearch(NamedTuple):
    session: date
    ticker: str
    company: str | None
    stance: str | None
    status: str
    label: str
    exclusion: str | None
    risk: str
    policy_hash: str


@contextmanager
def user_query(lake: ParquetLake, query: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """The column names, and the rows as they are fetched."""
    try:
        with (views := Views(lake)).connection as connection:
            statements = connection.extract_statements(query)
            if not statements or any(one.type.name not in ("SELECT", "EXPLAIN") for one in statements):
                raise AgencyError("The views are read-only. Give a query, such as: select * from trades")
            yield views.execute_for_user(query)
    except duckdb.Error as error:
        raise AgencyError(str(error)) from error


def prices(
    lake: ParquetLake, ticker: str, first: date | None, last: date | None, limit: int, is_adjusted: bool = False
) -> list[Row]:
    rest = ", total_return_index from adjusted_bars" if is_adjusted else " from bars"
    query = f"select date, open, high, low, close, volume{rest} where ticker = ? and date between ? and ?"
    return Views(lake).rows(f"{query} order by date desc limit ?", ticker, first or date.min, last or date.max, limit)


def snapshot(lake: ParquetLake, ticker: str, session: date | None) -> list[Row]:
    return Views(lake, session).rows(f"from feature_snapshot where {_MATCHES} {_NEWEST}", ticker, session)


def decisions(lake: ParquetLake, ticker: str | None, session: date | None, limit: int) -> list[Row]:
    query = f"from cio_decision where {_MATCHES} order by session desc, ticker limit $3"
    return Views(lake, session).rows(query, ticker, session, limit)


def verdict(lake: ParquetLake, session: date | None) -> list[Row]:
    return Views(lake, session).rows(f"from go_no_go where $1 is null or session = $1 {_NEWEST}", session)


def research_report(lake: ParquetLake, ticker: str, session: date | None) -> list[Row]:
    query = f"select {_WITHOUT_CHARTS} from research_report where {_MATCHES} {_NEWEST}"
    return Views(lake, session).rows(query, ticker, session)


def reports(lake: ParquetLake, ticker: str | None, session: date | None, limit: int) -> list[Row]:
    query = f"from {_REPORTS} where {_MATCHES} order by session desc, kind, ticker limit $3"
    return Views(lake, session).rows(query, ticker, session, limit)


def research_list(lake: ParquetLake) -> list[ListedResearch]:
    columns = "session, ticker, company, stance, status, label, exclusion, risk.level as risk, policy_hash"
    return Views(lake).typed(ListedResearch, f"select {columns} from research_report order by session desc, ticker")
