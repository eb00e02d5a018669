"""Names, distributions and symbols that mean something else than they seem to. All values are invented."""

import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.naming import symbol_in, symbol_in_title
from tests.ingest.test_table_shapes import read
from tests.support.homes import load, sql


@pytest.mark.parametrize(
    "company", ["Alphabet C", "Visa A", "Alibaba ADR", "GE HealthCare", "T-Mobile US", "F5", "MP Holdings", "谷歌A"]
)
@pytest.mark.parametrize("pattern", ["{} Stock Price History (1).csv", "Datos históricos de {}.csv", "{}历史数据.csv"])
def test_only_a_ticker_alone_beside_the_vendors_phrase_counts(company, pattern):
    assert symbol_in(pattern.format(company)) is None
    assert [symbol_in(pattern.format(ticker)) for ticker in ("C", "ALL", "BRK.B")] == ["C", "ALL", "BRK.B"]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("Visa A.csv", None),
        ("Alphabet_C_prices.csv", None),
        ("F5 prices.csv", None),
        ("Holdings_details_FTSE_Developed_Markets_ETF.csv", None),
        ("Total_Stock_Market_ETF.csv", None),
        ("NVDA Daily Prices 2024.csv", "NVDA"),
        ("iShares_SOXX_Holdings.csv", "SOXX"),
        ("nvda_historical_data.csv", "NVDA"),
        ("NVDA - Sheet1.csv", "NVDA"),
        ("ALL_prices.csv", "ALL"),
    ],
)
def test_a_word_of_a_longer_name_is_no_ticker(name, symbol):
    assert symbol_in(name) == symbol


def test_a_title_gives_the_fund_in_brackets_but_not_a_currency_or_a_country():
    assert symbol_in_title([["Holdings details"], ["FTSE Quartz ETF (QZ)", ""]]) == "QZ"
    assert symbol_in_title([["Quartz Fund (USD)"], ["Quartz UCITS ETF (DE)"]]) is None


@pytest.mark.parametrize(
    ("headings", "before", "events", "close", "splits", "dividends"),
    [
        ("DISTCD,DIVAMT,FACPR", ",,", ["1232,0.25,0", "1272,3,0", "1272,3,0"], 47, [], [3.25]),
        ("DISTCD,DIVAMT,FACPR", ",,", ["1232,0.25,0", "5523,0,1"], 25, [(2, "split")], [0.25]),
        ("DISTCD,DIVAMT,FACPR", ",,", ["5533,0,0.03"], 48.5, [(1.03, "split")], []),
        ("DISTCD,DIVAMT,FACPR", ",,", ["3763,10,0.25", "1232,0.25,0"], 40, [(1.25, "spinoff")], [0.25]),
        ("DISTCD,DIVAMT,FACPR", ",,", ["3225,30,0", "3723,20,-1"], 50, [], []),
        ("DISTCD,DIVAMT,FACPR", ",,", ["6261,55,-0.2"], 50, [], []),
        ("DIVAMT,FACPR", ",", ["10,0.25"], 40, [(1.25, "spinoff")], []),
        ("DIVAMT,FACPR", ",", ["50.1,-1"], 50, [], []),
        ("DIVAMT,CFACPR", ",4", ["0.25,2", "0.5,2"], 25, [(2, "split")], [0.75]),
        ("DlyFacPrc,DlyOrdDivAmt,DlyNonOrdDivAmt", "1,0,0", ["2,0.25,1"], 24, [(2, "split")], [1.25]),
        ("DlyFacPrc,DlyOrdDivAmt,DlyNonOrdDivAmt", "1,0,0", ["1.25,0.25,10"], 40, [(1.25, "spinoff")], [0.25]),
    ],
)
def test_crsp_distributions_are_stored_as_what_they_are(empty_home, headings, before, events, close, splits, dividends):
    lines = [f"date,TICKER,OPENPRC,ASKHI,BIDLO,PRC,VOL,{headings}"]
    lines += [f"20240402,AAA,{close},{close},{close},{close},9,{event}" for event in events]
    load(empty_home, "crsp.csv", "\n".join([*lines, f"20240401,AAA,50,50,50,50,9,{before}"]))
    assert sql(empty_home, "select close from bars order by date") == [(50,), (close,)]
    assert sql(empty_home, "select ratio, kind from splits") == splits
    assert sql(empty_home, "select amount from dividends") == [(amount,) for amount in dividends]


def test_a_change_of_the_cumulative_factor_in_a_gap_is_not_dated_by_guess():
    rows = "20240301,AAA,50,50,50,50,9,2\n20240402,AAA,25,25,25,25,9,1"
    parsed = read("crsp.csv", f"date,TICKER,OPENPRC,ASKHI,BIDLO,PRC,VOL,CFACPR\n{rows}")
    assert "split_ratio" not in parsed.rows
    assert "changed in a gap" in parsed.rejected.flagged[0].reason


@pytest.mark.parametrize("columns", [{}, {"ratio": "split_to"}])
def test_a_split_in_two_columns_is_their_ratio(columns):
    content = "execution_date,split_from,split_to,ticker\n2024-03-07,2,3,AAA\n2024-03-07,10,1,BBB"
    assert list(read("x.csv", content, columns=columns).rows["ratio"]) == [1.5, 0.1]
    with pytest.raises(AgencyError, match="no column the old ones"):
        read("splits.csv", "execution_date,split_to,ticker\n2024-03-07,3,AAA", columns=columns)


def test_a_preferred_share_is_not_taken_for_another_company():
    tickers = ("AAPC", "AApC", "BpC", "CCr", "ddp")
    flat = "".join(f"{one},9,10,10,10,{10 + at},1711944000000000000,5\n" for at, one in enumerate(tickers))
    parsed = read("x.csv", f"ticker,volume,open,close,low,high,window_start,transactions\n{flat}")
    assert list(parsed.rows["ticker"]) == ["AAPC", "DDP"]
    paid = read("dividends.csv", "ticker,ex_dividend_date,cash_amount\nBpC,2024-03-07,1\nB,2024-03-07,2")
    assert list(paid.rows["ticker"]) == ["B"]


def test_alpha_vantages_splits_file_is_read():
    assert list(read("splits_AAA.csv", "effective_date,split_factor\n2024-03-07,4.0000").rows["ratio"]) == [4]


@pytest.mark.parametrize(
    ("vendor", "headings"),
    [
        ("Alpha Vantage", "date,4. close,1. open,2. high,3. low,5. volume"),
        ("Alpha Vantage", "date,4. close,1. open,2. high,3. low,6. volume,8. split coefficient"),
        ("Investing.com", "Data,Ostatnio,Otwarcie,Max.,Min.,Wol.,Zmiana%"),
        ("Investing.com", "Fecha,Cierre,Apertura,Máximo,Mínimo,Vol.,% var."),
        ("Investing.com", "Tanggal,Terakhir,Pembukaan,Tertinggi,Terendah,Vol.,Perubahan%"),
        ("Investing.com", "Datum,Laatste,Open,Hoog,Laag,Vol.,+/- %"),
        ("Investing.com", "Datum,Senaste,Öppen,Högst,Lägst,Vol.,+/- %"),
        ("Investing.com", "Ngày,Lần cuối,Mở,Cao,Thấp,KL,% Thay đổi"),
    ],
)
def test_numbered_and_translated_headings_name_their_vendor(vendor, headings):
    parsed = read("AAA.csv", f"{headings}\n2024-03-07,11,10,12,9,1500" + ",1" * (headings.count(",") - 5))
    assert parsed.layout.vendor == vendor
    assert parsed.rows[["open", "high", "low", "close", "volume"]].to_numpy().tolist() == [[10, 12, 9, 11, 1500]]


def test_vanguards_reserves_and_their_header_are_no_unscreened_holdings():
    header = ",SEDOL,HOLDINGS,TICKER,% OF FUNDS*\n"
    content = (
        f"Quartz ETF (QZ)\nEquity,as of 03/07/2024\n{header},1,Aaa Inc,AAA,99.6%\n\n"
        f"Short-term reserves,as of 03/07/2024\n{header},---,MKTLIQ 12/31/2049,---,0.2%\n,---,SLBBH1142,---,0.1%\n"
    )
    [row] = read("Holdings_details_Quartz_ETF.csv", content).rows.itertuples()
    assert (row.fund, row.ticker, row.unscreened) == ("QZ", "AAA", "")
    [row] = read("Holdings_details_Quartz_ETF.csv", content + ",---,Basalt Note,---,0.1%\n").rows.itertuples()
    assert "Basalt Note" in row.unscreened


def test_a_share_class_joined_to_its_ticker_is_set_apart_if_the_name_agrees():
    content = "Ticker,Name,Weight\nBRKB,BERKSHIRE HATHAWAY INC CLASS B,50\nHEIA,HEINEKEN,25\nBRKR,BRUKER CORP,25"
    assert list(read("QZ_holdings_2024-03-07.csv", content).rows["ticker"]) == ["BRK-B", "HEIA", "BRKR"]
