"""What the commands say about the three model budgets."""

import json
from datetime import date

import pytest

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from agency_assets.operations.model_checks import check_models
from agency_assets.reporting.replay import caveats
from resources.runtime import clock
from resources.storage.queries import Views

SESSION = date(2024, 3, 4)


def spend(home, calls, purpose, usd):
    call = dict.fromkeys(["agent", "model", "family", "prompt_hash", "prompt", "ticker"], "x")
    call |= {"session": str(SESSION), "is_cost_estimated": False, "status": "ok", "latency_ms": 1}
    calls.add(call | {"purpose": purpose, "cost_usd": usd})
    calls.publish(home.lake)


def test_the_three_budgets_are_reported_apart(agency, empty_home):
    home = empty_home
    spend(home, home.call_log, "screen", 0.25)
    spend(home, home.research_call_log, "research", 0.5)
    spend(home, home.shadow_call_log, "war_room", 0.75)
    budgets = json.loads(agency("models", "--json", "--home", home.root).out)["budgets"]
    found = [(one["name"], one["spend"]["today_usd"], one["daily_budget_usd"]) for one in budgets]
    assert found == [("council", 0.25, 5), ("research", 0.5, 2), ("shadow CIO", 0.75, 1)]
    assert "not in the return: 1 for $0.25" in next(caveats(Views(home.lake), home.mode, SESSION, SESSION, {}))


@pytest.mark.parametrize(("usd", "levels"), [(0, ["WARN"]), (4.9, ["WARN", "WARN"]), (5, ["FAIL", "WARN"])])
def test_the_doctor_fails_on_a_spent_budget_and_not_on_a_models_name(empty_home, usd, levels):
    pin = ModelPin(name="SKILLED-1", family="a", key_variable="UNSET_KEY", retires_on=clock.today())
    policy = Policy(models=ModelPolicy(models={"a": pin}, seats={"classifier": "a"}))
    spend(empty_home, empty_home.call_log, "screen", usd)
    assert [finding.level for finding in check_models(empty_home, policy) if finding.topic == "models"] == levels
