"""Asking before a review sells, and taking reviews and exclusions back."""

from datetime import date

import pytest

from agency_assets.core.records import CandidateChange, EthicsFlag, Position
from agency_assets.reporting.universe import Standing
from agency_assets.universe import candidates
from agency_assets.universe.flags import open_flags
from agency_assets.universe.forced_sales import WouldSellError
from agency_assets.universe.wording import detail_in_words
from resources.runtime import clock
from tests.support.homes import day, load, review, set_reviews

MONDAY = day("2024-03-04")


def own(home, ticker):
    prices = "entry_price atr_at_entry highest_high initial_stop_price stop_price take_profit_price"
    days = dict.fromkeys(("session", "entry_session", "max_hold_exit_date"), MONDAY)
    fields = dict.fromkeys(prices.split(), 50) | days | {"stop_order_id": None, "target_order_id": None}
    position = Position(trace_id=ticker, ticker=ticker, themes=["ai"], qty=12, exit_plan=home.policy().exits, **fields)
    home.ledger.append(position, clock.now())


@pytest.mark.parametrize("command", ["review AAA --answer tobacco=unknown", "exclude AAA --reason Arms"])
def test_a_change_that_sells_is_saved_only_once_agreed_and_can_be_undone(agency, empty_home, command):
    set_reviews(empty_home, AAA=review(), BBB=review())
    own(empty_home, "AAA")
    assert agency("universe", *command.replace("AAA", "BBB").split()).code == 0
    before = empty_home.policy()
    refused = agency("universe", *command.split())
    assert ("sells your 12 shares of AAA" in refused.out, refused.code, empty_home.policy()) == (True, 1, before)
    assert agency("universe", *command.split(), "--yes").code == 0
    assert empty_home.policy() != before
    assert "Undid the last change" in agency("universe", "undo", "aaa").out
    assert empty_home.policy() == before
    assert "no recorded change" in agency("universe", "undo", "AAA").err
    assert [one.is_undo for one in empty_home.ledger.between(CandidateChange, date.min, date.max)][1:] == [False, True]


def test_excluding_what_a_fund_holds_warns_of_the_funds_sale(empty_home, monkeypatch):
    monkeypatch.setattr(clock, "today", lambda: MONDAY)
    load(empty_home, "holdings.csv", "fund,as_of,ticker,weight\nFND,2024-03-01,AAA,100\n")
    set_reviews(empty_home, AAA=review(), FND=review())
    own(empty_home, "FND")
    with pytest.raises(WouldSellError, match=r"12 shares of FND .* holds AAA \(operator exclusion\)"):
        candidates.exclude_tickers(empty_home, ["AAA"], "Arms", "a test")


def test_an_undo_that_sells_asks_too(agency, empty_home):
    agency("universe", "exclude", "AAA", "--reason", "Arms")
    agency("universe", "add", "AAA", "--theme", "ai", "--reason", "Chips")
    own(empty_home, "AAA")
    assert "pass --yes" in agency("universe", "undo", "AAA").err
    assert not empty_home.policy().candidates.exclusions


@pytest.mark.parametrize("command", ["undo", "lift"])
def test_taking_an_exclusion_back_overrides_no_list_code_or_flag(agency, empty_home, command):
    load(empty_home, "companies.csv", "ticker,name,sic\nOIL,Oil Inc,1311\n")
    flag = EthicsFlag(session=MONDAY, trace_id="f", ticker="OIL", raised_on=MONDAY, words=["Oil"])
    empty_home.ledger.append(flag, clock.now())
    agency("universe", "exclude", "LMT", "OIL", "--reason", "No")
    assert not open_flags(empty_home.ledger)
    for ticker in ("LMT", "OIL"):
        assert "stays excluded" in agency("universe", command, ticker).out
    reasons = {one["ticker"]: one["reason"] for one in candidates.current_universe(empty_home, None)[1]}
    assert "all_gates_passed" not in reasons.values()
    assert (empty_home.policy().candidates.exclusions, list(open_flags(empty_home.ledger))) == ({}, ["OIL"])
    assert "exclusion lifted" in empty_home.ledger.last(CandidateChange).text


def test_find_knows_names_and_puts_the_exact_match_first():
    names = {"AON": "Aon", "EXC": "Exelon", "ON": "Onsemi", "ONTO": "Onto Innovation", "ZZZ": None}
    entries = [{"ticker": one, "themes": [], "detail": "passed"} for one in names]
    standing = Standing(MONDAY, entries, [], {}, names)
    assert [one["ticker"] for one in standing.find(" on ")] == ["ON", "ONTO", "AON", "EXC"]
    assert [one["ticker"] for one in standing.find("innov")] == ["ONTO"]


def test_a_reason_has_no_column_name_or_command():
    assert detail_in_words("on the exclusion list: fossil_fuel") == "on the exclusion list: fossil fuel"
    assert "agency" not in detail_in_words("a fund not known to be clean: no list: agency sync, or agency import it")
    assert detail_in_words("adv_usd_20d is below 1,000.00") == "its daily trading volume is below $1,000.00"
