import numpy as np
import pandas as pd
import pytest

from tests.support.homes import analysed, bars, day, load, review, set_reviews

SESSION = "2024-03-04"
WALK = (100 * np.exp(np.cumsum(np.random.default_rng(3).normal(0, 0.015, 330)))).round(2)


@pytest.fixture
def home(empty_home):
    set_reviews(empty_home, AAA=review(), BBB=review())
    return empty_home


def snapshot(home, session=SESSION):
    return analysed(home, session)["AAA"]


def test_indicators_match_their_textbook_definitions(home):
    frame = bars("AAA", WALK, volume=np.random.default_rng(4).integers(5e5, 2e6, len(WALK)))
    load(home, "bars.parquet", frame)
    close, volume, change = frame["close"], frame["volume"], frame["close"].diff()
    gain, loss = (side.clip(lower=0).ewm(alpha=1 / 14, adjust=False).mean() for side in (change, -change))
    macd = close.ewm(span=12, adjust=False).mean() - close.ewm(span=26, adjust=False).mean()
    ranges = [frame["high"] - frame["low"], (frame["high"] - close.shift()).abs(), (frame["low"] - close.shift()).abs()]
    quarter = frame[frame["date"] >= day("2024-01-01")]
    expected = {
        "last_price": WALK[-1],
        "return_5d": WALK[-1] / WALK[-6] - 1,
        "momentum_12_1": WALK[-22] / WALK[-253] - 1,
        "sma_200": WALK[-200:].mean(),
        "ema_20": close.ewm(span=20, adjust=False).mean().iloc[-1],
        "rsi_14": (100 * gain / (gain + loss)).iloc[-1],
        "macd_line": macd.iloc[-1],
        "macd_signal": macd.ewm(span=9, adjust=False).mean().iloc[-1],
        "atr_14": pd.concat(ranges, axis=1).max(axis=1).tail(14).mean(),
        "bollinger_z": (WALK[-1] - WALK[-20:].mean()) / WALK[-20:].std(),
        "rvol_20": volume.iloc[-1] / volume.iloc[-21:-1].mean(),
        "adv_usd_20d": (close * volume).tail(20).mean(),
        "obv_slope_20": np.polyfit(range(20), (np.sign(change) * volume).cumsum().tail(20), 1)[0]
        / volume.tail(20).mean(),
        "anchored_vwap": np.average(quarter["close"], weights=quarter["volume"]),
    }
    row = snapshot(home)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert row["stop_distance"] == pytest.approx(max(2 * row["atr_14"], 0.03 * row["last_price"]))


@pytest.mark.parametrize("ex_date", ["2024-02-20", SESSION])
def test_features_are_on_the_split_basis_of_their_session(home, ex_date):
    raw = bars("AAA", WALK)
    raw.loc[raw["date"] < day(ex_date), ["open", "high", "low", "close"]] *= 4
    load(home, "splits.csv", f"ticker,date,ratio\nAAA,{ex_date},4\n")
    load(home, "bars.parquet", pd.concat([raw, bars("BBB", WALK)]))
    rows = analysed(home, SESSION)
    for name in ("last_price", "sma_20", "sma_200", "atr_14", "rsi_14", "macd_line", "return_20d"):
        assert rows["AAA"][name] == pytest.approx(rows["BBB"][name], rel=1e-4)
    assert snapshot(home, "2024-02-16")["last_price"] == pytest.approx(4 * WALK[-11])


def spoil(column, value):
    return lambda frame: frame.assign(**{column: [*frame[column][:-1], value]})


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        (spoil("volume", 0), "zero_volume"),
        (spoil("high", 1.0), "ohlc_out_of_range"),
        (spoil("close", np.nan), "stale_bar"),
        (lambda frame: frame.tail(150), "short_history"),
        (lambda _: bars("AAA", [*WALK[:-5], *WALK[-5:] * 2]), "unexplained_jump"),
        (
            lambda frame: pd.concat([frame[:-30], frame[-30:].assign(open=90, high=90, low=90, close=90)]),
            "no_price_range",
        ),
    ],
)
def test_a_bad_bar_blocks_its_own_ticker_only(home, change, failure):
    load(home, "bars.parquet", pd.concat([change(bars("AAA", WALK)), bars("BBB", WALK)]))
    rows = analysed(home, SESSION)
    assert (rows["AAA"]["tradability_status"], rows["AAA"]["data_quality_failures"]) == ("HOLD_DATA_ISSUE", [failure])
    assert rows["AAA"]["atr_14"] >= 0
    assert rows["BBB"]["tradability_status"] == "OK"


def test_a_filing_counts_from_the_day_after_it_was_filed(home):
    load(home, "bars.parquet", bars("AAA", WALK))
    load(home, "companies.csv", "ticker,market_cap,last_sale\nAAA,1e9,100\n")
    load(
        home,
        "fundamentals.csv",
        """ticker,period,period_end,filed,revenue,gross_profit,free_cash_flow,total_debt,equity,shares
        AAA,quarter,2022-12-31,2023-02-01,100,,10,,,1e7
        AAA,year,2022-12-31,2023-02-01,400,200,,50,100,1e7
        AAA,quarter,2023-03-31,2023-05-01,110,,10,,,1e7
        AAA,quarter,2023-06-30,2023-08-01,120,,10,,,1e7
        AAA,quarter,2023-09-30,2023-11-01,120,,10,,,1e7
        AAA,quarter,2023-12-31,2024-03-01,150,,20,,,1.1e7
        """,
    )
    before, after = snapshot(home, "2024-03-01"), snapshot(home)
    assert (before["revenue_growth_yoy"], before["market_cap_usd"]) == (None, pytest.approx(1e7 * WALK[-2]))
    assert (after["revenue_growth_yoy"], after["market_cap_usd"]) == (0.5, pytest.approx(1.1e7 * WALK[-1]))
    assert (after["fcf_margin"], after["gross_margin"], after["debt_to_equity"]) == (0.1, 0.5, 0.5)
    assert after["valuation_sales_multiple"] == pytest.approx(after["market_cap_usd"] / 500)


def test_old_filings_are_stale_and_left_out(home):
    load(home, "bars.parquet", bars("AAA", WALK))
    load(
        home,
        "fundamentals.csv",
        "ticker,period,period_end,filed,revenue,net_income\nAAA,year,2021-12-31,2022-02-01,9,1\n",
    )
    assert (snapshot(home)["fundamental_status"], snapshot(home)["net_margin"]) == ("STALE", None)


def test_earnings_news_and_vix_are_cut_at_eight_in_new_york(home):
    load(home, "bars.parquet", bars("AAA", WALK))
    load(home, "earnings.csv", "ticker,date\nAAA,2024-04-03\n")
    load(home, "vix.csv", "date,close\n2024-03-01,13\n2024-03-04,99\n")
    times = ("2024-02-20T12:00Z", "2024-03-01T12:00Z", "2024-03-04T13:00Z", "2024-03-04T13:01Z")
    load(home, "news.csv", "ticker,published,headline\n" + "".join(f"AAA,{time},Story\n" for time in times))
    friday, monday = snapshot(home, "2024-03-01"), snapshot(home)
    assert (friday["next_earnings_date"], friday["has_earnings_calendar"]) == (None, False)
    assert (monday["next_earnings_date"], monday["vix_level"]) == (day("2024-04-03"), 13)
    assert (monday["document_count"], len(set(monday["evidence_doc_ids"]))) == (2, 2)
    assert monday["source_manifest"]["news"] == {"source": "news.csv", "available_at": monday["as_of"]}
