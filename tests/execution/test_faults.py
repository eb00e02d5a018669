"""A quick part of `make bench NAME=faults`."""

from collections import Counter

import pytest

from benchmarks.faults import TRADES
from tests.support.fault_simulation import FAULT_KINDS, simulate
from tests.support.planted_bugs import BUGS, first_seed_that_finds
from tests.support.real_kills import RealKills

LIKELIEST_FOR_EVERY_FAULT = (4, 5, 12, 13, 17, 18, 25, 30, 36, 42)
LIKELIEST_SEED = dict(zip(BUGS, (0, 6, 11, 11, 117, 9, 28, 0, 4, 8, 37, 58), strict=True))
"""From the benchmark's `found_by_seed`. It only saves time."""


def counts_without_a_violation(outcomes):
    assert [outcome.violations for outcome in outcomes if outcome.violations] == []
    return sum((outcome.counts for outcome in outcomes), Counter())


def test_every_kind_of_fault_happens_and_trading_goes_on_within_the_rules():
    unseen = {*FAULT_KINDS, *TRADES, "moments_without_exits"}
    for seed in (*LIKELIEST_FOR_EVERY_FAULT, *range(100)):
        if not (unseen := unseen - set(counts_without_a_violation([simulate(seed)]))):
            break
    assert unseen == set()


def test_trading_goes_on_within_the_rules_after_a_real_process_is_killed():
    counts = counts_without_a_violation([simulate(seed, RealKills) for seed in range(4)])
    assert counts["kills"] >= 2
    assert counts["requests_over_http"] > counts["kills"]


def test_a_seed_replays_exactly_even_with_two_workers():
    first, again, other = map(simulate, (3, 3, 4))
    assert (first, first.counts["two_workers"] > 0) == (again, True)
    assert first.trace != other.trace


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_found(name):
    assert first_seed_that_finds(name, (LIKELIEST_SEED[name], *range(300))) is not None
