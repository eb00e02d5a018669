"""The contraction pattern, the implied growth, multiples against peers, and the last release."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.policy.analysis import DataPolicy
from agency_assets.core.policy.bundle import Policy
from agency_assets.features.contraction import contraction_features
from agency_assets.features.last_release import release_features
from agency_assets.features.valuation import implied_growth, valuation_features
from agency_assets.market.market import Cells, Market
from resources.storage.home import Home
from tests.features.test_earnings import random_files
from tests.support.homes import analysed, bars, day, load, review, set_reviews, sql

PATTERN = ("vcp_count", "vcp_depth", "vcp_volume", "price_vs_pivot")
RELEASE = ("release_reaction", "release_drift", "release_age")


def numbers(home, sessions, names=PATTERN + RELEASE):
    """Per session, a row per ticker."""
    market = Market(home.lake, sessions)
    cells = market.cells(*np.divmod(np.arange(len(sessions) * len(market.tickers)), len(market.tickers)))
    features = contraction_features(market, cells) | release_features(market, cells, DataPolicy())
    return np.column_stack([features[name] for name in names]).reshape(len(sessions), -1, len(names))


def on(home, session, names):
    return [None if np.isnan(one) else one for one in numbers(home, [day(session)], names)[0, 0]]


def load_with_split(home, frame, ex_date):
    is_before = frame["date"] < day(ex_date)
    frame.loc[is_before, ["open", "high", "low", "close"]] *= 4
    frame.loc[is_before, "volume"] //= 4
    load(home, "splits.csv", f"ticker,date,ratio\nAAA,{ex_date},4\n")
    load(home, "bars.parquet", frame)


def base(*lows):
    """Spans of 15 bars under a high of 100, each with one dip, and then a close at 103."""
    frame = bars("AAA", [*[99] * 15 * len(lows), 103], volume=1_000_000).assign(low=lambda rows: rows["close"])
    frame["high"] = frame["close"] + 1
    frame.loc[7 + 15 * np.arange(len(lows)), "low"] = lows
    frame.loc[len(frame) - 16 : len(frame) - 2, "volume"] = 600_000
    return frame


@pytest.mark.parametrize(
    ("lows", "count"), [((76, 88, 94, 97), 3), ((90, 88, 94, 97), 2), ((76, 88, 96.5, 97), 0), ((88, 94, 97), None)]
)
def test_contractions_count_back_from_the_last_swing_across_a_split(empty_home, lows, count):
    load_with_split(empty_home, base(*lows), "2024-02-20")
    volume = None if count is None else 0.6
    assert on(empty_home, "2024-03-04", PATTERN) == pytest.approx([count, 0.03, volume, 0.03])


def test_the_implied_growth_is_the_one_at_which_the_cash_flows_are_worth_the_price():
    # At 10 %, growth cancels the discount: ten years of 1, and 1.025 / 0.075 for the rest. At 2.5 %, only that.
    without_growth = 6.144567 + 0.385543 * 13.666667
    found = implied_growth(np.array([23.666667, 13.666667, without_growth, np.nan, 0.5, 1e5]))
    assert found == pytest.approx([0.1, 0.025, 0, np.nan, np.nan, np.nan], abs=1e-5, nan_ok=True)


def test_a_multiple_is_compared_with_the_approved_tickers_of_its_first_theme_in_its_session():
    rows = [
        *[(0, ["ai"], "APPROVED", multiple) for multiple in (2, 3, 4, 6, 10, np.nan)],
        (0, ["water", "ai"], "APPROVED", 20),
        (0, ["ai"], "EXCLUDED", 100),
        (0, [], "EXCLUDED", 7),
        *[(1, ["ai"], "APPROVED", multiple) for multiple in (1, 1, 2, 4, 4)],
        *[(2, ["ai"], "APPROVED", multiple) for multiple in (1, 2, 3, 4)],
    ]
    session, themes, status, sales = zip(*rows, strict=True)
    multiples = {f"valuation_{name}_multiple": np.full(len(rows), np.nan) for name in ("fcf", "earnings")}
    found = valuation_features(
        pa.table({"themes": list(themes), "status": list(status)}),
        Cells(*[np.array(session)] * 6),
        multiples | {"valuation_sales_multiple": np.array(sales)},
    )
    expected = [-0.6, -0.4, -0.2, 0.2, 1, np.nan, np.nan, 19, np.nan, -0.5, -0.5, 0, 1, 1, *[np.nan] * 4]
    assert found["sales_multiple_vs_peers"] == pytest.approx(expected, nan_ok=True)
    assert np.isnan(found["earnings_multiple_vs_peers"]).all()


def release(home, *rows):
    """It closes at 100 until Monday 26 February, and then at 110, 121, 121 and 133.1."""
    load_with_split(home, bars("AAA", [*[100] * 150, 110, 121, 121, 133.1]), "2024-02-28")
    lines = "".join(f"AAA,{row}\n" for row in rows)
    load(home, "earnings.csv", f"ticker,date,status,reported_at\n{lines}", kind="earnings")


BEFORE_THE_OPEN, AFTER_THE_CLOSE = (f"2024-02-27,reported,2024-02-27T{time}Z" for time in ("12:00", "21:05"))
IN_A_CALENDAR, LAST_QUARTER = "2024-02-27,scheduled,", "2023-11-28,scheduled,"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([BEFORE_THE_OPEN], [0.1, 0.21, 3]),
        ([AFTER_THE_CLOSE], [0.1, 0.1, 2]),
        (["2024-02-28,reported,2024-02-27T23:00Z"], [0.1, 0.1, 2]),
        ([IN_A_CALENDAR, "2024-03-12,scheduled,"], [0.21, 0.1, 2]),
        ([BEFORE_THE_OPEN, "2024-02-28,scheduled,"], [0.1, 0.21, 3]),
        (["2024-02-27,reported,2024-03-01T12:00Z"], [0.21, 0.1, 2]),
        (["2024-02-27,estimated,", "2023-10-24,scheduled,"], [None] * 3),
    ],
)
def test_the_reaction_spans_the_closes_around_the_release(empty_home, rows, expected):
    release(empty_home, *rows)
    assert on(empty_home, "2024-03-04", RELEASE) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("row", "reactions"),
    [(BEFORE_THE_OPEN, [None, 0.1, 0.1]), (AFTER_THE_CLOSE, [0, None, 0.1]), (IN_A_CALENDAR, [0, None, 0.21])],
)
def test_a_new_release_ends_the_old_reaction_and_has_none_until_its_close(empty_home, row, reactions):
    release(empty_home, LAST_QUARTER, row)
    found = [on(empty_home, f"2024-02-{number}", RELEASE)[0] for number in (27, 28, 29)]
    assert found == pytest.approx(reactions)


def test_the_manifest_names_the_last_release_if_that_is_the_newest_row_used(empty_home):
    release(empty_home, BEFORE_THE_OPEN)
    load(empty_home, "calendar.csv", "ticker,date,announced\nAAA,2024-05-28,2024-01-02\n", kind="earnings")
    set_reviews(empty_home, AAA=review())
    load(empty_home, "spy.parquet", bars("SPY", [100] * 154))
    row = analysed(empty_home, "2024-03-04")["AAA"]
    assert row["next_earnings_date"] == day("2024-05-28")
    assert row["source_manifest"]["earnings"]["source"] == "earnings.csv"


def test_a_session_in_a_years_batch_equals_that_session_alone_with_another_future(tmp_path):
    random, year = np.random.default_rng(0), nyse().between(date(2024, 1, 1), date(2024, 12, 31))
    earnings, _ = random_files(random)
    walks = {
        ticker: (100 * np.exp(random.normal(0, 0.02, 600).cumsum())).round(2) for ticker in earnings["ticker"].unique()
    }
    prices = pd.concat([bars(ticker, walks[ticker], last="2024-12-31") for ticker in sorted(walks)], ignore_index=True)

    def home_with(name, prices, earnings):
        home = Home.create(tmp_path / name, "replay", Policy())
        load(home, "bars.parquet", prices)
        load(home, "earnings.csv", earnings, kind="earnings")
        return home

    batch = numbers(home_with("whole", prices, earnings), year)
    assert 0.3 < np.isfinite(batch[:, :, len(PATTERN)]).mean() < 1
    pending = np.flatnonzero((np.diff(np.isnan(batch[:, :, -1]).astype(int), axis=0) > 0).any(axis=1)) + 1
    for place in {*pending[:3], *pending[:3] + 1}:
        session, falsified = year[place], prices.copy()
        falsified.loc[falsified["date"] >= session, ["open", "high", "low", "close"]] *= 1.3
        home = home_with(str(session), falsified, earnings[earnings["reported_at"] <= as_of(session)])
        np.testing.assert_array_equal(numbers(home, [session])[0], batch[place])


def test_the_demo_fills_every_number_so_that_the_replays_own_properties_cover_them(demo_history):
    names = (*PATTERN, *RELEASE, "implied_growth", "sales_multiple_vs_peers", "earnings_multiple_vs_peers")
    [counts] = sql(demo_history, f"select {', '.join(f'count({name})' for name in names)} from feature_snapshot")
    assert min(counts) > 0, counts
