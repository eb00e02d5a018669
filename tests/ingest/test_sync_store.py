"""What a sync stores, sets aside and holds, beside imported files."""

import json
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.ingest.options import Basis
from agency_assets.ingest.sync.steps import last_closed_session, sync
from agency_assets.universe.assets import DRIFT, UNIVERSE
from tests.ingest import test_sync
from tests.ingest.test_sync import FRIDAY, MONDAY, held, synced
from tests.support.fake_providers import ARK_HEADER, KEYS
from tests.support.homes import analysed, bars, day, load, review, set_policy, set_reviews, sql

world, home = test_sync.world, test_sync.home


def remarks(home, world, *wanted):
    return sync(home, nyse().close_of(world.session) + timedelta(hours=5), lambda _: None, *wanted).remarks


def history(world, ticker, first, last, scale=1):
    closes = [world.close(ticker, one) * scale for one in nyse().between(day(first), day(last))]
    return bars(ticker, closes, last, volume=2_000_000)


def split(ticker, ex_date, new, old=1):
    return {"symbol": ticker, "ex_date": ex_date, "process_date": ex_date, "new_rate": new, "old_rate": old}


def reason(home, session="2024-03-04"):
    return analysed(home, session, UNIVERSE)["AAA"]["reason"]


def test_bars_never_come_without_their_splits(home, world):
    synced(home, world)
    world.session, world.actions = MONDAY, {"forward_splits": [split("AAA", "2024-03-04", 5, 4)]}
    world.closes["AAA", MONDAY] = close = round(world.close("AAA", MONDAY) * 0.8, 2)
    remarks(home, world, ["bars"])
    earlier = [world.close("AAA", one) * 0.8 for one in nyse().between(date.min, FRIDAY)[-19:]]
    assert analysed(home, "2024-03-05")["AAA"]["sma_20"] == pytest.approx((sum(earlier) + close) / 20)


@pytest.mark.parametrize("wanted", [["earnings"], ["earnings", "bars"]])
def test_switching_a_failed_provider_off_lifts_its_hold(home, world, monkeypatch, wanted):
    synced(home, world)
    monkeypatch.setenv("FINNHUB_API_KEY", "wrong-key")
    synced(home, world)
    assert held(home) == ({"AAA", "BBB", "BRK-B"}, "DEGRADED")
    monkeypatch.delenv("FINNHUB_API_KEY")
    remarks(home, world, wanted)
    assert held(home) == (set(), "PASS")


def test_the_only_status_can_lapse(home, world, monkeypatch):
    world.faults = {"/v1beta1/news": 403}
    remarks(home, world, ["news"])
    assert sql(home, "select status from sync_status") == [("FAILED",)]
    for name in KEYS:
        monkeypatch.delenv(name)
    remarks(home, world, ["news"])
    assert sql(home, "from sync_status") == []


def test_bars_without_their_splits_stay_blocked_when_alpaca_is_off(home, world, monkeypatch):
    world.faults = {"corporate-actions": 403}
    synced(home, world)
    for name in KEYS:
        monkeypatch.delenv(name)
    synced(home, world)
    assert "AAA" in held(home)[0]


def test_a_file_of_doubtful_basis_costs_only_its_ticker(home, world):
    both = pd.concat([history(world, "BBB", "2020-01-03", "2023-12-01"), bars("OTHER", [20] * 50)])
    load(home, "mine.csv", both)
    paid = {"symbol": "BBB", "ex_date": "2023-06-01", "process_date": "2023-06-01", "rate": 1.05}
    world.actions = {"stock_dividends": [paid]}
    [remark] = remarks(home, world)
    assert "mine.csv's bars (BBB 2020-01-03 to 2023-12-01): its prices do not show" in remark
    used = "select distinct ticker from bars where source = 'mine.csv' order by 1"
    assert (sql(home, used), analysed(home, "2024-03-04")["BBB"]["tradability_status"]) == ([("OTHER",)], "OK")
    assert load(home, "more.csv", bars("MORE", [20] * 5)).source.added == 5
    load(home, "mine.csv", both, basis=Basis.AS_TRADED)
    assert sql(home, used) == [("BBB",), ("OTHER",)]


def test_a_file_adjusted_for_only_some_splits_does_not_stop_a_sync(home, world):
    closes = {"AAA": [40] * 5 + [20] * 5, "BBB": [20] * 10, "OTHER": [20] * 10}
    load(home, "mine.csv", pd.concat(bars(ticker, own) for ticker, own in closes.items()))
    world.actions = {"forward_splits": [split(ticker, "2024-02-26", 2) for ticker in ("AAA", "BBB")]}
    [remark] = [remark for remark in remarks(home, world) if "mine.csv" in remark]
    assert "adjusted for some splits" in remark
    assert sql(home, "select distinct ticker from bars where source = 'mine.csv'") == [("OTHER",)]


@pytest.mark.parametrize("scale", [0.99, 0.25])
def test_a_sync_keeps_the_years_that_the_provider_lacks_and_joins_them_without_a_jump(home, world, scale):
    load(home, "oldest.csv", history(world, "AAA", "2020-01-03", "2020-12-31", scale))
    load(home, "old.csv", history(world, "AAA", "2020-12-30", "2024-02-01", scale))
    before = sql(home, "select date, close from bars where ticker = 'AAA' order by date")
    lost, kept = remarks(home, world)
    after = dict(sql(home, "select date, close from bars where ticker = 'AAA'"))
    assert [after[date] for date, _ in before] == pytest.approx([close / scale for _, close in before], rel=1e-3)
    [(first,)] = sql(home, "select min(date) from bars where ticker = 'AAA' and source = 'alpaca'")
    assert f"of old.csv's bars (AAA {first} to 2024-02-01): conflicts with alpaca" in lost
    assert kept.startswith("Kept the older bars of old.csv that alpaca lacks")
    assert f"before {first}, prices times {1 / scale:.4g} " in kept
    remarks(home, world)
    assert dict(sql(home, "select date, close from bars where ticker = 'AAA'")) == after


def test_the_import_report_says_what_became_of_each_row(agency, empty_home, tmp_path):
    load(empty_home, "first.csv", bars("AAA", [20] * 5))
    bars("AAA", [30] * 5, volume=0).to_csv(tmp_path / "second.csv", index=False)
    report = agency("import", tmp_path / "second.csv").out
    assert ("set aside 5" in report, "zero volume" in report) == (True, False)
    small_print = '"Investors should carefully consider the objectives and risks of an ETF before investing."'
    ark = load(empty_home, "ARKK.csv", f"{ARK_HEADER}01/30/2024,ARKK,A,AAA,1,1,1,100%\n{small_print}\n")
    assert (ark.rows_read, ark.source.rejected.set_aside) == (2, [("a remark or a total, not data", 1, 3, "")])


@pytest.mark.parametrize(
    ("columns", "domestic", "foreign", "listed_in_us"),
    [
        ("location", "United States", "Germany", None),
        ("country", "U.S.", "DE", None),
        ("isin", "US67066G1040", "DE0006599905", "US23703Q2030"),
        ("country,isin", "USA,", "Germany,", "China,US23703Q2030"),
        ("location,exchange", "US,", "Germany,", "China,NYSE"),
    ],
)
def test_a_foreign_holding_needs_proof_of_its_us_listing(empty_home, columns, domestic, foreign, listed_in_us):
    rows = {"NVDA,50": domestic, "MRK,49": foreign, "DQ,1": listed_in_us}
    lines = "".join(f"ROBO,2024-01-30,{holding},{origin}\n" for holding, origin in rows.items() if origin)
    [finding] = load(
        empty_home, "ROBO.csv", f"fund,as_of,ticker,weight_pct,{columns}\n{lines}"
    ).source.rejected.set_aside
    assert (finding.first_line, "country or ISIN is foreign" in finding.reason) == (3, True)
    assert sql(empty_home, "select ticker from holdings order by 1") == [("DQ",)] * bool(listed_in_us) + [("NVDA",)]


def test_a_fund_list_stops_counting_at_its_stated_age(agency, empty_home):
    load(empty_home, "bars.csv", bars("AAA", [50] * 200, last="2024-05-31"))
    set_reviews(empty_home, AAA=review(theme_is_core="no"))
    load(empty_home, "a.csv", "fund,as_of,ticker,weight_pct\nROBO,2023-01-31,AAA,100\nARKQ,2023-12-01,AAA,100\n")
    load(empty_home, "b.csv", "fund,as_of,ticker,weight_pct\nARKQ,2024-05-30,AAA,100\n")
    assert [reason(empty_home, one) for one in ("2024-03-06", "2024-03-07")] == ["all_gates_passed", "theme_threshold"]
    assert analysed(empty_home, "2024-04-01", DRIFT) == {}
    assert "WARN of 2023-01-31, too old to count" in " ".join(agency("doctor").out.split())
    set_policy(empty_home, "universe", fund_list_valid_days=500)
    assert reason(empty_home, "2024-03-07") == "all_gates_passed"


@pytest.mark.parametrize("shares_per_receipt", [1, 5])
def test_doctor_names_a_thinly_traded_foreign_filer_and_an_import_approves_it(agency, home, world, shares_per_receipt):
    world.session, facts = last_closed_session(datetime.now(UTC)), world._facts
    world._facts = lambda path, query: json.loads(
        json.dumps(facts(path, query)).replace("10-Q", "20-F" if "0001." in path else "10-Q")
    )
    set_policy(home, "universe", min_market_cap_usd=1e7 * world.close("AAA", world.session))
    synced(home, world)
    report = " ".join(agency("doctor").out.split())
    assert ("no usable share count for AAA" in report, "companies.csv" in report) == (True, True)
    price, receipts = world.close("AAA", world.session), 1e8 / shares_per_receipt
    load(home, "companies.csv", f"ticker,market_cap,last_sale\nAAA,{price * receipts},{price}\n")
    session = str(nyse().shift(world.session, 1))
    if shares_per_receipt > 1:
        assert reason(home, session) == "market_cap_usd_unknown"
        columns = "ticker,period,period_end,filed,revenue"
        [newest] = sql(home, f"select {columns} from fundamentals where ticker = 'AAA' order by filed desc limit 1")
        row = ",".join(map(str, newest))
        load(home, "fundamentals.csv", f"{columns},shares,shares_basis\n{row},{receipts},as_filed\n", replace=True)
    entry = analysed(home, session, UNIVERSE)["AAA"]
    assert (entry["status"], entry["market_cap_usd"]) == ("APPROVED", pytest.approx(price * receipts))
