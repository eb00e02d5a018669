"""What a file's columns, values and neighbours say about its adjustments."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.ingest import kinds
from agency_assets.ingest.assemble import assemble
from agency_assets.ingest.importer import forget_files
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.source import Source
from agency_assets.ingest.source_store import FILE_RANK, Sources
from resources.storage.import_store import StoredSource
from tests.support.homes import bars, day, load, sql

NOW = datetime(2025, 1, 1, tzinfo=UTC)
LATER_SPLIT = "ticker,date,ratio\nAAA,2024-03-06,4\n"
DIVIDEND = "ticker,date,amount\nAAA,2024-02-29,2\n"
CENTS = (100 + np.random.default_rng(0).normal(0, 1, 60)).round(2)
ODD = bars("AAA", CENTS * 0.91234567)


def source(name, content, **options):
    text = content if isinstance(content, str) else content.to_csv(index=False)
    [parsed] = parse_file(InputFile(name, text.encode()), ImportOptions(**options), NOW, {})
    return Source.of_file(name, parsed, ImportOptions(**options), "folder", NOW.date())


def closes(*sources):
    return assemble(sources, NOW.date())["bars"]["close"].tolist()


def yahoo(prices, last="2024-03-01"):
    return bars("AAA", prices, last).assign(**{"Adj Close": prices})


def test_action_columns_come_and_go_with_their_file_even_if_its_bars_are_known(empty_home):
    raw = bars("AAA", [90, 30, 31])
    load(empty_home, "bars.csv", raw)
    load(empty_home, "more.csv", raw.assign(dividend_amount=[0, 0, 0.4], split_coefficient=[1, 3, 1]))
    actions = "select date, ratio, source from splits union all select date, amount, source from dividends order by 1"
    assert sql(empty_home, actions) == [(day("2024-02-29"), 3, "more.csv"), (day("2024-03-01"), 0.4, "more.csv")]
    forget_files(empty_home, ["more.csv"], NOW)
    assert (sql(empty_home, actions), sql(empty_home, "select count(*) from bars")) == ([], [(3,)])


@pytest.mark.parametrize(("written", "adjusted"), [([42, 40, 40], [39, 39, 39]), ([40, 40, 40], [39, 39, 39])])
def test_an_adjusted_close_shows_the_basis_at_a_small_split(written, adjusted):
    prices = source("bars.csv", bars("AAA", written).assign(adjClose=adjusted))
    assert closes(prices, source("splits.csv", "ticker,date,ratio\nAAA,2024-02-29,1.05\n")) == [42, 40, 40]


def test_fractional_volume_changes_no_price():
    prices = source("bars.csv", bars("AAA", [60, 58, 58], volume=1000.123456))
    assert (closes(prices, source("dividends.csv", DIVIDEND)), prices.questions) == ([60, 58, 58], [])


def test_yfinances_order_of_columns_adds_dividends_back_but_not_to_the_volume():
    prices = source("AAA.csv", bars("AAA", [58] * 3)[["date", "close", "high", "low", "open", "volume"]])
    stored = assemble([prices, source("dividends.csv", DIVIDEND)], NOW.date())["bars"]
    assert (stored["close"].tolist(), set(stored["volume"])) == ([60, 58, 58], {1_000_000})


def test_whole_cents_throughout_put_a_vendors_habit_in_question():
    prices = source("aaa_us_d.csv", bars("AAA", CENTS).assign(open=CENTS - 0.5).drop(columns="ticker"))
    assert closes(prices, source("dividends.csv", DIVIDEND)) == CENTS.tolist()
    assert "--net-of-dividends" in prices.questions[0]


def test_a_dividend_that_the_vendor_left_out_is_not_added_back():
    written = bars("AAA", CENTS * np.where(np.arange(60) < 20, 1 - 1 / CENTS[19], 1))
    dividends = source("dividends.csv", f"{DIVIDEND}AAA,{written['date'][20]},1\n")
    assert closes(source("aaa_us_d.csv", written.drop(columns="ticker")), dividends) == CENTS.tolist()


def test_a_join_shows_a_later_split_and_the_dividends_follow():
    files = {"old.csv": yahoo([20, 20.5]), "new.csv": bars("AAA", [82, 83, 21], "2024-03-06")}
    files |= {"splits.csv": LATER_SPLIT, "dividends.csv": "ticker,date,amount\nAAA,2024-03-01,0.1\n"}
    stored = assemble([source(*file) for file in files.items()], NOW.date())
    assert (stored["bars"]["close"].tolist(), stored["dividends"]["amount"].tolist()) == ([80, 82, 82, 83, 21], [0.4])


@pytest.mark.parametrize("divisor", [1, 4])
def test_without_a_join_whole_cents_show_whether_a_later_split_is_in_the_prices(divisor):
    prices = source("bars.csv", yahoo(CENTS / divisor))
    assert (closes(prices, source("splits.csv", LATER_SPLIT)), prices.questions) == (CENTS.tolist(), [])


def test_a_split_after_the_import_raises_no_question():
    prices = source("bars.csv", ODD)
    closes(prices, source("splits.csv", LATER_SPLIT.replace("2024", "2025")))
    assert prices.questions == []


def test_each_question_names_its_option_and_the_answers_add_up(empty_home):
    load(empty_home, "bars.csv", ODD)
    with pytest.raises(AgencyError, match=r"bars.csv: .*splits of AAA.*--adjusted-through DATE.*2024-03-01"):
        load(empty_home, "splits.csv", LATER_SPLIT)
    load(empty_home, "bars.csv", ODD, adjusted_through=day("2024-06-01"))
    load(empty_home, "splits.csv", LATER_SPLIT)
    with pytest.raises(AgencyError, match="--net-of-dividends or --not-net-of-dividends"):
        load(empty_home, "dividends.csv", DIVIDEND, basis=Basis.AS_TRADED)
    load(empty_home, "bars.csv", ODD, net_of_dividends=True)
    load(empty_home, "dividends.csv", DIVIDEND, basis=Basis.AS_TRADED)
    [(eve,)] = sql(empty_home, "select close from bars where date = '2024-02-28'")
    assert eve == pytest.approx(ODD["close"].iloc[-3] * 4 + 2)


def sync_split(home):
    sources = Sources(home.root, home.lake, home.mode)
    rows = source("splits.csv", LATER_SPLIT).rows
    sources.put("alpaca-splits", Source("alpaca", kinds.SPLITS, rows, Basis.AS_TRADED), FILE_RANK - 1)
    remarks = [remark for one in sources.derive(["splits"], NOW) for remark in one.joined]
    with home.change() as change:
        sources.save(change, NOW)
    return " ".join(remarks)


def test_a_doubt_from_a_provider_is_told_changes_no_price_and_blocks_no_other_import(empty_home):
    load(empty_home, "bars.csv", ODD)
    before = sql(empty_home, "select close from bars")
    assert "--adjusted-through" in sync_split(empty_home)
    assert sql(empty_home, "select close from bars") == before
    assert load(empty_home, "more.csv", bars("BBB", [20] * 5)).source.added == 5


def test_prices_that_a_providers_split_changes_are_told_once(empty_home):
    load(empty_home, "bars.csv", yahoo(CENTS / 4))
    assert "bars.csv: adjusted for splits after its last row (AAA on 2024-03-06)" in sync_split(empty_home)
    assert sync_split(empty_home) == ""


def test_a_format_1_import_keeps_its_reading():
    old = {"id": "a", "name": "a.csv", "kind": "bars", "rank": 100, "is_net_of_dividends": False}
    old |= dict.fromkeys(("stated_basis", "likely_basis", "family", "restated_through"))
    prices = source("bars.csv", bars("AAA", CENTS / 4))
    prices.imported_on = StoredSource.model_validate_json(json.dumps(old)).imported_on
    assert closes(prices, source("splits.csv", LATER_SPLIT)) == pytest.approx(CENTS / 4)


def test_a_series_that_goes_on_raw_after_its_stated_day_is_read_so():
    splits = source("splits.csv", "ticker,date,ratio\nAAA,2024-02-28,2\nAAA,2024-03-01,4\n")
    prices = source("bars.csv", bars("AAA", [40, 40, 40, 10]), adjusted_through=day("2024-02-28"))
    assert closes(prices, splits) == [80, 40, 40, 10]


def test_a_ticker_that_shows_nothing_is_read_as_the_others_of_its_file():
    prices = source("bars.csv", pd.concat([bars("AAA", [0.123456] * 60), bars("BBB", CENTS / 2)]))
    found = closes(prices, source("splits.csv", f"{LATER_SPLIT}BBB,2024-06-03,2\n"))
    assert (found[:2], prices.questions) == ([0.4938, CENTS[0]], [])


def test_prices_divided_for_an_unknown_split_are_not_taken_for_net_ones():
    prices = source("bars.csv", bars("AAA", CENTS / 2))
    assert (closes(prices, source("dividends.csv", DIVIDEND)), prices.questions) == ((CENTS / 2).tolist(), [])


def test_six_digits_of_a_dear_share_prove_no_whole_cents():
    prices = source("bars.csv", bars("AAA", (CENTS * 1.91234).round(3), volume=1000.5))
    closes(prices, source("splits.csv", LATER_SPLIT.replace(",4", ",10")), source("dividends.csv", DIVIDEND))
    assert "--net-of-dividends" in prices.questions[0]


@pytest.mark.parametrize(("seed", "decimals"), [(1, 4), (2, 6), (3, 12)])
def test_simulated_prices_raise_no_question_but_scaled_cents_do(seed, decimals):
    walk = 50 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.01, (2, 60)), axis=1))
    for (opens, own), asks in ((walk, False), (walk.round(2) / 1.0731, True)):
        prices = source("bars.csv", bars("AAA", own).assign(open=opens, high=99.0, low=9.0).round(decimals))
        closes(prices, source("dividends.csv", DIVIDEND), source("splits.csv", LATER_SPLIT))
        assert bool(prices.questions) == asks
