"""What a paper home does when its strategy has a mistake, or ranks nothing."""

import pytest

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Position
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.stored_plans import StoredPlans, conditions_for_exits
from agency_assets.operations.alerts import due_alerts
from agency_assets.operations.health import health
from tests.support.daemon import Daemon, buy
from tests.support.homes import set_policy
from tests.support.paper_world import TUESDAY, WEDNESDAY


@pytest.mark.parametrize("text", ["rank_by: [", "rank_by: momentum_12"])
def test_a_mistake_is_in_the_health_and_holds_entries_but_no_exit(planned, text):
    home, held = planned.home, buy(planned)
    (home.policy_folder / "strategy.yaml").write_text(text)
    [problem] = (one for one in health(home).problems if "strategy.yaml" in one.text)
    assert (problem.key, problem.stops) == ("settings/policy", ("plans", "entries"))
    with pytest.raises(AgencyError, match=r"strategy\.yaml"):
        StoredPlans(home, conditions_for_exits(home)).proposals(TUESDAY)
    planned.alpaca.cancel(held.stop_order_id)
    perform(home, "manage_exits")
    assert home.ledger.still_open(Position) == []


def test_a_session_without_ranks_sends_an_alert(planned):
    home, daemon = planned.home, Daemon(planned)
    assert not any(key.startswith("ranks/") for key, _ in due_alerts(home))
    set_policy(home, "strategy", rank_by="log(-close)")
    planned.set_time(WEDNESDAY, "08:00")
    assert all(daemon.run(name).success for name in ("daily_sync", "end_of_day", "daily_plan"))
    assert set(home.lake.read(tables.SCREEN, [WEDNESDAY])["drop_reason"].to_pylist()) == {"no_rank_value"}
    assert sum("rank_by has no value for any" in text for text in daemon.alerts()) == 1
