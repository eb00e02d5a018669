"""Any vendor's table is read as it is meant, or refused by name. All values are invented."""

import io
from datetime import UTC, datetime

import pandas as pd
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.naming import symbol_in
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from tests.support.homes import day, fingerprint, sql

DAYS = pd.DatetimeIndex(["2024-03-07", "2024-03-08", "2024-03-11", "2024-03-12"], name="Date")
"""The clocks change in between."""
IN_NEW_YORK = DAYS.tz_localize("America/New_York")
BAR = {"Open": 10.5, "High": 12.5, "Low": 9.5, "Close": 11.5, "Volume": 1500}


def read(name, content, **options):
    content = content if isinstance(content, bytes) else content.encode()
    [parsed] = parse_file(InputFile(name, content), ImportOptions(**options), datetime.now(UTC), {})
    return parsed


def values(parsed):
    rows = parsed.rows[["ticker", "date", *map(str.lower, BAR)]]
    return sorted(rows.itertuples(index=False, name=None))


def saved(frame, suffix, **options):
    getattr(frame, {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[suffix])(
        file := io.BytesIO(), **options
    )
    return file.getvalue()


def dated(stamps):
    frame = pd.DataFrame({"Date": stamps, **BAR})
    return frame.assign(Volume=frame["Volume"] + frame.index)


@pytest.mark.parametrize(
    ("stamps", "words"),
    [
        (pd.date_range("2024-01-01", periods=9, freq="W-MON"), "weekly"),
        (["2024-03-15", "2024-03-22", "2024-03-28", "2024-04-05", "2024-04-12", "2024-04-16"], "weekly"),
        (pd.date_range("2023-01-01", periods=6, freq="MS"), "monthly"),
        (pd.date_range("2023-01-01", periods=6, freq="BME")[::-1], "monthly"),
        (pd.date_range("2020-01-01", periods=6, freq="QS"), "quarterly"),
        (pd.date_range("2024-03-07 09:30", periods=4, freq="5min"), r"intraday bars \(they are 5 minutes"),
        (pd.date_range("2024-03-07 14:30", periods=7, freq="h", tz="UTC"), "intraday"),
        ([1709821800, 1709821860, 1709821920], "intraday"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_bars_that_are_not_daily_are_refused_by_name(stamps, words, suffix):
    with pytest.raises(AgencyError, match=f"it holds {words}"):
        read(f"AAA.{suffix}", saved(dated(stamps), suffix, index=False))


def test_a_period_column_a_time_column_or_the_name_shows_the_interval_of_a_short_file():
    stooq = (
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\nAAA.US,5,20240301,153500,1,1,1,1,1,0"
    )
    clocked = "Date,Time,Open,High,Low,Close,Volume\n2024-03-07,09:30,1,2,1,1,5\n2024-03-07,09:45,1,2,1,2,6\n"
    two_weeks = saved(dated(["2024-03-04", "2024-03-11"]), "csv")
    for name, content, words in [
        ("aaa.us.txt", stooq, "intraday"),
        ("AAA.csv", clocked, "15 minutes apart"),
        ("NYSE_AAA, 1W.csv", two_weeks, "weekly"),
    ]:
        with pytest.raises(AgencyError, match=words):
            read(name, content)
    assert len(read("AAA.csv", two_weeks).rows) == 2


def test_a_thinly_traded_share_is_daily_and_a_weekly_one_among_daily_ones_is_set_aside():
    thin = ["2024-01-03", "2024-01-10", "2024-01-16", "2024-02-02", "2024-02-09", "2024-03-12"]
    daily = nyse().between(day("2024-01-02"), day("2024-01-12"))
    weekly = pd.date_range("2024-01-03", periods=10, freq="7D")
    assert len(read("AAA.csv", saved(dated(thin), "csv")).rows) == 6
    parts = {"AAA": thin, "BBB": daily, "CCC": daily, "DDD": weekly}
    frame = pd.concat(dated(pd.to_datetime(days)).assign(Ticker=ticker) for ticker, days in parts.items())
    parsed = read("prices.csv", saved(frame, "csv"))
    assert set(parsed.rows["ticker"]) == {"AAA", "BBB", "CCC"}
    assert parsed.rejected.set_aside[0].reason == "its ticker's bars are weekly, not daily"


@pytest.mark.parametrize(
    "stamps",
    [
        IN_NEW_YORK,
        IN_NEW_YORK.tz_convert("America/Los_Angeles"),
        IN_NEW_YORK.tz_convert("UTC"),
        DAYS.tz_localize("UTC").tz_convert("America/New_York"),
        DAYS.tz_localize("Asia/Tokyo"),
        (IN_NEW_YORK + pd.Timedelta(hours=16)).tz_convert("Asia/Tokyo"),
        (IN_NEW_YORK + pd.Timedelta(hours=16)).tz_convert("Europe/Moscow"),
        (IN_NEW_YORK + pd.Timedelta(hours=9.5)).as_unit("s").asi8,
        DAYS.as_unit("ms").asi8,
        IN_NEW_YORK.as_unit("ns").asi8,
        IN_NEW_YORK.as_unit("ms").asi8.astype(float),
        DAYS.tz_localize("Europe/Vienna").as_unit("s").asi8,
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_time_gives_the_session_that_it_means(stamps, suffix):
    assert list(read(f"AAA.{suffix}", saved(dated(stamps), suffix, index=False)).rows["date"]) == list(DAYS)


def download(tickers):
    frames = {ticker: pd.DataFrame(BAR, DAYS) + place for place, ticker in enumerate(tickers)}
    return pd.concat(frames, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1).sort_index(axis=1)


def by_ticker(frame):
    return frame.swaplevel(axis=1).sort_index(axis=1)


SHAPES = {
    "as it comes": lambda frame: frame,
    "by ticker": by_ticker,
    "unnamed levels": lambda frame: frame.rename_axis(columns=[None, None]),
    "nothing named": lambda frame: by_ticker(frame).rename_axis(index=None, columns=[None, None]),
    "reset": lambda frame: frame.reset_index(),
    "reset by ticker": lambda frame: by_ticker(frame).reset_index(),
    "stacked": lambda frame: frame.stack(),
    "stacked by ticker": lambda frame: frame.stack().swaplevel().sort_index(),
    "stacked unnamed": lambda frame: frame.stack().rename_axis([None, None]),
    "stacked reset": lambda frame: frame.stack().rename_axis(["Date", None]).reset_index(),
    "stacked by field": lambda frame: frame.stack(0),
    "melted": lambda frame: frame.melt(ignore_index=False).reset_index(),
    "joined": lambda frame: frame.set_axis(frame.columns.map("_".join), axis=1),
    "tuples": lambda frame: frame.set_axis(frame.columns.to_flat_index().map(str), axis=1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_form_of_a_yfinance_frame_gives_its_bars(shape, suffix):
    for tickers in (["AAA"], ["BRK-B", "LOW"]):
        frame = SHAPES[shape](download(tickers))
        expected = [
            (ticker, date, *(value + place for value in BAR.values()))
            for place, ticker in enumerate(tickers)
            for date in DAYS
        ]
        for index in (True, False) if "reset" in shape and suffix == "csv" else (True,):
            parsed = read(f"mine.{suffix}", saved(frame, suffix, index=index))
            assert values(parsed) == expected
            assert not parsed.rejected.set_aside
            if shape in ("as it comes", "by ticker", "reset", "reset by ticker", "stacked", "stacked by field"):
                assert parsed.layout.is_net_of_dividends


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_history_is_read_with_or_without_the_name_of_its_index(suffix):
    history = pd.DataFrame(BAR | {"Dividends": 0.0, "Stock Splits": 0.0}, IN_NEW_YORK)
    for frame in (history, history.rename_axis(None), history.reset_index()):
        parsed = read(f"AAA.{suffix}", saved(frame, suffix))
        assert (parsed.layout.vendor, list(parsed.rows["date"])) == ("yfinance", list(DAYS))
    with pytest.raises(AgencyError, match="no date column"):
        read(f"AAA.{suffix}", saved(history, suffix, index=False))


def test_a_column_of_tickers_wins_over_the_name_but_a_column_of_names_does_not():
    def tickers(name, **columns):
        return set(read(name, saved(dated([DAYS[0]] * 2 + [DAYS[1]] * 2).assign(**columns), "csv")).rows["ticker"])

    assert tickers("big.csv", Name=["AAA", "BBB"] * 2) == {"AAA", "BBB"}
    assert tickers("big.csv", Code=["aaa", "BBB."] * 2) == {"AAA", "BBB"}
    with pytest.raises(AgencyError, match="'Name' has several values"):
        tickers("big.csv", Name=["Quartz Inc", "Basalt Inc"] * 2)
    assert set(read("TSLA.csv", saved(dated(DAYS).assign(Name="TESLA"), "csv")).rows["ticker"]) == {"TSLA"}
    with pytest.raises(AgencyError, match=r"several bars for 2024-03-07.*'Papier'.*--column ticker=HEADING"):
        tickers("big.csv", Papier=["AAA", "BBB"] * 2, Close=[10, 11, 10, 11])


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("stocks_5yr.csv", None),
        ("BATS_BRK.B, 1D_4f2ab.csv", "BRK.B"),
        ("aaa_daily_historical-data-03-08-2024.csv", "AAA"),
        ("Datos históricos de Apple.csv", None),
        ("AAA历史数据.csv", "AAA"),
    ],
)
def test_units_and_small_words_in_a_name_are_no_tickers(name, symbol):
    assert symbol_in(name) == symbol


EUROPEAN = '\n"07.03.2024","11,50","10,50","12,50","9,50","1,50K","0,1%"'
ASIAN = '"11.50","10.50","12.50","9.50","1.50K","0.1%"'
PRICE_FILES = [
    (
        "Barchart",
        'Time,Open,High,Low,Last,Change,%Chg,Volume\n03/07/2024,10.5,12.5,9.5,11.5,1,+1%,1500\n"Saved as of now"',
    ),
    ("TradingView", "time,open,high,low,close,Volume,Volume MA\n1709821800,10.5,12.5,9.5,11.5,1500,NaN"),
    (
        "Polygon",
        "ticker,volume,open,close,high,low,window_start,transactions\n"
        "AAA,1500,10.5,11.5,12.5,9.5,1709787600000000000,9",
    ),
    ("Polygon or Alpaca", "T,v,vw,o,c,h,l,t,n\nAAA,1500,11,10.5,11.5,12.5,9.5,1709845200000,9"),
    (
        "Alpaca",
        "symbol,timestamp,open,high,low,close,volume,trade_count,vwap\n"
        "AAA,2024-03-07T05:00:00Z,10.5,12.5,9.5,11.5,1500,9,11",
    ),
    ("EODHD", "Date,Open,High,Low,Close,Adjusted_close,Volume\n2024-03-07,10.5,12.5,9.5,11.5,11,1500"),
    (
        "Sharadar",
        "ticker,date,open,high,low,close,volume,closeadj,closeunadj\nAAA,2024-03-07,10.5,12.5,9.5,11.5,1500,11,11.5",
    ),
    ("CRSP", "PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,OPENPRC\n1,20240307,AAA,9.5,12.5,11.5,1500,10.5"),
    ("CRSP", "PERMNO,Ticker,DlyCalDt,DlyVol,DlyClose,DlyLow,DlyHigh,DlyOpen\n1,AAA,2024-03-07,1500,11.5,9.5,12.5,10.5"),
    ("Stooq", "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen\n2024-03-07,10.5,12.5,9.5,11.5,1500"),
    ("Investing.com", "Datum,Zuletzt,Eröffn.,Hoch,Tief,Vol.,+/- %" + EUROPEAN),
    ("Investing.com", "Date,Dernier,Ouv., Plus Haut,Plus Bas,Vol.,Variation %" + EUROPEAN.replace(".", "/")),
    ("Investing.com", "Fecha,Último,Apertura,Máximo,Mínimo,Vol.,% var." + EUROPEAN),
    ("Investing.com", "Data,Ultimo,Apertura,Massimo,Minimo,Vol.,Var. %" + EUROPEAN),
    ("Investing.com", "Data,Último,Abertura,Máxima,Mínima,Vol.,Var%" + EUROPEAN),
    ("Investing.com", "Tarih,Şimdi,Aç\u0131l\u0131ş,Yüksek,Düşük,Hac.,Fark %" + EUROPEAN),
    ("Investing.com", f"Дата,Цена,Откр.,Макс.,Мин.,Объём,Изм. %{EUROPEAN}\n".encode("cp1251")),
    ("Investing.com", f"日期,收盘,开盘,高,低,交易量,涨跌幅\n2024年3月7日,{ASIAN}\n".encode("gbk")),
    ("Investing.com", f"日付,終値,始値,高値,安値,出来高,変化率 %\n2024/3/7,{ASIAN}\n".encode("cp932")),
    ("Investing.com", f"날짜,종가,시가,고가,저가,거래량,변동 %\n2024- 03- 07,{ASIAN}"),
    ("plain table", "Datum;Eröffnung;Hoch;Tief;Schluss;Volumen\n7. März 2024;10,50;12,50;9,50;11,50;1.500"),
]


@pytest.mark.parametrize(("vendor", "content"), PRICE_FILES, ids=[vendor for vendor, _ in PRICE_FILES])
def test_a_vendors_headings_are_known(vendor, content):
    parsed = read("aaa_us_d.csv" if vendor == "Stooq" else "AAA.csv", content)
    assert (parsed.layout.vendor, values(parsed)) == (vendor, [("AAA", DAYS[0], *BAR.values())])


def test_a_vendors_order_of_day_and_month_is_doubted_when_it_spreads_daily_bars_over_months():
    content = "Time,Open,High,Low,Last,Volume\n09/04/2024,1,1,1,1,1\n10/04/2024,1,1,1,1,1\n"
    with pytest.raises(AgencyError, match="--date-order"):
        read("AAA.csv", content)


def test_an_as_of_line_at_the_end_wins_over_another_date_in_the_title():
    parsed = read("XYZ.csv", "Launched,2015-09-18\nTicker,Weight\nAAA,100\n# as of 2024-03-07\n")
    assert list(parsed.rows["as_of"]) == [DAYS[0]]


def test_a_negative_price_of_crsp_is_the_midpoint_of_a_day_without_trades():
    parsed = read("x.csv", "PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,OPENPRC\n1,2024-03-07,AAA,9,11,-10,0,\n")
    assert values(parsed) == [("AAA", DAYS[0], 10, 11, 9, 10, 0)]
    assert "midpoints" in parsed.rejected.notes[0]


HOLDINGS_FILES = [
    (
        "Invesco",
        "Ticker,Company,Share/ Par,% TNA,Class of shares\nAAA,A,1,100.00%,Common Stock\n\n# as of 2024-03-07\n",
    ),
    ("Invesco", "Fund Ticker,Security Identifier,Holding Ticker,Weight,Name,Date\nXYZ,99999A109,AAA ,100,A,03/07/2024"),
    (
        "VanEck",
        "Daily Holdings (%)  03/07/2024\n"
        "\n"
        "Ticker,Holding Name,Identifier (FIGI),Asset Class,% of Net Assets\n"
        "AAA,A,B,Stock,100%",
    ),
    (
        "Vanguard",
        "Equity,as of 03/07/2024\n"
        ",SEDOL,HOLDINGS,TICKER,% OF FUNDS*,COUNTRY\n"
        ',="2379504",A,AAA,100%,US\n'
        ',="1",B,BBB,<0.01%,US',
    ),
    (
        "iShares",
        'Fund Holdings as of,"Mar 07, 2024"\n'
        "Ticker,Name,Asset Class,Market Weight,Notional Weight\n"
        "AAA,A,Equity,100,90",
    ),
    (
        "iShares",
        'Fondsposition per,"07.März2024"\n'
        "Emittententicker,Name,Anlageklasse,Gewichtung (%),Standort\n"
        'AAA,A,Aktien,"100,00",Vereinigte Staaten',
    ),
    (
        "iShares",
        'Al,"07/03/2024"\n'
        "Ticker dell'emittente,Nome,Asset Class,Valore di mercato,Ponderazione (%),Area Geografica,Cambio\n"
        'AAA,A,Azionario,1,"100,00",Stati Uniti,NASDAQ',
    ),
]


@pytest.mark.parametrize(("vendor", "content"), HOLDINGS_FILES, ids=[vendor for vendor, _ in HOLDINGS_FILES])
def test_an_issuers_headings_are_known(vendor, content):
    parsed = read("XYZ.csv", content)
    held = list(parsed.rows[["fund", "as_of", "ticker", "weight_pct"]].itertuples(index=False, name=None))
    assert parsed.layout.vendor == vendor
    assert held == [("XYZ", DAYS[0], "AAA", 100), *[("XYZ", DAYS[0], "BBB", 0)] * (vendor == "Vanguard")]


def test_a_refusal_lists_the_headings_and_the_option_that_maps_them(agency, empty_home, tmp_path):
    (path := tmp_path / "AAA.csv").write_text(
        "My list\nWhen;Open;High;Low;Close;Settle;Lots\n2024-03-07;10;12;9;1;11;500\n"
    )
    refused = agency("import", path)
    assert refused.code != 0
    assert "'When', 'Open', 'High', 'Low', 'Close', 'Settle', 'Lots'" in refused.err
    assert "--column date=HEADING --column volume=HEADING" in refused.err
    mapped = ("--column", "date=When", "--column", "volume=lots")
    assert "fits no file" in agency("import", path, *mapped, "--column", "close=Setle").err
    assert "no column is named 'last'" in agency("import", path, *mapped, "--column", "last=Settle").err
    assert agency("import", path, *mapped, "--column", "close=Settle").code == 0
    assert sql(empty_home, "select ticker, close, volume from bars") == [("AAA", 11, 500)]


def test_a_dry_run_shows_the_reading_and_stores_nothing(agency, empty_home, tmp_path):
    (path := tmp_path / "AAA.csv").write_text(
        "Date,Close/Last,Volume,Open,High,Low\n03/07/2024,11,5,10,12,9\n03/08/2024,11,5,10,12,9\n03/09/2024,11,5,10,12,9\n"
    )
    before = fingerprint(empty_home)
    shown = agency("import", path, "--dry-run")
    assert shown.code == 0
    for words in ("Nasdaq", "close from 'Close/Last'", "ticker: AAA", "2024-03-07 to 2024-03-08", "basis: adjusted"):
        assert words in shown.out
    assert "set aside 1 (first in line 4)" in shown.out
    assert fingerprint(empty_home) == before
