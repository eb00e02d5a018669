"""Files that were adjusted and then rounded to cents, and files that disagree with each other."""

import numpy as np
import pytest

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.importer import forget_files, import_files
from agency_assets.ingest.options import Basis, ImportOptions
from tests.ingest.test_price_basis import CENTS, DIVIDEND, LATER_SPLIT, NOW, closes, source
from tests.support.homes import bars, day, load, sql

RAW = bars("AAA", CENTS)
QUARTER = bars("AAA", CENTS / 4).round(2)
NET = bars("AAA", CENTS * np.where(np.arange(60) < 58, 1 - 2 / CENTS[57], 1)).round(2)
LETTERS = {"date": "t", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}


def alpaca(rows):
    return rows.assign(trade_count=5, vwap=rows["close"])


def barchart(rows):
    return rows.rename(columns={"date": "Time", "close": "Last"})


def trading_view(rows):
    return rows.rename(columns={"date": "time"})


def investing(rows):
    headings = ["Tanggal", "Terakhir", "Pembukaan", "Tertinggi", "Terendah", "Vol.", "Perubahan%"]
    return rows[["date", "close", "open", "high", "low", "volume"]].assign(change="1%").set_axis(headings, axis=1)


def load_together(home, **files):
    paths = [home.root.parent / f"{name}.csv" for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
    import_files(home, paths, ImportOptions(), NOW, lambda _: None)


def stored(home):
    return [close for (close,) in sql(home, "select close from bars order by date")]


@pytest.mark.parametrize("vendor", [alpaca, barchart, trading_view, investing])
def test_a_vendors_cents_ask_about_a_later_split_unless_a_join_tells(vendor):
    def questions(*others):
        prices = source("AAA.csv", vendor(QUARTER))
        return closes(prices, *others)[0], " ".join(prices.questions)

    assert questions() == (QUARTER["close"][0], "")
    assert "--adjusted-through" in questions(source("splits.csv", LATER_SPLIT))[1]
    sequel = source("new.csv", bars("AAA", [100, 100, 25], "2024-03-06"))
    assert questions(source("splits.csv", LATER_SPLIT), sequel) == (QUARTER["close"][0] * 4, "")


@pytest.mark.parametrize(("basis", "earlier_split"), [(Basis.ADJUSTED, ""), (None, "AAA,2024-02-20,3\n")])
def test_plain_cents_that_are_said_or_seen_to_be_adjusted_ask_about_a_later_split(basis, earlier_split):
    prices = source("bars.csv", QUARTER, basis=basis)
    closes(prices, source("splits.csv", LATER_SPLIT + earlier_split))
    assert "--adjusted-through" in prices.questions[0]


@pytest.mark.parametrize("rows", [alpaca(NET), NET.rename(columns=LETTERS)])
def test_alpacas_cents_ask_whether_they_are_net_of_dividends(rows):
    prices, dividends = source("bars.csv", rows), source("dividends.csv", DIVIDEND)
    closes(prices, dividends)
    assert "--net-of-dividends" in prices.questions[0]
    assert closes(source("bars.csv", rows, net_of_dividends=True), dividends) == pytest.approx(CENTS, abs=0.006)


@pytest.mark.parametrize("rows", [NET, RAW])
def test_traded_closes_of_the_same_days_show_whether_cents_are_net(rows):
    prices, traded = source("bars.csv", alpaca(rows)), source("raw.csv", RAW[:5], basis=Basis.AS_TRADED)
    assert closes(prices, traded, source("dividends.csv", DIVIDEND)) == pytest.approx(CENTS, abs=0.006)
    assert prices.questions == []


def test_polygons_cents_and_a_dividend_that_changes_no_price_raise_no_question():
    polygon = RAW.assign(date=RAW["date"].astype("datetime64[ms]").astype("int64") + 5 * 3_600_000)
    for rows, paid in ((polygon.rename(columns=LETTERS), DIVIDEND), (alpaca(RAW), DIVIDEND.replace("-02-", "-05-"))):
        prices = source("bars.csv", rows)
        assert (closes(prices, source("dividends.csv", paid)), prices.questions) == (CENTS.tolist(), [])


def test_a_file_that_is_surely_as_traded_wins_within_its_import_and_the_loser_waits(empty_home):
    load_together(empty_home, adjusted=QUARTER, tiingo=RAW.assign(adjClose=CENTS / 4, divCash=0, splitFactor=1))
    load(empty_home, "later.csv", bars("AAA", [100], "2024-03-04"))
    assert stored(empty_home)[:60] == CENTS.tolist()
    forget_files(empty_home, ["tiingo.csv", "later.csv"], NOW)
    assert stored(empty_home) == QUARTER["close"].tolist()


def test_files_of_one_import_that_disagree_ask_and_the_first_imported_then_stays(empty_home):
    with pytest.raises(AgencyError, match=r"raw.csv: most of its closes of AAA differ from those in adjusted.csv"):
        load_together(empty_home, adjusted=QUARTER, raw=RAW)
    load_together(empty_home, raw=RAW)
    load_together(empty_home, adjusted=QUARTER, raw=RAW)
    assert stored(empty_home) == CENTS.tolist()


def test_a_file_that_only_settles_another_is_kept_until_that_one_is_answered(empty_home):
    load(empty_home, "old.csv", barchart(QUARTER))
    load_together(empty_home, raw=RAW[-5:].assign(adjClose=25, divCash=0, splitFactor=1, volume=250_000), s=LATER_SPLIT)
    with pytest.raises(AgencyError, match=r"old.csv would be left in doubt.*--adjusted-through"):
        forget_files(empty_home, ["raw.csv"], NOW)
    load(empty_home, "old.csv", barchart(QUARTER), adjusted_through=day("2024-06-03"))
    forget_files(empty_home, ["raw.csv"], NOW)
    assert stored(empty_home) == pytest.approx(CENTS, abs=0.021)
