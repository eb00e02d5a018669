"""Bars that their neighbours show to be wrong, moves that last, and delistings, from the import to the report."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.suspect_bars import judge_bars
from agency_assets.ingest.source_store import raw_rows
from agency_assets.reporting.replay import replay_report
from agency_assets.research.prices import Prices
from resources.brokers.historical_bars import HistoricalBars
from resources.storage.home import Home
from resources.storage.lake import write_file
from tests.support.homes import analysed, bars, day, load, replay, review, set_reviews, sql
from tests.support.released_homes import unpack

FIELDS = ["open", "high", "low", "close"]
NO_ACTIONS = tables.SPLITS.schema.empty_table(), tables.DIVIDENDS.schema.empty_table()
MONDAY, TUESDAY, LAST = day("2024-03-04"), day("2024-03-05"), day("2024-03-15")


def judged(frame):
    rows = judge_bars(raw_rows(tables.BARS, frame.assign(source="test", available_at=0)), *NO_ACTIONS)
    places = {session: place for place, session in enumerate(frame["date"])}
    return {places[one["date"]]: (one["verdict"], one["cause"]) for one in rows.to_pylist()}


def scaled(frame, rows, factor, fields=FIELDS, volume=1):
    frame = frame.copy()
    frame.loc[rows, fields] *= factor
    frame.loc[rows, "volume"] *= volume
    return frame


FLAT = bars("AAA", [50.0] * 60)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (FLAT, {}),
        (scaled(FLAT, [30], 100), {30: ("wrong", "factor_100")}),
        (scaled(FLAT, [30], 100, volume=50), {30: ("wrong", "factor_100")}),
        (scaled(FLAT, [30, 32], 0.01), dict.fromkeys([30, 32], ("wrong", "factor_100"))),
        (scaled(FLAT, range(30, 40), 100), dict.fromkeys(range(30, 40), ("wrong", "factor_100"))),
        (scaled(FLAT, [30, 31], 0.5), dict.fromkeys([30, 31], ("wrong", "missing_split"))),
        *((scaled(FLAT, [30], 10, [field]), {30: ("wrong", "bad_field")}) for field in ("open", "high", "close")),
        (scaled(FLAT, [30], 0.6, ["low"]), {30: ("wrong", "bad_field")}),
        (scaled(FLAT, [30], 0.6, ["low"], volume=8), {30: ("confirmed", "unknown")}),
        (scaled(FLAT, [30], 3, ["open", "high"], volume=3), {30: ("wrong", "unknown")}),
        (scaled(FLAT, [30], 4, volume=3), {30: ("wrong", "missing_split")}),
        (scaled(FLAT, range(30, 35), 10), dict.fromkeys(range(30, 35), ("wrong", "missing_split"))),
        (scaled(FLAT, range(30, 60), 0.5, volume=9), {30: ("lasting", "missing_split")}),
        (scaled(FLAT, range(30, 60), 0.5, volume=2), {30: ("lasting", "missing_split")}),
        (scaled(FLAT, range(30, 60), 10), {30: ("lasting", "missing_split")}),
        (scaled(FLAT, range(30, 60), 0.29, volume=40), {30: ("lasting", "unknown")}),
        (scaled(FLAT, [59], 0.3), {59: ("undecided", "unknown")}),
        (scaled(FLAT, [58, 59], 100), dict.fromkeys([58, 59], ("undecided", "factor_100"))),
    ],
)
def test_each_kind_of_bar_gets_its_verdict(frame, expected):
    assert judged(frame) == expected


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0.01, 0.1, 3, 10, 100]), st.sampled_from([FIELDS, *zip(FIELDS)]))
def test_one_bad_bar_in_a_random_walk_is_the_only_suspect(seed, factor, fields):
    random = np.random.default_rng(seed)
    frame, place = bars("AAA", 50 * np.exp(np.cumsum(random.normal(0, 0.04, 60)))), int(random.integers(1, 59))
    assert judged(frame) == {}
    assert {at: found[0] for at, found in judged(scaled(frame, [place], factor, list(fields))).items()} == {
        place: "wrong"
    }


def test_a_known_split_or_dividend_explains_its_gap(empty_home):
    load(empty_home, "bars.csv", scaled(FLAT, range(30, 60), 0.25))
    assert sql(empty_home, "select cause from suspect_bars") == [("missing_split",)]
    load(empty_home, "dividends.csv", f"ticker,date,amount\nAAA,{FLAT['date'][30]},37.5\n")
    assert sql(empty_home, "from suspect_bars") == []


def holding(home, change):
    """A rising stock that the rule council buys on MONDAY."""
    closes = 40 * np.exp(np.cumsum(0.0015 + 0.008 * np.sin(np.arange(400))))
    frame = bars("AAA", closes, str(LAST), volume=5_000_000)
    load(home, "spy.parquet", bars("SPY", closes, str(LAST)))
    load(home, "bars.parquet", change(frame))
    set_reviews(home, AAA=review())
    return frame


def replayed(home):
    assert replay(home, MONDAY, LAST) == []
    assert sql(home, "select min(entry_session) from trades") == [(MONDAY,)]
    return replay_report(home.lake, home.ledger, home.mode, "SPY")


@pytest.mark.parametrize(("factor", "fields"), [(100, FIELDS), (0.1, ["low"])])
def test_a_wrong_bar_fills_marks_and_ratchets_as_a_missing_one(empty_home, tmp_path, factor, fields):
    without = Home.create(tmp_path / "without", "replay", empty_home.policy())
    holding(without, lambda frame: frame[frame["date"] != TUESDAY])
    holding(empty_home, lambda frame: scaled(frame, frame["date"] == TUESDAY, factor, fields))
    caveats, _ = replayed(empty_home).caveats, replayed(without)
    week = "select nav_usd, positions[1].current_stop_price from position_health where session < '2024-03-09'"
    for (nav, stop), (true_nav, true_stop) in zip(sql(empty_home, week), sql(without, week), strict=True):
        # The ATR is a feature, so the wrong bar widens it, and the stop may rise less.
        assert (nav, (stop or 0) <= (true_stop or 0)) == (true_nav, True)
    assert any(line.startswith("Treated as missing: AAA on 2024-03-05") for line in caveats)
    if fields == FIELDS:  # The features had no hindsight.
        assert analysed(empty_home, "2024-03-06")["AAA"]["tradability_status"] != "OK"


def test_a_lasting_gap_is_traded_and_the_report_gives_its_effect_if_it_looks_like_a_split(empty_home):
    holding(empty_home, lambda frame: scaled(frame, frame["date"] >= TUESDAY, 0.5))
    [line] = [line for line in replayed(empty_home).caveats if line.startswith("Sold")]
    [(reason, loss)] = sql(empty_home, "select exit_reason, -pnl_usd from trades")
    effect = float(line.split("about $")[1].split()[0].replace(",", ""))
    assert (reason, "too low" in line, effect) == ("CHANDELIER_STOP", True, pytest.approx(loss, rel=0.02))


def test_a_simulated_session_waits_for_the_successor_of_a_suspect_bar(agency, empty_home, tmp_path):
    def last_playable(needed):
        return HistoricalBars(empty_home.lake, LAST).last_complete_session(needed, nyse().close_of(LAST))

    scaled(bars("AAA", [50.0] * 30, str(TUESDAY)), [29], 0.3).to_csv(path := tmp_path / "bars.csv", index=False)
    assert "Suspect bar: AAA on 2024-03-05 is 0.297 times the close before" in agency("import", path).out
    assert (last_playable({"AAA"}), last_playable({"BBB"})) == (MONDAY, TUESDAY)
    load(empty_home, "next.csv", bars("AAA", [15.0], "2024-03-06"))
    assert last_playable({"AAA"}) == day("2024-03-06")
    assert sql(empty_home, "select verdict from suspect_bars") == [("lasting",)]


@pytest.mark.parametrize(
    ("cause", "delisted", "paid", "caveat"),
    [
        ("Chapter 11", "2024-03-06", 0.7, "delisted for failure"),
        ("574", "2024-09-03", 0.7, "delisted for failure"),
        ("Acquired after regulatory approval", "2024-03-06", 1, "Every order"),
        ("", "2024-03-20", 1, "unknown cause, and paid their last close in full: 1"),
    ],
)
def test_a_delisting_for_failure_pays_less_than_the_last_close(empty_home, cause, delisted, paid, caveat):
    frame = holding(empty_home, lambda frame: frame[frame["date"] <= TUESDAY])
    load(empty_home, "companies.csv", f"ticker,delisted,delisting_reason\nAAA,{delisted},{cause}\n")
    assert any(caveat in line for line in replayed(empty_home).caveats)
    [(price,)] = sql(empty_home, "select distinct price from cash_flows where qty < 0")
    assert price == pytest.approx(frame.set_index("date")["close"][TUESDAY] * paid, abs=0.01)


def test_research_leaves_out_a_wrong_bar_once_that_is_known(empty_home):
    holding(empty_home, lambda frame: scaled(frame, frame["date"] == TUESDAY, 100))
    highest = [Prices(empty_home.lake, day(session)).of("AAA").close.max() for session in ("2024-03-06", "2024-03-07")]
    assert (highest[0] > 1000, highest[1] < 100) == (True, True)


def test_an_upgraded_home_has_its_bars_judged_and_takes_delisting_causes(tmp_path):
    root = unpack("replay", tmp_path)
    rows = pq.read_table(path := root / "lake/bars/2024-01.parquet").to_pandas()
    write_file(path, pa.Table.from_pandas(scaled(rows, [len(rows) // 2], 100), tables.BARS.schema))
    home = Home(root)
    assert sql(home, "select verdict, cause from suspect_bars where factor > 90") == [("wrong", "factor_100")]
    [(ticker,)] = sql(home, "select min(ticker) from companies")
    load(home, "companies.csv", f"ticker,delisted,delisting_cause\n{ticker},2024-06-03,merger\n")
    assert sql(home, f"select delisting_cause from companies where ticker = '{ticker}'") == [("takeover",)]
