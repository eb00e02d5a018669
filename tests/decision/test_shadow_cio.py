"""The shadow CIO in a home: linked, reproducible, and unable to touch a plan."""

import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.shadow import CioProfile, ProhibitedActionError
from agency_assets.core.records import Plan
from agency_assets.decision.shadow_cio import assets, manager, war_room
from agency_assets.decision.strategy import strategy_hash
from agency_assets.execution.assets import SIZED_ORDER
from resources.storage import locks
from resources.storage.layout import SHADOW_FILE
from resources.storage.policy_files import write_section
from tests.support.daemon import Daemon
from tests.support.homes import chain_rows, day, differing_tables, edit_stored_row, replay, set_policy, sql, unmake
from tests.support.paper_world import TUESDAY, WEDNESDAY

FIRST, LAST = day("2024-01-02"), day("2024-01-19")
OWN = ["cio_shadow", "shadow_outcome", "check_verdicts"]
VOTES = "select distinct v.agent, v.action, v.reasoning from (select unnest(votes_breakdown) as v from cio_shadow)"


def crash(*_):
    raise RuntimeError("planted")


def set_profile(home, **changes):
    write_section(home.root / SHADOW_FILE, CioProfile(**changes))


def rebuilt(home, session):
    list(war_room.store_shadow_sessions(home, [session], assets.OPINION))
    return home.lake.read(tables.CIO_SHADOW, [session])


def opinion(**changes):
    cited = {"claim": "It is firm.", "source": "rsi_14"}
    return cited | {"signal": "buy", "confidence": 0.9} | changes


def test_c1_a_home_has_the_commented_profile(empty_home):
    profile = empty_home.shadow_profile()
    assert profile == CioProfile()
    assert (profile.activation_policy, profile.analysis_role) == ("shadow_only", "cio")
    assert "# Code enforces these; none may go.\nprohibited_actions" in (empty_home.root / SHADOW_FILE).read_text()


def test_c2_it_can_write_no_order_and_trip_no_switch(traded_home, models):
    with pytest.raises(ProhibitedActionError, match="veto_execution"):
        war_room.store(traded_home.lake.writer, SIZED_ORDER, [LAST], tables.SIZED_ORDER.schema.empty_table())
    models.reply = lambda _: opinion()
    models.usage = {"prompt_tokens": 10**7, "completion_tokens": 1, "total_tokens": 10**7 + 1}
    set_policy(traded_home, "models", models={"m": models.pin("m")}, shadow_seats={"trader": "m"})
    replay(traded_home, FIRST, FIRST)
    [(failure,)] = sql(traded_home, "select distinct failure from cio_shadow")
    assert "change_global_freeze" in failure
    assert (traded_home.is_halted(), traded_home.call_log.spend().today_usd) == (False, 0)
    assert traded_home.shadow_call_log.spend().today_usd >= 10


@pytest.mark.parametrize("fault", ["manager", "evidence", "check", "profile"])
def test_c4_with_the_shadow_cio_crashing_the_orders_are_identical(untraded_home, demo_history, monkeypatch, fault):
    if fault == "profile":
        (untraded_home.root / SHADOW_FILE).write_text("activation_policy: enforced\n")
    else:
        places = {"manager": (manager, "decide"), "evidence": (assets, "gather"), "check": (assets, "breaches")}
        monkeypatch.setattr(*places[fault], crash)
    assert replay(untraded_home, FIRST, LAST) == []
    assert differing_tables(chain_rows(untraded_home), chain_rows(demo_history, LAST)) == OWN
    assert sql(untraded_home, "select count(*) > 0 from execution_result where filled_qty > 0") == [(True,)]
    opinions = "select distinct final_decision from cio_decision left join cio_shadow using (trace_id)"
    assert sql(untraded_home, opinions) == [("NO_OPINION",)]


def test_a_failed_check_of_the_shadow_is_stored_and_fails_no_replay(untraded_home, monkeypatch):
    monkeypatch.setattr(manager, "ASK_OPERATOR", "Buy at once")
    assert replay(untraded_home, FIRST, LAST) == []
    assert sql(untraded_home, "select distinct check_name from check_verdicts where not passed") == [("constitution",)]
    found = war_room.shadow_report(untraded_home, 1)
    assert (found.readiness[1].is_met, found.measures[2].status) == (False, "missed")


def test_c5_the_profiles_model_votes_with_checked_citations_and_leaves_the_strategy_alone(untraded_home, models):
    home, before = untraded_home, strategy_hash(untraded_home.policy())
    models.reply = lambda request: opinion(**({"source": "rumour"} if request.model == "liar" else {}))
    pins = {"claude_sonnet_4_6": models.pin("strong"), "liar": models.pin("liar")}
    set_policy(home, "models", models=pins, shadow_seats={"analyst": "liar", "news": "liar"})
    set_profile(home, use_model_profile=True)
    replay(home, FIRST, FIRST)
    votes = sql(home, VOTES)
    assert {action for agent, action, _ in votes if agent in ("trader", "macro")} == {"BUY"}
    assert ("analyst", "ABSTAIN", "NO_VOTE: it cites 'rumour', which it was not shown") in votes
    assert sql(home, "select distinct purpose, agent = 'institutional' from llm_calls") == [("war_room", False)]
    asked, stored = len(models.requests), home.lake.read(tables.CIO_SHADOW, [FIRST])
    assert (rebuilt(home, FIRST).equals(stored), len(models.requests)) == (True, asked)
    assert (strategy_hash(home.policy()), home.policy().models.may_remember(FIRST)) == (before, False)


def test_c6_each_real_decision_has_one_linked_opinion_and_each_rejection_is_followed(demo_history):
    linked = "from cio_decision full join cio_shadow using (trace_id, decision_hash)"
    assert sql(demo_history, f"select distinct real_action = cio_decision.action, failure {linked}") == [(True, None)]
    followed = "select distinct trace_id in (select trace_id from shadow_outcome) from cio_shadow"
    assert sql(demo_history, f"{followed} where is_shadow_trade and session < '2025-12-15'") == [(True,)]


def test_c7_a_changed_row_is_a_replay_error_and_nothing_promotes(agency, traded_home):
    assert "0 of 2 rebuilt sessions differ" in agency("shadow", "--rebuild", 2).out
    edit_stored_row(traded_home, tables.CIO_SHADOW, day("2025-12-31"), lambda row: row.update(reasoning="Changed."))
    said = agency("shadow", "--rebuild", 2).out
    assert all(text in said for text in ("1 of 2 rebuilt", "not ready", "never voted: institutional"))
    assert traded_home.shadow_profile().activation_policy == "shadow_only"


def test_a_session_alone_keeps_its_weights_and_profile_without_the_sessions_before(traded_home, agency):
    session = day("2025-01-03")
    stored = traded_home.lake.read(tables.CIO_SHADOW, [session])
    assert stored["votes_breakdown"][0][0]["weight"].as_py() != 1
    assert "Shadow CIO" in agency("why", stored["ticker"][0], "--session", session).out
    unmake(traded_home, traded_home.lake.files(tables.CIO_SHADOW))
    set_profile(traded_home, min_consensus=0.99, agent_version=2)
    assert rebuilt(traded_home, session).equals(stored)


def test_later_prices_and_the_cut_of_a_replay_change_no_row(untraded_home, demo_history):
    replay(untraded_home, FIRST, day("2024-01-11"))
    replay(untraded_home, day("2024-01-12"), LAST)
    assert differing_tables(chain_rows(untraded_home), chain_rows(demo_history, LAST)) == []


def test_in_a_paper_home_it_sits_after_the_plan_and_without_the_lock(planned, monkeypatch):
    daemon, home, decide, was_locked = Daemon(planned), planned.home, manager.decide, []
    head, plan_job = home.ledger.head(), daemon.repository.get_job("plan_session")

    def watched(*arguments):
        with locks.WRITING.held(home.root) as is_outermost:
            was_locked.append(not is_outermost)
        return decide(*arguments)

    monkeypatch.setattr(manager, "decide", watched)
    assert "cio_shadow" not in plan_job.graph.node_dict
    assert daemon.run("daily_shadow").success
    [(rows, failures)] = sql(home, "select count(*), count(failure) from cio_shadow")
    assert (rows, failures) == (len(home.ledger.last(Plan).ideas), 0)
    assert (was_locked, home.ledger.head()) == ([False], head)
    assert "has sat" in daemon.tick("daily_shadow").skip_message
    assert war_room._skipped_before(home.lake, nyse().shift(TUESDAY, 2)) == [WEDNESDAY]
    planned.set_time(WEDNESDAY, "09:00")
    assert "no plan" in daemon.tick("daily_shadow").skip_message


def test_a_session_without_a_shortlist_is_empty_and_no_failure(untraded_home, monkeypatch):
    monkeypatch.setattr(manager, "no_opinion", crash)
    set_policy(untraded_home, "universe", min_adv_usd=1e10)
    replay(untraded_home, FIRST, FIRST)
    list(war_room.store_shadow_sessions(untraded_home, [FIRST], assets.SHADOW_OUTCOME))
    assert (len(rebuilt(untraded_home, FIRST)), sql(untraded_home, "from check_verdicts where not passed")) == (0, [])
