from datetime import UTC, datetime

import pandas as pd
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.importer import forget_files
from agency_assets.ingest.rebuild import mend_raw_data
from tests.support.homes import day, load

LONG = "ticker,date,name,value,known_at\n"


def stored(home, *columns):
    return [tuple(row.values()) for row in home.lake.everything(tables.SIGNALS).select(columns).to_pylist()]


def known_times(home):
    return [f"{moment:%m-%d %H:%M}" for (moment,) in stored(home, "available_at")]


def test_a_value_is_known_at_its_stated_time_or_else_at_the_close(empty_home):
    times = {"A": "2024-03-01 18:30-05:00", "B": "2024-03-01 22:00", "C": "2024-03-04", "D": ""}
    report = load(empty_home, "x.csv", LONG + "".join(f"{one},2024-03-01,a,1,{at}\n" for one, at in times.items()))
    assert known_times(empty_home) == ["03-01 23:30", "03-01 22:00", "03-05 04:59", "03-01 21:00"]
    assert [issue.first_line for issue in report.source.rejected.flagged] == [5]


def test_without_known_times_the_close_counts_and_the_import_says_so(empty_home):
    report = load(empty_home, "My Model.csv", "ticker,date,value\nA,2024-06-30,1\nA,2024-07-03,2\n", kind="signals")
    assert known_times(empty_home) == ["06-30 20:00", "07-03 17:00"]
    assert stored(empty_home, "name") == [("my_model",)] * 2
    assert "first used in the next session" in " ".join(report.source.rejected.notes)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_wide_file_gives_a_signal_for_each_column_of_numbers(empty_home, name):
    columns = {"Symbol": ["A", "B"], "date": day("2024-03-01"), "known": day("2024-03-04"), "sector": "Tech"}
    report = load(empty_home, name, pd.DataFrame(columns | {"My Score": [0.5, None], "12m": [float("inf"), -2]}))
    assert stored(empty_home, "name", "ticker", "value") == [("my_score", "A", 0.5), ("signal_12m", "B", -2)]
    assert known_times(empty_home) == ["03-05 04:59"] * 2
    assert [issue.reason for issue in report.source.rejected.set_aside] == ["value is not a number ('inf')"]
    assert "'sector'" in report.source.rejected.notes[-1]


def test_a_revision_leaves_earlier_sessions_alone_and_can_be_taken_back(empty_home):
    load(empty_home, "first.csv", LONG + "A,2024-03-01,a,1,2024-03-01\n")
    load(empty_home, "second.csv", LONG + "A,2024-03-01,a,2,2024-03-04\n")
    known = [empty_home.lake.known(tables.SIGNALS, as_of(day(f"2024-03-0{one}"))) for one in (1, 4, 5)]
    assert [rows["value"].to_pylist() for rows in known] == [[], [1], [1, 2]]
    forget_files(empty_home, ["second.csv"], datetime.now(UTC))
    assert stored(empty_home, "value") == [(1,)]


def test_conflicts_are_set_aside_unless_replaced_and_a_lost_file_is_rebuilt(empty_home):
    load(empty_home, "signals.csv", "ticker,date,a\nA,2024-03-01,1\nB,2024-03-01,1\nB,2024-03-01,2\n")
    load(empty_home, "signals-2.csv", "ticker,date,a\nA,2024-03-01,3\n")
    assert stored(empty_home, "ticker", "value") == [("A", 1)]
    load(empty_home, "signals-2.csv", "ticker,date,a\nA,2024-03-01,3\n", replace=True)
    empty_home.lake.files(tables.SIGNALS)[0].unlink()
    mend_raw_data(empty_home)
    assert stored(empty_home, "ticker", "value") == [("A", 3)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *(("signals.csv", f"ticker,date,{one}\nA,2024-03-01,1\n", "my_") for one in ("Close", "rank", "RSI 14")),
        ("signals.csv", "ticker,date,a %,a\nA,2024-03-01,1,2\n", "would both be named a"),
        ("signals.csv", "ticker,date,a\nA,2024-03-01,high\n", "no column of numbers"),
        ("ALPHA signals.csv", "date,a\n2024-03-01,1\n", "--ticker"),
        ("dividends.csv", "ticker,date,paid,known\nA,2024-03-01,1,2024-03-01\n", "no amount column"),
    ],
)
def test_a_file_that_cannot_be_read_as_meant_is_refused(empty_home, name, content, message):
    with pytest.raises(AgencyError, match=message):
        load(empty_home, name, content)
