import io
import sys
from datetime import timedelta

import pandas as pd
import pytest

from agency_assets.core.policy.universe import Answers
from agency_assets.universe.assets import DRIFT, UNIVERSE
from resources.runtime import clock
from tests.support.homes import analysed, bars, day, load, review, set_reviews


@pytest.fixture
def home(empty_home):
    load(empty_home, "bars.csv", pd.concat([bars(ticker, [50] * 200, last="2024-05-31") for ticker in ("AAA", "BBB")]))
    set_reviews(empty_home, **dict.fromkeys(("AAA", "BBB"), review(theme_is_core="unknown")))
    return empty_home


def publish(home, fund, as_of, *tickers, total=100):
    rows = "".join(f"{fund},{as_of},{ticker},{total / len(tickers)}\n" for ticker in tickers)
    load(home, f"{fund}-{as_of}-holdings.csv", f"fund,as_of,ticker,weight_pct\n{rows}")


def reasons(home, session):
    return {ticker: row["reason"] for ticker, row in analysed(home, session, UNIVERSE).items()}


def test_two_issuers_admit_at_the_next_quarter_and_losing_one_excludes_at_once(home):
    publish(home, "ARKK", "2024-02-01", "AAA", "BBB", "LMT")
    publish(home, "ARKW", "2024-02-01", "BBB", "NEW")
    publish(home, "SPY", "2024-02-01", "BBB", "OTHER")
    publish(home, "BOTZ", "2024-02-01", "AAA", "LMT")
    assert reasons(home, "2024-02-01") == {"AAA": "theme_unknown", "BBB": "theme_unknown"}
    assert reasons(home, "2024-03-28") == {
        "AAA": "awaits_admission",
        "BBB": "theme_unknown",
        "LMT": "exclusion_list",
        "NEW": "no_review",
    }
    assert reasons(home, "2024-04-01")["AAA"] == "all_gates_passed"
    publish(home, "BOTZ", "2024-04-10", "BBB", total=40)
    assert reasons(home, "2024-04-11") == reasons(home, "2024-04-01")
    publish(home, "BOTZ", "2024-04-15", "LMT")
    assert reasons(home, "2024-04-16")["AAA"] == "theme_unknown"


def test_the_drift_scan_runs_on_a_months_first_session(home):
    publish(home, "ARKK", "2024-02-01", "AAA", "BBB")
    publish(home, "ARKK", "2024-03-15", "AAA", "LMT")
    drift = analysed(home, "2024-04-01", DRIFT)
    assert {ticker: (row["change"], row["reason"]) for ticker, row in drift.items()} == {
        "BBB": ("left", "theme_unknown"),
        "LMT": ("entered", "exclusion_list"),
    }
    assert analysed(home, "2024-04-02", DRIFT) == analysed(home, "2024-03-01", DRIFT) == {}


def test_a_new_ticker_inherits_an_exclusion_and_offers_its_old_review(agency, home):
    set_reviews(home, OLD=review(), BBB=review())
    load(home, "ticker_changes.csv", "ticker,new_ticker,date\nOLD,AAA,2024-03-04\nXOM,BBB,2024-03-04\n")
    assert reasons(home, "2024-03-04") == {"AAA": "no_review", "BBB": "exclusion_list", "OLD": "ticker_changed"}
    assert "formerly OLD" in agency("universe", "review").out
    agency("universe", "review", "AAA", "--confirm")
    assert reasons(home, "2024-03-04")["AAA"] == "all_gates_passed"


def test_the_queue_renews_clean_reviews_together_and_doubtful_ones_only_by_name(agency, home):
    publish(home, "ARKK", "2024-02-01", "NEW", "LMT")
    set_reviews(
        home,
        AAA=review(reviewed_on=clock.today() - timedelta(days=85)),
        BBB=review(reviewed_by="model-labelled", answers=Answers.clean(gambling="unknown")),
        FRESH=review(reviewed_on=clock.today()),
    )
    queue = agency("universe", "review").out
    assert [text in queue for text in ("due on", "gambling=unknown", "held by ARKK", "LMT", "FRESH")] == [True] * 3 + [
        False
    ] * 2
    agency("universe", "review", "--confirm")
    reviews = home.policy().candidates.reviews
    assert (reviews["AAA"].reviewed_on, reviews["AAA"].confirmed_in_bulk) == (clock.today(), True)
    assert reviews["BBB"].reviewed_by == "model-labelled"
    assert "is not TOPIC=" in agency("universe", "review", "BBB", "--answer", "gambling=maybe").err
    agency("universe", "review", "BBB", "--answer", "Gambling=no")
    agency("universe", "review", "NEW", "--reason", "Chips", "--answer", "tobacco=no")
    now = reasons(home, "2024-03-04")
    assert (now["BBB"], now["NEW"]) == ("all_gates_passed", "defense_revenue_unknown")


def test_at_a_terminal_the_questions_are_asked_one_by_one(agency, home, monkeypatch):
    set_reviews(
        home,
        AAA=review(reviewed_by="model-labelled"),
        BBB=review(reviewed_by="model-labelled", theme_is_core="unknown"),
    )
    typed = io.StringIO("y\ny\ny\n\n\nperhaps\nyes\n" + "\n" * 7 + "yes\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    assert agency("universe", "review").code == 0
    assert reasons(home, "2024-03-04") == {"AAA": "all_gates_passed", "BBB": "gambling_yes"}


def test_add_says_which_answer_it_overturns_and_exclude_notices_a_typo(agency, home):
    set_reviews(home, AAA=review(answers=Answers.clean(fossil_fuel="yes")))
    assert (
        "overturns AAA's earlier review: fossil_fuel=yes"
        in agency("universe", "add", "AAA", "--theme", "ai", "--reason", "x").out
    )
    assert "Check the spelling" in agency("universe", "exclude", "AAAA", "--reason", "x").out


def test_a_small_universe_raises_an_alarm_and_blocks_nothing(agency, home):
    set_reviews(home, AAA=review())
    outcome = agency("run", "--session", day("2024-03-04"))
    assert (outcome.code, "Only 1 tickers are approved, fewer than 20" in outcome.out) == (0, True)
