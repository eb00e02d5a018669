"""Index membership, in each of the forms in which it is published."""

import pandas as pd
import pytest

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from tests.support.homes import load

CHANGES = 'date,add,remove\n2021-03-22,"BBB,BRK.B",AAA\n2022-06-21,AAA,BBB\n'
FROM_CHANGES = ["AAA None 2021-03-22", "AAA 2022-06-21 None", "BBB 2021-03-22 2022-06-21", "BRK-B 2021-03-22 None"]
WIKIPEDIA = """<table><tr><th rowspan="2">Effective Date</th><th colspan="2">Added</th><th colspan="2">Removed</th>
<th rowspan="2">Reason</th></tr><tr><th>Ticker</th><th>Security</th><th>Ticker</th><th>Security</th></tr>
<tr><td>June 21, 2022<sup>[4]</sup></td><td>AAA</td><td>Ace</td><td>BBB</td><td>Bee</td><td>Size.</td></tr>
<tr><td>March 22, 2021</td><td>BBB</td><td>Bee</td><td>AAA</td><td>Ace</td><td>Size.</td></tr>
<tr><td>March 22, 2021</td><td>BRK.B</td><td>Berk</td><td></td><td></td><td>A spin-off.</td></tr></table>"""


def periods(home):
    rows = home.lake.everything(tables.MEMBERSHIPS).to_pylist()
    return [f"{row['ticker']} {row['start_date']} {row['end_date']}" for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CHANGES,
        WIKIPEDIA,
        ",Date,Added,Added,Removed,Removed,Reason\n,Date,Ticker,Security,Ticker,Security,Reason\n"
        '0,"June 21, 2022",AAA,Ace,BBB,Bee,\n1,"March 22, 2021",BBB,Bee,AAA,Ace,\n2,"March 22, 2021",BRK.B,Berk,,,\n',
        "date,action,ticker\n2022-06-21,added,AAA\n2022-06-21,Removed,BBB\n2021-03-22,removed,AAA\n"
        "2021-03-22,added,BBB\n2021-03-22,added,BRK.B\n",
        "ticker,start_date,end_date\nAAA,,2021-03-22\nAAA,2022-06-21,\nBBB,2021-03-22,2022-06-21\n"
        "BRK.B,2021-03-22,9999-12-31\n",
        "symbol,added,removed\nAAA,,2021-03-22\nAAA,2022-06-21,present\nBBB,2021-03-22,2022-06-21\nBRK.B,2021-03-22,\n",
        "ticker,from,thru\nAAA,,2021-03-21\nAAA,2022-06-21,\nBBB,2021-03-22,2022-06-20\nBRK.B,2021-03-22,\n",
    ],
)
def test_each_form_gives_the_same_periods(empty_home, content):
    load(empty_home, "sp500_history.csv", content)
    assert periods(empty_home) == FROM_CHANGES
    assert set(empty_home.lake.everything(tables.MEMBERSHIPS)["index_name"].to_pylist()) == {"sp500"}


def test_typed_dates_are_read_from_parquet(empty_home):
    days = {"start_date": pd.to_datetime(["2021-03-22"]), "end_date": pd.to_datetime([None])}
    load(empty_home, "memberships.parquet", pd.DataFrame({"index_name": "NDX", "ticker": "NA", **days}))
    assert periods(empty_home) == ["NA 2021-03-22 None"]


def test_dated_lists_hold_until_the_next_also_across_files(empty_home):
    load(empty_home, "a.csv", 'date,tickers\n2020-01-02,"AAA,OLD-202006"\n2020-06-01,"AAA,BBB"\n', index="S&P 500")
    load(empty_home, "b.csv", 'date,tickers\n2021-01-04,"BBB,CCC"\n', index="sp500")
    expected = ["AAA 2020-01-02 2021-01-04", "BBB 2020-06-01 None", "CCC 2021-01-04 None", "OLD 2020-01-02 2020-06-01"]
    assert periods(empty_home) == expected


def test_a_list_beside_the_changes_names_those_who_stayed_throughout(empty_home):
    notes = load(empty_home, "changes.csv", CHANGES, index="x").source.rejected.notes
    assert any("never came or left" in note for note in notes)
    load(empty_home, "today.csv", 'date,tickers\n2023-01-03,"AAA,BRK.B,STAY"\n', index="x")
    assert periods(empty_home) == [*FROM_CHANGES, "STAY None None"]


def test_a_newer_file_ends_a_period_and_only_replace_moves_that_end(empty_home):
    def ending(name, end, **options):
        load(empty_home, name, f"index,ticker,start_date,end_date\nx,AAA,2020-01-02,{end}\n", **options)
        return periods(empty_home)

    assert ending("a.csv", "") == ["AAA 2020-01-02 None"]
    assert ending("b.csv", "2021-01-04") == ending("c.csv", "2020-06-01") == ["AAA 2020-01-02 2021-01-04"]
    assert ending("d.csv", "2022-01-03", replace=True) == ["AAA 2020-01-02 2022-01-03"]


def test_a_ticker_that_is_removed_and_added_on_one_day_stays(empty_home):
    load(empty_home, "x_changes.csv", "date,added,removed\n2021-03-22,AAA,AAA\n")
    assert periods(empty_home) == ["AAA None 2021-03-22", "AAA 2021-03-22 None"]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("memberships.csv", CHANGES, "Pass --index"),
        ("x_memberships.csv", "ticker,name\nAAA,Ace\n", "has the columns ticker, start_date"),
        ("x.csv", "ticker,start_date,end_date\nAAA,2021-01-04,2020-01-02\n", "line 2: it ends before"),
        ("x.csv", "ticker,start_date,end_date\nAAA,2020-01-02,soon\n", "line 2: end_date is not a date"),
        ("x.csv", "ticker,start_date,end_date\nAAA,2020-01-02,\nAAA,2021-01-04,\n", "line 3: it overlaps"),
        ("x.csv", "date,added,removed\n2020-01-02,Ace Holdings Inc,\n", "line 2: .* is not a ticker"),
        ("x.csv", "date,ticker,action\n2020-01-02,AAA,add\n2020-01-03,AAA,moved\n", "line 3: its action"),
        ("x.csv", "date,ticker,action\n2020-01-02,AAA,buy\n", "do not say what it holds"),
    ],
)
def test_a_doubtful_file_is_refused(empty_home, name, content, complaint):
    with pytest.raises(AgencyError, match=complaint):
        load(empty_home, name, content)
