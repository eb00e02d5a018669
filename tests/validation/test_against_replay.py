"""A dry run, and the paper account beside a replay of its plans."""

from datetime import date
from types import SimpleNamespace

import pytest

from agency_assets.cli.main import app
from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo
from agency_assets.core.records import Card, Entry, Mark, Posting
from agency_assets.execution.day.paper import is_due, perform
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations import alerts, controls, ticks
from agency_assets.operations.health import health
from agency_assets.operations.notifications import deliver_new
from agency_assets.reporting.pages.validation import validation_page
from agency_assets.reporting.weekly import weekly_message
from agency_assets.validation import go_no_go
from agency_assets.validation.against_replay import paper_result, replay_gap
from agency_assets.validation.paper_record import operating_record, paper_span
from tests.support.desk_client import desk_of
from tests.support.homes import plan_without_dagster, set_policy
from tests.support.paper_world import MONDAY, TICKERS, TUESDAY
from tests.support.scripted_paper import STEPS


def judged(home, session):
    report = BacktestReport(session=session, subject="the rule council", policy_hash="", strategy_hash="")
    return report, go_no_go.judge(home, report)


def run_the_day(world, session, *, plans=True):
    """Nobody answers anything."""
    if plans:
        world.set_time(session, "08:01")
        plan_without_dagster(world.home, session)
        assert [ticks.tick(world.home, step).failure for step in STEPS] == [None] * len(STEPS)
    world.set_time(session, "17:00")
    sync(world.home, world.now(), lambda _: None)
    assert ticks.tick(world.home, "close_day") == (True, None)


def test_a_dry_run_trades_alone_like_its_replay_and_never_counts(paper, agency):
    app([*map(str, paper.init_arguments), "--dry-run"], standalone_mode=False)
    home, sessions = paper.connect(), nyse().between(TUESDAY, date(2024, 3, 7))
    set_policy(home, "exits", max_hold_trading_days=1)  # It makes room for more buys.
    run_the_day(paper, MONDAY, plans=False)
    for session in sessions:
        run_the_day(paper, session)
    bought = [one for one in home.ledger.between(Posting, date.min, date.max) if one.kind == "buy"]
    assert len({one.session for one in bought}) > 1
    assert (home.ledger.last(Card), home.ledger.last(Entry).approved_by, paper.alpaca.writes) == (None, "automatic", [])
    assert "Dry run" in agency("status").out
    with desk_of(home) as desk:
        assert "Dry run" in desk.text("/")
    deliver_new(home.ledger, home.operations, SimpleNamespace(name="test", deliver=(sent := []).append), lambda _: None)
    assert {message.text[:7] for message in sent} == {"DRY RUN"}
    assert not any("health was not checked" in message.text for message in sent)

    assert agency("setup", "--no-dry-run").code == 0
    run_the_day(paper, friday := date(2024, 3, 8))
    assert [mark.is_dry_run for mark in home.ledger.between(Mark, TUESDAY, friday)] == [True, True, True, False]
    span = paper_span(home, home.policy(), friday)  # Friday began with the dry run's positions.
    assert (span.sessions, span.attempts, operating_record(home, home.policy(), date.min).ungated_orders) == ([], 1, 0)

    report, found = judged(home, sessions[-1])
    assert (found.verdict, found.paper_since, found.replay_failure) == ("NO_GO", None, None)
    assert found.replay_gap.replay_profit_usd == found.paper_result.profit_usd != 0
    assert GoNoGo.model_validate(tables.GO_NO_GO.from_rows([found]).to_pylist()[0]) == found
    for text in (weekly_message(found), validation_page(report, found)):
        for words in ("The dry run made", "there is no difference", "Days on paper: 90 are needed, 0 so far"):
            assert words in text


def test_at_alpaca_the_setting_is_refused_and_exits_go_on(planned):
    home = planned.connect(dry_run=True)
    perform(home, "request_approvals")
    card, *_ = Cards(home.ledger).open("pending")
    assert not any(entry.submitted_at for entry in home.ledger.between(Entry, TUESDAY, TUESDAY))
    assert "refused at Alpaca" in " ".join(text for _, text in alerts.due_alerts(home))
    assert "refused at Alpaca" in " ".join(controls.situation(home, health(home)))
    controls.answer(home, card.id, "test", approves=True)
    perform(home, "place_orders")
    planned.alpaca.set_price(card.ticker, card.order.stop_loss_price - 0.01)
    assert is_due(home, "manage_exits")
    perform(home, "manage_exits")
    assert "STOP_HIT" in {one.exit_reason for one in home.ledger.between(Posting, TUESDAY, TUESDAY)}


def trade_tuesday(world, *, misses=False, asked_above_open=0, filled_below_card=0):
    """Each stock rises by 30 cents. The first card's order is disturbed, and returned."""
    home, opens = world.home, {ticker: world.providers.close(ticker, MONDAY) for ticker in TICKERS}
    rows = home.lake.read(tables.SIZED_ORDER, [TUESDAY]).to_pylist()
    first = next(row["ticker"] for row in rows if row["action"] == "buy")
    set_policy(home, "simulation", commission_bps=0, slippage_bps=0)
    for ticker, price in opens.items():
        world.providers.whole_bars[ticker, TUESDAY] = price, round(price + 0.3, 2), price - 0.1, round(price + 0.3, 2)
    world.alpaca.set_price(first, round(opens[first] + asked_above_open, 2))
    perform(home, "request_approvals")
    for card in Cards(home.ledger).open():
        if not (misses and card.ticker == first):
            controls.answer(home, card.id, "test", approves=True)
    world.alpaca.set_price(first, round(opens[first] + asked_above_open - filled_below_card, 2))
    perform(home, "place_orders")
    for ticker, price in opens.items():
        world.alpaca.set_price(ticker, round(price + 0.3, 2))
    world.set_time(TUESDAY, "16:30")
    for step in ("request_approvals", "close_day"):
        perform(home, step)
    sync(home, world.now(), lambda _: None)
    return world.entry(first).order


@pytest.mark.parametrize(
    ("cause", "per_share"),
    [
        ({}, (0, 0, 0)),
        ({"misses": True}, (-0.3, 0, 0)),
        ({"asked_above_open": -0.05}, (0, 0.05, 0)),
        ({"filled_below_card": 0.04}, (0, 0, 0.04)),
    ],
)
def test_a_planted_cause_shows_in_its_own_part_only(planned, cause, per_share):
    order, home = trade_tuesday(planned, **cause), planned.home
    gap = replay_gap(home, home.policy(), result := paper_result(home, TUESDAY))
    parts = gap.missed_cards_usd, gap.timing_usd, gap.slippage_usd
    assert parts == pytest.approx([order.qty * usd for usd in per_share], abs=0.005)
    assert sum(parts) == pytest.approx(result.profit_usd - gap.replay_profit_usd, abs=0.005)
    assert (gap.missed_cards, gap.replay_profit_usd > 0) == ("misses" in cause, True)


def test_parts_that_do_not_add_up_are_not_shown_and_the_verdict_stays(planned, monkeypatch):
    trade_tuesday(planned)
    wrong = paper_result(planned.home, TUESDAY).model_copy(update={"profit_usd": 1e6})
    monkeypatch.setattr(go_no_go, "paper_result", lambda *_: wrong)
    _, found = judged(planned.home, TUESDAY)
    assert (found.verdict, found.paper_since, found.replay_gap) == ("NO_GO", TUESDAY, None)
    assert "could not be made. The parts leave" in weekly_message(found)
    monkeypatch.setattr(go_no_go, "replay_gap", lambda *_: 1 / 0)
    assert "unexpected error" in judged(planned.home, TUESDAY)[1].replay_failure
