"""Reviews without a theme, and who reviewed what."""

from datetime import date

import pytest

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Candidates
from agency_assets.core.records import CandidateChange
from agency_assets.execution.planning.sessions import open_sessions
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.reviewing import QUESTIONS
from agency_assets.universe.trail import BY_HAND
from resources.storage.home import Home
from tests.support.desk_client import desk_of
from tests.support.homes import analysed, bars, day, load, replay, review, set_reviews

CLI, DESK = "the operator at the command line", "the operator at the desk"


def new_home(tmp_path, mode):
    starter = Candidates(reviews={"AAA": review(reviewed_by="model-labelled")})
    return Home.create(tmp_path / "home", mode, Policy(candidates=starter))


def trail(home):
    return [(one.ticker, one.by, one.text) for one in home.ledger.between(CandidateChange, date.min, date.max)]


def test_a_company_in_none_of_the_themes_is_clean_and_not_even_the_funds_admit_it(agency, tmp_path):
    home = new_home(tmp_path, "replay")
    load(home, "bars.csv", bars("KO", [50] * 30))
    load(home, "holdings.csv", "fund,as_of,ticker,weight\nICLN,2023-12-01,KO,100\nQCLN,2023-12-01,KO,100\n")
    assert "not both" in agency("universe", "add", "KO", "--theme", "none,ai", "--reason", "Drinks").err
    assert "never bought itself" in agency("universe", "add", "KO", "--theme", "none", "--reason", "Drinks").out
    assert "Drinks (none of the themes)" in agency("universe", "review", "KO", "--confirm").out
    entry = analysed(home, "2024-03-04", UNIVERSE)["KO"]
    assert (entry["reason"], entry["ethics_verdict"], entry["in_etf_consensus_core"]) == ("no_theme", "pass", True)


def test_the_trail_names_each_surface_and_a_hand_edit_once(agency, tmp_path):
    home = new_home(tmp_path, "paper")
    open_sessions(home, [day("2024-03-04")])
    agency("universe", "review", "--confirm")
    with desk_of(home) as desk:
        desk.act("/universe/review", ticker="KO", theme="none", reason="Drinks", **dict.fromkeys(QUESTIONS, "no"))
        desk.act("/universe/exclude", ticker="BBB", reason="<b>Arms</b>")
        assert 'value="none" checked' in desk.text("/universe/review", ticker="KO")
        assert "excluded: <b>Arms</b>" in desk.words("/universe/review", ticker="BBB")
        assert "excluded: <b>Arms</b>" in desk.words("/audit")
    set_reviews(home, KO=home.policy().candidates.reviews["KO"], NEW=review(theme_is_core="no"))
    for session in ("2024-03-05", "2024-03-06"):
        open_sessions(home, [day(session)])
    assert trail(home) == [
        ("AAA", CLI, "confirmed with others under ai, all answers clean"),
        ("KO", DESK, "reviewed under none of the themes, all answers clean"),
        ("BBB", DESK, "excluded: <b>Arms</b>"),
        ("AAA", BY_HAND, "review removed"),
        ("BBB", BY_HAND, "exclusion lifted"),
        ("NEW", BY_HAND, "reviewed under ai, theme is its core business: no"),
    ]
    assert f"by {BY_HAND}: reviewed" in agency("universe", "review", "NEW").out


def test_a_replay_that_replaces_the_history_keeps_who_reviewed_what(agency, tmp_path):
    home = new_home(tmp_path, "replay")
    load(home, "bars.csv", bars("AAA", [50] * 30))
    replay(home, day("2024-02-28"), day("2024-02-29"))
    agency("universe", "exclude", "AAA", "--reason", "Arms")
    [before] = home.ledger.between(CandidateChange, date.min, date.max)
    replay(home, day("2024-02-28"), day("2024-02-28"))
    assert (home.ledger.between(CandidateChange, date.min, date.max), home.audit_break()) == ([before], None)


@pytest.mark.parametrize("mode", ["paper", "replay"])
def test_an_exclusion_counts_even_if_the_ledger_cannot_record_it(agency, tmp_path, mode, monkeypatch):
    home = new_home(tmp_path, mode)

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(type(home.ledger), "append", full_disk)
    assert "missing from the audit trail" in agency("universe", "exclude", "AAA", "--reason", "Arms").err
    assert list(home.policy().candidates.exclusions) == ["AAA"]
