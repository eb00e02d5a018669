"""Holds beyond 60 sessions, which only replays allow."""

import pytest

from agency_assets.compliance.cards import Cards
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Position
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls
from agency_assets.universe.candidates import exclude_tickers
from agency_assets.validation.walk_forward import splits, windows
from tests.support.homes import set_policy


@pytest.mark.parametrize(("hold", "swept", "purge"), [(7, 20, 10), (120, 20, 120), (7, 252, 252)])
def test_no_trade_of_a_training_window_reaches_its_test(hold, swept, purge):
    policy = Policy(exits={"max_hold_trading_days": hold}, validation={"sweep_holding_sessions": [3, swept]})
    fold = splits(2000, windows(policy))[0]
    assert windows(policy).purge_sessions == purge
    assert fold.test.start - fold.train.stop >= max(hold, swept)


def test_a_paper_home_refuses_a_long_hold_and_still_sells(planned):
    home = planned.home
    perform(home, "request_approvals")
    card = Cards(home.ledger).open()[0]
    controls.answer(home, card.id, "test", approves=True)
    perform(home, "place_orders")
    assert home.ledger.still_open(Position)
    set_policy(home, "exits", max_hold_trading_days=61)
    with pytest.raises(AgencyError, match="paper home allows up to 60"):
        home.conditions()
    exclude_tickers(home, [card.ticker], "It failed.", "operator", may_sell=True)
    perform(home, "manage_exits")
    assert not home.ledger.still_open(Position)
