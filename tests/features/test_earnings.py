"""What each session knows, or estimates, of a company's next release."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.core.policy.bundle import Policy
from agency_assets.features.earnings import earnings_features
from agency_assets.market.market import Market
from resources.storage.home import Home
from tests.support.homes import analysed, bars, day, load, review, set_policy, set_reviews

REGULAR = "2022-02-03 2022-05-05 2022-08-04 2022-11-03 2023-02-02 2023-05-04 2023-08-03 2023-11-02 2024-02-01"
BROADCOM = """2021-03-04 2021-06-03 2021-09-02 2021-12-09 2022-03-03 2022-05-26 2022-09-01 2022-12-08
2023-03-02 2023-06-01 2023-08-31 2023-12-07 2024-03-07 2024-06-12"""


@pytest.fixture
def home(empty_home):
    set_reviews(empty_home, AAA=review())
    load(empty_home, "bars.parquet", bars("AAA", [50] * 700, last="2024-12-31"))
    return empty_home


def report(home, days, name="filed.csv"):
    """Releases that are known only once they have happened, after the close."""
    rows = "".join(f"AAA,{one},reported,{one}T21:30Z\n" for one in days.split())
    load(home, name, f"ticker,date,status,reported_at\n{rows}", kind="earnings")


def schedule(home, days, others=""):
    rows = [f"AAA,{one}\n" for one in days.split()] + [f"BBB,{one}\n" for one in others.split()]
    load(home, "calendar.csv", "ticker,date\n" + "".join(rows), kind="earnings")


def file_reports(home, days):
    rows = "".join(f"AAA,{one},10-Q,{one}\n" for one in days.split())
    load(home, "filings.csv", f"ticker,accession,form,filed\n{rows}", kind="filings")


def earliest(home, *sessions):
    return [str(analysed(home, session)["AAA"]["next_earnings_date"]) for session in sessions]


def test_an_estimate_stays_pending_until_the_release_is_seen(home):
    report(home, BROADCOM)
    assert earliest(home, "2024-04-01", "2024-06-11", "2024-06-12") == ["2024-05-20", "2024-06-11", "2024-06-12"]
    assert "earnings_overdue" not in analysed(home, "2024-06-07")["AAA"]["warnings"]
    assert "earnings_overdue" in analysed(home, "2024-06-12")["AAA"]["warnings"]


def test_a_late_release_widens_the_margin_from_the_session_that_knows_it(home):
    report(home, BROADCOM)
    assert earliest(home, "2024-06-13") == ["2024-08-16"]  # 2024-08-29, less the 13 days by which it was late.


def test_an_early_release_settles_its_estimate_and_widens_the_margin(home):
    report(home, f"{REGULAR} 2024-04-15")
    assert earliest(home, "2024-04-15", "2024-04-16") == ["2024-04-22", "2024-07-15"]


def test_the_setting_is_the_least_margin(home):
    report(home, REGULAR)
    set_policy(home, "data", earnings_margin_days=3)
    assert earliest(home, "2024-03-01") == ["2024-04-29"]


@pytest.mark.parametrize("days", ["2024-02-01", REGULAR.replace("2023-05-04", "")])
def test_a_short_history_or_a_hole_in_it_skips_no_quarter(home, days):
    report(home, days)
    assert earliest(home, "2024-03-01") == ["2024-04-22"]


def test_a_company_whose_data_stops_ends_as_unknown_and_says_so(home):
    report(home, REGULAR)
    pending, unknown = (analysed(home, session)["AAA"] for session in ("2024-08-30", "2024-09-03"))
    assert (pending["next_earnings_date"], pending["has_earnings_calendar"]) == (day("2024-08-30"), True)
    assert (unknown["next_earnings_date"], unknown["has_earnings_calendar"]) == (None, False)
    assert "no_earnings_calendar" in unknown["warnings"]


def test_a_warning_weeks_ahead_is_not_taken_for_the_results(home):
    report(home, f"{REGULAR} 2024-04-08 2024-05-02")
    file_reports(home, f"{REGULAR} 2024-05-10")
    assert earliest(home, "2024-04-09", "2024-05-03", "2024-05-13") == ["2024-04-22", "2024-07-22", "2024-07-22"]


def test_results_that_come_weeks_early_count_once_the_report_follows(home):
    report(home, f"{REGULAR} 2024-04-15")
    file_reports(home, f"{REGULAR} 2024-04-17")
    assert earliest(home, "2024-04-16", "2024-04-18") == ["2024-04-22", "2024-07-15"]


@pytest.mark.parametrize("scheduled", ["2024-05-02", "2024-05-03"])
def test_a_release_that_is_out_before_the_open_is_no_longer_ahead(home, scheduled):
    report(home, REGULAR)
    file_reports(home, REGULAR)
    schedule(home, scheduled)
    load(
        home, "out.csv", "ticker,date,status,reported_at\nAAA,2024-05-02,reported,2024-05-02T11:00Z\n", kind="earnings"
    )
    assert earliest(home, "2024-05-01", "2024-05-02") == [scheduled, "2024-07-22"]


def test_beyond_its_horizon_a_calendar_is_estimated_like_past_filings(home):
    schedule(home, f"{REGULAR} 2024-05-09")
    assert earliest(home, "2024-03-01", "2024-04-08", "2024-04-09") == ["2024-04-22", "2024-04-22", "2024-05-09"]


def test_a_calendar_that_goes_on_clears_its_days_but_not_beyond_the_margin(home):
    schedule(home, REGULAR, others="2024-05-01 2024-05-20 2024-06-10")
    assert earliest(home, "2024-04-01", "2024-04-29", "2024-05-14") == ["2024-05-02", "2024-05-12", "2024-05-14"]


def test_a_calendar_clears_nothing_for_a_company_that_it_does_not_follow(home):
    report(home, REGULAR)
    schedule(home, "", others="2024-05-20")
    assert earliest(home, "2024-04-29") == ["2024-04-29"]


def test_a_calendar_that_gives_short_notice_clears_nothing(home):
    rows = "AAA,2024-02-01,2024-01-25\nBBB,2024-05-20,2024-03-01\n"
    load(home, "calendar.csv", f"ticker,date,announced\n{rows}", kind="earnings")
    assert earliest(home, "2024-04-29") == ["2024-04-29"]


def test_an_imported_estimate_counts_but_one_stored_for_a_filing_does_not(home):
    report(home, REGULAR)
    load(home, "stored.csv", "ticker,date,status\nAAA,2024-08-01,estimated\n", kind="earnings")
    assert earliest(home, "2024-09-03") == ["None"]
    load(home, "guess.csv", "ticker,date,status\nAAA,2024-09-25,estimated\n", kind="earnings")
    assert earliest(home, "2024-09-03", "2024-10-15") == ["2024-09-15", "2024-10-15"]


def random_files(random):
    """Irregular releases of every status, with holes, extra filings and ends, and the reports that follow them."""
    releases, reports = [], []
    for ticker in ("AAA", "BBB", "CCC", "DDD", "EEE", "FFF"):
        for quarter in range(random.integers(20, 27)):
            usual = date(2019, 1, 20) + timedelta(days=91 * quarter + int(random.integers(-20, 20)))
            for status in random.choice(["reported", "scheduled", "estimated"], random.integers(4)):
                when = usual + timedelta(days=int(random.choice([0, 0, 1, -16])))
                notice = {"reported": random.uniform(-1, -0.3), "scheduled": 31, "estimated": 100}[status]
                releases.append((ticker, when, status, pd.Timestamp(when, tz="UTC") - pd.Timedelta(days=notice)))
            filed = usual + timedelta(days=int(random.integers(25)))
            reports.append((ticker, str(filed), "10-Q", filed, pd.Timestamp(filed, tz="UTC") + pd.Timedelta(hours=22)))
    earnings = pd.DataFrame(releases, columns=["ticker", "date", "status", "reported_at"])
    earnings["reported_at"] = earnings["reported_at"].dt.floor("s")
    filings = pd.DataFrame(reports, columns=["ticker", "accession", "form", "filed", "accepted"])
    return earnings.drop_duplicates(["ticker", "date", "status"]), filings


def outlooks(root, earnings, filings, sessions):
    home, tickers = Home.create(root, "replay", Policy()), sorted(set(earnings["ticker"]))
    load(home, "earnings.csv", earnings, kind="earnings")
    load(home, "filings.csv", filings, kind="filings")
    market = Market(home.lake, sessions, tickers)
    cells = market.cells(*np.divmod(np.arange(len(sessions) * len(tickers)), len(tickers)))
    columns = [column.tolist() for column in earnings_features(market, cells, DataPolicy()).values()]
    rows = list(zip(*columns, strict=True))
    return {session: rows[place * len(tickers) :][: len(tickers)] for place, session in enumerate(sessions)}


@pytest.mark.parametrize("seed", range(3))
def test_a_session_in_a_years_batch_equals_that_session_alone_without_any_later_row(tmp_path, seed):
    random, year = np.random.default_rng(seed), nyse().between(date(2024, 1, 1), date(2024, 12, 31))
    earnings, filings = random_files(random)
    batch = outlooks(tmp_path / "whole", earnings, filings, year)
    assert len({row[1:4] for rows in batch.values() for row in rows}) >= 3
    for session in random.choice(year, 8, replace=False):
        then = earnings[earnings["reported_at"] <= as_of(session)], filings[filings["accepted"] <= as_of(session)]
        assert outlooks(tmp_path / str(session), *then, [session]) == {session: batch[session]}
