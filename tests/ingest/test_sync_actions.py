"""Odd corporate actions and odd replies give the right value, or hold just the ticker that they name."""

import pytest

from agency_assets.core.calendar import nyse
from agency_assets.universe.assets import UNIVERSE
from resources.brokers.historical_bars import HistoricalBars
from resources.runtime import clock
from tests.ingest import test_sync
from tests.ingest.test_sync import FRIDAY, MONDAY, held, synced
from tests.support.fake_providers import OPTIONAL_KEYS
from tests.support.homes import analysed, bars, day, load, review, set_reviews, sql

world, home = test_sync.world, test_sync.home


def action(on, **fields):
    return {"ex_date": on, "process_date": on} | fields


def rename(old, new, on):
    return {"old_symbol": old, "new_symbol": new, "process_date": on}


def split(symbol, on, ratio):
    return action(on, symbol=symbol, new_rate=ratio, old_rate=1)


def spin_off(on, child="OTCX"):
    return action(on, source_symbol="AAA", new_symbol=child, source_rate=1, new_rate=1)


def merger(symbol, on):
    return {"acquiree_symbol": symbol, "effective_date": on, "process_date": on}


def reason(home, ticker, session):
    return analysed(home, session, UNIVERSE)[ticker]["reason"]


@pytest.mark.parametrize("filed_under", [["OLD"], ["OLD", "MID", "NEW"]])
def test_actions_follow_a_company_through_its_tickers_and_count_once(home, world, filed_under):
    true_mean = sum(world.close("NEW", one) for one in nyse().between(nyse().shift(FRIDAY, -199), FRIDAY)) / 200
    before = nyse().between(day("2022-01-03"), day("2024-01-09"))
    world.closes = {("NEW", one): world.close("NEW", one) * 10 for one in before}
    world.actions = {
        "forward_splits": [*(split(name, "2024-01-10", 10) for name in filed_under), split("OLD", "2024-02-20", 3)],
        "cash_dividends": [action("2024-01-17", symbol=name, rate=0.25) for name in filed_under],
        "name_changes": [rename("OLD", "MID", "2024-01-22"), rename("MID", "NEW", "2024-02-01")],
    }
    set_reviews(home, NEW=review(reviewed_on=clock.today()))
    assert synced(home, world) == {}
    assert sql(home, "select date, ratio from splits where ticker = 'NEW'") == [(day("2024-01-10"), 10)]
    assert sql(home, "select amount from dividends where ticker = 'NEW'") == [(0.25,)]
    assert analysed(home, "2024-03-04")["NEW"]["sma_200"] == pytest.approx(true_mean)


def test_a_later_rename_brings_old_actions_along_but_not_those_of_an_earlier_owner(home, world):
    world.actions = {
        "forward_splits": [split("AAA", "2023-06-01", 2), split("NEW", "2022-05-02", 3)],
        "cash_mergers": [merger("NEW", "2022-06-01")],
    }
    synced(home, world)
    world.session = MONDAY
    world.actions["name_changes"] = [rename("AAA", "NEW", "2024-03-04")]
    assert synced(home, world) == {}
    assert sql(home, "select ticker, ratio from splits") == [("AAA", 2), ("NEW", 2)]


def test_tickers_that_are_swapped_or_taken_back_keep_each_companys_actions(home, world):
    there_and_back = [rename("BRK.B", "KID", "2023-07-03"), rename("KID", "BRK.B", "2023-09-01")]
    world.actions = {
        "forward_splits": [split("AAA", "2023-06-01", 2), split("BRK.B", "2023-06-01", 3)],
        "name_changes": [rename("AAA", "BBB", "2023-07-03"), rename("BBB", "AAA", "2023-07-03"), *there_and_back],
    }
    assert synced(home, world) == {}
    assert sql(home, "select ticker, ratio from splits where ticker <> 'KID'") == [("BBB", 2), ("BRK-B", 3)]


@pytest.mark.parametrize("child", ["OTCX", "00123ESC9"])
def test_a_spin_off_without_a_price_blocks_its_parent_while_the_features_span_it(home, world, child):
    world.actions = {"spin_offs": [spin_off("2023-03-01", child)]}
    for world.session in (FRIDAY, MONDAY):
        assert "until 2024-03-05: import" in synced(home, world)["corporate_actions"]
        assert held(home, str(nyse().shift(world.session, 1)))[0] == {"AAA"}
    world.session = day("2024-03-05")
    assert synced(home, world) == {}


def test_an_imported_ratio_settles_a_spin_off(home, world):
    world.actions = {"spin_offs": [spin_off("2024-01-25")]}
    assert list(synced(home, world)) == ["corporate_actions"]
    load(home, "splits.csv", "ticker,date,ratio,kind\nAAA,2024-01-25,1.03,spinoff\n")
    assert synced(home, world) == {}
    assert held(home) == (set(), "PASS")


def test_a_child_that_alpaca_refuses_blocks_only_the_parent(home, world):
    world.actions, world.faults = {"spin_offs": [spin_off("2024-01-25")]}, {"/stocks/bars": [400]}
    synced(home, world)
    assert held(home)[0] == {"AAA"}


def test_actions_that_change_nothing_hold_nobody(home, world):
    world.actions = {
        "name_changes": [rename("AAA", "00123ESC9", "2023-06-01"), rename("00456CVR1", "BBB", "2023-06-01")],
        "cash_dividends": [action("2024-03-20", symbol="AAA", rate=0)],
        "forward_splits": [split("AAA", "2024-01-10", 1)],
    }
    assert synced(home, world) == {}
    assert held(home) == (set(), "PASS")


@pytest.mark.parametrize(
    ("group", "fields"),
    [
        ("forward_splits", {"new_rate": 2, "old_rate": 0}),
        ("forward_splits", {"new_rate": 2, "old_rate": 1, "ex_date": None}),
        ("cash_dividends", {"rate": None}),
    ],
)
def test_a_garbled_action_blocks_only_its_ticker(home, world, group, fields):
    world.actions = {
        group: [action("2024-01-10", symbol="AAA") | fields],
        "stock_dividends": [action("2024-01-10", symbol="BBB", rate=0.05)],
    }
    assert synced(home, world)["corporate_actions"].startswith("AAA's ")
    assert held(home)[0] == {"AAA"}
    assert sql(home, "select ticker, ratio from splits") == [("BBB", 1.05)]


def test_a_garbled_release_blocks_only_its_ticker(home, world, monkeypatch):
    monkeypatch.setenv("FINNHUB_API_KEY", OPTIONAL_KEYS["FINNHUB_API_KEY"])
    world.faults = {"/calendar/earnings": {"earningsCalendar": [{"symbol": None}, {"symbol": "AAA", "date": "soon"}]}}
    assert list(synced(home, world)) == ["earnings_calendar"]
    assert held(home)[0] == {"AAA"}


def test_an_ending_counts_until_later_trading_is_known(home, world):
    world.actions = {"cash_mergers": [merger("AAA", "2023-06-01"), merger("BBB", "2022-06-01")]}
    world.actions["redemptions"] = [{"symbol": "BBB", "process_date": "2024-03-01"}]
    synced(home, world)
    assert reason(home, "AAA", "2023-06-02") == reason(home, "BBB", "2024-03-04") == "delisted"
    assert reason(home, "AAA", "2024-03-04") == "all_gates_passed"


def test_a_reused_ticker_waits_until_its_features_span_only_the_new_owner(home):
    load(home, "companies.csv", "ticker,delisted\nAAA,2022-12-01\n")
    load(home, "old.csv", bars("AAA", [50] * 60, last="2022-11-30"))
    load(home, "new.csv", bars("AAA", [20] * 253, last="2024-03-01"))
    assert reason(home, "AAA", "2024-03-01") == "delisted"
    assert reason(home, "AAA", "2024-03-04") == "market_cap_usd_unknown"
    history = HistoricalBars(home.lake, FRIDAY)
    for session, is_delisted in ((day("2022-12-20"), True), (FRIDAY, False)):
        history.turn_to(session)
        assert history.is_delisted("AAA") is is_delisted


def test_dividends_of_one_day_keep_their_sum(home, world):
    paid = {"2024-02-01": 0.5, "2024-02-20": 3}
    world.actions = {
        "cash_dividends": [action("2024-01-25", symbol="AAA", rate=rate, process_date=on) for on, rate in paid.items()]
    }
    for world.session in (FRIDAY, MONDAY, day("2024-03-05")):
        synced(home, world)
    assert sql(home, "select amount from dividends") == [(3.5,)]


@pytest.mark.parametrize("fault", [404, "No data"])
def test_tickers_that_a_provider_lacks_do_not_starve_the_others(home, world, monkeypatch, fault):
    monkeypatch.setenv("SECOND_PRICE_API_KEY", OPTIONAL_KEYS["SECOND_PRICE_API_KEY"])
    world.configure(home, second_price_url=world.url + "/second?s={ticker}&apikey={key}")
    world.faults = {"/second": [fault] * 3}
    assert synced(home, world)["second_prices"].startswith("AAA: ")
    assert sql(home, "select ticker from reference_closes") == [("BRK-B",)]


def test_undated_statements_are_used_only_where_the_sec_has_no_reports(home, world, monkeypatch):
    monkeypatch.setenv("FINANCIAL_DATASETS_API_KEY", OPTIONAL_KEYS["FINANCIAL_DATASETS_API_KEY"])
    undated = {"income_statements": [{"report_period": "2023-12-31", "revenue": 7e8}]}
    world.faults = {
        "/financials": {"financials": undated, "segmented_financials": []},
        "/company_tickers": {"0": {"cik_str": 1, "ticker": "AAA"}},
    }
    assert synced(home, world) == {}
    assert sql(home, "select distinct source from fundamentals where ticker = 'AAA'") == [("sec",)]
    assert sql(home, "select filed, revenue from fundamentals where ticker = 'BBB'") == [(FRIDAY, 7e8)]


def test_a_refusal_names_the_setting_that_mends_it(home, world):
    world.faults = {"/company_tickers": 403, "/v1beta1/news": 403}
    problems = synced(home, world)
    assert "403: set sec_contact" in problems["filings"]
    assert "403: check its key" in problems["news"]
