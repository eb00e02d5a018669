"""Segments in the review, and the estimate of a theme's share."""

from agency_assets.core.policy.bundle import Policy
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.reviewing import segments_of
from resources.storage.home import Home
from tests.support.desk_client import desk_of
from tests.support.homes import analysed, bars, load, review, set_reviews, sql


def with_segments(home, *parts):
    rows = "".join(f"AAA,2023-12-31,2024-02-01,{part}\n" for part in (*parts, "geography,Space Coast,1000"))
    old = "AAA,2022-12-31,2023-02-01,product,Cloud,999\n"
    load(home, "segments.csv", f"ticker,period_end,filed,dimension,label,revenue\n{old}{rows}")
    load(home, "fundamentals.csv", "ticker,period,period_end,filed,revenue\nAAA,year,2023-12-31,2024-02-01,1000\n")
    set_reviews(home, AAA=review(theme_is_core="unknown"))


def test_the_review_shows_an_estimate_that_decides_nothing(agency, empty_home):
    with_segments(empty_home, "product,Data Center,300", "product,<i>Retail</i>,650", "segment,AI systems,250")
    load(empty_home, "bars.csv", bars("AAA", [50] * 30))
    with desk_of(empty_home) as desk:
        pages = desk.words("/universe/review", ticker="AAA"), " ".join(agency("universe", "review", "AAA").out.split())
    for page in pages:
        assert "the share of ai is an estimated 30 % of revenue, from Data Center. That reaches 20 %" in page
        assert ("<i>Retail</i>" in page, "Space Coast" in page, "Cloud" in page) == (True, False, False)
    assert analysed(empty_home, "2024-03-04", UNIVERSE)["AAA"]["reason"] == "theme_unknown"


def test_a_subtotal_is_not_counted_twice_and_no_label_is_no_estimate(empty_home):
    with_segments(empty_home, "product,Solar,150", "product,Solar roofs,100", "product,Cars,850")
    segments = segments_of(empty_home.lake, "AAA")
    assert "15 % of revenue, from Solar. That is under 20 %" in segments.estimate_in_words(["cleantech"])
    assert "cannot be estimated" in segments.estimate_in_words(["space", "water (fresh"])


def test_the_classifier_picks_labels_and_code_adds_them_up(models, agency, tmp_path):
    home = Home.create(tmp_path / "home", "replay", Policy(models=models.policy()))
    with_segments(home, "product,Tensor boards,250", "product,Missiles,60", "product,Toys,690")
    (tmp_path / "10k.html").write_text("Item 1. Business. We make things.")
    finding = {"topic": "defense_revenue", "answer": "yes", "quote": '"Missiles": 6 %'}
    models.reply = lambda _: {"findings": [finding], "theme_segments": ["Tensor boards", "Invented"]}
    policy = home.policy()
    assert agency("universe", "classify", "AAA", "--filing", tmp_path / "10k.html").code == 0
    assert sql(home, "select topic, answer, quote from review_proposals where quote is not null order by 1") == [
        ("defense_revenue", "yes", '"Missiles": 6 %'),
        ("theme_is_core", "yes", "an estimated 25 % of revenue, from Tensor boards"),
    ]
    assert ("proposes theme_is_core=yes" in agency("universe", "review", "AAA").out, home.policy()) == (True, policy)
    agency("universe", "review", "AAA", "--answer", "theme_is_core=yes", "--answer", "defense_revenue=yes")
    assert "proposes" not in agency("universe", "review", "AAA").out
