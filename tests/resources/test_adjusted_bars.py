"""The view of prices on today's split basis."""

import json

import duckdb
import pytest

from agency_assets.reporting import lookups
from resources.storage.queries import Views
from tests.support.homes import bars, load

QUERY = "select close, volume, total_return_index from adjusted_bars where ticker = 'AAA' order by date"


@pytest.fixture
def home(empty_home):
    """A split on Tuesday, a dividend on Wednesday, which has no bar, and a spin-off on Friday."""
    splits = "AAA,2024-02-27,4,split\nAAA,2024-03-01,1.25,spinoff\nAAA,2150-01-05,2,split\n"
    load(empty_home, "splits.csv", f"ticker,date,ratio,kind\n{splits}")
    load(empty_home, "bars.csv", bars("AAA", [400, 100, 99, 99, 79.2], volume=1000).drop(2))
    load(empty_home, "more_bars.csv", bars("BBB", [10, 11]))
    load(empty_home, "dividends.csv", "ticker,date,amount\nAAA,2024-02-28,1\nAAA,2020-01-02,3\n")
    return empty_home


def test_splits_spin_offs_and_dividends_neither_gain_nor_lose(home):
    expected = [pytest.approx(row) for row in ((80, 4000, 1), (80, 1000, 1), (79.2, 1000, 1), (79.2, 1000, 1))]
    with duckdb.connect(home.database, read_only=True) as analyst:
        assert analyst.execute(QUERY).fetchall() == expected
    with lookups.user_query(home.lake, QUERY) as (_, rows):
        assert list(rows) == expected


def test_the_index_starts_at_the_first_bar_whatever_is_asked(home):
    [newest] = lookups.prices(home.lake, "BBB", None, None, 1, is_adjusted=True)
    assert (newest["close"], newest["total_return_index"]) == pytest.approx((11, 1.1))


def test_an_open_window_follows_a_new_split(home):
    views, query = Views(home.lake), "select min(close) from adjusted_bars where ticker = 'BBB'"
    assert views.value(query) == 10
    load(home, "more_splits.csv", "ticker,date,ratio,kind\nBBB,2024-06-03,2,split\n")
    assert views.value(query) == 5


def test_a_query_of_one_ticker_reads_only_its_bars(home):
    with duckdb.connect(home.database, read_only=True) as analyst:
        [(_, plan)] = analyst.execute(f"explain (format json) {QUERY}").fetchall()

    def scans(node):
        own = [node["extra_info"]] if "volume" in node["extra_info"].get("Projections", ()) else []
        return [scan for child in node["children"] for scan in scans(child)] if node["children"] else own

    assert ["AAA" in str(scan.get("Filters")) for scan in scans(json.loads(plan)[0])] == [True]
