"""Nine years of real prices. The data is not shipped; AGENCY_TEST_DATA names its folder."""

from datetime import UTC, datetime

import pytest

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.universe.starter import starter_list
from resources.storage.home import Home
from tests.support.homes import DATA, day, replay, review, sql
from tests.support.invariants import violations

EXCLUDED = ("XOM", "LMT", "AVAV", "PLTR", "MO", "DKNG", "KMI", "TXT")
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="real market data is not here")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    reviews = starter_list().reviews | dict.fromkeys(EXCLUDED, review())
    home = Home.create(
        tmp_path_factory.mktemp("real") / "home", "replay", Policy(candidates=Candidates(reviews=reviews))
    )
    import_files(home, [DATA / "us-stocks"], ImportOptions(), datetime.now(UTC), lambda _: None)
    replay(home, day("2017-06-01"), day("2026-03-13"))
    return home


def test_it_trades_in_every_year_and_keeps_every_invariant(home):
    per_year = dict(sql(home, "select year(session), count(*) from trades group by 1"))
    assert sorted(per_year) == list(range(2017, 2027))
    assert sum(per_year.values()) >= 100
    assert violations(home) == {}


def test_nvidia_is_as_it_traded_then(home):
    [(*prices, market_cap)] = sql(
        home,
        "select last_price, sma_20, sma_200, rsi_14, atr_14, macd_line, market_cap_usd "
        "from feature_snapshot where ticker = 'NVDA' and session = '2024-03-04'",
    )
    assert [round(price, 2) for price in prices] == [822.79, 735.13, 484.29, 75.35, 34.83, 50.74]
    assert market_cap == pytest.approx(2.05e12, rel=0.005)


def test_excluded_companies_are_never_approved_despite_a_review(home):
    statuses = sql(home, f"select distinct ticker, status from universe_db where ticker in {EXCLUDED}")
    assert sorted(statuses) == sorted((ticker, "EXCLUDED") for ticker in EXCLUDED)


def test_market_cap_runs_on_through_a_split(home):
    around_the_split = "session between '2024-06-07' and '2024-06-11'"
    caps = f"select market_cap_usd from feature_snapshot where ticker = 'NVDA' and {around_the_split}"
    assert [cap for (cap,) in sql(home, caps)] == pytest.approx([3.01e12] * 3, rel=0.01)
