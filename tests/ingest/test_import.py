import io

import openpyxl
import pandas as pd
import pytest

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.ingest import table_reader
from agency_assets.ingest.options import Basis, DateOrder, DecimalMark
from tests.support.homes import bars, day, fingerprint, load, sql

HEADER = "ticker,date,open,high,low,close,volume\n"
CLEAN = HEADER + "BRK-B,2024-03-01,1000.5,1002,999.25,1001,1234567\nBRK-B,2024-03-13,10.5,11,10,10.75,900\n"
SPLIT = "ticker,date,ratio\nAAA,2024-02-29,4\n"
STORED = "select ticker, date, open, high, low, close, volume from bars order by all"


def closes(home, ticker="AAA"):
    return [close for (close,) in sql(home, f"select close from bars where ticker = '{ticker}' order by date")]


def set_aside(report):
    return {finding.reason: finding.rows for finding in report.source.rejected.set_aside}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + CLEAN.upper().replace("\n", "\r").encode(),
        "Prices, daily\nMade by a spreadsheet\n\n" + CLEAN.replace("\n", ",,\n,,,\n") + "Source: a vendor\n",
        CLEAN.replace("2024-03-01", "3/1/24").replace("2024-03-13", "3/13/24").replace("BRK-B", " brk.b "),
        CLEAN.replace("2024-03-01", "01.03.2024").replace("2024-03-13", "13.03.2024"),
        CLEAN.replace("2024-03-01", '"Mar 1, 2024"').replace("2024-03-13", "13-MAR-2024"),
        CLEAN.replace("2024-03-01", "45352").replace("2024-03-13", "2024-03-13 00:00:00-04:00"),
        CLEAN.replace("1000.5", '"$1,000.50"').replace("1234567", '"1,234,567"').replace("900", "0.9K"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234567", "1.234.567").replace("900", "0.9K"),
        CLEAN.replace("ticker,date", "Symbol,Trade Date") + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(empty_home, content):
    load(empty_home, "bars.csv", content)
    assert sql(empty_home, STORED) == [
        ("BRK-B", day("2024-03-01"), 1000.5, 1002, 999.25, 1001, 1234567),
        ("BRK-B", day("2024-03-13"), 10.5, 11, 10, 10.75, 900),
    ]


def test_ambiguous_dates_and_numbers_name_the_option_that_settles_them(empty_home):
    content = "ticker;date;amount\nAAA;03/04/2024;1.250\n"
    with pytest.raises(AgencyError, match=r"line 2: '1.250'.*--decimal"):
        load(empty_home, "dividends.csv", content)
    with pytest.raises(AgencyError, match=r"line 2: '03/04/2024'.*--date-order"):
        load(empty_home, "dividends.csv", content, decimal=DecimalMark.POINT)
    load(empty_home, "dividends.csv", content, decimal=DecimalMark.POINT, date_order=DateOrder.DAY_FIRST)
    assert sql(empty_home, "select date, amount from dividends") == [(day("2024-04-03"), 1.25)]


def test_unusable_rows_are_set_aside_with_their_reason(empty_home):
    report = load(
        empty_home,
        "bars.csv",
        CLEAN
        + "AAA,2024-03-04,null,null,null,null,null\nAAA,2024-03-05,1,1,1,abc,1\nAAA,2024-03-02,1,1,1,1,1\n"
        + "AAA,2024-03-06,1,1,-1,1,1\nAAA,2024-03-07,1,1,1,1,1\nAAA,2024-03-07,2,2,2,2,2\nAAA,2045-03-07,1,1,1,1,1\n",
    )
    assert set_aside(report) == {
        "open is empty": 1,
        "close is not a number ('abc')": 1,
        "not an NYSE session since 1990": 1,
        "the session has not closed yet": 1,
        "a price is zero or negative": 1,
        "rows with the same date and ticker disagree": 2,
    }
    assert (report.rows_read, report.source.added) == (9, 2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bars.csv", "", "it is empty"),
        ("bars.csv", bytes(range(256)) * 9, "Save it as CSV"),
        ("bars.parquet", "PAR1 cut off", "not a complete Parquet"),
        ("bars.xlsx", b"PK\x03\x04 cut off", "not a complete workbook"),
        ("bars.csv", "ticker,date,close\nA,2024-03-01,1\n", "no open or high or low or volume column"),
        ("bars.csv", CLEAN + "A,2024-03-01,1,000.5,2,3,4,5\n", "line 4 has 8 cells"),
        ("bars.csv", HEADER + "A,soon,1,1,1,1,1\n", "no row is usable"),
        ("splits.csv", SPLIT + "BBB,2024-02-29,four\n", "line 3: ratio is not a ratio"),
        ("companies.csv", "ticker,sic\nKMI,49x2\n", "line 2: sic is not a whole number"),
        ("companies.csv", 'ticker,name,sic\nA,"Open,1\nKMI,Pipes,4922\n', "line 2 opens a quote"),
    ],
)
def test_a_broken_file_stops_the_whole_import_and_changes_nothing(agency, empty_home, tmp_path, name, content, message):
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "a-vix.csv").write_text("date,close\n2024-03-01,13\n")
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    before, outcome = fingerprint(empty_home), agency("import", folder)
    assert (outcome.code, fingerprint(empty_home)) == (1, before)
    assert f"{name}: " in outcome.err
    assert message in outcome.err


def test_a_file_over_the_limit_is_refused(empty_home, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_FILE_BYTES", 10)
    with pytest.raises(AgencyError, match="larger than"):
        load(empty_home, "bars.csv", CLEAN)


def test_importing_the_same_rows_again_changes_nothing(empty_home):
    load(empty_home, "bars.csv", CLEAN)
    before = fingerprint(empty_home)
    assert load(empty_home, "bars.csv", CLEAN).skipped_because == "already imported"
    assert load(empty_home, "more-bars.csv", CLEAN.lower()).source.already_stored == 2
    assert fingerprint(empty_home) == before


def test_a_conflict_is_reported_and_only_replace_overrules(empty_home):
    load(empty_home, "bars.csv", bars("AAA", [10, 11, 12]))
    report = load(empty_home, "new-bars.csv", bars("AAA", [10, 11, 15, 16], last="2024-03-04"))
    assert list(set_aside(report).values()) == [1]
    assert closes(empty_home) == [10, 11, 12, 16]
    load(empty_home, "new-bars.csv", bars("AAA", [10, 11, 15, 16], last="2024-03-04"), replace=True)
    assert closes(empty_home) == [10, 11, 15, 16]


def test_a_series_on_another_scale_is_not_joined_on(empty_home):
    load(empty_home, "bars.csv", bars("AAA", [10, 11, 12]))
    load(empty_home, "new-bars.csv", bars("AAA", [110, 120, 130], last="2024-03-04"))
    assert closes(empty_home) == [10, 11, 12]


@pytest.mark.parametrize("prices", [[25, 26, 26, 27], [100, 104, 26, 27]], ids=["adjusted", "as traded"])
@pytest.mark.parametrize("order", [1, -1], ids=["splits first", "bars first"])
def test_prices_are_stored_as_traded_whatever_their_basis_and_order(empty_home, prices, order):
    for name, content in [("splits.csv", SPLIT), ("bars.csv", bars("AAA", prices))][::order]:
        load(empty_home, name, content)
    load(empty_home, "later-splits.csv", "ticker,date,ratio\nAAA,2024-06-10,10:1\n")
    assert closes(empty_home) == [100, 104, 26, 27]


def test_a_split_dated_a_session_early_moves_to_its_jump(empty_home):
    load(empty_home, "splits.csv", SPLIT)
    load(empty_home, "bars.csv", bars("AAA", [100, 104, 105, 27]))
    assert (closes(empty_home), sql(empty_home, "select date from splits")) == (
        [100, 104, 105, 27],
        [(day("2024-03-01"),)],
    )


def test_a_basis_that_prices_do_not_show_must_be_stated(empty_home):
    load(empty_home, "splits.csv", SPLIT.replace(",4", ",1.05"))
    with pytest.raises(AgencyError, match="--basis adjusted or --basis as-traded"):
        load(empty_home, "bars.csv", bars("AAA", [100] * 4))
    load(empty_home, "bars.csv", bars("AAA", [100] * 4), basis=Basis.ADJUSTED)
    assert closes(empty_home) == [105, 105, 100, 100]


def test_a_file_with_both_bases_is_refused(empty_home):
    load(empty_home, "splits.csv", SPLIT + "BBB,2024-02-29,2\n")
    with pytest.raises(AgencyError, match=r"adjusted for some splits \(AAA.*not for others \(BBB"):
        load(empty_home, "bars.csv", pd.concat([bars("AAA", [25] * 4), bars("BBB", [50, 50, 25, 25])]))


@pytest.mark.parametrize("before", [0.25, 1.0], ids=["adjusted", "as paid"])
def test_dividends_are_stored_as_paid(empty_home, before):
    load(empty_home, "splits.csv", SPLIT)
    load(empty_home, "dividends.csv", f"ticker,date,amount\nAAA,2024-01-10,{before}\nAAA,2024-04-10,0.26\n")
    assert sql(empty_home, "select amount from dividends") == [(1.0,), (0.26,)]


def test_odd_ratios_are_spin_offs(empty_home):
    ratios = {"A": "1.281", "B": "1.25", "C": "1-for-8", "D": "1.3348", "E": "0.4725"}
    load(empty_home, "splits.csv", "ticker,date,ratio\n" + "".join(f"{t},2024-01-10,{r}\n" for t, r in ratios.items()))
    assert sql(empty_home, "select ticker from splits where kind = 'spinoff'") == [("A",), ("D",)]


def test_share_counts_are_settled_per_ticker_and_period_type(empty_home):
    load(empty_home, "splits.csv", SPLIT)
    load(empty_home, "companies.csv", "ticker,market_cap,last_sale\nAAA,40000,100\nBBB,40000,100\n")
    report = load(
        empty_home,
        "fundamentals.csv",
        """ticker,period,period_end,filed,shares
        AAA,quarter,2023-09-30,2023-11-01,408
        AAA,year,2023-12-31,2024-02-01,101
        AAA,quarter,2023-12-31,2023-12-31,404
        BBB,year,2023-12-31,2024-02-01,100
        CCC,year,2023-12-31,2024-02-01,100
        """,
    )
    assert sql(empty_home, "select shares from fundamentals") == [(102,), (101,), (None,), (None,)]
    assert set_aside(report) == {"filed on or before its period's end": 1}


def test_later_splits_and_bars_change_no_earlier_count_or_dividend(empty_home):
    load(empty_home, "splits.csv", SPLIT)
    load(empty_home, "bars.csv", bars("AAA", [25] * 4))
    load(empty_home, "companies.csv", "ticker,market_cap,last_sale\nAAA,40000,100\n")
    load(empty_home, "dividends.csv", "ticker,date,amount\nAAA,2024-01-10,0.25\n")
    load(empty_home, "fundamentals.csv", "ticker,period,period_end,filed,shares\nAAA,year,2023-12-31,2024-02-01,400\n")
    load(empty_home, "later-splits.csv", "ticker,date,ratio\nAAA,2025-06-02,5\n")
    load(empty_home, "later-bars.csv", bars("AAA", [5] * 4, last="2025-06-03"))
    load(empty_home, "later-companies.csv", "ticker,market_cap,last_sale\nAAA,40000,20\n", replace=True)
    assert sql(empty_home, "select shares, amount from fundamentals, dividends") == [(100, 1)]


def test_one_split_under_two_nearby_dates_is_applied_once(empty_home):
    load(empty_home, "splits.csv", SPLIT)
    load(empty_home, "bars.csv", bars("AAA", [25] * 4))
    report = load(empty_home, "more-splits.csv", SPLIT.replace("02-29", "02-28"))
    assert (closes(empty_home), list(set_aside(report))) == (
        [100, 100, 25, 25],
        ["the same split is known under a nearby date"],
    )


def test_an_import_can_be_taken_back(agency, empty_home):
    load(empty_home, "bars.csv", bars("AAA", [25] * 4))
    load(empty_home, "splits.csv", SPLIT)
    assert agency("import", "--forget", "splits.csv").code == 0
    assert (closes(empty_home), sql(empty_home, "from splits")) == ([25] * 4, [])


def test_a_company_file_can_add_a_code_but_not_lose_or_quietly_dispute_one(empty_home):
    load(empty_home, "companies.csv", "ticker,name,sic\nAAA,Pipes,4922\nBBB,Jets,\n")
    load(empty_home, "companies.csv", "ticker,name,market_cap\nAAA,Pipes Inc,5\n", replace=True)
    load(empty_home, "codes.csv", "ticker,sic\nBBB,3760\n")
    with pytest.raises(AgencyError, match=r"AAA has another sic in companies\.csv.*--replace"):
        load(empty_home, "other-codes.csv", "ticker,sic\nAAA,7372\n")
    assert sql(empty_home, "select name, sic from companies") == [("Pipes Inc", 4922), ("Jets", 3760)]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("junk")])
def test_importing_again_mends_a_lost_or_damaged_file(empty_home, damage):
    load(empty_home, "bars.csv", bars("AAA", [10, 11, 12]))
    damage(empty_home.lake.files(tables.BARS)[0])
    load(empty_home, "bars.csv", bars("AAA", [10, 11, 12]))
    assert closes(empty_home) == [10, 11, 12]


def test_files_of_one_folder_share_a_basis_that_only_some_show(agency, empty_home, tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "splits.csv").write_text(SPLIT + "BBB,2024-02-29,1.05\n")
    for ticker in ("AAA", "BBB"):
        bars(ticker, [100] * 4).drop(columns="ticker").to_csv(folder / f"{ticker}.csv", index=False)
    assert agency("import", folder).code == 0
    assert closes(empty_home, "BBB") == [105, 105, 100, 100]


def workbook_with(cell, value):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["ticker", "name"])
    book.active.append(["AAA", "Acme"])
    book.active[cell].value, book.active[cell].number_format = value, "0.0"
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(("column", "row"), [("AZ", 1_048_576), ("XFD", 5000), ("XFD", 1_048_576)])
def test_a_stray_cell_far_from_the_table_is_named_before_the_sheet_is_opened(empty_home, column, row):
    with pytest.raises(AgencyError, match=f"row {row:,} and column {column}, but only 5 of its cells"):
        load(empty_home, "companies.xlsx", workbook_with(f"{column}{row}", "x"))
    assert load(empty_home, "companies.xlsx", workbook_with(f"{column}{row}", None)).source.added == 1


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("攻申圹滜", "utf-8"), ("阿里巴巴", "utf-8-sig"), ("阿里巴巴", "utf-16"), ("Nestlé €", "cp1252")],
)
def test_a_name_is_stored_as_it_was_written(empty_home, name, encoding):
    load(empty_home, "companies.csv", f"ticker,name\nAAA,{name}\n".encode(encoding))
    assert sql(empty_home, "select name from companies") == [(name,)]
