"""Small files in each vendor's layout, with invented values."""

import io
import json

import openpyxl
import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.naming import symbol_in
from tests.support.homes import analysed, bars, day, load, review, set_reviews, sql

BAR = [("AAA", day("2024-03-01"), 10, 12, 9, 11, 1_500_000)]
HOLDINGS = "select fund, as_of, ticker, weight_pct, is_complete from holdings order by ticker"


def workbook(*rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "vendor"),
    [
        ("AAA.csv", "Date,Open,High,Low,Close,Adj Close,Volume\n2024-03-01,10,12,9,11,10.5,1500000\n", "Yahoo"),
        (
            "x1.csv",
            "Price,Close,High,Low,Open,Volume\nTicker,AAA,AAA,AAA,AAA,AAA\nDate,,,,,\n2024-03-01,11,12,9,10,1500000\n",
            "yfinance",
        ),
        (
            "AAA (1).csv",
            "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits\n"
            "2024-03-01 00:00:00-05:00,10,12,9,11,1500000,0,0\n",
            "yfinance",
        ),
        ("aaa_us_d.csv", "Date,Open,High,Low,Close,Volume\n2024-03-01,10,12,9,11,1500000\n", "Stooq"),
        (
            "d.txt",
            "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\n"
            "AAA.US,D,20240301,000000,10,12,9,11,1500000,0\n",
            "Stooq",
        ),
        (
            "HistoricalData_AAA.csv",
            "Date,Close/Last,Volume,Open,High,Low\n03/01/2024,$11.00,1500000,$10.00,$12.00,$9.00\n",
            "Nasdaq",
        ),
        (
            "AAA Historical Data.csv",
            '"Date","Price","Open","High","Low","Vol.","Change %"\n"03/01/2024","11","10","12","9","1.50M","1%"\n',
            "Investing.com",
        ),
        (
            "sheet.xlsx",
            workbook(
                ["My prices"],
                [],
                ["Symbol", "Day", "Open", "High", "Low", "Close", "Volume"],
                ["AAA", day("2024-03-01"), 10, 12, 9, 11, 1.5e6],
            ),
            "plain table",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_price_file_is_recognised_by_its_content(empty_home, name, content, vendor):
    assert load(empty_home, name, content).vendor == vendor
    assert sql(empty_home, "select ticker, date, open, high, low, close, volume from bars") == BAR


def test_yfinance_columns_of_two_tickers_are_told_apart(empty_home):
    header = "Price,Close,Close,High,High,Low,Low,Open,Open,Volume,Volume\nTicker" + ",AAA,BBB" * 5
    load(empty_home, "two.csv", f"{header}\nDate{',' * 10}\n2024-03-01,11,21,12,22,9,19,10,20,100,200\n")
    assert sql(empty_home, "select ticker, open, close, volume from bars") == [
        ("AAA", 10, 11, 100),
        ("BBB", 20, 21, 200),
    ]


def test_known_dividends_are_added_back_to_prices_that_are_net_of_them(empty_home):
    load(empty_home, "aaa_us_d.csv", bars("AAA", [98, 98, 98]).drop(columns="ticker"))
    load(empty_home, "dividends.csv", "ticker,date,amount\nAAA,2024-02-29,2\n")
    assert sql(empty_home, "select close from bars") == [(100,), (98,), (98,)]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("A.csv", "A"),
        ("brk.b.csv", "BRK.B"),
        ("nvda.us.txt", "NVDA"),
        ("yahoo_PXD_null_rows.csv", "PXD"),
        ("data.csv", None),
        ("NVIDIA Stock Price History.csv", None),
        ("AMD_vs_INTC.csv", None),
    ],
)
def test_a_name_gives_a_ticker_only_when_it_is_plain(name, symbol):
    assert symbol_in(name) == symbol


def test_what_cannot_be_told_names_its_option(empty_home):
    with pytest.raises(AgencyError, match="Pass --ticker"):
        load(empty_home, "Apple History.csv", "Date,Open,High,Low,Close,Volume\n2024-03-01,10,12,9,11,1\n")
    with pytest.raises(AgencyError, match="Pass --fund and --as-of"):
        load(empty_home, "holdings.csv", "Ticker,Weight\nAAA,100\n")
    with pytest.raises(AgencyError, match="Pass --kind"):
        load(empty_home, "something.csv", "date,close\n2024-03-01,10\n")
    with pytest.raises(AgencyError, match="--date-order"):
        load(empty_home, "AAA.csv", "Date;Close/Last;Volume;Open;High;Low\n01/03/2024;11;1;10;12;9\n")


ISHARES = """Some Fund
Fund Holdings as of,"Mar 01, 2024"
Inception Date,"Jun 24, 2008"
\u00a0
Ticker,Name,Asset Class,Market Value,Weight (%),Exchange,Currency,Market Currency
"AAA","A","Equity","1,000.00","60.50","NASDAQ","USD","USD"
"VER","V","Equity","1,000.00","20.00","Wiener Boerse Ag","USD","EUR"
"VWS","W","Equity","1,000.00","19.00","Nasdaq Omx Nordic","USD","USD"
"USD","USD CASH","Cash","1,000.00","0.50","-","USD","USD"
\u00a0
"A legal footer, of
several lines"
"""
ARK = """date,fund,company,ticker,cusip,shares,"market value ($)","weight (%)"
03/01/2024,XYZ,A,AAA UW,88160R101,"1,000","$1,000.00",60.50%
03/01/2024,XYZ,Foreign,AIR,4012250,"1,000","$1,000.00",20.00%
03/01/2024,XYZ,Foreign,DSY FP,BM8H5Y5,"1,000","$1,000.00",19.00%
03/01/2024,XYZ,Cash,,X9USDGSFT,"1,000","$1,000.00",0.50%
"A disclaimer."
"""
GLOBAL_X = """Some Fund
Fund Holdings Data as of 03/01/2024
% of Net Assets,Ticker,Name,SEDOL,Market Price ($),Shares Held,Market Value ($)
60.50,AAA,A,2379504,1.00,"1,000.00","1,000.00"
39.00,ABBN SW,Foreign,7108899,1.00,"1,000.00","1,000.00"
0.50,,CASH,,1.00,"1,000.00","1,000.00"
"""
FIRST_TRUST = """<!DOCTYPE html><html><body><table><tr><td>Menu</td></tr></table>
<span>Holdings of the Fund as of 3/1/2024</span><table><tr><td><table>
<tr><td>Security Name</td><td>Identifier</td><td>CUSIP</td><td>Shares / Quantity</td><td>Weighting</td></tr>
<tr><td>A &amp; Co</td><td>AAA</td><td>1</td><td>1,000</td><td>60.50%</td></tr>
<tr><td>Foreign</td><td>HO.FP</td><td>2</td><td>1,000</td><td>39.00%</td></tr>
<tr><td>US Dollar</td><td>$USD</td><td></td><td>1,000</td><td>0.50%</td></tr></table></td></tr></table></body></html>"""
STATE_STREET = workbook(
    ["Ticker Symbol:", "XYZ"],
    ["Holdings:", "As of 01-Mar-2024"],
    ["Name", "Ticker", "Identifier", "SEDOL", "Weight", "Local Currency"],
    ["A", "AAA", "67066G104", "2379504", 60.5, "USD"],
    ["Foreign", "RIO", "X", "0718875", 39, "GBP"],
    ["US DOLLAR", "-", "999USDZ92", "-", 0.5, "USD"],
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("XYZ_holdings.csv", ISHARES),
        ("a1.csv", ARK),
        ("xyz_full-holdings_20240301.csv", GLOBAL_X),
        ("XYZ.html", FIRST_TRUST),
        ("b2.xlsx", STATE_STREET),
    ],
    ids=["iShares", "ARK", "Global X", "First Trust", "State Street"],
)
def test_holdings_keep_us_shares_and_never_a_foreign_namesake(empty_home, name, content):
    load(empty_home, name, content)
    assert sql(empty_home, HOLDINGS) == [("XYZ", day("2024-03-01"), "AAA", 60.5, True)]


def test_weights_saved_as_fractions_become_percent(empty_home):
    load(
        empty_home,
        "holdings.csv",
        "fund,as_of,ticker,weight\n" + "".join(f"XYZ,2024-03-01,{ticker},0.2\n" for ticker in "ABCDE"),
    )
    assert sql(empty_home, "select distinct weight_pct, is_complete from holdings") == [(20, True)]


def test_the_whole_list_takes_the_place_of_a_partial_one_but_not_of_another_whole_one(empty_home):
    def listing(**weights):
        return "fund,as_of,ticker,weight_pct\n" + "".join(
            f"XYZ,2024-03-01,{name},{weight}\n" for name, weight in weights.items()
        )

    load(empty_home, "a-holdings.csv", listing(A=60))
    load(empty_home, "b-holdings.csv", listing(A=60, B=40))
    with pytest.raises(AgencyError, match=r"b-holdings.csv.*--replace"):
        load(empty_home, "c-holdings.csv", listing(A=60, C=40))
    assert [row[2:] for row in sql(empty_home, HOLDINGS)] == [("A", 60, True), ("B", 40, True)]


def test_company_facts_give_quarters_as_first_reported_and_as_restated(empty_home):
    def fact(start, end, value, filed):
        return {"start": start, "end": end, "val": value, "filed": filed, "form": "10-Q"}

    revenue = [
        fact("2023-07-01", "2023-09-30", 30, "2023-11-01"),
        fact("2023-01-01", "2023-09-30", 80, "2023-11-01"),
        fact("2023-01-01", "2023-12-31", 120, "2024-02-01"),
        fact("2023-07-01", "2023-09-30", 30, "2024-05-01"),
        fact("2023-07-01", "2023-09-30", 28, "2024-11-01"),
    ]
    count = [{"end": "2024-01-20", "val": 500, "filed": "2024-02-01", "form": "10-K"}]
    facts = {
        "us-gaap": {"Revenues": {"units": {"USD": revenue, "EUR": revenue[:1]}}},
        "dei": {"EntityCommonStockSharesOutstanding": {"units": {"shares": count}}},
    }
    load(empty_home, "companies.csv", "ticker,cik\nAAA,7\n")
    load(empty_home, "CIK0000000007.json", json.dumps({"cik": "0000000007", "facts": facts}))
    assert sql(
        empty_home, "select ticker, period, period_end::text, filed::text, revenue, shares from fundamentals"
    ) == [
        ("AAA", "quarter", "2023-09-30", "2023-11-01", 30, None),
        ("AAA", "quarter", "2023-09-30", "2024-11-01", 28, None),
        ("AAA", "quarter", "2023-12-31", "2024-02-01", 40, 500),
        ("AAA", "year", "2023-12-31", "2024-02-01", 120, 500),
    ]


def test_earnings_are_estimated_from_past_filings_until_something_firmer_is_known(agency, empty_home):
    filed = [("2023-02-06", "8-K", "2.02"), ("2023-03-08", "8-K", "2.02,9.01"), ("2023-03-10", "10-Q", "")]
    recent = dict(zip(("filingDate", "form", "items"), zip(*filed, strict=True), strict=True))
    recent |= {"accessionNumber": ["1", "2", "3"], "acceptanceDateTime": [f"{one[0]}T16:30:00.000Z" for one in filed]}
    (path := empty_home.root.parent / "x.json").write_text(
        json.dumps({"cik": "7", "name": "A", "sic": "7372", "tickers": ["AAA"], "filings": {"recent": recent}})
    )
    assert agency("import", path).code == 0
    load(empty_home, "bars.csv", bars("AAA", [50] * 300, last="2024-03-22"))
    set_reviews(empty_home, AAA=review())

    def expected(session):
        row = analysed(empty_home, session)["AAA"]
        return str(row["next_earnings_date"]), row["is_earnings_date_estimated"], row["has_earnings_calendar"]

    assert sql(empty_home, "select distinct hour(available_at) from filings") == [(21,)]
    assert sql(empty_home, "select distinct status from earnings") == [("reported",)]
    assert expected("2023-04-03") == ("2023-04-28", True, True)
    assert expected("2024-03-14") == ("None", False, False)
    load(empty_home, "earnings.csv", "ticker,date\nAAA,2024-03-21\n")
    assert expected("2024-03-14") == ("2024-03-21", False, True)


@pytest.mark.parametrize("content", ['{"cik": 1, "facts": [1]}', '{"cik": 1, "facts": {', "[" * 100_000])
def test_broken_json_gets_a_message(empty_home, content):
    with pytest.raises(AgencyError, match="Download it again"):
        load(empty_home, "AAA.json", content)


def test_an_event_within_48_hours_is_flagged_on_the_order_and_to_the_operator(agency, untraded_home):
    load(untraded_home, "macro.csv", "date,event\n2024-03-12,Consumer Price Index\n2024-03-13,FOMC decision\n")
    assert "Coming up: CPI." in agency("run", "--session", "2024-03-11").out
    assert sql(untraded_home, "select bool_and('macro_event:CPI' in warnings) from sized_order where shares > 0") == [
        (True,)
    ]
    assert analysed(untraded_home, "2024-03-12")["DEMO-01"]["macro_events_next_48h"] == ["CPI", "FOMC"]
