"""One trading day: a replay and a paper home at the loopback Alpaca trade the same bars alike."""

from collections import Counter

import numpy as np

from agency_assets.cli.main import app
from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.records import Mark, Posting
from agency_assets.execution.day.paper import perform
from agency_assets.ingest.sync.steps import sync
from agency_assets.operations import controls
from agency_assets.validation.against_replay import paper_result, replay_gap
from resources.storage.home import Home
from tests.support.homes import copy_raw_tables, plan_without_dagster, replay, set_policy
from tests.support.paper_world import MONDAY, TICKERS, TUESDAY

SESSIONS = nyse().between(TUESDAY, nyse().shift(TUESDAY, 9))


def invent_bars(providers):
    """Highs lie at the open or the close: a paper home does not count a high that may have come before its entry."""
    random = np.random.default_rng(7)
    for ticker in TICKERS:
        close = providers.close(ticker, MONDAY)
        for session in SESSIONS:
            opening = round(close * (1 + random.normal(0, 0.008)), 2)
            close = round(opening * (1 + random.normal(0.004, 0.022)), 2)
            low = round(min(opening, close) * (1 - random.uniform(0, 0.015)), 2)
            providers.whole_bars[ticker, session] = opening, max(opening, close), low, close


def trade(world, session):
    home, alpaca = world.home, world.alpaca
    bars = {ticker: world.providers.whole_bars[ticker, session] for ticker in TICKERS}
    world.set_time(session, "08:01")
    sync(home, world.now(), lambda _: None)
    plan_without_dagster(home, session)
    world.set_time(session, "10:00")
    for ticker, (opening, *_) in bars.items():
        alpaca.set_price(ticker, opening)
    for step in ("manage_exits", "request_approvals"):
        perform(home, step)
    for card in Cards(home.ledger).open("pending"):
        controls.answer(home, card.id, "test", approves=True)
    perform(home, "place_orders")
    world.set_time(session, "15:35")
    for ticker, (_, high, low, close) in bars.items():
        levels = [order.price for order in alpaca.working(ticker) if low <= order.price <= high]
        for price in (*sorted(levels), low, high, close):
            alpaca.set_price(ticker, price)
    perform(home, "closing_exits")
    world.set_time(session, "16:25")
    perform(home, "close_day")


def fills(home):
    postings = home.ledger.between(Posting, SESSIONS[0], SESSIONS[-1])
    shares = Counter()
    for one in (one for one in postings if one.qty):  # Alpaca may fill an order in parts.
        shares[one.traded_on, one.ticker, one.price, one.exit_reason] += one.qty
    return shares


def connected_without_costs(paper):
    paper.providers.files_only_in_sessions = True
    app([str(one) for one in paper.init_arguments], standalone_mode=False)
    home = paper.connect()
    set_policy(home, "simulation", commission_bps=0, slippage_bps=0)
    return home


def trade_and_replay(paper, home, sessions, folder):
    """Returns the replay's home."""
    invent_bars(paper.providers)
    for session in sessions:
        trade(paper, session)
    sync(home, paper.now(), lambda _: None)

    replayed = Home.create(folder / "replayed", "replay", home.policy())
    copy_raw_tables(home, replayed)
    assert replay(replayed, sessions[0], sessions[-1]) == []
    return replayed


def test_ten_sessions_give_the_same_fills(paper, tmp_path):
    home = connected_without_costs(paper)
    replayed = trade_and_replay(paper, home, SESSIONS, tmp_path)

    assert fills(home) == fills(replayed)
    assert {reason for *_, reason in fills(home)} >= {None, "STOP_HIT", "TAKE_PROFIT", "WEEKEND_GAP", "MAX_HOLD"}
    assert 0 < replayed.ledger.last(Mark).nav_usd - home.ledger.last(Mark).nav_usd < 5  # The regulators' fees.
    gap = replay_gap(home, home.policy(), result := paper_result(home, SESSIONS[-1]))
    assert (gap.missed_cards_usd, gap.timing_usd, gap.slippage_usd) == (0, 0, 0)
    assert gap.replay_profit_usd == result.profit_usd != 0


def test_an_own_rank_gives_the_same_values_and_fills(paper, tmp_path):
    home, sessions = connected_without_costs(paper), SESSIONS[:2]
    features = {"pullback": "close / highest(high, 20) - 1"}
    set_policy(home, "strategy", features=features, rank_by="mean(zscore(rsi_14), 5) + rank(-pullback)")
    replayed = trade_and_replay(paper, home, sessions, tmp_path)

    on_paper, in_replay = (
        one.lake.read(tables.SNAPSHOT, sessions).select(["ticker", "own_features", "rank_value"]).to_pylist()
        for one in (home, replayed)
    )
    assert on_paper == in_replay
    assert any(row["rank_value"] for row in on_paper)
    assert fills(home) == fills(replayed) != {}
