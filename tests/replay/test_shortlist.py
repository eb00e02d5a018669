"""The council is asked only about tickers that could be bought."""

import os
import random
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from agency_assets.core.calendar import as_of
from agency_assets.core.contracts.account import OtherHolding
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Note, Plan
from agency_assets.portfolio.assets import portfolio_state
from agency_assets.portfolio.buyable import drop_reasons
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.replay.verify import rebuild_sessions
from agency_assets.reporting.plan import plan_of
from resources.storage.audit import Mirror
from resources.storage.ledger import SqliteLedger
from tests.support.fake_models import FakeModels
from tests.support.homes import day, fingerprint, replay, set_policy, sql
from tests.support.scripted_replay import ScriptedFacts, scripted_context

MONDAY, RANKED = day("2024-03-04"), ["AAA", "BBB", "CCC", "DDD"]
REFUSED = "from sized_order where rejection_reason in ('already_held', 'reentry_cooldown', 'earnings_window')"


def drops(facts=None, mode="replay", **account):
    scripted = ScriptedFacts()
    scripted.facts = facts or {}
    context = scripted_context(MONDAY, scripted, mode=mode, council={"screen_size": 2})
    return drop_reasons(RANKED, portfolio_state(MONDAY, None, context.policy).model_copy(update=account), context)


def test_the_next_in_rank_takes_the_place_of_a_dropped_ticker():
    assert drops() == [None, None]
    assert drops({"BBB": {"next_earnings_date": MONDAY}}, cooling_down=["AAA"]) == [
        *("reentry_cooldown", "earnings_window", None, None)
    ]


def test_someone_elses_holding_is_dropped_and_can_fill_a_theme():
    assert drops(other_positions=[OtherHolding(ticker="AAA", qty=1, value_usd=100)]) == ["already_held", None, None]
    large = OtherHolding(ticker="AAA", qty=1, value_usd=50_000)
    assert drops(other_positions=[large]) == ["already_held", *["theme_full"] * 3]


@pytest.mark.parametrize(
    ("account", "reason"),
    [
        ({"drawdown_tier": "reduced"}, "drawdown_halt"),
        ({"is_daily_loss_halt": True}, "daily_loss_halt"),
        ({"cash_usd": 0.0}, "no_free_cash"),
        ({"reserved_usd": 99_000.0}, "no_free_cash"),
    ],
)
def test_an_account_that_can_buy_nothing_has_nobody_asked(account, reason):
    assert drops(**account) == [reason] * 2


def test_an_unknown_earnings_date_drops_a_ticker_only_in_paper():
    unknown = {"AAA": {"has_earnings_calendar": False}}
    assert (drops(unknown)[0], drops(unknown, "paper")[0]) == (None, "earnings_window_unknown")


@pytest.mark.parametrize("seed", range(3))
def test_no_debated_ticker_is_refused_as_held_cooling_down_or_about_to_report(untraded_home, seed):
    draw, home = random.Random(seed), untraded_home
    set_policy(home, "council", screen_size=draw.randint(3, 20), shortlist_size=draw.randint(2, 6))
    set_policy(home, "risk", reentry_cooldown_sessions=draw.randint(2, 8))
    set_policy(home, "exits", max_hold_trading_days=draw.randint(3, 8))
    month = draw.choice([1, 4, 7, 10])
    assert replay(home, day(f"2024-{month:02}-08"), day(f"2024-{month + 1:02}-15")) == []
    assert sql(home, REFUSED) == []
    assert len(sql(home, "from trades")) > 3
    assert {("already_held",), ("reentry_cooldown",)} <= set(sql(home, "select drop_reason from screen_result"))
    assert [fault for run in rebuild_sessions(home, home.ledger.sessions_with(Plan)) for fault in run.faults] == []


def test_models_are_not_asked_about_yesterdays_buys(untraded_home):
    set_policy(untraded_home, "council", screen_size=2, shortlist_size=1)
    with FakeModels() as server:
        server.configure(untraded_home)
        assert replay(untraded_home, MONDAY, day("2024-03-06")) == []
    dropped = "from screen_result {} join llm_calls using (session, ticker) where drop_reason = 'already_held'"
    assert sql(untraded_home, dropped.format("semi")) == []
    assert sql(untraded_home, dropped.format("anti")) != []


def test_the_operator_is_told_why_a_ticker_was_dropped(agency, traded_home):
    first = "select ticker, session from screen_result where drop_reason = '{}' order by 2, 1 limit 1"
    [(ticker, session)] = sql(traded_home, first.format("earnings_window"))
    assert "dropped before any vote: about to report earnings" in agency("why", ticker, "--session", str(session)).out
    [(_, halted)] = sql(traded_home, first.format("drawdown_halt"))
    plan = plan_of(traded_home, halted)
    assert (plan.passed("Screened"), plan.ideas) == (0, [])
    assert plan.dropped == "Dropped before the council was asked: a drawdown has halted entries (20)."


def test_a_replay_whose_tables_contradict_its_trades_changes_nothing(untraded_home, monkeypatch):
    before = fingerprint(untraded_home)
    monkeypatch.setattr(PreparedYear, "_would_buy", lambda *_: False)
    with pytest.raises(AgencyError, match="other buys than those that were sized"):
        replay(untraded_home, MONDAY, day("2024-03-08"))
    assert fingerprint(untraded_home) == before


@contextmanager
def open_ledger():
    with closing(SqliteLedger(Path(":memory:"), Mirror(Path(os.devnull)))) as ledger:
        ledger.create()
        with ledger.transaction(mirror=False):
            yield ledger


def test_a_record_that_fills_its_place_later_gives_the_same_chain():
    notes = [(Note(session=MONDAY, text=str(number)), as_of(MONDAY)) for number in range(4)]
    with open_ledger() as in_order, open_ledger() as later:
        for note in notes:
            in_order.append(*note)
        for note in notes[1::2]:
            later.leave_place()
            later.append(*note)
        for note in notes[::2]:
            later.fill_place(*note)
        assert list(later.rows()) == list(in_order.rows())


def test_a_ledger_with_an_empty_place_is_not_committed():
    with pytest.raises(AgencyError, match="left empty"), open_ledger() as ledger:
        ledger.leave_place()
