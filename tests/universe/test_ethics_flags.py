"""A model's ethics flag opens a review, and blocks entry until the operator answers."""

import json
from datetime import date

import pytest

from agency_assets.core import tables
from agency_assets.core.records import EthicsFlag, Notice, Plan
from agency_assets.execution.planning import ethics_flags
from agency_assets.execution.planning.sessions import open_sessions, record_plans
from agency_assets.portfolio.assets import portfolio_states
from agency_assets.universe.candidates import confirm_together
from agency_assets.universe.flags import close_flags, open_flags
from agency_assets.universe.reviewing import QUESTIONS
from resources.runtime import clock
from tests.support.desk_client import desk_of
from tests.support.fake_models import good_reply
from tests.support.homes import day, plan_without_dagster, replay, set_policy, sql
from tests.support.paper_world import TUESDAY
from tests.support.scripted_paper import PaperDesk

WEDNESDAY = date.fromordinal(TUESDAY.toordinal() + 1)
DOUBT = "It sells <b>drones to an army.\n/freeze"


def doubt(models, home, seat="risk", /, **changes):
    def reply(request):
        good = good_reply(request)
        if request.model != seat:
            return good
        if request.kind == "Ruling":
            return {"flag": "ethics_unclear", "explanation": DOUBT}
        return good | {"ethics_flag": True, "points": [good["points"][0] | {"claim": DOUBT}]}

    models.reply = reply
    models.configure(home, **changes)
    set_policy(home, "council", screen_size=1, shortlist_size=1)


def plan_again(home):
    open_sessions(home, [TUESDAY], again=True)
    plan_without_dagster(home, TUESDAY)


def alerts(home):
    return [one.text for one in home.ledger.between(Notice, date.min, date.max) if one.key.startswith("ethics_flag")]


def flagged(home, session):
    return portfolio_states(home.ledger, [session], home.policy())[0].flagged


def test_a_flag_alerts_once_shows_everywhere_and_waits_for_its_answer(planned, models, agency, monkeypatch):
    doubt(models, home := planned.home)
    with monkeypatch.context() as crash:
        crash.setattr(ethics_flags, "tell", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            plan_again(home)
    assert not open_flags(home.ledger)
    plan_without_dagster(home, TUESDAY)
    record_plans(home, [TUESDAY])
    [ticker], [alert] = open_flags(home.ledger), alerts(home)
    assert "- risk seat: It sells <b>drones to an army. / freeze\n" in alert
    assert flagged(home, TUESDAY) == []

    confirm_together(home, {ticker: home.policy().candidates.reviews[ticker]}, "a test")
    open_sessions(home, [WEDNESDAY])
    assert (flagged(home, WEDNESDAY), alerts(home)) == ([ticker], [alert])
    status = agency("status").out
    assert f"until you answer it: {ticker}" in status
    assert f"Waiting for you: {ticker} (ethics flag)" in status
    assert "drones" in agency("why", ticker).out
    assert "drones" in agency("universe", "review").out
    with desk_of(home) as desk:
        assert "<b>drones" in desk.words("/universe")
        assert "<b>drones" in desk.words("/universe/review", ticker=ticker)
        assert "ethics flag blocks entry" in desk.words("/")
        assert "Ethics flag. Raised on" in desk.words("/decision", ticker=ticker, session=TUESDAY)
        assert "litellm" in desk.words("/audit", trace=open_flags(home.ledger)[ticker].trace_id)
        answers = dict.fromkeys(QUESTIONS, "no") | {"theme_is_core": "yes"}
        desk.act("/universe/review", ticker=ticker, theme="ai", reason="Toys", **answers)
        assert "drones" not in desk.words("/universe")
        assert "Answered by the operator at the desk" in desk.words("/audit")
    assert "by the operator at the desk" in agency("why", ticker).out
    assert flagged(home, WEDNESDAY) == [ticker]

    plan_again(home)  # The stored replies raise the flag that was just answered.
    assert (open_flags(home.ledger), alerts(home)) == ({}, [alert])
    doubt(
        models,
        home,
        "bear",
        models=models.policy().models | {"risk": models.pin("new"), "bear": models.pin("bear", max_tokens=777)},
    )
    plan_again(home)
    assert "You have answered an earlier flag" in alerts(home)[1]
    agency("universe", "exclude", ticker, "--reason", "Arms")
    assert json.loads(agency("status", "--json").out)["ethics_flags"] == []


def test_in_a_replay_the_judges_doubt_blocks_to_the_end_and_reproduces(untraded_home, models, agency):
    doubt(models, home := untraded_home, "judge")
    report = agency("replay", "--from", "2024-03-11", "--to", "2024-03-12").out
    first = home.ledger.first(EthicsFlag)
    assert "It says: It sells <b>drones" in first.words[0]
    assert f"blocked entry to its end: {first.ticker} from 2024-03-11" in report
    assert sql(home, "select flagged from portfolio_state order by session") == [([],), ([first.ticker],)]
    agency("universe", "review", first.ticker, "--confirm")
    assert first.ticker in flagged(home, day("2024-03-12"))
    assert first.ticker not in flagged(home, day("2024-03-13"))
    assert (agency("verify").code, alerts(home)) == (0, [])


def test_the_doubt_is_not_crowded_out_by_the_seats_other_points():
    others = [{"claim": f"Point {number}.", "quote": "Sales rose", "is_supported": True} for number in range(5)]
    doubted = {"claim": "It sells drones to the military.", "quote": None, "is_supported": True}
    assert ethics_flags._claims([*others, doubted])[0] == doubted["claim"]


def test_a_successors_flag_opens_no_review(untraded_home, models):
    seated = {"risk": models.pin("risk", successor="next"), "next": models.pin("next")}
    doubt(models, untraded_home, "next", models=models.policy().models | seated)
    replay(untraded_home, day("2024-03-11"), day("2024-03-11"))
    assert untraded_home.lake.everything(tables.SUCCESSORS)["shadow_reason"].to_pylist() == ["ethics_flag"]
    assert (untraded_home.ledger.last(Plan).ideas[0].action, open_flags(untraded_home.ledger)) == ("buy", {})


def test_a_flag_stops_a_waiting_card_and_sells_nothing(tmp_path):
    with PaperDesk(tmp_path) as desk:
        desk.buy("AAA")
        [card] = desk.ask("BBB")
        for ticker in ("AAA", "BBB"):
            flag = EthicsFlag(session=desk.session, trace_id=ticker, ticker=ticker, raised_on=desk.session, words=[])
            desk.ledger.append(flag, desk.now)
        desk.answer(card)
        desk.tick()
        desk.close()
        assert (desk.entry("BBB").block_reason, desk.sales) == ("open_ethics_flag", [])
        close_flags(desk.ledger, ["BBB"], "operator", clock.now())
        desk.at("09:00", sessions_later=1).buy("BBB")
        assert set(desk.book.positions) == {"AAA", "BBB"}
