"""Ticks, and the days before an earnings release."""

from types import SimpleNamespace

import pytest

from agency_assets.core.money import tick_down, tick_up
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.execution.exits.exit_rules import faces_earnings
from tests.support.homes import day


@pytest.mark.parametrize(
    ("price", "down", "up"),
    [
        (1.15, 1.15, 1.15),
        (1.1, 1.1, 1.1),
        (10.009999, 10.0, 10.01),
        (10.000001, 10.0, 10.01),
        (0.12345, 0.1234, 0.1235),
    ],
)
def test_a_price_moves_to_the_next_tick_unless_it_is_on_one(price, down, up):
    assert (tick_down(price), tick_up(price)) == (down, up)


@pytest.mark.parametrize(
    ("release", "hours", "last_safe", "first_at_risk"),
    [
        ("2024-03-07", 48, "2024-03-04", "2024-03-05"),
        ("2024-03-07", 41, "2024-03-05", "2024-03-06"),
        ("2024-03-07", 0, "2024-03-05", "2024-03-06"),
        ("2024-03-11", 48, "2024-03-07", "2024-03-08"),
        ("2024-03-12", 89, "2024-03-07", "2024-03-08"),  # The clocks go forward in between.
    ],
)
def test_a_release_is_faced_within_its_window_and_always_on_its_eve(release, hours, last_safe, first_at_risk):
    position = SimpleNamespace(next_earnings_date=day(release), exit_plan=ExitPolicy(earnings_exit_window_hours=hours))
    assert [faces_earnings(position, day(one)) for one in (last_safe, first_at_risk, release)] == [False, True, True]
