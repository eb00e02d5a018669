"""Files as vendors publish them. They are not shipped; AGENCY_TEST_DATA names their folder."""

import pytest

from tests.support.homes import DATA, analysed, review, set_reviews, sql

SAMPLES = DATA / "samples"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="real market data is not here")


@pytest.mark.parametrize(
    ("name", "ticker", "day", "close", "volume"),
    [
        ("yahoo_ENPH.csv", "ENPH", "2024-03-08", 130.28, 3_277_100),
        ("yahoo_PXD_null_rows.csv", "PXD", "1997-08-08", 37, 245_500),
        ("yfinance_multiheader_NVDA.csv", "NVDA", "2018-01-02", 199.35, 8_890_400),
        ("stooq_nvda_us_d.csv", "NVDA", "2025-03-03", 114.06, 228_186_298),
        ("nasdaq_AAPL.csv", "AAPL", "2015-06-05", 128.65, 35_577_760),
        ("investing_NVDA.csv", "NVDA", "2024-12-31", 134.29, 155_660_000),
    ],
)
def test_price_files_are_stored_as_traded(agency, empty_home, name, ticker, day, close, volume):
    assert agency("import", SAMPLES / "bars" / name, DATA / "us-stocks" / "splits.csv").code == 0
    assert sql(empty_home, f"select ticker, close, volume from bars where date = '{day}'") == [(ticker, close, volume)]


def test_holdings_files(agency, empty_home):
    assert agency("import", SAMPLES / "holdings").code == 0
    largest = (
        "select fund, as_of::text, arg_max(ticker, weight_pct), max(weight_pct), count(*) "
        "from holdings where is_complete group by all order by all"
    )
    found = sql(empty_home, largest)
    assert len(found) == 9
    assert set(found) >= {
        ("ARKK", "2021-01-26", "TSLA", 9.76, 51),
        ("ARKK", "2024-06-04", "TSLA", 11.75, 35),
        ("ARKX", "2021-10-28", "TRMB", 9.49, 31),
        ("ICLN", "2021-03-08", "PLUG", 8.57, 13),
        ("SOXX", "2026-08-03", "NVDA", 8.87, 30),
        ("SPY", "2025-11-18", "NVDA", 7.830057, 503),
    }
    assert sql(empty_home, "from holdings where ticker in ('AIR', 'HO', 'DSY', 'VER', 'CEN', 'USD')") == []


def test_sec_files(agency, empty_home):
    assert agency("import", SAMPLES / "sec").code == 0
    assert sql(
        empty_home,
        "select revenue / 1e6, available_at::date::text from fundamentals "
        "where ticker = 'AAPL' and period = 'quarter' and period_end between '2023-10-01' and '2024-09-30'",
    ) == [(119_575, "2024-02-03"), (90_753, "2024-05-04"), (85_777, "2024-08-03"), (94_930, "2024-11-02")]
    assert sql(empty_home, "select revenue from fundamentals where ticker = 'LPA' and period_end = '2024-12-31'") == [
        (43_862_372,)
    ]
    assert sql(empty_home, "select ticker, sic, cik from companies") == [("TSLA", 3711, 1318605)]


def test_a_file_adjusted_as_of_another_date_gives_the_same_features(agency, empty_home):
    shared = [DATA / "us-stocks" / name for name in ("splits.csv", "companies.csv", "fundamentals.parquet")]
    assert agency("import", DATA / "thematic-2024", *shared).code == 0
    set_reviews(empty_home, NVDA=review())
    row = analysed(empty_home, "2024-03-04")["NVDA"]
    names = ("last_price", "sma_20", "sma_200", "rsi_14", "atr_14", "macd_line")
    assert [round(row[name], 2) for name in names] == [822.79, 735.13, 484.29, 75.35, 34.83, 50.74]
    assert row["market_cap_usd"] == pytest.approx(2.05e12, rel=0.005)
