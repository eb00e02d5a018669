import pandas as pd
import pytest

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Answers, UniversePolicy
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.starter import starter_list
from resources.storage.home import Home
from tests.support.homes import analysed, bars, day, load, review, set_policy, set_reviews

SESSION = "2024-03-04"
COMPANIES = """ticker,name,sic,gics_sub_industry,market_cap,last_sale,delisted
SIC,Pipes,4922,,,,
NAMED,Jets,3720,aerospace and defence,,,
CODED,Bets,7011,25301010,,,
FUND,Some Index ETF,,,,,
GONE,Gone,,,,,2024-03-04
SMALL,Small,,,50000000,50,
"""
FILING = "ticker,period,period_end,filed,shares\nSMALL,year,2023-12-31,2024-02-01,1000000\n"


def universe(home, session=SESSION):
    return analysed(home, session, UNIVERSE)


def test_each_gate_excludes_with_its_reason(empty_home):
    expected = {
        "GOOD": "all_gates_passed",
        "XOM": "exclusion_list",
        "TQQQ": "exclusion_list",
        "SIC": "excluded_sic",
        "NAMED": "excluded_gics",
        "CODED": "excluded_gics",
        "FUND": "fund_look_through",
        "NEW": "no_review",
        "OFF": "theme_threshold",
        "VAGUE": "theme_unknown",
        "GONE": "delisted",
        "CHEAP": "price_too_low",
        "THIN": "volume_too_low",
        "SMALL": "market_cap_too_low",
        "NOBARS": "no_price_data",
    }
    frames = [
        bars(ticker, [4 if ticker == "CHEAP" else 50] * 30, volume=100 if ticker == "THIN" else 1e6)
        for ticker in expected
        if ticker != "NOBARS"
    ]
    load(empty_home, "bars.parquet", pd.concat(frames))
    load(empty_home, "companies.csv", COMPANIES)
    load(empty_home, "fundamentals.csv", FILING)
    special = {"OFF": review(theme_is_core="no"), "VAGUE": review(theme_is_core="unknown")}
    set_reviews(empty_home, **{ticker: special.get(ticker, review()) for ticker in expected if ticker != "NEW"})
    rows = universe(empty_home)
    assert {ticker: row["reason"] for ticker, row in rows.items()} == expected
    assert [ticker for ticker, row in rows.items() if row["status"] == "APPROVED"] == ["GOOD"]
    assert rows["GOOD"]["not_evaluated"] == ["market_cap_usd", "sic", "gics_sub_industry"]
    assert universe(empty_home, "2024-03-01")["GONE"]["status"] == "APPROVED"


@pytest.mark.parametrize("answer", ["yes", "unknown"])
def test_any_answer_but_no_excludes(empty_home, answer):
    topics = {f"T{number}": topic for number, topic in enumerate(Answers.model_fields)}
    set_reviews(
        empty_home, **{ticker: review(answers=Answers.clean(**{topic: answer})) for ticker, topic in topics.items()}
    )
    reasons = {ticker: row["reason"] for ticker, row in universe(empty_home).items()}
    assert reasons == {ticker: f"{topic}_{answer}" for ticker, topic in topics.items()}


def test_paper_also_blocks_on_unconfirmed_overdue_and_unknown(tmp_path):
    home = Home.create(tmp_path / "home", "paper", Policy())
    load(home, "bars.csv", pd.concat([bars(ticker, [50] * 30) for ticker in "ABC"]))
    set_reviews(home, A=review(reviewed_by="model-labelled"), B=review(reviewed_on=day("2023-10-01")), C=review())
    reasons = [row["reason"] for row in universe(home).values()]
    assert reasons == ["review_unconfirmed", "review_overdue", "market_cap_usd_unknown"]


def test_the_policy_hash_follows_values_and_not_comments(empty_home):
    before = empty_home.conditions().policy_hash
    path = empty_home.policy_folder / "exits.yaml"
    path.write_text("# a remark\n" + path.read_text().replace("2.5", "2.50"))
    assert empty_home.conditions().policy_hash == before
    set_policy(empty_home, "exits", chandelier_mult=3)
    assert empty_home.conditions().policy_hash != before


def test_the_starter_list_covers_every_theme_and_says_who_labelled_it():
    reviews = starter_list().reviews
    assert 140 <= len(reviews) <= 170
    assert {theme for one in reviews.values() for theme in one.themes} == set(UniversePolicy().themes)
    assert {one.reviewed_by for one in reviews.values()} == {"model-labelled"}


def test_add_approves_and_exclude_removes_but_no_review_beats_a_list(agency, empty_home):
    load(empty_home, "bars.csv", pd.concat([bars(ticker, [50] * 30) for ticker in ("ON", "BRK-B", "LMT")]))
    added = agency("universe", "add", "on", "brk.b", "LMT", "--theme", "AI", "--reason", "[red]why: not")
    assert "LMT stays excluded" in added.out
    assert {ticker: row["status"] for ticker, row in universe(empty_home).items()} == {
        "BRK-B": "APPROVED",
        "LMT": "EXCLUDED",
        "ON": "APPROVED",
    }
    agency("universe", "exclude", "ON", "--reason", "[red]changed\x1b[2J business")
    listed = agency("universe", "list").out
    assert "operator_exclusion: [red]changed\ufffd[2J business" in listed
    assert "1 approved and 2 excluded" in listed
